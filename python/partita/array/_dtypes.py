"""The dtypes, which are NumPy's, and what can be asked about them and about the namespace."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from partita import _core
from partita._tracing.operand import Operand
from partita._types import DTYPES, DType, dtype_of
from partita.array._apply import FLOAT, INT, Like, array_of
from partita.array._array import DEVICE, Array, check_device

_OF_THE_STANDARD = {name: dtype for name, dtype in DTYPES.items() if "float16" not in name}


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        return self.smallest_normal


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype(x: Any) -> DType:
    return x.dtype if isinstance(x, Array | Operand | np.ndarray | np.generic) else dtype_of(x)


def astype(x: Like, dtype: DTypeLike, /, *, copy: bool = True, device: object = None) -> Array:
    check_device(device)
    result = array_of(array_of(x), dtype_of(dtype))
    return result.copy() if copy else result


def can_cast(from_: Any, to: DTypeLike, /) -> bool:
    return np.can_cast(_dtype(from_), dtype_of(to))


def finfo(type: Any, /) -> FloatInfo:
    info = np.finfo(_dtype(type))
    return FloatInfo(
        info.bits,
        float(info.eps),
        float(info.max),
        float(info.min),
        float(info.smallest_normal),
        info.dtype,
    )


def iinfo(type: Any, /) -> IntegerInfo:
    info = np.iinfo(_dtype(type))
    return IntegerInfo(info.bits, info.max, info.min, _dtype(type))


def isdtype(dtype: DTypeLike, kind: Any) -> bool:
    return np.isdtype(np.dtype(dtype), kind)


def result_type(*arrays_and_dtypes: Any) -> DType:
    kinds = [x if type(x) in (bool, int, float, complex) else _dtype(x) for x in arrays_and_dtypes]
    return dtype_of(np.result_type(*kinds))


class Info:
    """What `__array_namespace_info__` returns."""

    def capabilities(self) -> dict[str, bool | int]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": _core.MAX_DIMS,
        }

    def default_device(self) -> str:
        return DEVICE

    def devices(self) -> list[str]:
        return [DEVICE]

    def default_dtypes(self, *, device: object = None) -> dict[str, DType]:
        check_device(device)
        return {
            "real floating": FLOAT,
            "complex floating": DTYPES["complex128"],
            "integral": INT,
            "indexing": INT,
        }

    def dtypes(self, *, device: object = None, kind: Any = None) -> dict[str, DType]:
        check_device(device)
        return {name: t for name, t in _OF_THE_STANDARD.items() if kind is None or isdtype(t, kind)}


def __array_namespace_info__() -> Info:
    return Info()
