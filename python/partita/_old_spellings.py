"""What programs for old releases of MindSpore call.

Their module paths are partita.common.api, partita.common.dtype and partita.ops.operations.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from partita._plan import Plan
    from partita.nn import Cell


class OldCellMethods:
    def set_auto_parallel(self) -> None:
        """Has no effect: every Cell follows the context's parallel_mode."""


class Executor:
    def compile(
        self, obj: "Cell", *args: Any, phase: str = "predict", auto_parallel_mode: bool = False
    ) -> "Plan":
        """`obj.compile(*args)`. The keywords have no effect."""
        return obj.compile(*args)
