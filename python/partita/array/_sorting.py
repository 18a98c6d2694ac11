"""Sorts, searches and sets. A sort along a cut axis moves each element once."""

from typing import NamedTuple

from partita.array._apply import (
    BOOL,
    INT,
    Like,
    apply,
    array_of,
    axis_of,
    cast,
    filled,
    flat,
    joined,
    part,
    places_of,
    promoted,
    require,
    reshaped,
)
from partita.array._array import Array
from partita.array._elementwise import imag, minimum, real
from partita.array._indexing import take, take_along_axis
from partita.array._statistics import diff


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def argsort(x: Like, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Array:
    """It is always stable. NaN is the largest, and complex numbers go by their real parts first."""
    x = array_of(x)
    axis = axis_of(axis, x.ndim)
    if x.dtype.kind != "c":
        return apply("Sort", x, axis=axis, descending=int(descending), places=1)
    order = argsort(imag(x), axis=axis, descending=descending)
    reals = take_along_axis(real(x), order, axis=axis)
    return take_along_axis(order, argsort(reals, axis=axis, descending=descending), axis=axis)


def sort(x: Like, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Array:
    """-0 comes before 0."""
    x = array_of(x)
    if x.dtype.kind == "c":
        return take_along_axis(x, argsort(x, axis=axis, descending=descending), axis=axis)
    return apply("Sort", x, axis=axis_of(axis, x.ndim), descending=int(descending))


def searchsorted(x1: Like, x2: Like, /, side: str = "left", sorter: Like = None) -> Array:
    if side not in ("left", "right"):
        raise ValueError(f'side is "left" or "right", not {side!r}')
    among, wanted = promoted(array_of(x1) if sorter is None else take(x1, sorter), x2)
    return apply(
        "SearchSorted", require(among, "biuf", "searchsorted"), wanted, right=int(side == "right")
    )


def isin(x1: Like, x2: Like, /, *, invert: bool = False) -> Array:
    wanted, among = promoted(x1, x2)
    if not among.size:
        return filled(invert, BOOL, wanted.shape)
    among = sort(flat(require(among, "biuf", "isin")))
    nearest = take(among, minimum(searchsorted(among, wanted), among.size - 1))
    return nearest != wanted if invert else nearest == wanted


def nonzero(x: Like, /) -> tuple[Array, ...]:
    x = array_of(x, BOOL)
    if not x.ndim:
        raise ValueError("nonzero takes no array of no dimensions")
    places = places_of(flat(x))
    found = []
    for size in x.shape[:0:-1]:
        found.append(places % size)
        places = places // size
    return (places, *found[::-1])


def _firsts(ordered: Array) -> Array:
    """Which elements differ from the one before. Every NaN does."""
    first = filled(True, BOOL, (min(ordered.size, 1),))
    return joined([first, part(ordered, 0, 1, None) != part(ordered, 0, None, -1)], 0)


def unique_values(x: Like, /) -> Array:
    return unique_counts(x).values


def unique_counts(x: Like, /) -> UniqueCountsResult:
    ordered = sort(flat(array_of(x)))
    starts = places_of(_firsts(ordered))
    return UniqueCountsResult(take(ordered, starts), diff(starts, append=ordered.size))


def unique_all(x: Like, /) -> UniqueAllResult:
    x = array_of(x)
    order = argsort(flat(x))
    ordered = take(x, order)
    firsts = _firsts(ordered)
    starts = places_of(firsts)
    groups = apply("CumSum", cast(firsts, INT), axis=0) - 1
    inverse = reshaped(apply("SumAt", groups, order, size=x.size), x.shape)
    return UniqueAllResult(
        take(ordered, starts), take(order, starts), inverse, diff(starts, append=x.size)
    )


def unique_inverse(x: Like, /) -> UniqueInverseResult:
    values, _, inverse, _ = unique_all(x)
    return UniqueInverseResult(values, inverse)
