"""Batch normalisation (Ioffe and Szegedy, 2015)."""

from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from partita import ops
from partita._tensor import Parameter, Tensor
from partita.nn._cell import Cell
from partita.nn._layers import Init, new_parameter


def measure(
    x: Tensor, moving_mean: Parameter, moving_variance: Parameter, kept: float
) -> tuple[Tensor, Tensor]:
    """Each channel's mean and variance. They enter the moving averages, which keep that share."""
    count, axes = x.size // x.shape[1], (0, *range(2, x.ndim))
    if count < 2:
        raise ValueError(f"a batch of the shape {x.shape} is too small to have a variance")
    x = x.astype(np.float32) if x.dtype.itemsize < 4 else x
    mean = x.mean(axes)
    variance = ops.square(x - mean.reshape(-1, *[1] * (x.ndim - 2))).mean(axes)
    unbiased = variance * (count / (count - 1))
    for moving, seen in (moving_mean, mean), (moving_variance, unbiased):
        ops.assign(moving, moving * kept + ops.stop_gradient(seen) * (1 - kept))
    return mean, variance


class _BatchNorm(Cell):
    _cell_stays_wide = True
    _dimensions: ClassVar[tuple[int, ...]]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        gamma_init: Init = "ones",
        beta_init: Init = "zeros",
        moving_mean_init: Init = "zeros",
        moving_var_init: Init = "ones",
        use_batch_statistics: bool | None = None,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__()
        if not 0 <= momentum <= 1:
            raise ValueError(f"momentum is from 0 to 1, not {momentum}")
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.use_batch_statistics = use_batch_statistics
        self.moving_mean, self.moving_variance, self.gamma, self.beta = (
            new_parameter(init, (num_features,), dtype)
            for init in (moving_mean_init, moving_var_init, gamma_init, beta_init)
        )
        self.moving_mean.requires_grad = self.moving_variance.requires_grad = False
        self.gamma.requires_grad = self.beta.requires_grad = affine
        self.batch_norm = ops.BatchNorm(epsilon=eps)

    def construct(self, x: Tensor) -> Tensor:
        if x.ndim not in self._dimensions or x.shape[1] != self.num_features:
            raise ValueError(
                f"this {type(self).__name__} takes {' or '.join(map(str, self._dimensions))} "
                f"dimensions, of which the second is {self.num_features}, not the shape {x.shape}"
            )
        measures = self.training if self.use_batch_statistics is None else self.use_batch_statistics
        moving = self.moving_mean, self.moving_variance
        statistics = measure(x, *moving, self.momentum) if measures else moving
        y: Tensor = self.batch_norm(x, self.gamma, self.beta, *statistics)
        return y


class BatchNorm1d(_BatchNorm):
    """As BatchNorm2d, of [batch, channels] or [batch, channels, length]."""

    _dimensions = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalises each channel of [batch, channels, height, width]: in training by its statistics
    over the whole batch, however that is cut, and otherwise by their moving averages. `momentum` is
    the share of those that a step keeps, so PyTorch's 0.1 is 0.9 here."""

    _dimensions: ClassVar[tuple[int, ...]] = (4,)
