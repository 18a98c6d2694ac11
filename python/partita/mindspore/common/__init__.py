"""Tensors, Parameters, dtypes and initializers, and the executor of old releases."""

# ruff: noqa: F401, F403
from typing import Any

import partita as _partita
from partita.mindspore._functions import *
from partita.mindspore._tensors import *
from partita.mindspore._tensors import Outline as _Outline
from partita.mindspore.common import dtype, initializer

set_seed = _partita.set_seed


class _Phase(tuple[str, bool]):
    """A phase's name and whether it is new, as MindSpore returns them, and Partita's `plan`."""

    plan: _partita.Plan


def _example(given: Any) -> Any:
    """Zeros in the place of a tensor without values. An open size gets a row for each rank."""
    if not isinstance(given, _Outline):
        return given
    ranks = _partita.get_auto_parallel_context("device_num")
    return initializer.initializer(0, [size or ranks for size in given.shape], given.dtype)


class _Executor:
    def compile(
        self, obj: _partita.nn.Cell, *args: Any, phase: str = "predict", **tuning: Any
    ) -> _Phase:
        result = _Phase((phase, True))
        result.plan = obj.compile(*map(_example, args))
        return result


_executor = _cell_graph_executor = _Executor()
