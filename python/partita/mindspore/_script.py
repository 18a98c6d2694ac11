"""The meanings that a script for MindSpore expects, where Partita's own classes have others. They
hold for the whole process, so only `python -m partita.mindspore` sets them."""

import functools
import sys
from typing import Any

import partita as pt
from partita import communication, mindspore, nn, ops
from partita._caller import users_frame, warn
from partita._context import settings
from partita._tracing import eager
from partita._tracing.arguments import Promotion
from partita._tracing.nest import map_tensors, take_apart
from partita._tracing.stages import Call
from partita._tracing.trace import ACTIVE
from partita.mindspore._settings import kept
from partita.mindspore._tensors import read

_call, _inputs = nn.Cell.__call__, Call.inputs


def _extreme(name: str, place_of: Any) -> Any:
    own = getattr(pt.Tensor, name)

    def method(
        self: pt.Tensor, *args: Any, keepdims: bool = False, return_indices: bool = False, **kw: Any
    ) -> Any:
        if args[:1] not in ((), (None,)) and users_frame() is sys._getframe(1):
            warn(
                f"x.{name}(axis) gives only the values, as in MindSpore 2.3, where 2.10 adds their "
                f"indices; write x.{name}(axis=...), with return_indices=True for both"
            )
        axis, keepdims = kw.pop("axis", args[0] if args else None), bool(any(args[1:]) or keepdims)
        values = own(self, axis, keepdims=keepdims, **kw)
        return (values, place_of(self, axis, keepdims)) if return_indices else values

    return method


def _inputs_after_broadcast(call: Call, *args: Any) -> list[Any]:
    """With parameter_broadcast, a Parameter gets process 0's value when a plan first uses it."""
    tensors = _inputs(call, *args)
    for x in tensors if kept["parameter_broadcast"] and settings.current.uses_job else ():
        if isinstance(x, pt.Parameter) and not (x._values().ranks or "_was_broadcast" in vars(x)):
            vars(x)["_was_broadcast"] = True
            x.set_data(communication.broadcast(x.asnumpy()))
    return tensors


def _own_rows(given: int, result: Any) -> Any:
    processes = communication.get_group_size()
    if result.layout.pieces[:1] != (processes,):
        return result
    if len(result) % (given * processes):
        raise ValueError("in data_parallel, every process passes equally many rows")
    return pt.Tensor(result.local())


def _call_in_a_job(self: nn.Cell, /, *args: Any, **kwargs: Any) -> Any:
    """In data_parallel, a process that passes its own rows gets the results for those."""
    now = settings.current
    if ACTIVE.get() or eager.INSIDE_CELL.get() or not now.uses_job:
        return _call(self, *args, **kwargs)
    tensors: list[Any] = []
    take_apart((args, kwargs), tensors)
    own = [len(x) for x in tensors if x.ndim and not x._is_parameter and not x._values().ranks]
    result = _call(self, *args, **kwargs)
    if not (now.own_rows and own and now.values["parallel_mode"] == "data_parallel"):
        return result
    return map_tensors(functools.partial(_own_rows, own[0]), result)


def take_over() -> None:
    for name, module in list(sys.modules.items()):
        if name.split(".")[:2] == ["partita", "mindspore"]:
            sys.modules[name.removeprefix("partita.")] = module
    mindspore.set_context(mode=mindspore.PYNATIVE_MODE)
    mindspore.reset_auto_parallel_context()
    Promotion.floats_prevail = True
    kept["is_script"] = True
    members = {"max": _extreme("max", ops.argmax), "min": _extreme("min", ops.argmin)}
    for name, member in (members | {"asnumpy": read, "numpy": read}).items():
        setattr(pt.Tensor, name, member)
    setattr(nn.Cell, _call.__name__, _call_in_a_job)
    setattr(Call, _inputs.__name__, _inputs_after_broadcast)
