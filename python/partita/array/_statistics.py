"""Reductions, running totals and differences."""

import builtins
import math
import operator

import numpy as np
from numpy.typing import DTypeLike

from partita._types import Ints, dtype_of
from partita.array._apply import (
    BOOL,
    INT,
    Like,
    apply,
    array_of,
    axes_of,
    axis_of,
    cast,
    filled,
    flat,
    inexact,
    joined,
    part,
    promoted,
    require,
    reshaped,
)
from partita.array._array import Array
from partita.array._elementwise import imag, real, sqrt


def _reduced(op: str, x: Array, axis: Ints | None, keepdims: bool) -> Array:
    axes = axes_of(axis, x.ndim)
    return apply(op, x, axes=axes, keepdims=int(keepdims)) if axes else x.copy()


def _to_total(x: Like, dtype: DTypeLike | None) -> Array:
    """Integers are summed in 64 bits."""
    x = array_of(x)
    wide = {"b": INT, "i": INT, "u": np.dtype(np.uint64)}.get(x.dtype.kind, x.dtype)
    return cast(x, wide if dtype is None else dtype_of(dtype))


def sum(
    x: Like, /, axis: Ints | None = None, *, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    x = _to_total(x, dtype)
    return _reduced("ReduceMax" if x.dtype == BOOL else "ReduceSum", x, axis, keepdims)


def prod(
    x: Like, /, axis: Ints | None = None, *, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    x = _to_total(x, dtype)
    return _reduced("ReduceMin" if x.dtype == BOOL else "ReduceProd", x, axis, keepdims)


def mean(
    x: Like, /, axis: Ints | None = None, *, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    return array_of(_reduced("ReduceMean", inexact(array_of(x, dtype)), axis, keepdims), dtype)


def squared_size(x: Array) -> Array:
    return real(x) ** 2 + imag(x) ** 2 if x.dtype.kind == "c" else x * x


def var(
    x: Like,
    /,
    axis: Ints | None = None,
    *,
    dtype: DTypeLike | None = None,
    correction: float = 0.0,
    ddof: float = 0.0,
    keepdims: bool = False,
) -> Array:
    """`ddof` is NumPy's name for `correction`."""
    if ddof and correction:
        raise ValueError("give either ddof or correction")
    x = inexact(array_of(x, dtype))
    count = math.prod(x.shape[d] for d in axes_of(axis, x.ndim)) - (correction or ddof)
    squares = squared_size(x - mean(x, axis=axis, keepdims=True))
    return sum(squares, axis=axis, keepdims=keepdims) / float(builtins.max(count, 0))


def std(
    x: Like,
    /,
    axis: Ints | None = None,
    *,
    dtype: DTypeLike | None = None,
    correction: float = 0.0,
    ddof: float = 0.0,
    keepdims: bool = False,
) -> Array:
    return sqrt(var(x, axis, dtype=dtype, correction=correction, ddof=ddof, keepdims=keepdims))


def _with_extremes(x: Like, axis: Ints | None, function: str) -> Array:
    array = require(array_of(x), "biuf", function)
    if 0 in [array.shape[d] for d in axes_of(axis, array.ndim)]:
        raise ValueError(f"the shape {array.shape} has no {function} along an empty axis")
    return array


def max(x: Like, /, axis: Ints | None = None, *, keepdims: bool = False) -> Array:
    return _reduced("ReduceMax", _with_extremes(x, axis, "max"), axis, keepdims)


def min(x: Like, /, axis: Ints | None = None, *, keepdims: bool = False) -> Array:
    return _reduced("ReduceMin", _with_extremes(x, axis, "min"), axis, keepdims)


def _place_of_extreme(x: Array, axis: int | None, keepdims: bool, largest: int) -> Array:
    axes = axes_of(None if axis is None else operator.index(axis), x.ndim)
    place = apply(
        "PlaceOfExtreme",
        flat(x) if axis is None else x,
        axis=0 if axis is None else axes[0],
        largest=largest,
    )
    return (
        reshaped(place, [1 if d in axes else size for d, size in enumerate(x.shape)])
        if keepdims
        else place
    )


def argmax(x: Like, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    return _place_of_extreme(_with_extremes(x, axis, "argmax"), axis, keepdims, largest=1)


def argmin(x: Like, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    return _place_of_extreme(_with_extremes(x, axis, "argmin"), axis, keepdims, largest=0)


def any(x: Like, /, axis: Ints | None = None, *, keepdims: bool = False) -> Array:
    return _reduced("ReduceMax", array_of(x, BOOL), axis, keepdims)


def all(x: Like, /, axis: Ints | None = None, *, keepdims: bool = False) -> Array:
    return _reduced("ReduceMin", array_of(x, BOOL), axis, keepdims)


def count_nonzero(x: Like, /, axis: Ints | None = None, *, keepdims: bool = False) -> Array:
    return sum(array_of(x, BOOL), axis=axis, keepdims=keepdims)


def _running(op: str, x: Array, axis: int | None, first: int | None) -> Array:
    if axis is None and x.ndim > 1:
        raise ValueError(f"a running total of the shape {x.shape} needs an axis")
    x = flat(x) if axis is None else x
    axis = axis_of(axis or 0, x.ndim)
    totals = apply(op, x, axis=axis)
    if first is None:
        return totals
    return joined(
        [filled(first, x.dtype, (*x.shape[:axis], 1, *x.shape[axis + 1 :])), totals], axis
    )


def cumulative_sum(
    x: Like,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    return _running("CumSum", _to_total(x, dtype), axis, 0 if include_initial else None)


def cumulative_prod(
    x: Like,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    return _running("CumProd", _to_total(x, dtype), axis, 1 if include_initial else None)


def diff(
    x: Like, /, n: int = 1, axis: int = -1, *, prepend: Like = None, append: Like = None
) -> Array:
    x = array_of(x)
    axis = axis_of(axis, x.ndim)
    if n < 0:
        raise ValueError(f"diff has no order {n}")
    if n and (prepend is not None or append is not None):
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = promoted(*(each for each in (prepend, x, append) if each is not None))
        x = joined([each if each.ndim else filled(each, each.dtype, edge) for each in parts], axis)
    for _ in range(n):
        later, earlier = part(x, axis, 1, None), part(x, axis, None, -1)
        x = later != earlier if x.dtype == BOOL else later - earlier
    return array_of(x).copy()


def bincount(x: Like, /, weights: Like = None, minlength: int = 0) -> Array:
    """As NumPy's."""
    bins = cast(require(array_of(x), "biu", "bincount"), INT)
    if bins.ndim != 1 or minlength < 0:
        raise ValueError(f"bincount takes a vector and a length, not {bins.shape} and {minlength}")
    # The largest is negative if any is, so that one read serves both.
    largest = int(apply("Where", min(bins) < 0, min(bins), max(bins))) if bins.size else -1
    if bins.size and largest < 0:
        raise ValueError(f"bincount takes no negative numbers, such as {largest}")
    terms = filled(1, INT, bins.shape) if weights is None else promoted(weights, np.float64(0))[0]
    return apply("SumAt", terms, bins, size=builtins.max(largest + 1, minlength))
