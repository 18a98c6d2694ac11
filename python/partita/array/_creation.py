"""Functions that make arrays. Each rank makes its own part."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from partita._tracing.operand import Operand
from partita._types import Ints, dtype_of, ints_of
from partita.array._apply import (
    FLOAT,
    Like,
    apply,
    array_of,
    cast,
    chosen,
    common_dtype,
    expanded,
    filled,
    positions,
    promoted,
    reshaped,
)
from partita.array._array import Array, check_device

DTypeOrNone = DTypeLike | None


def asarray(
    obj: Like, /, dtype: DTypeOrNone = None, *, device: object = None, copy: bool | None = None
) -> Array:
    """A Tensor becomes an array without a copy. Anything else is copied, whole, in each process."""
    check_device(device)
    array = array_of(obj, dtype)
    if copy is False and not (isinstance(obj, Array | Operand) and obj.dtype == array.dtype):
        raise ValueError(f"this {type(obj).__name__} becomes an array only by a copy")
    return array.copy() if copy else array


def from_dlpack(x: Any, /, *, device: object = None, copy: bool | None = None) -> Array:
    if isinstance(x, Array):
        return asarray(x, device=device, copy=copy)
    if copy is False:
        raise BufferError(f"this {type(x).__name__} becomes an array only by a copy")
    return asarray(np.from_dlpack(x), device=device)


def full(
    shape: Ints, fill_value: Like, dtype: DTypeOrNone = None, *, device: object = None
) -> Array:
    check_device(device)
    return filled(
        fill_value, common_dtype(fill_value) if dtype is None else dtype_of(dtype), ints_of(shape)
    )


def zeros(shape: Ints, dtype: DTypeOrNone = None, *, device: object = None) -> Array:
    return full(shape, 0.0, dtype=dtype, device=device)


def ones(shape: Ints, dtype: DTypeOrNone = None, *, device: object = None) -> Array:
    return full(shape, 1.0, dtype=dtype, device=device)


def empty(shape: Ints, dtype: DTypeOrNone = None, *, device: object = None) -> Array:
    return zeros(shape, dtype=dtype, device=device)


def full_like(
    x: Like, /, fill_value: Like, dtype: DTypeOrNone = None, *, device: object = None
) -> Array:
    x = array_of(x)
    return full(x.shape, fill_value, dtype=x.dtype if dtype is None else dtype, device=device)


def zeros_like(x: Like, /, dtype: DTypeOrNone = None, *, device: object = None) -> Array:
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Like, /, dtype: DTypeOrNone = None, *, device: object = None) -> Array:
    return full_like(x, 1, dtype=dtype, device=device)


def empty_like(x: Like, /, dtype: DTypeOrNone = None, *, device: object = None) -> Array:
    return zeros_like(x, dtype=dtype, device=device)


def arange(
    start: Any,
    /,
    stop: Any = None,
    step: Any = 1,
    *,
    dtype: DTypeOrNone = None,
    device: object = None,
) -> Array:
    check_device(device)
    bounds = (0, start, step) if stop is None else (start, stop, step)
    start, stop, step = (x.item() if hasattr(x, "item") else x for x in bounds)
    if step == 0:
        raise ValueError("the step of arange is 0")
    whole = all(isinstance(x, int) for x in (start, stop, step))
    to = common_dtype(start, stop, step) if dtype is None else dtype_of(dtype)
    count = max(-((start - stop) // step) if whole else math.ceil((stop - start) / step), 0)
    if not whole or to.kind not in "iu":
        return cast(cast(positions(count), FLOAT) * float(step) + float(start), to)
    # In 64 bits that wrap, which serves uint64 too.
    first, stride = ((x + 2**63) % 2**64 - 2**63 for x in (start, step))
    return cast(
        positions(count) * stride + first if (first, stride) != (0, 1) else positions(count), to
    )


def linspace(
    start: Like,
    stop: Like,
    /,
    num: int = 50,
    *,
    dtype: DTypeOrNone = None,
    device: object = None,
    endpoint: bool = True,
) -> Array:
    check_device(device)
    num = operator.index(num)
    if num < 0:
        raise ValueError(f"linspace cannot make {num} numbers")
    first, last, _ = promoted(start, stop, np.float64(0))
    places = positions(num, max(first.ndim, last.ndim))
    values = places * ((last - first) / max(num - bool(endpoint), 1)) + first
    if endpoint and num > 1:
        values = chosen(places == num - 1, last, values)
    if dtype is not None and np.dtype(dtype).kind in "iu":
        values = apply("Floor", values)
    return array_of(values, dtype)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeOrNone = None,
    device: object = None,
) -> Array:
    rows, columns = zeros((n_rows, n_rows if n_cols is None else n_cols), device=device).shape
    return array_of(positions(rows, 1) + k == positions(columns), FLOAT if dtype is None else dtype)


def meshgrid(*arrays: Like, indexing: str = "xy") -> list[Array]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f'indexing is "xy" or "ij", not {indexing!r}')
    lines = list(map(array_of, arrays))
    axes = list(range(len(lines)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = tuple(lines[axis].size for axis in axes)
    return [
        expanded(reshaped(line, (line.size, *[1] * (len(axes) - 1 - axis))), shape)
        for line, axis in zip(lines, axes, strict=True)
    ]


def _above_diagonal(x: Array) -> Array:
    if x.ndim < 2:
        raise ValueError(f"a triangle is that of matrices, not of the shape {x.shape}")
    return positions(x.shape[-1]) - positions(x.shape[-2], 1)


def tril(x: Like, /, k: int = 0) -> Array:
    x = array_of(x)
    return chosen(_above_diagonal(x) <= k, x, array_of(0, x.dtype))


def triu(x: Like, /, k: int = 0) -> Array:
    x = array_of(x)
    return chosen(_above_diagonal(x) >= k, x, array_of(0, x.dtype))
