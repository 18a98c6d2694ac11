"""One call of an operator, which joins the graph that is being traced or else runs at once."""

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from partita._pin import Pin
from partita._tracing import eager
from partita._tracing.operand import Operand, tensor_from, tensor_from_array
from partita._tracing.parts import small_part
from partita._tracing.precision import NARROW, WIDE, mixed
from partita._tracing.programs import Args, Programs, Subject
from partita._tracing.trace import ACTIVE, Attributes, Trace
from partita._types import ONNX_NUMBERS, Array, DType


class Node(NamedTuple):
    """One call of one of the library's operators."""

    op: str
    operands: Sequence[Operand | Array]  # An array is a number, which a graph keeps as a constant.
    attributes: Attributes
    dtypes: tuple[DType | None, ...]  # Each operand is first cast to its own, if it has one.
    weak: bool  # All operands stand for Python numbers.


def _is_wide_weight(operand: Operand | Array) -> bool:
    return isinstance(operand, Operand) and operand._is_parameter and operand.dtype == WIDE


def _add(node: Node, trace: Trace, name: str, pin: Pin | None) -> tuple[Operand, ...]:
    operands = []
    dtypes = node.dtypes
    if trace.precision is not None:
        given = [operand.dtype for operand in node.operands]
        dtypes = tuple([mixed(node.op, given, dtype, trace.precision) for dtype in dtypes])
    for operand, dtype in zip(node.operands, dtypes, strict=True):
        value = trace.value_of(operand)
        if dtype is not None and operand.dtype != dtype:
            to = {"to": ONNX_NUMBERS[dtype]}
            value = trace.add_node("Cast", f"{name}/cast", [value], to, None)[0].value
        operands.append(value)
    results = trace.add_node(node.op, name, operands, node.attributes, pin)
    if trace.precision in NARROW and node.op == "Gather" and _is_wide_weight(node.operands[0]):
        # The rows that are looked up turn narrow, rather than their whole table.
        to = {"to": ONNX_NUMBERS[trace.precision]}
        results = trace.add_node("Cast", f"{name}/cast", [results[0].value], to, None)
    counts = node.weak and any(isinstance(x, Operand) and x.dtype == "int64" for x in node.operands)
    weak = {"float64": node.weak, "int64": counts}
    return tuple([tensor_from(x, weak.get(x.type.dtype, False)) for x in results])


_PROGRAMS = Programs(loaded=0)


def run_now(
    programs: Programs,
    name: str,
    add: Callable[[Trace, Args], object],
    operands: Sequence[Operand | Array],
    static: Hashable,
    pin: Pin | None,
) -> Any:
    """Runs a graph of one operator, which `add` builds if `programs` does not have it."""

    def describe() -> Subject:
        # Only a pin is a reason to change a Parameter's layout for the sake of one operator.
        moves = pin is not None
        return Subject(
            name, lambda t, args, _: add(t, args), moves_parameters=moves, may_loop=False
        )

    tensors = tuple([tensor_from_array(x) if isinstance(x, np.ndarray) else x for x in operands])
    return programs.call(
        describe, eager.unstaged(eager.target_for(tensors)), tensors, {}, (static, pin)
    )


def _reading_little(node: Node, in_graph: bool) -> Node:
    """The same node or, for a small part of a tensor that has not been read, one that reads only
    that part. The tensor then stays unread, and its layout open."""
    tensor = node.operands[0]
    if not isinstance(tensor, Operand) or (in_graph and tensor._is_parameter):
        return node
    found = small_part(tensor, node.op, node.operands[1:], node.attributes)
    if found is None:
        return node
    part, shape = found
    return Node("Reshape", [tensor_from(part)], {"shape": shape, "allowzero": 1}, (None,), False)


def run_node(node: Node, name: str, pin: Pin | None, trace: Trace | None) -> tuple[Any, ...]:
    """Returns the node's results, which are Tensors."""
    if pin is None and node.op in ("Slice", "Gather"):
        node = _reading_little(node, in_graph=trace is not None)
    if trace is not None:
        return _add(node, trace, name, pin)

    def add(trace: Trace, operands: Args) -> tuple[Operand, ...]:
        return _add(node._replace(operands=operands), trace, name, pin)

    # The attributes are compared as text, since to Python 1 equals 1.0, and 0.0 equals -0.0.
    static = (node.op, node.dtypes, node.weak, repr(node.attributes))
    results: tuple[Operand, ...] = run_now(_PROGRAMS, name, add, node.operands, static, pin)
    return results


def run_sized(node: Node, name: str, pin: Pin | None, trace: Trace | None) -> tuple[Any, ...]:
    """The same for an operator whose results' size depends on data. That is computed first."""
    size, *more = run_node(node._replace(op=f"{node.op}Size"), f"{name}/size", None, trace)
    sized = node._replace(
        operands=[*node.operands, *more],
        attributes={**node.attributes, "size": operator.index(size)},
        dtypes=node.dtypes + (None,) * len(more),
    )
    return run_node(sized, name, pin, trace)


def run_unpinned(label: str, node: Node) -> tuple[Any, ...]:
    """The same for a call that no operator object makes. A plan names it by `label`."""
    trace = ACTIVE.get()
    return run_node(node, trace.name_in_scope(label) if trace else label, None, trace)
