"""Loss scaling, which keeps small gradients within the range of float16."""

from collections.abc import Sequence

import numpy as np

from partita import ops
from partita._tensor import Parameter, Tensor
from partita.nn._cell import Cell


def all_finite(tensors: Sequence[Tensor]) -> Tensor:
    """Zero times a number is zero, but times an infinity or a NaN it is NaN."""
    return ops.isfinite(ops.addn([(each * 0).sum().astype(np.float32) for each in tensors]))


class LossScale(Cell):
    """For `TrainOneStepCell`. The gradients are computed at `scale` times their size, and a step in
    which one overflows changes no weight.

    Such a step divides the scale by `factor`, down to 1, and `window` good steps in a row multiply
    it. A factor of 1 keeps it fixed. `skipped` counts the steps that have overflowed.
    """

    _cell_stays_wide = True

    def __init__(self, scale: float = 2.0**16, factor: float = 2.0, window: int = 2000) -> None:
        super().__init__(auto_prefix=False)
        if not (0 < scale <= np.finfo(np.float32).max and factor >= 1 and window >= 1):
            raise ValueError(
                "a loss scale is positive, and its factor and window are at least 1, unlike "
                f"{scale}, {factor} and {window}"
            )
        self.factor, self.window = factor, window
        self.scale = Parameter(np.float32(scale), "loss_scale", requires_grad=False)
        self.good_steps = Parameter(np.int64(0), "loss_scale.good_steps", requires_grad=False)
        self.skipped = Parameter(np.int64(0), "loss_scale.skipped", requires_grad=False)

    def construct(self, finite: Tensor) -> None:
        """Takes note of a step."""
        good = ops.select(finite, self.good_steps + 1, 0)
        larger = self.scale * self.factor
        grown = ops.select((good == self.window) & ops.isfinite(larger), larger, self.scale)
        shrunk = ops.maximum(self.scale / self.factor, ops.minimum(self.scale, 1))
        ops.assign(self.scale, ops.select(finite, grown, shrunk))
        ops.assign(self.good_steps, good % self.window)
        ops.assign_add(self.skipped, ~finite)
