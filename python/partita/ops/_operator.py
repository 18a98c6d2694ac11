"""What all operator classes share: a pin, settings, and how a call becomes a node."""

import functools
import inspect
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Self, TypeVar, cast, dataclass_transform

from numpy.typing import ArrayLike

from partita._caller import users_line
from partita._pin import Entry, Pin, is_entry
from partita._revision import Revision
from partita._tensor import Tensor
from partita._tracing.arguments import node_of, tensor_of
from partita._tracing.node import Node, run_node, run_sized, run_unpinned
from partita._tracing.trace import ACTIVE, Trace

_BY_EITHER, _NO_DEFAULT = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty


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

    _settings: Mapping[str, Any] = MappingProxyType({})  # The arguments that it was made with.
    # The order in which a call takes settings by position, if it is not the constructor's.
    _settings_in_calls: ClassVar[tuple[str, ...]] = ()
    _stands_for: "Operator | None" = None  # See _taking_settings.

    def _result_of(self, node: Node) -> Tensor:
        return self._results_of(node)[0]

    def _results_of(self, node: Node) -> tuple[Tensor, ...]:
        trace, owner = ACTIVE.get(), self if self._stands_for is None else self._stands_for
        return run_node(node, owner._name_in(trace), owner._pin, trace)

    def _results_of_size_from_data(self, node: Node) -> tuple[Tensor, ...]:
        trace, owner = ACTIVE.get(), self if self._stands_for is None else self._stands_for
        return run_sized(node, owner._name_in(trace), owner._pin, trace)

    def _result_widened(self, node: Node, place: int, given: Tensor, before: int = 0) -> Tensor:
        """The node's operand at `place` is `given` with more dimensions, so many of them in front.
        A pin may be written for either."""
        trace, owner = ACTIVE.get(), self if self._stands_for is None else self._stands_for
        after = node.operands[place].ndim - given.ndim - before
        pin = owner._pin and owner._pin.widened(place, given.ndim, before, after)
        result: Tensor = run_node(node, owner._name_in(trace), pin, trace)[0]
        return result

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self._settings.items())
        return f"{type(self).__name__}({settings})"


class Unary(Operator):
    _library_op: ClassVar[str]  # As `partita ops` names it.

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of(self._library_op, x))


class Binary(Operator):
    _library_op: ClassVar[str]

    def __call__(self, x: ArrayLike, y: ArrayLike) -> Tensor:
        return self._result_of(node_of(self._library_op, x, y))


def apply(label: str, node: Node) -> Tensor:
    """For a function that is more than a call of its class. A plan names the node by `label`."""
    result: Tensor = run_unpinned(label, node)[0]
    return result


def as_tensor(x: ArrayLike) -> Tensor:
    return cast(Tensor, tensor_of(x))


class _Setting:
    """Reads one setting of an operator as an attribute."""

    def __init__(self, parameter: inspect.Parameter) -> None:
        self._name, self._default = parameter.name, parameter.default

    def __get__(self, operator: Operator | None, kind: type) -> Any:
        return self if operator is None else operator._settings.get(self._name, self._default)


def _keeping_settings(signature: inspect.Signature) -> Callable[..., None]:
    """A constructor of this signature, which keeps its arguments in a dict."""
    names = tuple(signature.parameters)

    def __init__(self: Operator, /, *args: Any, **kwargs: Any) -> None:
        if len(args) == len(names) and not kwargs:  # As the functions call it; `bind` is slow.
            self._settings = dict(zip(names, args, strict=True))
            return
        try:
            self._settings = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}{signature}: {error}") from None

    first = inspect.Parameter("self", _BY_EITHER)
    vars(__init__).update(__signature__=inspect.Signature([first, *signature.parameters.values()]))
    return __init__


def _taking_settings(
    declared: Callable[..., Any], settings: list[inspect.Parameter]
) -> Callable[..., Any]:
    """Lets the `declared` call take `settings` after its own arguments, as in `Softmax()(x, 0)`.

    It runs on a stand-in that has only the settings. So the attributes of a user's subclass, which
    may have the same names, have no effect on it.
    """
    own = inspect.signature(declared)
    full = own.replace(
        parameters=sorted([*own.parameters.values(), *settings], key=lambda p: p.kind)
    )
    names = {setting.name for setting in settings}
    count = sum(p.kind != p.KEYWORD_ONLY for p in own.parameters.values()) - 1

    @functools.wraps(declared)
    def call(self: Operator, /, *args: Any, **kwargs: Any) -> Any:
        kind = type(self)
        while kind.__module__.partition(".")[0] != "partita":
            kind = next(base for base in kind.__bases__ if issubclass(base, Operator))
        stand_in = object.__new__(kind)
        stand_in._settings, stand_in._stands_for = self._settings, self
        if len(args) <= count and names.isdisjoint(kwargs):
            return declared(stand_in, *args, **kwargs)
        given = full.bind(stand_in, *args, **kwargs).arguments
        stand_in._settings = {**self._settings, **{n: given.pop(n) for n in names & given.keys()}}
        return declared(**given)

    vars(call).update(__signature__=full)
    return call


Class = TypeVar("Class", bound=type[Operator])


@dataclass_transform(eq_default=False)
def with_settings(kind: Class) -> Class:
    """Gives an operator a constructor whose arguments are its fields, as a dataclass has. A setting
    that has a default may also be given in a call."""
    fields = [
        inspect.Parameter(
            name, _BY_EITHER, default=vars(kind).get(name, _NO_DEFAULT), annotation=hint
        )
        for name, hint in inspect.get_annotations(kind).items()
        if not name.startswith("_")
    ]
    signature = inspect.Signature(fields)
    ordered = [signature.parameters[name] for name in kind._settings_in_calls] or fields
    members: Any = kind
    members.__init__ = _keeping_settings(signature)
    members.__call__ = _taking_settings(
        members.__call__, [p for p in ordered if p.default is not _NO_DEFAULT]
    )
    for field in fields:
        setattr(kind, field.name, _Setting(field))
    return kind
