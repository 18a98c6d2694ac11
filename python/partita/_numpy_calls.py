"""NumPy's functions see a tensor only as a whole array. This says so where it hurts."""

import dis
import sys
from collections.abc import Iterable, Iterator

import numpy as np

from partita._caller import users_frame, warn
from partita._context import settings as _settings
from partita._tracing.operand import Operand, Symbol

_LARGE_BYTES = 64 * 2**20
_RENAMED = {
    "absolute": "abs", "arccos": "acos", "arccosh": "acosh", "arcsin": "asin", "arcsinh": "asinh",
    "arctan": "atan", "arctan2": "atan2", "arctanh": "atanh", "concatenate": "concat",
    "divide": "div", "multiply": "mul", "negative": "neg", "power": "pow", "rint": "round",
    "subtract": "sub", "dot": "matmul", "linalg.norm": "reduce_l2",
}  # fmt: skip


def _counterpart(name: str) -> str | None:
    name = _RENAMED.get(name, name)
    if hasattr(sys.modules["partita.ops"], name):  # That module lies above this one.
        return f"ops.{name}"
    return f"the tensor's method {name}" if hasattr(Operand._class_of_results, name) else None


def _ufuncs_on_users_line() -> Iterator[str]:
    """NumPy does not say for which ufunc it wants an array, so the names on the line are tried."""
    frame = users_frame()
    for instruction in dis.get_instructions(frame.f_code):
        name, place = instruction.argval, instruction.positions
        if isinstance(name, str) and place is not None and place.lineno == frame.f_lineno:
            for scope in (frame.f_locals, frame.f_globals, vars(np)):
                if isinstance(ufunc := scope.get(name), np.ufunc):
                    yield ufunc.__name__


def refuse_if_traced(tensor: Operand, function: str | None = None) -> None:
    symbol = tensor._data
    if not isinstance(symbol, Symbol) or not symbol.recording.is_open:
        return
    names = dict.fromkeys([function] if function else _ufuncs_on_users_line())
    instead = [f"{ours} for np.{name}" for name in names if (ours := _counterpart(name))]
    raise RuntimeError(
        f"NumPy cannot be traced, so use {', '.join(instead) or 'the functions of partita.ops'}: "
        f"{symbol.has_no_value()}"
    )


def warn_if_large(function: str, arguments: Iterable[object]) -> None:
    """For a function that has gathered, or will gather, each of these that is a tensor."""
    most = min(_settings.current.values["memory_limit"] or _LARGE_BYTES, _LARGE_BYTES)
    for tensor in arguments:
        if not isinstance(tensor, Operand) or tensor.size * tensor.dtype.itemsize <= most:
            continue
        data = tensor._values()
        if any(data.cuts()) or (data.unread and _settings.current.sharded):
            ours = _counterpart(function)
            instead = f"{ours} leaves it in its shards, and " if ours else ""
            warn(
                f"np.{function} gathers all {tensor.size * tensor.dtype.itemsize / 1e6:.3g} MB of "
                f"a tensor in each process; {instead}asnumpy() gathers without this warning"
            )
            return
