"""Layouts, and the private getters that programs' own training Cells import."""

from typing import Any

from partita import Layout, Tensor, get_auto_parallel_context, ops, shard
from partita.communication import get_rank
from partita.mindspore.context import set_algo_parameters

__all__ = ["Layout", "reshard", "set_algo_parameters", "shard"]


def reshard(tensor: Tensor, layout: Layout) -> Tensor:
    return ops.Identity().shard((layout,))(tensor)


def _getter(key: str) -> Any:
    return lambda: get_auto_parallel_context(key)


def _reset_op_id() -> None:
    """Partita names an operator by its attribute, so there is no counter to reset."""


_get_device_num, _get_global_rank = _getter("device_num"), get_rank
_get_gradients_mean, _get_parallel_mode = _getter("gradients_mean"), _getter("parallel_mode")
