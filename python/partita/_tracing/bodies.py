"""Traces the functions inside loops, branches and vmap."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from partita import _core
from partita._caller import users_line
from partita._tracing import eager, nodes
from partita._tracing.nest import Skeleton, has_wrapper, take_apart
from partita._tracing.node import run_unpinned
from partita._tracing.operand import Operand, tensor_from
from partita._tracing.programs import Programs, Subject
from partita._tracing.trace import ACTIVE, Attributes, Trace
from partita._types import DType


class Sketch(NamedTuple):
    """A body that is still among the graph's nodes."""

    first_node: int
    arguments: list[int]
    results: list[int]


def in_a_graph(name: str, function: Callable[..., Any], *args: Any) -> Any:
    """Calls `function(trace, *args)` in the graph that is being traced, or in one of its own."""
    if trace := ACTIVE.get():
        return function(trace, *args)
    tensors: list[Operand] = []
    take_apart(args, tensors)
    subject = Subject(name, lambda trace, given, _: function(trace, *given), may_loop=False)
    target = eager.target_of_call(args, {}) if has_wrapper(args) else eager.target_for(tensors)
    return Programs(loaded=0).call(lambda: subject, target, args, {})


def _with_tensors(trace: Trace, value: Any) -> Any:
    if isinstance(value, dict):  # In one order, however it was written.
        return {key: _with_tensors(trace, value[key]) for key in sorted(value, key=repr)}
    if isinstance(value, tuple | list):
        return getattr(type(value), "_make", type(value))([_with_tensors(trace, x) for x in value])
    if not isinstance(value, int | float | np.generic):
        return value
    weak = type(value) in (int, float)
    return tensor_from(trace.symbol(trace.draft.add_constant(np.array(value))), weak)


def leaves_of(trace: Trace, nest: object) -> tuple[Skeleton, list[Operand]]:
    """Numbers count as tensors here."""
    tensors: list[Operand] = []
    return take_apart(_with_tensors(trace, nest), tensors), tensors


def converted(tensor: Operand, dtype: DType) -> Operand:
    if tensor.dtype == dtype:
        return tensor
    result: Operand = run_unpinned("Cast", nodes.cast(tensor, dtype))[0]
    return result


def placeholder(
    trace: Trace, name: str, like: Operand, shape: Sequence[int] | None = None
) -> Operand:
    kind = _core.TensorType(like.dtype.name, like.shape if shape is None else shape)
    return tensor_from(trace.symbol(trace.draft.add_placeholder(name, kind)), like._weak)


@contextlib.contextmanager
def sketching(
    trace: Trace, arguments: Sequence[Operand], batching: bool = False
) -> Iterator[Sketch]:
    """The block adds a body's nodes, and fills in the sketch's results."""
    outer = trace.draws_anew, trace.batching
    values = dict(trace.values)
    trace.bodies.append(object())
    trace.draws_anew, trace.batching = True, trace.batching or batching
    try:
        yield Sketch(trace.draft.mark(), list(map(trace.value_of, arguments)), [])
    finally:
        trace.bodies.pop()
        trace.draws_anew, trace.batching = outer
        trace.values = trace.captured_as | values  # A pin inside stands for a Parameter only there.


def add_nested(
    trace: Trace,
    op: str,
    label: str,
    operands: Sequence[Operand],
    bodies: dict[str, Sketch],
    attributes: Attributes,
) -> list[Operand]:
    """Makes the sketches, which have the graph's last nodes, the bodies of one node."""
    values = list(map(trace.value_of, operands))
    graphs, captured = trace.draft.take_bodies(list(bodies.values()))
    trace.draft.set_source(users_line())
    named = {**attributes, **dict(zip(bodies, graphs, strict=True))}
    outputs = trace.draft.add_node(op, trace.name_in_scope(label), values + captured, named)
    return [tensor_from(trace.symbol(value)) for value in outputs]
