"""What all operators share: pins, and how a call joins a graph or runs at once."""

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, NamedTuple, ParamSpec, Self, TypeVar

import numpy as np

from partita._caller import users_line
from partita._pin import Entry, Pin, is_entry
from partita._revision import Revision
from partita._tensor import Tensor
from partita._tracing import eager as _eager
from partita._tracing.programs import Args, Kwargs, Programs, Subject
from partita._tracing.trace import ACTIVE, Attributes, Trace
from partita._types import ONNX_NUMBERS, Array, DType

P = ParamSpec("P")
R = TypeVar("R")


class Node(NamedTuple):
    """One call of one of the library's operators."""

    op: str
    operands: Sequence[Tensor | Array]  # An array is a number, which a graph keeps as a constant.
    attributes: Attributes
    dtypes: tuple[DType | None, ...]  # Each operand is first cast to its own, if it has one.
    weak: bool  # All operands stand for Python numbers.


def _add(node: Node, trace: Trace, name: str, pin: Pin | None) -> tuple[Tensor, ...]:
    operands = []
    for operand, dtype in zip(node.operands, node.dtypes, strict=True):
        value = trace.value_of(operand)
        if dtype is not None and operand.dtype != dtype:
            to = {"to": ONNX_NUMBERS[dtype]}
            value = trace.add_node("Cast", f"{name}/cast", [value], to, None)[0].value
        operands.append(value)
    results = trace.add_node(node.op, name, operands, node.attributes, pin)
    return tuple([Tensor._of(x, node.weak and x.type.dtype == "float64") for x in results])


_PROGRAMS = Programs(loaded=0)


def run_now(
    programs: Programs,
    name: str,
    add: Callable[[Trace, Args], object],
    operands: Sequence[Tensor | Array],
    static: Hashable,
    pin: Pin | None,
) -> Any:
    """Runs a graph of one operator, which `add` builds if `programs` does not have it."""

    def describe() -> Subject:
        # Only a pin is a reason to change a Parameter's layout for the sake of one operator.
        return Subject(name, lambda t, args, _: add(t, args), moves_parameters=pin is not None)

    tensors = tuple([Tensor(x) if isinstance(x, np.ndarray) else x for x in operands])
    return programs.call(describe, _eager.target_for(tensors), tensors, {}, (static, pin))


def _apply(node: Node, name: str, pin: Pin | None, trace: Trace | None) -> tuple[Tensor, ...]:
    if trace is not None:
        return _add(node, trace, name, pin)

    def add(trace: Trace, operands: Args) -> tuple[Tensor, ...]:
        return _add(node._replace(operands=operands), trace, name, pin)

    static = (node.op, node.dtypes, node.weak, repr(node.attributes))  # 1 == 1.0, and 0.0 == -0.0.
    results: tuple[Tensor, ...] = run_now(_PROGRAMS, name, add, node.operands, static, pin)
    return results


class Primitive:
    """An operator as an object, which can be given a strategy."""

    def __init__(self) -> None:
        self._pin: Pin | None = None
        self._revision = Revision()

    def shard(
        self,
        in_strategy: tuple[Entry, ...] | None = None,
        out_strategy: tuple[Entry, ...] | None = None,
    ) -> Self:
        """Pins how each input is cut, and how the results are delivered. None removes the pin."""
        for name, strategy in (("in_strategy", in_strategy), ("out_strategy", out_strategy)):
            if strategy is None or (isinstance(strategy, tuple) and all(map(is_entry, strategy))):
                continue
            raise TypeError(
                f"{name} is a tuple with a tuple of counts or a layout for each operand, as in "
                f"((2, 4),) or ((2, 1), (1, 4)), not {strategy!r}"
            )
        if in_strategy is None and out_strategy is not None:
            raise TypeError("an operator's out_strategy needs an in_strategy")
        pin = None if in_strategy is None else Pin.of(in_strategy, out_strategy or (), users_line())
        if pin != self._pin:
            self._pin = pin
            self._revision.advance()
        return self

    def _name_in(self, trace: Trace | None) -> str:
        """Its node's name. The graph then depends on its pin."""
        if trace is None:
            return type(self).__name__
        trace.depend_on(self._revision)
        return trace.paths.get(id(self)) or trace.name_in_scope(type(self).__name__)


class Builtin(Primitive):
    _node: ClassVar[Callable[..., Node]]
    _result: ClassVar[Callable[[tuple[Tensor, ...]], Any]]
    __signature__: ClassVar[inspect.Signature]

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()
        try:
            self._settings: Kwargs = type(self).__signature__.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}{self.__signature__}: {error}") from None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        trace = ACTIVE.get()
        node = type(self)._node(*args, **self._settings, **kwargs)
        return type(self)._result(_apply(node, self._name_in(trace), self._pin, trace))

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self._settings.items())
        return f"{type(self).__name__}({settings})"


def _define(
    name: str, node: Callable[P, Node], settings: str, result: Callable[[tuple[Tensor, ...]], R]
) -> tuple[type[Builtin], Callable[P, R]]:
    parameters = inspect.signature(node).parameters
    names = list(parameters)
    chosen = settings.split()
    if chosen[-1:] == ["..."]:
        chosen[-2:] = names[names.index(chosen[-2]) :]
    members = {
        "_node": staticmethod(node),
        "_result": staticmethod(result),
        "__signature__": inspect.Signature([parameters[setting] for setting in chosen]),
        "__doc__": node.__doc__,
        "__module__": "partita.ops",
    }

    @functools.wraps(node)
    def function(*args: P.args, **kwargs: P.kwargs) -> R:
        trace = ACTIVE.get()
        label = trace.name_in_scope(name) if trace else name
        return result(_apply(node(*args, **kwargs), label, None, trace))

    return type(name, (Builtin,), members), function


def define(
    name: str, node: Callable[P, Node], settings: str = ""
) -> tuple[type[Builtin], Callable[P, Tensor]]:
    """An operator's class and its function, which takes all the arguments of `node`. The class
    takes those named in `settings` when it is made, and the others when it is called. "axis ..."
    names that argument and all after it."""
    return _define(name, node, settings, lambda results: results[0])


def define_several(
    name: str, node: Callable[P, Node], settings: str = ""
) -> tuple[type[Builtin], Callable[P, tuple[Tensor, ...]]]:
    """The same, for an operator that returns a tuple."""
    return _define(name, node, settings, lambda results: results)
