"""The meanings that a script for MindSpore expects, where Partita's own classes have others. They
hold for the whole process, so only `python -m partita.mindspore` sets them."""

import functools
import sys
from typing import Any, cast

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
from partita.mindspore.train import _AllRows
from partita.train import _Evaluation

_call, _inputs, _permute = nn.Cell.__call__, Call.inputs, pt.Tensor.transpose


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
        if not return_indices:
            return values
        return values, pt.Tensor(0) if axis is None else place_of(self, axis, keepdims)

    return method


def _inputs_after_broadcast(call: Call, *args: Any) -> list[Any]:
    """With parameter_broadcast, a Parameter gets process 0's value when a plan first uses it."""
    tensors = _inputs(call, *args)
    for x in tensors if kept["parameter_broadcast"] and settings.current.uses_job else ():
        if isinstance(x, pt.Parameter) and not (x._values().ranks or "_was_broadcast" in vars(x)):
            vars(x)["_was_broadcast"] = True
            x.set_data(communication.broadcast(x.asnumpy()))
    return tensors


def _own_rows(given: int, batch: int, result: Any) -> Any:
    """Of a result that has a row for each of the batch, and is cut by rows."""
    processes = communication.get_group_size()
    if result.shape[:1] != (batch,) or result.layout.pieces[0] != processes:
        return result
    if batch != given * processes:
        raise ValueError("in data_parallel, every process passes equally many rows")
    return pt.Tensor(result.local())


def _call_in_a_job(self: nn.Cell, /, *args: Any, **kwargs: Any) -> Any:
    """In data_parallel, a process that passes its own rows gets the results for those. A Model's
    metrics are of all rows, so that all processes decide alike."""
    now = settings.current
    is_inner = ACTIVE.get() or eager.INSIDE_CELL.get() or isinstance(self, _Evaluation | _AllRows)
    if is_inner or not now.own_rows or now.values["parallel_mode"] != "data_parallel":
        return _call(self, *args, **kwargs)
    before: list[Any] = []
    after: list[Any] = []
    take_apart((args, kwargs), before)
    args, kwargs = eager.join_rows(args, kwargs)
    take_apart((args, kwargs), after)
    result = _call(self, *args, **kwargs)
    rows = [(len(x), len(y)) for x, y in zip(before, after, strict=False) if x.shape != y.shape]
    return map_tensors(functools.partial(_own_rows, *rows[0]), result) if rows else result


def _transpose(self: pt.Tensor, *axes: Any) -> Any:
    """Two axes are swapped, also those of a matrix."""
    return _permute(self, *axes) if len(axes) != 2 else cast(Any, self).swapaxes(*axes)


def take_over() -> None:
    for name, module in list(sys.modules.items()):
        if name.split(".")[:2] == ["partita", "mindspore"]:
            sys.modules[name.removeprefix("partita.")] = module
    mindspore.set_context(mode=mindspore.PYNATIVE_MODE)
    mindspore.reset_auto_parallel_context()
    Promotion.floats_prevail = True
    kept["is_script"] = True
    members = {
        "asnumpy": read,
        "max": _extreme("max", ops.argmax),
        "min": _extreme("min", ops.argmin),
        "numpy": read,
        "transpose": _transpose,
    }
    for name, member in members.items():
        setattr(pt.Tensor, name, member)
    setattr(nn.Cell, _call.__name__, _call_in_a_job)
    setattr(Call, _inputs.__name__, _inputs_after_broadcast)
