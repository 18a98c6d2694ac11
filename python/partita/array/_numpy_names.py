"""What NumPy's programs use most beyond the standard, written with the standard's functions."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from partita._types import Ints
from partita.array import _elementwise as each
from partita.array import _manipulation as move
from partita.array import _statistics as stats
from partita.array._apply import (
    Like,
    array_of,
    at_least,
    axis_of,
    chosen,
    flat,
    inexact,
    positions,
    promoted,
    reshaped,
)
from partita.array._array import Array
from partita.array._creation import eye
from partita.array._products import matmul, tensordot, vecdot
from partita.array._sorting import nonzero, unique_all, unique_values
from partita.array.linalg import diagonal

absolute, conjugate, mod, power = each.abs, each.conj, each.remainder, each.pow
arccos, arcsin, arctan, arctan2 = each.acos, each.asin, each.atan, each.atan2
arccosh, arcsinh, arctanh = each.acosh, each.asinh, each.atanh
amax, amin, concatenate = stats.max, stats.min, move.concat


def array(obj: Like, /, dtype: DTypeLike | None = None) -> Array:
    return array_of(obj, dtype).copy()


def copy(x: Like, /) -> Array:
    return array(x)


def identity(n: int, dtype: DTypeLike | None = None) -> Array:
    return eye(n, dtype=dtype)


def diag(x: Like, /, k: int = 0) -> Array:
    """A matrix's diagonal, or the matrix that has this vector there."""
    x = array_of(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"diag takes a vector or a matrix, not the shape {x.shape}")
    if x.ndim == 2:
        return diagonal(x, offset=k)
    side = x.size + abs(k)
    columns = move.pad(x, (max(k, 0), max(-k, 0)))
    return chosen(positions(side, 1) + k == positions(side), columns, array_of(0, x.dtype))


def ravel(x: Like, /) -> Array:
    return array_of(x).ravel()


def transpose(x: Like, /, axes: Ints | None = None) -> Array:
    x = array_of(x)
    return move.permute_dims(x, range(x.ndim)[::-1] if axes is None else axes)


def swapaxes(x: Like, /, axis1: int, axis2: int) -> Array:
    x = array_of(x)
    a, b = axis_of(axis1, x.ndim), axis_of(axis2, x.ndim)
    return move.permute_dims(x, [{a: b, b: a}.get(d, d) for d in range(x.ndim)])


def vstack(arrays: Sequence[Like], /) -> Array:
    return move.concat([at_least(2, x) for x in arrays])


def hstack(arrays: Sequence[Like], /) -> Array:
    parts = [at_least(1, x) for x in arrays]
    return move.concat(parts, int(any(x.ndim > 1 for x in parts)))


def column_stack(arrays: Sequence[Like], /) -> Array:
    parts = map(array_of, arrays)
    return move.concat([x if x.ndim > 1 else reshaped(x, (x.size, 1)) for x in parts], 1)


def cumsum(x: Like, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    return stats.cumulative_sum(ravel(x) if axis is None else x, axis, dtype=dtype)


def cumprod(x: Like, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    return stats.cumulative_prod(ravel(x) if axis is None else x, axis, dtype=dtype)


def dot(x1: Like, x2: Like, /) -> Array:
    a, b = promoted(x1, x2)
    if not a.ndim or not b.ndim:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, ([-1], [-2]))


def vdot(x1: Like, x2: Like, /) -> Array:
    return vecdot(ravel(x1), ravel(x2))


def angle(x: Like, /) -> Array:
    x = inexact(x)
    return each.atan2(each.imag(x), each.real(x))


def isclose(
    a: Like, b: Like, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    a, b = promoted(a, b, inexact=True)
    close: Array = (a == b) | ((abs(a - b) <= atol + rtol * abs(b)) & each.isfinite(b))
    return close | (each.isnan(a) & each.isnan(b)) if equal_nan else close


def allclose(
    a: Like, b: Like, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(stats.all(isclose(a, b, rtol, atol, equal_nan)))


def array_equal(x1: Like, x2: Like, /) -> bool:
    a, b = array_of(x1), array_of(x2)
    return a.shape == b.shape and bool(stats.all(a == b))


def nan_to_num(
    x: Like, /, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Array:
    x = array_of(x)
    if x.dtype.kind == "c":
        real, imag = (
            nan_to_num(p, nan=nan, posinf=posinf, neginf=neginf) for p in (x.real, x.imag)
        )
        return real + 1j * imag
    if x.dtype.kind != "f":
        return copy(x)
    most = float(np.finfo(x.dtype).max)
    finite = chosen(x == math.inf, most if posinf is None else posinf, x)
    finite = chosen(x == -math.inf, -most if neginf is None else neginf, finite)
    return chosen(each.isnan(x), nan, finite)


def flatnonzero(x: Like, /) -> Array:
    return nonzero(flat(array_of(x)))[0]


def unique(
    x: Like,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Array | tuple[Array, ...]:
    """All NaNs count as one value, unlike in the standard's `unique_values`."""
    wanted = return_index, return_inverse, return_counts
    values, *others = unique_all(x) if any(wanted) else (unique_values(x),)
    nans = int(stats.count_nonzero(each.isnan(values))) if values.dtype.kind == "f" else 0
    if nans > 1:
        count = values.size - nans + 1
        values = values[:count].copy()
        if others:
            first, inverse, counts = others
            counts[count - 1] = nans
            others = [first[:count], each.minimum(inverse, count - 1), counts[:count]]
    found = [array for array, flag in zip(others, wanted, strict=False) if flag]
    return (values, *found) if found else values
