"""Learning rates as functions of the step. They are part of the graph, so need no new plan."""

import math

from partita import ops
from partita._tensor import Tensor
from partita.nn._cell import Cell


class LearningRateSchedule(Cell):
    """A subclass defines `construct(global_step)`, where the first step is 0."""


def _check_steps(name: str, steps: int) -> None:
    if not steps > 0:
        raise ValueError(f"{name} must be positive, not {steps}")


class WarmUpLR(LearningRateSchedule):
    """Rises evenly from 0, and then stays."""

    def __init__(self, learning_rate: float, warmup_steps: int) -> None:
        super().__init__()
        _check_steps("warmup_steps", warmup_steps)
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps

    def construct(self, global_step: Tensor) -> Tensor:
        return ops.minimum(global_step / self.warmup_steps, 1) * self.learning_rate


class CosineDecayLR(LearningRateSchedule):
    """Falls along half a cosine, and then stays."""

    def __init__(self, min_lr: float, max_lr: float, decay_steps: int) -> None:
        super().__init__()
        _check_steps("decay_steps", decay_steps)
        self.min_lr, self.max_lr, self.decay_steps = min_lr, max_lr, decay_steps

    def construct(self, global_step: Tensor) -> Tensor:
        cosine = ops.cos(ops.minimum(global_step / self.decay_steps, 1) * math.pi)
        return (cosine + 1) * ((self.max_lr - self.min_lr) / 2) + self.min_lr


class ExponentialDecayLR(LearningRateSchedule):
    """Shrinks by `decay_rate` in each `decay_steps`: smoothly, or at their ends if `is_stair`."""

    def __init__(
        self, learning_rate: float, decay_rate: float, decay_steps: int, is_stair: bool = False
    ) -> None:
        super().__init__()
        _check_steps("decay_steps", decay_steps)
        self.learning_rate, self.decay_rate = learning_rate, decay_rate
        self.decay_steps, self.is_stair = decay_steps, is_stair

    def construct(self, global_step: Tensor) -> Tensor:
        periods = global_step / self.decay_steps
        decay = ops.pow(self.decay_rate, ops.floor(periods) if self.is_stair else periods)
        return decay * self.learning_rate
