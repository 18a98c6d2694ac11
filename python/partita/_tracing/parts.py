"""Which elements a Slice or a Gather takes of a tensor that has not been read yet."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from partita import _core
from partita._tracing.operand import Operand, Symbol
from partita._tracing.trace import Attributes
from partita._types import Array, Shape

_SMALL_PART = 1 / 4
_MOST_INDICES = 2**20
# Each block is one more read or call, which costs about as much as so many bytes of a long one.
_BYTES_OF_A_BLOCK = 2**14
_FEW_BLOCKS = 256

Positions = list[range | Array]  # For each dimension.


def _spans(positions: range | Array) -> list[tuple[int, int]]:
    """The positions as runs of neighbours, each with its start and its end."""
    if isinstance(positions, range) and positions.step == 1:
        return [(positions.start, positions.stop)]
    array = np.asarray(positions)
    firsts = np.flatnonzero(np.diff(array, prepend=-2) != 1)
    lasts = np.append(firsts[1:], array.size) - 1
    return list(zip(array[firsts].tolist(), (array[lasts] + 1).tolist(), strict=True))


def _sliced(shape: Shape, attributes: Any) -> tuple[Positions, Shape] | None:
    starts, ends, steps = (attributes.get(name, ()) for name in ("starts", "ends", "steps"))
    if "axes" in attributes or not len(starts) == len(ends) == len(steps) <= len(shape):
        return None
    if min(starts, default=0) < 0 or 0 in steps:  # Python and ONNX clamp negative starts apart.
        return None
    keys = [*map(slice, starts, ends, steps), *[slice(None)] * (len(shape) - len(starts))]
    positions: Positions = [range(size)[key] for size, key in zip(shape, keys, strict=True)]
    return positions, tuple(map(len, positions))


def _gathered(shape: Shape, axis: Any, given: Operand | Array) -> tuple[Positions, Shape] | None:
    if isinstance(given, Operand):
        if isinstance(given._data, Symbol) or given._is_parameter or given.size > _MOST_INDICES:
            return None
        if given._data.ranks is not None:
            return None  # Reading them would be collective.
        given = given._data.read()
    if given.dtype.kind not in "iu" or not -len(shape) <= axis < len(shape) or not given.size:
        return None
    axis %= len(shape)
    if not -shape[axis] <= int(given.min()) <= int(given.max()) < shape[axis]:
        return None
    positions: Positions = [range(size) for size in shape]
    positions[axis] = given.astype(np.int64).ravel() % shape[axis]
    return positions, (*shape[:axis], *given.shape, *shape[axis + 1 :])


def small_part(
    tensor: Operand, op: str, others: Sequence[Operand | Array], attributes: Attributes
) -> tuple[_core.GlobalTensor, Shape] | None:
    """The elements that the operator takes, still unread, and the shape of its result. None if the
    tensor has been read, if they are too many or too scattered, or if the call has a fault."""
    data = tensor._data
    if isinstance(data, Symbol) or not data.unread:
        return None
    if op == "Slice":
        found = _sliced(tensor.shape, attributes)
    else:
        found = _gathered(tensor.shape, attributes.get("axis", 0), others[0])
    if found is None or not 0 < math.prod(found[1]) <= _SMALL_PART * tensor.size:
        return None
    positions, shape = found
    if any(len(p) > _MOST_INDICES and getattr(p, "step", 0) != 1 for p in positions):
        return None
    spans = [_spans(along) for along in positions]
    most = max(tensor.size * tensor.dtype.itemsize // _BYTES_OF_A_BLOCK, _FEW_BLOCKS)
    return (data.part(spans), shape) if math.prod(map(len, spans)) <= most else None
