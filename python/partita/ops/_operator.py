"""What all operator classes share: a pin, settings, and how a call becomes a node."""

import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar, cast, dataclass_transform

from numpy.typing import ArrayLike

from partita._caller import users_line
from partita._pin import Entry, Pin, is_entry
from partita._revision import Revision
from partita._tensor import Tensor
from partita._tracing.arguments import node_of, tensor_of
from partita._tracing.node import Node, run_node, run_unpinned
from partita._tracing.trace import ACTIVE, Trace


class Primitive:
    """An operator as an object, which can be given a strategy."""

    _pin: Pin | None = None

    @functools.cached_property
    def _revision(self) -> Revision:
        return Revision()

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
        """The name of its node. The graph's plan is dropped if this operator changes later."""
        if trace is None:
            return type(self).__name__
        trace.depend_on(self._revision)
        return trace.paths.get(id(self)) or trace.name_in_scope(type(self).__name__)


class Operator(Primitive):
    """One of the library's operators. A subclass's `__call__` makes a node and applies it."""

    _settings: ClassVar[tuple[str, ...]] = ()  # The names of its constructor's arguments.
    # The order in which a call takes them by position, if it is not the constructor's.
    _settings_in_calls: ClassVar[tuple[str, ...]] = ()
    _copy_of: "Operator | None" = None  # Set in the copy that serves a call with other settings.

    def _apply(self, node: Node) -> Tensor:
        return self._apply_all(node)[0]

    def _apply_all(self, node: Node) -> tuple[Tensor, ...]:
        trace = ACTIVE.get()
        return run_node(node, (self._copy_of or self)._name_in(trace), self._pin, trace)

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name in self._settings and "_revision" in vars(self):
            self._revision.advance()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of release 0.1 have the settings in a dict of their own."""
        vars(self).update(state)
        vars(self).update(vars(self).pop("_settings", {}))

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._settings)
        return f"{type(self).__name__}({settings})"


class Unary(Operator):
    _op: ClassVar[str]  # As `partita ops` names it.

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._apply(node_of(self._op, x))


class Binary(Operator):
    _op: ClassVar[str]

    def __call__(self, x: ArrayLike, y: ArrayLike) -> Tensor:
        return self._apply(node_of(self._op, x, y))


def apply(label: str, node: Node) -> Tensor:
    """For a function that is more than a call of its class. A plan names the node by `label`."""
    result: Tensor = run_unpinned(label, node)[0]
    return result


def as_tensor(x: ArrayLike) -> Tensor:
    return cast(Tensor, tensor_of(x))


def _showing_signature(init: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(init)
    def checked(self: Operator, /, *args: Any, **kwargs: Any) -> None:
        try:
            init(self, *args, **kwargs)
        except TypeError as error:
            kind = type(self)
            raise TypeError(f"{kind.__name__}{inspect.signature(kind)}: {error}") from None

    return checked


def _taking_settings(
    call: Callable[..., Any], settings: list[inspect.Parameter]
) -> Callable[..., Any]:
    """Lets `call` take the `settings` after its own arguments, as in `Softmax()(x, axis=0)`."""
    declared = inspect.signature(call)
    full = declared.replace(parameters=[*declared.parameters.values(), *settings])
    names, own = {setting.name for setting in settings}, len(declared.parameters)

    @functools.wraps(call)
    def extended(*args: Any, **kwargs: Any) -> Any:
        if len(args) <= own and names.isdisjoint(kwargs):
            return call(*args, **kwargs)
        given = full.bind(*args, **kwargs).arguments
        twin = copy.copy(given["self"])
        vars(twin).update(
            {n: given.pop(n) for n in names & given.keys()}, _copy_of=given.pop("self")
        )
        return call(twin, **given)

    vars(extended).update(__signature__=full)
    return extended


Class = TypeVar("Class", bound=type[Operator])


@dataclass_transform(eq_default=False)
def with_settings(kind: Class) -> Class:
    """Makes an operator a dataclass, whose fields are its settings. One that has a default may
    also be given in a call."""
    members: Any = dataclasses.dataclass(kind, eq=False, repr=False)
    parameters = inspect.signature(kind).parameters
    kind._settings = tuple(parameters)
    ordered = [parameters[name] for name in kind._settings_in_calls or parameters]
    members.__init__ = _showing_signature(members.__init__)
    members.__call__ = _taking_settings(
        members.__call__, [p for p in ordered if p.default is not p.empty]
    )
    return kind
