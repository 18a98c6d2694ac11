"""`x[key]`, with NumPy's meaning."""

import math
from typing import Any

import numpy as np

from partita._tracing.operand import Operand
from partita._tracing.trace import ACTIVE
from partita._types import Shape
from partita.array._apply import (
    BOOL,
    INT,
    Like,
    apply,
    array_of,
    axis_of,
    cast,
    expanded,
    flat,
    require,
    reshaped,
    sliced,
    transposed,
)
from partita.array._array import Array, View
from partita.array._placing import Key, put

_FEW = 4  # An index along so short an axis, such as that of x, y and z, is a part of the plan.


def _item(given: object) -> Any:
    """An int, a slice, None, an ellipsis, or an Array of bools or integers."""
    if given is None or given is Ellipsis or isinstance(given, slice):
        return given
    if isinstance(given, int | np.integer) and not isinstance(given, bool):
        return int(given)
    if isinstance(given, Array | Operand | np.ndarray | np.bool_ | bool | list | tuple | range):
        empty = isinstance(given, list | tuple) and not given
        indices = array_of(given, INT if empty else None)
        if indices.dtype.kind in "biu":
            return indices
    raise IndexError(
        "an index is an integer, a slice, None, ..., or an array of integers or bools, not "
        f"{given!r}"
    )


def _axes_taken(item: object) -> int:
    if isinstance(item, Array) and item.dtype == BOOL:
        return item.ndim
    return item is not None and item is not Ellipsis


def _check_bounds(given: object, axis: int, size: int) -> None:
    """Of the indices that are known. Others are checked when they are used."""
    if isinstance(given, int | np.integer | np.ndarray | list) and not isinstance(given, bool):
        known = np.asarray(given)
        if known.size and not -size <= int(known.min()) <= int(known.max()) < size:
            worst = known.max() if int(known.max()) >= size else known.min()
            raise IndexError(f"index {worst} is out of bounds for axis {axis} with size {size}")


def parse(shape: Shape, key: object) -> Key:
    given = list(key) if isinstance(key, tuple) else [key]
    items = list(map(_item, given))
    left = len(shape) - sum(map(_axes_taken, items))
    if left < 0 or sum(item is Ellipsis for item in items) > 1:
        raise IndexError(f"the index has too many entries or ellipses for the shape {shape}")
    if not any(item is Ellipsis for item in items):
        given, items = [*given, ...], [*items, ...]
    has_arrays = any(isinstance(item, Array) for item in items)
    ranges: dict[int, range] = {}
    between: list[int] = []
    picks: dict[int, Array] = {}
    picking = []  # The places of the entries that count as arrays.
    axis = 0
    for place, (item, raw) in enumerate(zip(items, given, strict=True)):
        taken = shape[axis : axis + (left if item is Ellipsis else _axes_taken(item))]
        if isinstance(item, slice):
            ranges[axis] = range(taken[0])[item]
            between.append(len(ranges[axis]))
        elif item is None or item is Ellipsis:
            between += [1] if item is None else taken
        elif isinstance(item, Array) and item.dtype == BOOL:
            if item.shape != taken:
                raise IndexError(
                    f"a mask of the shape {item.shape} does not fit axis {axis} of {shape}"
                )
            picks[len(between)] = item
            between.append(math.prod(taken))
            picking.append(place)
        else:
            _check_bounds(raw, axis, taken[0])
            # An integer that changes from turn to turn must not make a new plan each time.
            fixed = isinstance(item, int) and (item in (0, -1) or taken[0] <= _FEW or ACTIVE.get())
            if fixed and not has_arrays:
                ranges[axis] = range(item % taken[0], item % taken[0] + 1)
            else:
                picks[len(between)] = array_of(item, INT)
                between.append(taken[0])
                picking.append(place)
        axis += len(taken)
    together = not picking or picking[-1] - picking[0] < len(picking)
    return Key(
        ranges, tuple(between), picks, min(picks, default=0) if together else 0, not has_arrays
    )


def _take(x: Array, key: Key) -> Array:
    x = reshaped(sliced(x, key.ranges), key.between)
    if not key.picks:
        return x
    indices = key.indices()
    axes = list(key.picks)
    if len(axes) == 1:
        return apply("Gather", x, indices[0], axis=axes[0])
    found = apply("GatherND", transposed(x, key.order()), key.addresses(indices))
    picked = found.ndim - (x.ndim - len(axes))
    rest = range(picked, found.ndim)
    return transposed(found, [*rest[: key.place], *range(picked), *rest[key.place :]])


def get(x: Array, index: object) -> Array:
    key = parse(x.shape, index)
    result = _take(x, key)
    is_element = not result.ndim and index is not Ellipsis
    if not key.is_basic or is_element:
        return result
    strided = (x._view is not None and x._view.strided) or not key.takes_rows(x.shape)
    return result._viewing(
        View(
            x, lambda base: _take(base, key), lambda base, new: put(base, key, new), index, strided
        )
    )


def assign(x: Array, index: object, value: Like) -> None:
    key = parse(x.shape, index)
    view = value._view if isinstance(value, Array) else None
    if not (view and view.base is x and key.is_basic and view.key is index):  # As in `x[1:] += 1`.
        x._assign(put(x, key, array_of(value, x.dtype)))


def take(x: Like, indices: Like, /, axis: int | None = None) -> Array:
    x = flat(array_of(x)) if axis is None else array_of(x)
    axis = axis_of(axis or 0, x.ndim)
    _check_bounds(indices, axis, x.shape[axis])
    return apply("Gather", x, cast(require(array_of(indices), "iu", "take"), INT), axis=axis)


def take_along_axis(x: Like, indices: Like, /, axis: int = -1) -> Array:
    x, indices = array_of(x), cast(require(array_of(indices), "iu", "take_along_axis"), INT)
    axis = axis_of(axis, x.ndim)
    if x.ndim != indices.ndim:
        raise ValueError(f"indices of the shape {indices.shape} do not fit {x.shape}")
    if x.ndim == 1:
        return apply("Gather", x, indices)
    others = np.broadcast_shapes(*(a.shape[:axis] + a.shape[axis + 1 :] for a in (x, indices)))
    x, indices = (
        expanded(a, (*others[:axis], a.shape[axis], *others[axis:])) for a in (x, indices)
    )
    return apply("GatherElements", x, indices, axis=axis)
