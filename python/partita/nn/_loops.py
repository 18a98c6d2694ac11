"""Loops and branches inside a graph, with the arguments of JAX's. A body is traced and planned
once, and then runs without Python."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from partita._tensor import Tensor
from partita._tracing.bodies import (
    Sketch,
    add_nested,
    converted,
    in_a_graph,
    leaves_of,
    placeholder,
    sketching,
)
from partita._tracing.nest import Skeleton, put_together, unwrapped
from partita._tracing.operand import Operand, Wrapper, tensor_from
from partita._tracing.trace import Trace
from partita._types import DTYPES


def _shown(skeleton: Skeleton) -> str:
    return repr(put_together(skeleton, iter(lambda: ..., None))).replace("Ellipsis", "tensor")


def _truth(trace: Trace, given: object, what: str) -> Operand:
    skeleton, tensors = leaves_of(trace, given)
    if (
        unwrapped(skeleton) is not None
        or tensors[0].size != 1
        or tensors[0].dtype.kind not in "biu"
    ):
        raise TypeError(f"{what} must be one bool, not {given!r}")
    truth = converted(tensors[0], DTYPES["bool"])
    return Tensor._of(truth._data).reshape(()) if truth.ndim else truth


def _as_weak_as(inner: Sequence[Operand], outputs: Sequence[Operand]) -> list[Operand]:
    """What is a Python float in a body keeps its digits, and takes the dtype of what it meets."""
    return [
        tensor_from(output._data, x._weak and x.dtype.kind == "f")
        for x, output in zip(inner, outputs, strict=False)
    ]


class _State:
    """What a loop carries. A Python number in it takes the dtype that a turn gives it."""

    def __init__(self, trace: Trace, nest: object) -> None:
        self._trace = trace
        self.skeleton, self.tensors = leaves_of(trace, nest)

    def placeholders(self) -> list[Operand]:
        return [placeholder(self._trace, "state", tensor) for tensor in self.tensors]

    def nested(self, tensors: Sequence[Operand]) -> Any:
        return put_together(self.skeleton, iter(tensors))

    def after_turn(self, nest: object) -> list[Operand]:
        skeleton, tensors = leaves_of(self._trace, nest)
        if unwrapped(skeleton) != unwrapped(self.skeleton):
            raise TypeError(
                f"a loop's state must keep its form, but it is {_shown(self.skeleton)} before a "
                f"turn and {_shown(skeleton)} after"
            )
        self.skeleton = skeleton  # A number may have become an array.
        return [
            converted(new, old.dtype) if new._weak and not old._weak else new
            for old, new in zip(self.tensors, tensors, strict=True)
        ]

    def settles(self, sketch: Sketch, after: Sequence[Operand]) -> bool:
        """If not, the state has other dtypes now, and the body is to be traced again."""
        pairs = list(zip(self.tensors, after, strict=True))
        if not any(old._weak and (old.dtype != new.dtype or not new._weak) for old, new in pairs):
            return True
        self._trace.draft.take_bodies([sketch])
        for place, (old, new) in enumerate(pairs):
            if old._weak:
                self.tensors[place] = tensor_from(converted(old, new.dtype)._data, new._weak)
        return False

    def last(self, outputs: Sequence[Operand]) -> Any:
        return self.nested(_as_weak_as(self.tensors, outputs))


def _while_loop(
    trace: Trace, cond: Callable[[Any], Any], body: Callable[[Any], Any], first: Any, label: str
) -> Any:
    state = _State(trace, first)
    while True:
        with sketching(trace, arguments := state.placeholders()) as turn:
            after = state.after_turn(body(state.nested(arguments)))
            turn.results.extend(map(trace.value_of, after))
        if state.settles(turn, after):
            break
    with sketching(trace, arguments := state.placeholders()) as test:
        truth = _truth(trace, cond(state.nested(arguments)), "the condition of while_loop")
        test.results.append(trace.value_of(truth))
    bodies = {"body": turn, "cond": test}
    return state.last(
        add_nested(trace, "While", label, state.tensors, bodies, {"states": len(after)})
    )


def while_loop(cond: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    """Replaces `state` by `body(state)` for as long as `cond(state)` is true, and returns it.

    The state is a tensor, a number, or a nest of them in tuples, lists and dicts. It keeps its
    form, shapes and dtypes. This loop has a `jvp`, but no gradient.
    """
    return in_a_graph(
        "while_loop", lambda t, first: _while_loop(t, cond, body, first, "while_loop"), state
    )


def _turns(sliced: Sequence[Operand], length: int | None) -> int:
    lengths = {x.shape[0] if x.ndim else None for x in sliced}
    lengths |= set() if length is None else {operator.index(length)}
    turns = next(iter(lengths), None)
    if len(lengths) != 1 or turns is None or turns < 0:
        raise ValueError(
            f"scan needs one number of turns, but xs has the shapes {[x.shape for x in sliced]} "
            f"and length is {length}"
        )
    return turns


def _scan(
    trace: Trace,
    body: Callable[[Any, Any], Any],
    first: Any,
    xs: Any,
    length: int | None,
    reverse: bool,
    label: str,
) -> tuple[Any, Any]:
    state = _State(trace, first)
    of_xs, sliced = leaves_of(trace, xs)
    turns = _turns(sliced, length)
    while True:
        states = state.placeholders()
        slices = [placeholder(trace, "slice", x, x.shape[1:]) for x in sliced]
        with sketching(trace, states + slices) as turn:
            pair = body(state.nested(states), put_together(of_xs, iter(slices)))
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError(f"the body of scan must return a state and a result, not {pair!r}")
            after = state.after_turn(pair[0])
            of_ys, ys = leaves_of(trace, pair[1])
            turn.results.extend(trace.value_of(x) for x in after + ys)
        if state.settles(turn, after):
            break
    attributes = {
        "states": len(after),
        "sliced": len(sliced),
        "turns": turns,
        "reverse": int(reverse),
    }
    outputs = add_nested(trace, "Scan", label, state.tensors + sliced, {"body": turn}, attributes)
    return state.last(outputs), put_together(of_ys, iter(_as_weak_as(ys, outputs[len(after) :])))


def scan(
    body: Callable[[Any, Any], Any],
    state: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """For each slice x of `xs` along its first dimension, `state, y = body(state, x)`. Returns the
    last state, and the ys stacked. Without `xs`, it makes `length` turns.

    Its gradient keeps each turn's state, and computes the body again.
    """
    result: tuple[Any, Any] = in_a_graph(
        "scan",
        lambda t, first, given: _scan(t, body, first, given, length, reverse, "scan"),
        state,
        xs,
    )
    return result


def _fori_loop(
    trace: Trace, body: Callable[[Any, Any], Any], lower: Any, upper: Any, first: Any
) -> Any:
    def turn(pair: tuple[Any, Any]) -> tuple[Any, Any]:
        return pair[0] + 1, body(*pair)

    if not isinstance(lower, Operand | Wrapper) and not isinstance(upper, Operand | Wrapper):
        lower = operator.index(lower)
        turns = max(operator.index(upper) - lower, 0)
        return _scan(
            trace,
            lambda pair, _: (turn(pair), None),
            (lower, first),
            None,
            turns,
            False,
            "fori_loop",
        )[0][1]
    lower, upper = leaves_of(trace, (lower, upper))[1]
    for bound in lower, upper:
        if bound.ndim or bound.dtype.kind not in "iu":
            raise TypeError(f"the bounds of fori_loop are whole numbers, not {bound!r}")
    start = tensor_from(converted(lower, DTYPES["int64"])._data, weak=True)
    return _while_loop(trace, lambda pair: pair[0] < upper, turn, (start, first), "fori_loop")[1]


def fori_loop(lower: Any, upper: Any, body: Callable[[Any, Any], Any], state: Any) -> Any:
    """For each i from `lower` to below `upper`, `state = body(i, state)`. Returns the last state.

    It has a gradient if both bounds are Python's integers, and not tensors.
    """
    return in_a_graph(
        "fori_loop", lambda t, *given: _fori_loop(t, body, *given), lower, upper, state
    )


def _cond(
    trace: Trace, branches: Sequence[Callable[..., Any]], predicate: Any, *operands: Any
) -> Any:
    truth = _truth(trace, predicate, "the predicate of cond")
    dtypes: dict[int, np.dtype[Any]] = {}  # For a number that meets a tensor in the other branch.
    while True:
        sketches, forms, results = [], [], []
        for branch in branches:
            with sketching(trace, []) as sketch:
                skeleton, tensors = leaves_of(trace, branch(*operands))
                tensors = [converted(x, dtypes.get(at, x.dtype)) for at, x in enumerate(tensors)]
                sketch.results.extend(map(trace.value_of, tensors))
            sketches.append(sketch)
            forms.append(skeleton)
            results.append(tensors)
        if unwrapped(forms[0]) != unwrapped(forms[1]):
            raise TypeError(
                f"the branches of cond return {_shown(forms[0])} and {_shown(forms[1])}"
            )
        pairs = list(zip(*results, strict=True))
        unequal = {
            at: (b if a._weak and (not b._weak or b.dtype.kind == "f") else a).dtype
            for at, (a, b) in enumerate(pairs)
            if a.dtype != b.dtype and (a._weak or b._weak)
        }
        if not unequal:
            break
        trace.draft.take_bodies(sketches)
        dtypes |= unequal
    outputs = add_nested(
        trace, "If", "cond", [truth], dict(zip(("then", "else"), sketches, strict=True)), {}
    )
    weak = [a._weak and b._weak and a.dtype.kind == "f" for a, b in pairs]
    return put_together(forms[0], map(tensor_from, (x._data for x in outputs), weak))


def cond(
    predicate: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """`if_true(*operands)` if the predicate is true, and else `if_false(*operands)`. Both are
    traced, and must return the same shapes and dtypes, but only one runs."""
    return in_a_graph(
        "cond", lambda t, *given: _cond(t, (if_true, if_false), *given), predicate, *operands
    )
