"""`tensor[key]`: NumPy's basic indexing, arrays of indices, and one mask among slices."""

import operator
from numbers import Integral
from typing import Any

import numpy as np

from partita._tracing import nodes
from partita._tracing.arguments import node_of, tensor_of
from partita._tracing.node import Node, run_sized, run_unpinned
from partita._tracing.operand import Operand
from partita._tracing.trace import ACTIVE


def _one_for_each_axis(key: object, ndim: int) -> list[Any]:
    items = list(key) if isinstance(key, tuple) else [key]
    ellipses = [i for i, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis")
    given = sum(item is not None and item is not Ellipsis for item in items)
    if given > ndim:
        raise IndexError(f"{given} indices are too many for a tensor of {ndim} dimensions")
    at = ellipses[0] if ellipses else len(items)
    items[at : at + 1] = [slice(None)] * (ndim - given)
    return items


def _index(item: Any, size: int) -> Any:
    if isinstance(item, Integral) and not isinstance(item, bool):
        if not -size <= operator.index(item) < size:
            raise IndexError(f"index {item} is out of bounds for a dimension of size {size}")
        return operator.index(item)
    indices = item if hasattr(item, "dtype") else np.asarray(item)
    if indices.dtype.kind not in "iu":
        raise IndexError(
            "an index is an integer, a slice, None, ..., a mask or an array of integers, "
            f"not {item!r}"
        )
    return indices


def _is_mask(item: object) -> bool:
    return isinstance(item, Operand | np.ndarray) and item.dtype == bool and item.ndim > 0


def _masked(tensor: Operand, items: list[Any], place: int) -> Operand:
    """The dimensions under the mask `items[place]` become one, of the elements where it is true."""
    mask, before, after = items[place], items[:place], items[place + 1 :]
    if not all(
        item is None or item is Ellipsis or isinstance(item, slice) for item in before + after
    ):
        raise IndexError("a mask can be combined only with slices, None and ...")
    axis = sum(isinstance(item, slice) for item in before)
    if any(item is Ellipsis for item in before):
        axis = tensor.ndim - mask.ndim - sum(isinstance(item, slice) for item in after)
    shape = tensor.shape
    if axis < 0 or shape[axis : axis + mask.ndim] != mask.shape:
        raise IndexError(f"a mask of the shape {mask.shape} does not fit a tensor of {shape}")
    merged = (*shape[:axis], mask.size, *shape[axis + mask.ndim :])
    (rows,) = run_unpinned("Reshape", nodes.reshape(tensor, merged))
    trace = ACTIVE.get()
    name = trace.name_in_scope("Compress") if trace else "Compress"
    (chosen,) = run_sized(
        node_of("Compress", rows, mask, own_dtype=[1], axis=axis), name, None, trace
    )
    return select(chosen, (*before, slice(None), *after))


def _is_index(item: object) -> bool:
    return item is not None and item is not Ellipsis and not isinstance(item, slice)


def _by_coordinates(tensor: Operand, given: list[Any], items: list[Any]) -> Operand:
    """Several indices, which broadcast together. As in NumPy, their dimensions take their place if
    they were `given` side by side, and otherwise come first."""

    def run(label: str, node: Node) -> Any:
        return run_unpinned(label, node)[0]

    rest = select(tensor, tuple(slice(None) if _is_index(item) else item for item in items))
    axes = [axis for axis, item in enumerate(items) if _is_index(item)]
    indices = [tensor_of(_index(items[axis], rest.shape[axis])) for axis in axes]
    try:
        shape = np.broadcast_shapes(*(index.shape for index in indices))
    except ValueError:
        raise IndexError(f"indices of {[x.shape for x in indices]} do not broadcast") from None
    wide = (run("Cast", nodes.cast(index, np.int64)) for index in indices)
    columns = (run("ExpandDims", nodes.expand_dims(index, -1)) for index in wide)
    columns = (run("BroadcastTo", node_of("Expand", x, shape=(*shape, 1))) for x in columns)
    coordinates = run("Concat", node_of("Concat", *columns, axis=-1))
    others = [axis for axis in range(rest.ndim) if axis not in axes]
    table = run("Transpose", nodes.transpose(rest, axes + others))
    found: Operand = run("GatherNd", node_of("GatherND", table, coordinates, own_dtype=[1]))
    places = [place for place, item in enumerate(given) if _is_index(item)]
    before = axes[0] if places[-1] - places[0] < len(places) else 0
    order = list(range(len(shape), found.ndim))
    order[before:before] = range(len(shape))
    moved: Operand = run("Transpose", nodes.transpose(found, order)) if before else found
    return moved


def select(tensor: Operand, key: object) -> Operand:
    given = list(key) if isinstance(key, tuple) else [key]
    for place, item in enumerate(given):
        if _is_mask(item):
            return _masked(tensor, given, place)
    items = _one_for_each_axis(key, tensor.ndim)
    indices = [item for item in items if _is_index(item)]
    if len(indices) > 1 and any(
        isinstance(item, list | tuple) or getattr(item, "ndim", 0) for item in indices
    ):
        return _by_coordinates(tensor, given, items)
    result, axis = tensor, 0
    ranges: dict[int, range] = {}
    new_axes: list[int] = []
    for item in items:
        if item is None:
            new_axes.append(axis + len(new_axes))
        elif isinstance(item, slice):
            ranges[axis] = range(result.shape[axis])[item]
            axis += 1
        else:  # Unlike a slice, this leaves a cut dimension where it is.
            index = _index(item, result.shape[axis])
            (result,) = run_unpinned("Gather", nodes.gather(result, index, axis))
            axis += getattr(index, "ndim", 0)
    if any(chosen != range(result.shape[d]) for d, chosen in ranges.items()):
        chosen = [ranges.get(d, range(size)) or range(0) for d, size in enumerate(result.shape)]
        # A range that runs backwards through 0 stops at -1, which Slice would count from the end.
        ends = [r.stop if r.stop >= 0 else -(2**62) for r in chosen]
        starts, steps = [r.start for r in chosen], [r.step for r in chosen]
        (result,) = run_unpinned("StridedSlice", nodes.strided_slice(result, starts, ends, steps))
    if new_axes:
        (result,) = run_unpinned("ExpandDims", nodes.expand_dims(result, new_axes))
    elif result._is_parameter:  # What is returned must keep its value when the Parameter changes.
        (result,) = run_unpinned("Identity", node_of("Identity", result))
    return result
