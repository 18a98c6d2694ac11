"""Mixed precision."""

from typing import Any

import partita as pt
from partita.mindspore.nn._wrappers import DynamicLossScaleUpdateCell, FixedLossScaleUpdateCell

__all__ = ["DynamicLossScaleManager", "FixedLossScaleManager", "auto_mixed_precision"]


def auto_mixed_precision(
    network: pt.nn.Cell, amp_level: str = "O0", dtype: Any = pt.float16
) -> pt.nn.Cell:
    """Every level but "O0" is Partita's `to_float`."""
    if amp_level not in ("O0", "O1", "O2", "O3", "auto"):
        raise ValueError(f'amp_level is "O0" to "O3" or "auto", not {amp_level!r}')
    return network if amp_level == "O0" else network.to_float(dtype)


class FixedLossScaleManager:
    def __init__(self, loss_scale: float = 128.0, drop_overflow_update: bool = True) -> None:
        self._scale, self._drops = loss_scale, drop_overflow_update

    def get_loss_scale(self) -> float:
        return self._scale

    def get_update_cell(self) -> pt.nn.LossScale | None:
        """Without one, it is the optimizer's `loss_scale` that takes the scale out again."""
        return FixedLossScaleUpdateCell(self._scale) if self._drops else None


class DynamicLossScaleManager:
    def __init__(
        self, init_loss_scale: float = 2**24, scale_factor: float = 2, scale_window: int = 2000
    ) -> None:
        self._cell = DynamicLossScaleUpdateCell(init_loss_scale, scale_factor, scale_window)

    def get_loss_scale(self) -> float:
        return self._cell.get_loss_scale()

    def get_update_cell(self) -> pt.nn.LossScale:
        return self._cell
