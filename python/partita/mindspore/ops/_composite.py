"""Gradients as version 1 asks for them, and functions over tuples."""

import functools
import numbers
from collections.abc import Callable
from typing import Any

import partita as pt
from partita import ops
from partita._tracing.nest import take_apart
from partita.mindspore import _functions
from partita.mindspore.ops._define import operator, publish
from partita.nn._function import Function
from partita.nn._gradient import Recorded


def _fitted(seed: pt.Tensor, shape: tuple[int, ...]) -> pt.Tensor:
    return ops.broadcast_to(seed.reshape(()) if seed.size == 1 else seed, shape)


class _Gradient(_functions.RunsItsPython, Function):
    _cell_is_one_graph = True

    def __init__(self, fn: Callable[..., Any], weights: Any, how: "GradOperation") -> None:
        super().__init__(fn)
        self._cell_auto_prefix = False
        self._weights, self._how = weights, how

    def construct(self, /, *args: Any, **kwargs: Any) -> Any:
        how = self._how
        seeds: list[pt.Tensor] = []
        if how.sens_param:
            take_apart(args[-1], seeds, lift_floats=True)
            args = args[:-1]
        places = [i for i, x in enumerate(args) if isinstance(x, pt.Tensor) and not x._weak]
        places = places if how.get_all else [] if how.get_by_list else places[:1]
        one_weight = isinstance(self._weights, pt.Parameter)
        weights = (
            [] if not how.get_by_list else [self._weights] if one_weight else list(self._weights)
        )
        call = Recorded(self.fn, args, kwargs, places, weights)
        losses = call.outputs(has_aux=False)[1]
        pairs = zip(seeds, losses, strict=True) if seeds else ()
        seeds = [_fitted(seed.astype(y.dtype), y.shape) for seed, y in pairs]
        by_inputs, by_weights = call.like_arguments(call.gradients(losses, seeds))
        if not how.get_by_list:
            return by_inputs if how.get_all else by_inputs[0]
        own = by_weights[0] if one_weight else by_weights
        return (by_inputs, own) if how.get_all else own


class GradOperation:
    def __init__(
        self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False
    ) -> None:
        self.get_all, self.get_by_list, self.sens_param = get_all, get_by_list, sens_param
        self._last: _Gradient | None = (
            None  # Programs ask again in each step, and it has the plans.
        )

    def __call__(self, fn: Callable[..., Any], weights: Any = None) -> Callable[..., Any]:
        if self._last is None or self._last.fn != fn or self._last._weights is not weights:
            self._last = _Gradient(fn, weights, self)
        return self._last


_KINDS: dict[str, type] = {
    "Tensor": pt.Tensor,
    "Number": numbers.Number,
    "Bool": bool,
    "Int": int,
    "Float": float,
    "Tuple": tuple,
    "List": list,
    "String": str,
}


class MultitypeFuncGraph:
    """Calls the first function that is registered for the kinds of its arguments."""

    def __init__(self, name: str, read_value: bool = False) -> None:
        self.name = name
        self._entries: list[tuple[tuple[str, ...], Callable[..., Any]]] = []

    def register(self, *type_names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        def add(function: Callable[..., Any]) -> Callable[..., Any]:
            self._entries.append((type_names, function))
            return function

        return add

    def __call__(self, *args: Any) -> Any:
        def fits(name: str, x: Any) -> bool:
            if name == "Function" or (name in ("Number", "Float") and getattr(x, "_weak", False)):
                return callable(x) or name != "Function"
            return isinstance(x, _KINDS.get(name, ()))

        for names, function in self._entries:
            if len(names) == len(args) and all(map(fits, names, args)):
                return function(*args)
        raise TypeError(f"{self.name} has no function for {[type(x).__name__ for x in args]}")


class HyperMap:
    """Applies a function to the elements at each place of nested tuples or lists."""

    def __init__(self, ops: Callable[..., Any] | None = None, reverse: bool = False) -> None:
        self._function, self._step = ops, -1 if reverse else 1

    def __call__(self, *args: Any) -> Any:
        function, *rest = args if self._function is None else (self._function, *args)
        return self._mapped(function, *rest)

    def _mapped(self, function: Callable[..., Any], *args: Any) -> Any:
        if not isinstance(args[0], tuple | list):
            return function(*args)
        rows = list(zip(*args, strict=True))[:: self._step]
        return tuple([self._mapped(function, *row) for row in rows][:: self._step])


def partial(*args: Any) -> Callable[..., Any]:
    function, *given = args
    return functools.partial(function, *given)


def constexpr(
    fn: Any = None,
    get_instance: bool = True,
    name: str | None = None,
    reuse_result: bool = True,
    check: bool = True,
) -> Any:
    """All Python runs while a graph is traced."""
    return constexpr if fn is None else fn


def make_range(*args: int) -> tuple[int, ...]:
    return tuple(range(*args))


def tuple_len(*args: Any) -> int:
    return len(*args)


publish(
    __name__,
    Depend=operator(lambda value, expr: value, "Depend"),
    Primitive=ops.Primitive,
    grad=_functions.grad,
    value_and_grad=_functions.value_and_grad,
    vmap=pt.vmap,
)
