"""What an index picks, and an array with other values there."""

import math
from typing import NamedTuple

import numpy as np

from partita._types import Shape
from partita.array._apply import (
    BOOL,
    INT,
    apply,
    cast,
    chosen,
    expanded,
    flat,
    joined,
    places_of,
    positions,
    reshaped,
    sliced,
    transposed,
)
from partita.array._array import Array


class Key(NamedTuple):
    """An index in three steps: slices, a reshape, and arrays that pick along some new axes."""

    ranges: dict[int, range]
    between: Shape
    picks: dict[int, Array]  # Integers, or a mask with an element for each position.
    place: int  # Where the picks' shape stands among the result's other axes.
    is_basic: bool  # The user has given no array.

    def indices(self) -> list[Array]:
        found = [places_of(flat(x)) if x.dtype == BOOL else x for x in self.picks.values()]
        try:
            shape = np.broadcast_shapes(*(x.shape for x in found))
        except ValueError as error:
            raise IndexError(f"the arrays of an index do not fit each other: {error}") from None
        return [expanded(x, shape) for x in found]

    def order(self) -> list[int]:
        """The axes, with the picked ones first."""
        return [*self.picks, *(d for d in range(len(self.between)) if d not in self.picks)]

    @staticmethod
    def addresses(indices: list[Array]) -> Array:
        return joined([reshaped(x, (*x.shape, 1)) for x in indices], -1)

    def takes_rows(self, shape: Shape) -> bool:
        """Whether it takes consecutive elements."""
        whole = all(
            r == range(shape[d]) or (d == 0 and r.step == 1) for d, r in self.ranges.items()
        )
        return whole and not self.picks.keys() - {0}


def _fitted(value: Array, shape: Shape) -> Array:
    extra = max(value.ndim - len(shape), 0)
    if math.prod(value.shape[:extra]) == 1:
        value = reshaped(value, value.shape[extra:])
    return expanded(value, shape)


def _with_slices(x: Array, ranges: dict[int, range], value: Array) -> Array:
    """Between the elements of a slice with steps, the box around it keeps its own."""
    if not value.size:
        return x.copy()
    value = sliced(value, {d: range(len(r))[::-1] for d, r in ranges.items() if r.step < 0})
    boxes = {d: range(min(r[0], r[-1]), max(r[0], r[-1]) + 1) for d, r in ranges.items()}
    hit = None
    for d, r in ranges.items():
        if len(r) < len(boxes[d]):
            value = apply("Gather", value, positions(len(boxes[d])) // abs(r.step), axis=d)
            on_step = positions(len(boxes[d]), x.ndim - 1 - d) % abs(r.step) == 0
            hit = on_step if hit is None else hit & on_step
    if hit is not None:
        value = chosen(hit, value, sliced(x, boxes))
    if value.shape == x.shape:
        return value
    return apply(
        "Patch", x, value, axes=tuple(boxes), starts=tuple(r.start for r in boxes.values())
    )


def _with_mask(x: Array, axis: int, mask: Array, value: Array) -> Array:
    """Each position takes the value that the running count of the mask gives it."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    if value.ndim <= len(after) or value.shape[-len(after) - 1] == 1:
        value = _fitted(value, (*before, 1, *after))
    else:
        counts = apply("CumSum", cast(mask, INT), axis=0)
        value = _fitted(value, (*before, int(counts[-1]) if mask.size else 0, *after))
        if not value.size:
            return x
        value = apply("Gather", value, counts - 1, axis=axis)
    return chosen(reshaped(mask, (mask.size, *[1] * len(after))), value, x)


def _with_picks(x: Array, key: Key, value: Array) -> Array:
    (axis, first), *others = key.picks.items()
    if first.dtype == BOOL and not others:
        return _with_mask(x, axis, flat(first), value)
    indices, order = key.indices(), key.order()
    picked = indices[0].shape
    rest = [x.shape[d] for d in order[len(indices) :]]
    value = _fitted(value, (*rest[: key.place], *picked, *rest[key.place :]))
    end = key.place + len(picked)
    value = transposed(value, [*range(key.place, end), *range(key.place), *range(end, value.ndim)])
    changed = apply("ScatterND", transposed(x, order), key.addresses(indices), value)
    return transposed(changed, [order.index(d) for d in range(x.ndim)])


def put(x: Array, key: Key, value: Array) -> Array:
    if len(key.picks) == 1 and value.size == 1 and not key.ranges:
        (mask,) = key.picks.values()
        if mask.shape == x.shape and mask.dtype == BOOL:  # Nothing need be reshaped.
            return chosen(mask, reshaped(value, ()), x)
    box = tuple(len(key.ranges.get(d, range(size))) for d, size in enumerate(x.shape))
    if key.picks:
        value = _with_picks(reshaped(sliced(x, key.ranges), key.between), key, value)
    return _with_slices(x, key.ranges, reshaped(_fitted(value, key.between), box))
