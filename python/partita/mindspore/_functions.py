"""Functions of functions: compiling and differentiating them."""

from collections.abc import Callable
from typing import Any

import partita as pt
from partita._tracing.trace import ACTIVE
from partita.mindspore._settings import refuse_unless
from partita.nn import _gradient
from partita.nn._function import Function

__all__ = [
    "JitConfig",
    "export",
    "grad",
    "jit",
    "jit_class",
    "lazy_inline",
    "ms_function",
    "value_and_grad",
    "vmap",
]

vmap = pt.vmap


class JitConfig:
    """Its settings tune MindSpore's compiler."""

    def __init__(
        self,
        jit_level: str = "",
        exc_mode: str = "auto",
        jit_syntax_level: str = "",
        debug_level: str = "RELEASE",
        infer_boost: str = "off",
        **kwargs: Any,
    ) -> None:
        self.jit_config_dict = {"jit_level": jit_level, "exc_mode": exc_mode, **kwargs}


class RunsItsPython(pt.nn.Cell):
    """In PYNATIVE_MODE, MindSpore's gradients and steps run their Python in each call, and so see
    any variable that has changed. So outside a graph, this Cell is traced and planned each time."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not ACTIVE.get() and pt.get_context("mode") == pt.PYNATIVE_MODE:
            self._cell_revision.advance()
        return super().__call__(*args, **kwargs)


class _Gradient(RunsItsPython, _gradient._Gradient):
    pass


class _Compiled(Function):
    """Unlike Partita's, it may be a method."""

    _cell_is_one_graph = True

    def __get__(self, owner: object, kind: type) -> Any:
        if owner is None:
            return self
        if ACTIVE.get():
            return self.fn.__get__(owner)
        compiled = vars(owner).setdefault("_compiled_methods", _Methods()).of
        if self not in compiled:
            compiled[self] = pt.jit(self.fn.__get__(owner))
        return compiled[self]


class _Methods:
    """Hides the compiled methods from their Cell, which would take them for its parts."""

    def __init__(self) -> None:
        self.of: dict[object, Any] = {}


def jit(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """The options tune MindSpore's compiler."""
    return jit if function is None else _Compiled(function)


ms_function = jit


def jit_class(cls: type) -> type:
    """Any Python object may be used while a graph is traced."""
    return cls


def lazy_inline(fn: Any = None, attrs: Any = None, policy: Any = None) -> Any:
    """Planning shares its work among like layers without this hint."""
    return lazy_inline if fn is None else fn


def grad(
    fn: Any,
    grad_position: Any = 0,
    weights: Any = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Any:
    refuse_unless("grad", return_ids=(return_ids, False), sens_param=(sens_param, False))
    return _Gradient(fn, grad_position, weights, has_aux, with_value=False)


def value_and_grad(
    fn: Any,
    grad_position: Any = 0,
    weights: Any = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Any:
    refuse_unless("value_and_grad", return_ids=(return_ids, False), sens_param=(sens_param, False))
    return _Gradient(fn, grad_position, weights, has_aux, with_value=True)


def export(net: Any, *inputs: Any, file_name: str, file_format: str, **kwargs: Any) -> None:
    pt.export(net, *inputs, file_name=file_name, file_format=file_format, **kwargs)
