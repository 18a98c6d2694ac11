"""Explicit collectives, on tensors that each process has by itself. In a job they work only outside
graphs and outside the sharded modes, where a tensor is one value for all processes."""

import functools

from partita import Tensor, communication, ops
from partita._context import settings
from partita._tracing.trace import ACTIVE
from partita.mindspore.communication import GlobalComm, get_group_size
from partita.mindspore.ops._define import operator, publish

_WORLD = GlobalComm.WORLD_COMM_GROUP


class ReduceOp:
    SUM, MAX, MIN, PROD = "sum", "max", "min", "prod"


def _of_all(x: Tensor, group: str) -> list[Tensor]:
    processes = get_group_size(group)
    if processes == 1:
        return [x]
    if ACTIVE.get() or settings.current.sharded:
        raise NotImplementedError(
            "in a graph or a sharded mode the planner places the collectives; leave this one out"
        )
    own = x.asnumpy()
    return [Tensor(communication.broadcast(own, root)) for root in range(processes)]


def _own_part(x: Tensor, axis: int, group: str) -> Tensor:
    parts = get_group_size(group)
    if x.shape[axis] % parts:
        raise ValueError(f"{parts} processes do not divide dimension {axis} of {x.shape}")
    return ops.Split(axis, parts)(x)[communication.get_rank()]


def _reduced(x: Tensor, op: str, group: str) -> Tensor:
    combine = {"sum": ops.add, "max": ops.maximum, "min": ops.minimum, "prod": ops.mul}[op]
    return functools.reduce(combine, _of_all(x, group))


@operator
def AllReduce(x: Tensor, *, op: str = ReduceOp.SUM, group: str = _WORLD) -> Tensor:
    return _reduced(x, op, group)


@operator
def ReduceScatter(x: Tensor, *, op: str = ReduceOp.SUM, group: str = _WORLD) -> Tensor:
    return _own_part(_reduced(x, op, group), 0, group)


@operator
def AllGather(x: Tensor, *, group: str = _WORLD) -> Tensor:
    return ops.concat(_of_all(x, group))


@operator
def AlltoAll(
    x: Tensor, *, split_count: int, split_dim: int, concat_dim: int, group: str = _WORLD
) -> Tensor:
    if split_count != get_group_size(group):
        raise ValueError(f"split_count is the {get_group_size(group)} processes, not {split_count}")
    return ops.concat([_own_part(each, split_dim, group) for each in _of_all(x, group)], concat_dim)


# It marks a graph's inputs for MindSpore's planner.
_VirtualDataset = operator(lambda *inputs: inputs[0] if len(inputs) == 1 else inputs, "Dataset")

publish(__name__)
