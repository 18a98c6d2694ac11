"""Operators that read or write at indices. The scatters change their Parameter, and return it."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from partita import Tensor, ops
from partita._tracing.arguments import node_of
from partita._types import ints_of, is_float
from partita.mindspore._settings import refuse_unless
from partita.mindspore.ops._define import as_in_partita, maker, operator, publish
from partita.ops._operator import apply


class Gather(ops.Gather):
    def __init__(self, batch_dims: int = 0) -> None:
        refuse_unless("Gather", batch_dims=(batch_dims, 0))


class GatherV2(ops.Gather):
    pass


class GatherNd(ops.GatherNd):
    def __init__(self) -> None:
        super().__init__()


@maker
def OneHot(
    indices: Tensor, depth: int, on_value: Tensor, off_value: Tensor, *, axis: int = -1
) -> Tensor:
    return ops.select(ops.one_hot(indices, depth, axis=axis) == 1, on_value, off_value)


@operator
def EmbeddingLookup(table: Tensor, indices: Tensor, offset: int) -> Tensor:
    """The rows at `indices - offset`, and zeros for those that the table lacks."""
    rows = indices - offset
    inside = (rows >= 0) & (rows < len(table))
    found = ops.gather(table, ops.select(inside, rows, 0))
    return ops.select(inside.reshape(rows.shape + (1,) * (table.ndim - 1)), found, 0)


def _scattered(x: Tensor, coordinates: Any, updates: Any, reduction: str) -> Tensor:
    if reduction == "div":
        return ops.div(x, _scattered(ops.fill(x.dtype, x.shape, 1), coordinates, updates, "mul"))
    return apply(
        "Scatter", node_of("ScatterND", x, coordinates, updates, own_dtype=[1], reduction=reduction)
    )


def _reduce_segments(reduction: str, x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
    """Slices with a negative id do not count."""
    limits_of: Any = ml_dtypes.finfo if is_float(x.dtype) else np.iinfo
    limits = limits_of(x.dtype)
    neutral = np.array(
        {"add": 0, "mul": 1, "min": limits.max, "max": limits.min}[reduction], x.dtype
    )
    shape, counts = x.shape[segment_ids.ndim :], segment_ids >= 0
    terms = ops.select(counts.reshape(counts.shape + (1,) * len(shape)), x, neutral)
    places = ops.maximum(segment_ids, 0)
    if reduction == "add":
        return ops.unsorted_segment_sum(terms, places, int(num_segments))
    start = ops.broadcast_to(neutral, (int(num_segments), *shape))
    return _scattered(start, places[..., None], terms, reduction)


def _segments(reduction: str) -> Callable[..., Tensor]:
    return lambda x, ids, num_segments: _reduce_segments(reduction, x, ids, num_segments)


_COMBINATIONS: dict[str, tuple[str, Callable[[Tensor], Tensor]]] = {
    "Update": ("none", lambda x: x),
    "Add": ("add", lambda x: x),
    "Sub": ("add", lambda x: -x),
    "Mul": ("mul", lambda x: x),
    "Div": ("div", lambda x: x),
    "Max": ("max", lambda x: x),
    "Min": ("min", lambda x: x),
}


def _scatter(kind: str, by_rows: bool) -> Callable[..., Tensor]:
    reduction, prepared = _COMBINATIONS[kind]

    def compute(
        x: Tensor, indices: Tensor, updates: Tensor, *, use_locking: bool = kind == "Update"
    ) -> Tensor:
        return _scattered(
            x, indices[..., None] if by_rows else indices, prepared(updates), reduction
        )

    return compute


def _in_rows(kind: str) -> Callable[..., Tensor]:
    reduction, prepared = _COMBINATIONS[kind]

    def compute(x: Tensor, rows: Tensor, *, indices: Any) -> Tensor:
        return _scattered(x, np.array(ints_of(indices))[:, None], prepared(rows), reduction)

    return compute


def _without_setting(kind: str) -> Callable[..., Tensor]:
    compute = _scatter(kind, by_rows=False)
    return lambda x, indices, updates: compute(x, indices, updates)


@operator
def ScatterNd(indices: Tensor, updates: Tensor, shape: Any) -> Tensor:
    return _scattered(ops.fill(updates.dtype, shape, 0), indices, updates, "add")


def _add_along(
    x: Any,
    indices: Tensor,
    y: Any,
    *,
    axis: int,
    use_lock: bool = True,
    check_index_bound: bool = True,
) -> Any:
    rows: Any = _scattered(x.swapaxes(0, axis), indices[:, None], y.swapaxes(0, axis), "add")
    return rows.swapaxes(0, axis)


_ASSIGNMENTS: dict[str, Callable[[Tensor, Any], Tensor]] = {
    "Assign": lambda x, value: ops.broadcast_to(value, x.shape),
    "AssignAdd": lambda x, value: x + value,
    "AssignSub": lambda x, value: x - value,
}
_SEGMENTS = {"Sum": "add", "Prod": "mul", "Min": "min", "Max": "max"}
_WRITERS: dict[str, Callable[..., Tensor]] = {
    **_ASSIGNMENTS,
    **{f"Scatter{kind}": _scatter(kind, by_rows=True) for kind in _COMBINATIONS},
    **{f"ScatterNd{kind}": _scatter(kind, by_rows=False) for kind in _COMBINATIONS},
    "IndexAdd": _add_along,
}
_READERS = {
    **{f"TensorScatter{kind}": _without_setting(kind) for kind in _COMBINATIONS},
    **{f"Inplace{kind}": _in_rows(kind) for kind in ("Update", "Add", "Sub")},
    **{f"UnsortedSegment{kind}": _segments(reduction) for kind, reduction in _SEGMENTS.items()},
}

publish(
    __name__,
    **as_in_partita("GatherD"),
    **{name: operator(function, name, writes=True) for name, function in _WRITERS.items()},
    **{name: operator(function, name) for name, function in _READERS.items()},
    SparseGatherV2=GatherV2,
)
