"""Makes MindSpore's operator classes from functions."""

import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar

import partita as pt
from partita import ops
from partita._tracing.arguments import node_of
from partita._tracing.node import run_node
from partita._tracing.trace import ACTIVE
from partita.ops._operator import Operator, _Setting


class Spelled(Operator):
    """An operator that is written in others. A strategy pins how its tensors arrive."""

    _compute: ClassVar[Callable[..., Any]]
    _constructor: ClassVar[inspect.Signature]
    _writes: ClassVar[bool]  # Its result is assigned to its first argument.
    _makes = False  # The first entry of its strategy is about its result.
    _pinned_inputs: ClassVar[int | None] = None  # If the later ones must stay Parameters.

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        self._settings = self._constructor.bind(*args, **kwargs).arguments

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        entries = self._pin.inputs if self._pin else ()
        if entries and not self._makes:
            given = self._pinned(args, iter(entries[: self._pinned_inputs]))
        else:
            given = args
        self._name_in(ACTIVE.get())  # A later pin then voids the plan.
        result = type(self)._compute(*given, **kwargs, **self._settings)
        if self._makes and entries and entries[0]:
            result = self._cut(result, (*entries[0], *[1] * (result.ndim - len(entries[0]))))
        return ops.assign(args[0], result) if self._writes else result

    def _pinned(self, value: Any, entries: Iterator[Any]) -> Any:
        if isinstance(value, pt.Tensor):
            return self._cut(value, next(entries, ()))
        if isinstance(value, tuple | list):
            return type(value)(self._pinned(each, entries) for each in value)
        return value

    def _cut(self, x: pt.Tensor, cuts: Any) -> Any:
        if not (self._pin and cuts):
            return x
        trace, pin = ACTIVE.get(), replace(self._pin, inputs=(cuts,), outputs=())
        return run_node(node_of("Identity", x), self._name_in(trace), pin, trace)[0]


def operator(compute: Callable[..., Any], name: str = "", writes: bool = False) -> Any:
    """A class whose constructor takes the function's keyword-only arguments, and whose call the
    others."""
    parameters = inspect.signature(compute).parameters.values()
    settings = [
        p.replace(kind=p.POSITIONAL_OR_KEYWORD) for p in parameters if p.kind == p.KEYWORD_ONLY
    ]
    constructor = inspect.Signature(settings)
    members = {
        "_compute": compute,
        "_constructor": constructor,
        "__signature__": constructor,
        "_writes": writes,
    }
    members |= {"__doc__": compute.__doc__, "__module__": "partita.mindspore.ops"}
    return type(
        name or compute.__name__, (Spelled,), members | {p.name: _Setting(p) for p in settings}
    )


def maker(compute: Callable[..., Any]) -> Any:
    """The same for an operator that makes a tensor from numbers, or from a shape."""
    kind = operator(compute)
    kind._makes = True
    return kind


def publish(module: str, **more: Any) -> None:
    """Gives the module these names besides its own, and lists all for `import *`."""
    namespace = vars(sys.modules[module])
    own = [
        name
        for name, value in namespace.items()
        if not name.startswith("_")
        and getattr(value, "__module__", "") in (module, module.rpartition(".")[0])
    ]
    namespace.update(more, __all__=[*own, *more])


def as_in_partita(names: str) -> dict[str, Any]:
    return {name: getattr(ops, name) for name in names.split()}
