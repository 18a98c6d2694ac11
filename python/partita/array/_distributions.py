"""NumPy's summaries of how values are spread: quantiles, histograms and means without NaN."""

import math

import numpy as np

from partita._types import Ints
from partita.array import _statistics as stats
from partita.array._apply import (
    FLOAT,
    INT,
    Like,
    apply,
    array_of,
    axes_of,
    cast,
    chosen,
    expanded,
    flat,
    inexact,
    require,
    reshaped,
    transposed,
)
from partita.array._array import Array
from partita.array._elementwise import isnan
from partita.array._indexing import take
from partita.array._sorting import searchsorted, sort


def nansum(x: Like, /, axis: Ints | None = None, *, keepdims: bool = False) -> Array:
    return stats.sum(chosen(isnan(x), 0, x), axis, keepdims=keepdims)


def nanmean(x: Like, /, axis: Ints | None = None, *, keepdims: bool = False) -> Array:
    total = nansum(inexact(x), axis, keepdims=keepdims)
    return total / cast(stats.count_nonzero(~isnan(x), axis, keepdims=keepdims), total.dtype)


def quantile(x: Like, /, q: Like, axis: Ints | None = None) -> Array:
    """By a sort, and linear interpolation."""
    x, shares = require(inexact(x), "f", "quantile"), np.asarray(q, FLOAT)
    axes = axes_of(axis, x.ndim)
    others = [d for d in range(x.ndim) if d not in axes]
    count = math.prod(x.shape[d] for d in axes)
    if not count or not np.all((shares >= 0) & (shares <= 1)):
        raise ValueError(f"{count} values have no quantile {q}")
    rows = reshaped(transposed(x, [*axes, *others]), (count, *(x.shape[d] for d in others)))
    ordered, places = sort(rows, 0), shares * (count - 1)
    below, above = (take(ordered, f(places).astype(INT), 0) for f in (np.floor, np.ceil))
    weights = array_of(np.reshape(places % 1, shares.shape + (1,) * len(others)), x.dtype)
    between = chosen(below == above, below, below + (above - below) * weights)
    return chosen(isnan(ordered[-1]), math.nan, between)


def percentile(x: Like, /, q: Like, axis: Ints | None = None) -> Array:
    return quantile(x, np.asarray(q) / 100, axis)


def median(x: Like, /, axis: Ints | None = None) -> Array:
    return quantile(x, 0.5, axis)


def histogram(
    x: Like,
    /,
    bins: Like = 10,
    range: tuple[float, float] | None = None,
    density: bool = False,
    weights: Like = None,
) -> tuple[Array, Array]:
    """`bins` is a number of bins, or their edges."""
    x = flat(require(array_of(x), "biuf", "histogram"))
    if isinstance(bins, str):
        raise TypeError(f"histogram takes a number of bins or their edges, not {bins!r}")
    if range is None and x.size and not np.ndim(bins):
        range = float(stats.min(x)), float(stats.max(x))
    edges = array_of(np.histogram_bin_edges(np.empty(0, inexact(x).dtype), bins, range))
    # What lies outside falls into one more bin at either end. The last edge counts as inside.
    places = searchsorted(edges, x, "right") - cast(x == edges[-1], INT)
    terms = array_of(1) if weights is None else flat(array_of(weights))
    counts = apply("SumAt", expanded(terms, x.shape), places, size=edges.size + 1)[1:-1].copy()
    return counts / stats.diff(edges) / stats.sum(counts) if density else counts, edges
