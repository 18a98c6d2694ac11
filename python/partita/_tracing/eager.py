"""Calls that run at once: of operators outside a graph, and of Cells in PYNATIVE_MODE."""

import functools
from collections.abc import Sequence
from contextvars import ContextVar

from partita._context import ranks as _ranks
from partita._context import settings as _settings
from partita._tracing.nest import has_wrapper, map_tensors
from partita._tracing.operand import Operand, tensor_from
from partita._tracing.programs import Args, Kwargs

# Whether a Cell's construct is running eagerly. All its tensors are global.
INSIDE_CELL = ContextVar("inside_cell", default=False)


def joined(tensor: Operand) -> Operand:
    """The rows that all processes have of it, one after another."""
    ranks = _settings.current.target.ranks
    return tensor if tensor._is_parameter else tensor_from(tensor._values().join_rows(ranks))


def join_rows(args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
    """Makes global tensors of a Cell's arguments, if each process has passed its own rows."""
    if not _settings.current.own_rows or INSIDE_CELL.get():
        return args, kwargs
    return map_tensors(joined, args), map_tensors(joined, kwargs)


def target_for(operands: Sequence[Operand]) -> _ranks.Target:
    """The ranks for one operator. A process that has its own rows prepares them by itself."""
    settings = _settings.current
    if not settings.own_rows or INSIDE_CELL.get():
        return settings.target
    is_global = any(t._is_parameter or t._values().ranks for t in operands)
    return settings.target if is_global else _ranks.target(_ranks.on_threads(1))


@functools.cache
def unstaged(target: _ranks.Target) -> _ranks.Target:
    """For a graph that is no network, such as that of one operator."""
    options = dict(target.options)
    is_plain = "pipeline_stages" not in options and options.get("micro_batches", "auto") == "auto"
    return target if is_plain else target.with_options(pipeline_stages="1", micro_batches="auto")


def target_of_call(args: Args, kwargs: Kwargs) -> _ranks.Target:
    """The ranks for a graph with these arguments."""
    settings = _settings.current
    if not settings.values["mode_is_set"] and has_wrapper((*args, *kwargs.values())):
        return settings.array_target
    return settings.target
