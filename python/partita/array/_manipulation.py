"""Functions that rearrange elements. Those that give views in NumPy give views here."""

import operator
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from partita._tracing.operand import Operand
from partita._types import Ints, Shape, ints_of
from partita.array._apply import (
    INT,
    Like,
    apply,
    array_of,
    at_least,
    axes_of,
    axis_of,
    cast,
    expanded,
    filled,
    flat,
    joined,
    part,
    positions,
    promoted,
    require,
    reshaped,
    sliced,
    transposed,
)
from partita.array._array import Array, View


def _as_view(x: Array, result: Array, copies_if_strided: bool = False) -> Array:
    """For a reshaped x."""
    strided, shape = x._view is not None and x._view.strided, result.shape
    if strided and copies_if_strided:
        return result
    return result._viewing(
        View(
            x,
            lambda base: reshaped(base, shape),
            lambda base, new: reshaped(new, base.shape),
            None,
            strided,
        )
    )


def reshape(x: Like, /, shape: Ints, *, copy: bool | None = None) -> Array:
    x = array_of(x)
    result = reshaped(x, ints_of(shape))
    before, after = ({1, *accumulate(each.shape, operator.mul)} for each in (x, result))
    merges = not before <= after  # A border between two dimensions has gone.
    if copy is False and x._view is not None and x._view.strided and merges:
        raise ValueError("this view can be reshaped only by a copy")
    return result if copy else _as_view(x, result, merges)


def expand_dims(x: Like, /, axis: Ints = 0) -> Array:
    x = array_of(x)
    return _as_view(x, apply("Unsqueeze", x, axes=axes_of(axis, x.ndim + len(ints_of(axis)))))


def squeeze(x: Like, /, axis: Ints | None = None) -> Array:
    x = array_of(x)
    ones = tuple(d for d, size in enumerate(x.shape) if size == 1)
    axes = ones if axis is None else axes_of(axis, x.ndim)
    return _as_view(x, apply("Squeeze", x, axes=axes) if axes else x.copy())


def permute_dims(x: Like, /, axes: Ints) -> Array:
    x = array_of(x)
    order = axes_of(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"{axes} is no order of {x.ndim} axes")
    back = [order.index(axis) for axis in range(x.ndim)]
    view = View(x, lambda base: transposed(base, order), lambda _, new: transposed(new, back))
    return view.taken()


def matrix_transpose(x: Like, /) -> Array:
    x = array_of(x)
    if x.ndim < 2:
        raise ValueError(f"matrix_transpose takes matrices, not the shape {x.shape}")
    return permute_dims(x, (*range(x.ndim - 2), -1, -2))


def moveaxis(x: Like, source: Ints, destination: Ints, /) -> Array:
    x = array_of(x)
    moved = axes_of(source, x.ndim)
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for to, axis in sorted(zip(axes_of(destination, x.ndim), moved, strict=True)):
        order.insert(to, axis)
    return permute_dims(x, order)


def flip(x: Like, /, axis: Ints | None = None) -> Array:
    x = array_of(x)
    ranges = {d: range(x.shape[d])[::-1] for d in axes_of(axis, x.ndim)}
    view = View(x, lambda base: sliced(base, ranges), lambda _, new: sliced(new, ranges))
    return view.taken()


def broadcast_shapes(*shapes: Shape) -> Shape:
    return np.broadcast_shapes(*shapes)


def broadcast_to(x: Like, /, shape: Ints) -> Array:
    return expanded(array_of(x), ints_of(shape))


def broadcast_arrays(*arrays: Like) -> list[Array]:
    given = list(map(array_of, arrays))
    shape = broadcast_shapes(*(x.shape for x in given))
    return [expanded(x, shape) for x in given]


def concat(arrays: Sequence[Like], /, axis: int | None = 0) -> Array:
    if not len(arrays):
        raise ValueError("concat needs at least one array")
    parts = promoted(*map(array_of, arrays))
    if axis is None:
        return joined(list(map(flat, parts)), 0)
    return joined(parts, axis_of(axis, parts[0].ndim))


def stack(arrays: Sequence[Like], /, axis: int = 0) -> Array:
    return concat([expand_dims(x, axis) for x in arrays], axis=axis)


def unstack(x: Like, /, axis: int = 0) -> tuple[Array, ...]:
    x = array_of(x)
    axis = axis_of(axis, x.ndim)
    return tuple(x[*[slice(None)] * axis, i] for i in range(x.shape[axis]))


def roll(x: Like, /, shift: Like, axis: Ints | None = None) -> Array:
    x = array_of(x)
    if axis is None:
        return reshaped(roll(flat(x), shift, axis=0), x.shape)
    if isinstance(shift, Array | Operand) and shift.ndim + len(ints_of(axis)) == 1:
        # One shift from data, such as a loop's index.
        (d,) = axes_of(axis, x.ndim)
        places = positions(x.shape[d]) - cast(require(array_of(shift), "iu", "roll"), INT)
        return apply("Gather", x, places % max(x.shape[d], 1), axis=d)
    result: Array = x.copy()
    for by, along in np.broadcast(ints_of(shift), ints_of(axis)):
        d = axis_of(along, x.ndim)
        if last := int(by) % max(x.shape[d], 1):
            result = joined([part(result, d, -last, None), part(result, d, None, -last)], d)
    return result


def _repeated(x: Array, axis: int, times: int, inner: bool) -> Array:
    """Each slice along the axis so many times if `inner`, and else all of them."""
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if times < 0:
        raise ValueError(f"nothing can be repeated {times} times")
    pair = (size, times) if inner else (times, size)
    copies = expanded(apply("Unsqueeze", x, axes=(axis + inner,)), (*before, *pair, *after))
    return reshaped(copies, (*before, size * times, *after))


def tile(x: Like, repetitions: Ints, /) -> Array:
    counts = ints_of(repetitions)
    tiled = at_least(len(counts), x)
    for axis, times in enumerate(counts, tiled.ndim - len(counts)):
        tiled = tiled if times == 1 else _repeated(tiled, axis, times, inner=False)
    return tiled


def repeat(x: Like, repeats: Like, /, axis: int | None = None) -> Array:
    x = flat(array_of(x)) if axis is None else array_of(x)
    axis = axis_of(axis or 0, x.ndim)
    if isinstance(repeats, int | np.integer):
        return _repeated(x, axis, int(repeats), inner=True)
    counts = expanded(array_of(require(array_of(repeats), "iu", "repeat"), INT), (x.shape[axis],))
    if counts.size and int(counts.min()) < 0:
        raise ValueError("nothing can be repeated a negative number of times")
    places = apply(
        "SearchSorted", apply("CumSum", counts, axis=0), positions(int(counts.sum())), right=1
    )
    return apply("Gather", x, places, axis=axis)


def _border(x: Array, axis: int, places: range, mode: str) -> Array:
    """The slices at positions beyond the axis's ends."""
    size = x.shape[axis]
    if not size:
        raise ValueError(f'an empty axis cannot be padded in the mode "{mode}"')
    period = {"wrap": size, "symmetric": 2 * size, "reflect": max(2 * size - 2, 1), "edge": 0}[mode]
    found = np.array(places) % period if period else np.clip(places, 0, size - 1)
    found = np.where(found < size, found, period - found - (mode == "symmetric"))
    step = int(found[1] - found[0]) if len(found) > 1 else 1
    if step and np.all(np.diff(found) == step):  # A slice moves only between neighbours.
        return sliced(x, {axis: range(int(found[0]), int(found[-1]) + step, step)})
    return apply("Gather", x, array_of(found), axis=axis)


def pad(
    array: Like, pad_width: Like, mode: str = "constant", *, constant_values: Like = 0
) -> Array:
    """As NumPy's, in the modes constant (with one value), edge, reflect, symmetric and wrap."""
    x = array_of(array)
    widths = [tuple(map(operator.index, pair)) for pair in np.broadcast_to(pad_width, (x.ndim, 2))]
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise ValueError(
            f"pad has the modes constant, edge, reflect, symmetric and wrap, not {mode!r}"
        )
    if min(map(min, widths), default=0) < 0:
        raise ValueError(f"pad_width has a negative width: {pad_width}")
    if mode == "constant":
        if array_of(constant_values).size != 1:
            raise ValueError(f"pad takes one constant value, not {constant_values}")
        shape = tuple(size + sum(pair) for size, pair in zip(x.shape, widths, strict=True))
        frame = filled(reshaped(array_of(constant_values), ()), x.dtype, shape)
        starts = tuple(pair[0] for pair in widths)
        return apply("Patch", frame, x, axes=tuple(range(x.ndim)), starts=starts)
    for axis, (before, after) in enumerate(widths):
        size = x.shape[axis]
        first = [_border(x, axis, range(-before, 0), mode)] if before else []
        last = [_border(x, axis, range(size, size + after), mode)] if after else []
        x = joined([*first, x, *last], axis)
    return x.copy()
