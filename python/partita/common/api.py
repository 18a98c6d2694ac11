"""Old spellings of Cell.compile, which programs for old releases of MindSpore call."""

from typing import Any

from partita._plan import Plan
from partita.nn import Cell


class _Executor:
    def compile(
        self, obj: Cell, *args: Any, phase: str = "predict", auto_parallel_mode: bool = False
    ) -> Plan:
        """`obj.compile(*args)`. The keywords have no effect."""
        return obj.compile(*args)


_executor = _cell_graph_executor = _Executor()
