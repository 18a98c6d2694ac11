"""Products with Jacobians, and whole Jacobians, with the arguments of MindSpore's."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from partita import ops
from partita._tensor import Parameter, Tensor
from partita._tracing.bodies import in_a_graph, sketching
from partita._tracing.nest import put_together, take_apart
from partita._tracing.trace import ACTIVE, Trace
from partita._types import type_of
from partita.nn._cell import Cell
from partita.nn._function import Function, jit
from partita.nn._gradient import Positions, Recorded, Weights, positions_of
from partita.nn._vmap import add_batched, moved_axis


def _aux(result: Sequence[Any]) -> Any:
    return result[1] if len(result) == 2 else tuple(result[1:])


def _vectors(given: object, like: Sequence[Tensor], what: str) -> list[Tensor]:
    """The tensors in `given`, which has one of each shape in `like`."""
    vectors: list[Tensor] = []
    take_apart(given, vectors, lift_floats=True)
    if [v.shape for v in vectors] != [x.shape for x in like]:
        raise ValueError(
            f"the vectors have the shapes {[v.shape for v in vectors]}, "
            f"but the {what} have {[x.shape for x in like]}"
        )
    return [
        v if v.dtype == x.dtype else v.astype(x.dtype) for v, x in zip(vectors, like, strict=True)
    ]


def _tangents(call: Recorded, outputs: Sequence[Tensor], along: Sequence[Tensor]) -> list[Tensor]:
    """A gradient is linear in its seeds, and its gradient by those is the Jacobian times a vector.
    So no operator needs a forward rule. What only the first gradient needs is dropped."""
    zeros = [ops.zeros_like(y) for y in outputs]
    transposed = Recorded(lambda seeds: call.gradients(outputs, seeds), (zeros,), {}, [0])
    return transposed.gradients(transposed.result, along)


def jvp(fn: Callable[..., Any], inputs: Any, v: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fn(*inputs)`, and its derivative in the direction `v`: the Jacobian times that vector. One
    input need not be in a tuple. With `has_aux`, only fn's first result counts, and the others come
    third."""

    def forward(_: Trace, given: Any, vectors: Any) -> tuple[Any, ...]:
        args = tuple(given) if isinstance(given, tuple | list) else (given,)
        call = Recorded(fn, args, {}, range(len(args)))
        skeleton, outputs = call.outputs(has_aux)
        tangents = _tangents(call, outputs, _vectors(vectors, call.sources, "inputs"))
        pair = put_together(skeleton, iter(outputs)), put_together(skeleton, iter(tangents))
        return (*pair, _aux(call.result)) if has_aux else pair

    result: tuple[Any, ...] = in_a_graph("jvp", forward, inputs, v)
    return result


def vjp(
    fn: Callable[..., Any], *inputs: Any, weights: Weights = None, has_aux: bool = False
) -> tuple[Any, ...]:
    """`fn(*inputs)`, and a function from a vector for each result to the tuple of gradients by the
    inputs: that vector times the Jacobian. With `weights`, it returns a pair, with their gradients
    second. With `has_aux`, only fn's first result counts, and the others come third.

    Outside a graph, that function computes `fn` again.
    """
    held = (weights,) if isinstance(weights, Parameter) else tuple(weights or ())

    def record(args: tuple[Any, ...]) -> Recorded:
        return Recorded(fn, args, {}, range(len(args)), held)

    def pull(call: Recorded, vectors: tuple[Any, ...]) -> Any:
        outputs = call.outputs(has_aux)[1]
        by_inputs, by_weights = call.like_arguments(
            call.gradients(outputs, _vectors(vectors, outputs, "results"))
        )
        if weights is None:
            return by_inputs
        return by_inputs, by_weights[0] if isinstance(weights, Parameter) else by_weights

    @jit
    def vjp_function(args: tuple[Any, ...], vectors: tuple[Any, ...]) -> Any:
        now = ACTIVE.get()
        assert now is not None
        draws = now.fresh_draws
        call = record(args)
        if now.fresh_draws != draws:
            raise ValueError(
                "this would draw other random numbers than vjp did; call vjp and its function in "
                "one jit, and in one body of any loop or vmap"
            )
        return pull(call, vectors)

    trace = ACTIVE.get()
    first = record(inputs) if trace else None
    bodies = list(trace.bodies) if trace else None

    def function(*vectors: Any) -> Any:
        if first and trace and ACTIVE.get() is trace and trace.bodies == bodies:
            return pull(first, vectors)
        return vjp_function(inputs, vectors)

    result = (
        first.result if first else in_a_graph("vjp", lambda _, args: record(args).result, inputs)
    )
    if not has_aux:
        return result, function
    if not isinstance(result, tuple | list) or len(result) < 2:
        raise ValueError("with has_aux, the function must return a tuple of the loss and more")
    return result[0], function, _aux(result)


def _unit_vectors(place: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    """Zeros like these, with a one at that place among all their elements."""
    ends = list(itertools.accumulate(x.size for x in like))
    return [
        ops.equal(ops.arange(end - x.size, end), place).astype(x.dtype).reshape(x.shape)
        for x, end in zip(like, ends, strict=True)
    ]


def _blocks(stacked: Tensor, like: Sequence[Tensor], last: bool) -> list[Tensor]:
    """Parts the first dimension into the shapes of `like`, which come first or `last`."""
    ends = itertools.accumulate(x.size for x in like)
    rest = stacked.shape[1:]
    parts = [stacked[end - x.size : end] for x, end in zip(like, ends, strict=True)]
    if last:
        return [
            moved_axis(p, 0, -1).reshape(rest + x.shape) for p, x in zip(parts, like, strict=True)
        ]
    return [p.reshape(x.shape + rest) for p, x in zip(parts, like, strict=True)]


class _Jacobian(Function):
    _cell_is_one_graph = True

    def __init__(
        self, fn: Callable[..., Any], grad_position: Positions, has_aux: bool, forward: bool
    ) -> None:
        if not callable(fn):
            raise TypeError(f"a Jacobian is that of a Cell or a function, not of {fn!r}")
        super().__init__(fn)
        self._cell_auto_prefix = False
        self._positions, self._has_aux, self._forward = (
            positions_of(grad_position),
            has_aux,
            forward,
        )
        if not self._positions:
            raise ValueError("grad_position names no argument")

    def construct(self, /, *args: Any, **kwargs: Any) -> Any:
        trace = ACTIVE.get()
        assert trace is not None
        # The batch is of the columns or the rows. The function's own nodes are the same for all of
        # them, and so run once.
        place = Tensor._of(trace.symbol(trace.draft.add_placeholder("place", type_of((), "int64"))))
        with sketching(trace, [place], batching=True) as sketch:
            call = Recorded(self.fn, args, kwargs, self._positions)
            skeleton, outputs = call.outputs(self._has_aux)
            units = _unit_vectors(place, call.sources if self._forward else outputs)
            line = (
                _tangents(call, outputs, units) if self._forward else call.gradients(outputs, units)
            )
            others: list[Tensor] = []
            of_aux = take_apart(_aux(call.result) if self._has_aux else None, others)
            sketch.results.extend(map(trace.value_of, line + others))
        count = sum(x.size for x in units)
        results = add_batched(trace, sketch, lambda: [ops.arange(count)], own_draws=False)
        lines = [x.for_all(count) for x in results[: len(line)]]
        aux = put_together(of_aux, (x.tensor for x in results[len(line) :]))
        if self._forward:
            rows = [_blocks(line, call.sources, last=True) for line in lines]
        else:
            rows = [
                list(row)
                for row in zip(*(_blocks(line, outputs, last=False) for line in lines), strict=True)
            ]
        nests = (call.like_arguments(row)[0] for row in rows)
        jacobian = put_together(skeleton, (nest[0] if len(nest) == 1 else nest for nest in nests))
        return (jacobian, aux) if self._has_aux else jacobian


def jacfwd(fn: Callable[..., Any], grad_position: Positions = 0, has_aux: bool = False) -> Cell:
    """A function that returns fn's Jacobian by the arguments at `grad_position`, a column at a
    time: best for few inputs. Its shape is the result's followed by the argument's. With `has_aux`,
    only fn's first result counts, and the others follow the Jacobian."""
    return _Jacobian(fn, grad_position, has_aux, forward=True)


def jacrev(fn: Callable[..., Any], grad_position: Positions = 0, has_aux: bool = False) -> Cell:
    """As `jacfwd`, but a row at a time: best for few outputs."""
    return _Jacobian(fn, grad_position, has_aux, forward=False)
