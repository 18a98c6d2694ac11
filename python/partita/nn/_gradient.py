"""Gradients of functions. The library adds their nodes to the graph when it plans it."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from partita._tensor import Parameter, Tensor
from partita._tracing.nest import Skeleton, put_together, take_apart
from partita._tracing.programs import Args, Kwargs
from partita._tracing.trace import ACTIVE
from partita.nn._cell import Cell
from partita.nn._function import Function

Positions = int | Sequence[int] | None
Weights = Parameter | Iterable[Parameter] | None


class Recorded:
    """One traced call of `fn`, which has gradients by some of its arguments and by weights."""

    def __init__(
        self,
        fn: Callable[..., Any],
        args: Args,
        kwargs: Kwargs,
        positions: Sequence[int],
        weights: Sequence[Parameter] = (),
    ) -> None:
        trace = ACTIVE.get()
        assert trace is not None
        self._trace = trace
        self.sources: list[Tensor] = []  # The tensors of those arguments.
        arguments, self._skeletons = list(args), []
        for position in positions:
            tensors: list[Tensor] = []
            if position >= len(args):
                raise ValueError(
                    f"grad_position is {position}, but there are {len(args)} arguments"
                )
            self._skeletons.append(take_apart(args[position], tensors, lift_floats=True))
            if not tensors:
                raise TypeError(f"argument {position} is {args[position]!r}, which has no gradient")
            copies = [self._own_copy(tensor) for tensor in tensors]
            self.sources += copies
            arguments[position] = put_together(self._skeletons[-1], iter(copies))
        if passed := [weight.name for weight in weights if id(weight) in trace.arguments]:
            raise ValueError(
                f'the weight "{passed[0]}" is an argument too; let the function refer to it '
                "instead, or ask for its gradient by grad_position"
            )
        self._values = list(map(trace.value_of, [*self.sources, *weights]))
        self._first_node, outer = trace.draft.mark(), (trace.differentiating, trace.draws_anew)
        trace.differentiating = trace.draws_anew = True
        try:
            self.result = fn(*arguments, **kwargs)
        finally:
            trace.differentiating, trace.draws_anew = outer

    def _own_copy(self, tensor: Tensor) -> Tensor:
        """So that the gradient does not count other uses of the same tensor."""
        trace = self._trace
        (symbol,) = trace.add_node(
            "Identity", trace.name_in_scope("argument"), [trace.value_of(tensor)], {}, None
        )
        return Tensor._of(symbol, tensor._weak)

    def outputs(self, has_aux: bool) -> tuple[Skeleton, list[Tensor]]:
        """The part of the result that is differentiated, taken apart."""
        if has_aux and not (isinstance(self.result, tuple | list) and len(self.result) > 1):
            raise ValueError("with has_aux, the function must return a tuple of the loss and more")
        tensors: list[Tensor] = []
        skeleton = take_apart(self.result[0] if has_aux else self.result, tensors)
        if not tensors:
            raise TypeError(
                f"a gradient is that of tensors, but the function returned {self.result!r}"
            )
        return skeleton, tensors

    def gradients(self, losses: Sequence[Tensor], seeds: Sequence[Tensor] = ()) -> list[Tensor]:
        """By each source and each weight. Without `seeds`, every element of a loss counts once."""
        trace = self._trace
        values = trace.draft.add_gradients(
            trace.name_in_scope("grad"),
            list(map(trace.value_of, losses)),
            self._values,
            self._first_node,
            list(map(trace.value_of, seeds)),
        )
        return [Tensor._of(trace.symbol(value)) for value in values]

    def like_arguments(self, tensors: Iterable[object]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """What stands for each source, nested as the arguments are, and the rest."""
        rest = iter(tensors)
        return tuple([put_together(each, rest) for each in self._skeletons]), tuple(rest)


def differentiate(
    fn: Callable[..., Any],
    args: Args,
    kwargs: Kwargs,
    positions: Sequence[int],
    weights: Sequence[Parameter],
    has_aux: bool = False,
) -> tuple[Any, tuple[Any, ...], tuple[Tensor, ...]]:
    """In a trace: fn's result, and its gradients by those arguments and by the weights."""
    call = Recorded(fn, args, kwargs, positions, weights)
    return call.result, *call.like_arguments(call.gradients(call.outputs(has_aux)[1]))


def positions_of(grad_position: Positions) -> list[int]:
    given = grad_position if isinstance(grad_position, Sequence) else [grad_position]
    positions = [operator.index(place) for place in given if place is not None]
    if min(positions, default=0) < 0 or len(set(positions)) < len(positions):
        raise ValueError(f"grad_position counts from 0, each once, unlike {grad_position}")
    return positions


class _Gradient(Function):
    _cell_is_one_graph = True

    def __init__(
        self,
        fn: Callable[..., Any],
        grad_position: Positions,
        weights: Weights,
        has_aux: bool,
        with_value: bool,
    ) -> None:
        if not callable(fn):
            raise TypeError(f"a gradient is that of a Cell or a function, not of {fn!r}")
        if grad_position is None and weights is None:
            raise ValueError("grad_position and weights cannot both be None")
        super().__init__(fn)
        self._cell_auto_prefix = False
        self._positions = positions_of(grad_position)
        self._one_weight = isinstance(weights, Tensor)
        self._weights = (weights,) if isinstance(weights, Tensor) else tuple(weights or ())
        self._has_weights = weights is not None
        if not all(isinstance(weight, Parameter) for weight in self._weights):
            raise TypeError("weights are Parameters, such as those of net.trainable_params()")
        self._has_aux, self._with_value = has_aux, with_value

    def construct(self, /, *args: Any, **kwargs: Any) -> Any:
        result, by_arguments, by_weights = differentiate(
            self.fn, args, kwargs, self._positions, self._weights, self._has_aux
        )
        kinds = [by_arguments[0] if len(by_arguments) == 1 else by_arguments] * bool(by_arguments)
        kinds += [by_weights[0] if self._one_weight else by_weights] * self._has_weights
        gradients = kinds[0] if len(kinds) == 1 else tuple(kinds)
        if self._with_value:
            return result, gradients
        return (gradients, tuple(result[1:])) if self._has_aux else gradients


def grad(
    fn: Callable[..., Any],
    grad_position: Positions = 0,
    weights: Weights = None,
    has_aux: bool = False,
) -> Cell:
    """A function that returns the gradient of the sum of all that `fn` returns: by the arguments at
    `grad_position`, by the `weights`, or as a pair by both.

    With `has_aux`, only fn's first result counts, and the others follow the gradient as a tuple.
    """
    return _Gradient(fn, grad_position, weights, has_aux, with_value=False)


def value_and_grad(
    fn: Callable[..., Any],
    grad_position: Positions = 0,
    weights: Weights = None,
    has_aux: bool = False,
) -> Cell:
    """As `grad`, but the function returns the pair of fn's result and the gradient."""
    return _Gradient(fn, grad_position, weights, has_aux, with_value=True)
