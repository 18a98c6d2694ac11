"""Shapes and dtypes: from what users write to what the library takes."""

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

import ml_dtypes  # noqa: F401  It gives NumPy bfloat16.
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from partita import _core

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]
Ints = SupportsIndex | Iterable[SupportsIndex]

DTYPES: dict[str, DType] = {name: np.dtype(name) for name in _core.dtype_numbers()}
ONNX_NUMBERS = {DTYPES[name]: number for name, number in _core.dtype_numbers().items()}


def dtype_of(given: DTypeLike) -> DType:
    name = "None" if given is None else np.dtype(given).name
    if name not in DTYPES:
        raise TypeError(f"Partita has no dtype {name}; convert to one of {', '.join(DTYPES)}")
    return DTYPES[name]


def is_float(dtype: DType) -> bool:
    return dtype.kind in "fV"  # V is the kind of bfloat16.


def ints_of(given: Ints) -> Shape:
    items = given if np.iterable(given) else [given]
    ints = tuple(map(operator.index, items))
    if any(abs(number) >= 2**63 for number in ints):
        raise ValueError(f"{given} does not fit 64 bits")
    return ints


def type_of(shape: Ints, dtype: DTypeLike) -> _core.TensorType:
    return _core.TensorType(dtype_of(dtype).name, ints_of(shape))


def block_of(returned: ArrayLike, shape: Shape, dtype: DType, source: str) -> Array:
    """What a user's function has returned, as a dense array of the type that it owes."""
    array = np.asarray(returned)
    kind = np.float32 if is_float(dtype) else dtype
    if array.shape != shape or not np.can_cast(array.dtype, kind, "same_kind"):
        got = "None" if returned is None else f"{array.dtype.name}{list(array.shape)}"
        raise ValueError(f"{source} returned {got} where {dtype.name}{list(shape)} is due")
    return np.require(array, dtype, ["C", "A"])
