"""Old spellings of Cell.compile."""

from partita._old_spellings import Executor as _Executor

_executor = _cell_graph_executor = _Executor()
