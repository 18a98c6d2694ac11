"""Softmax, normalisations and losses."""

from numpy.typing import ArrayLike

from partita._tensor import Tensor
from partita._tracing.arguments import node_of
from partita._types import Ints
from partita.ops._lookalikes import (
    is_training,
    made_with_warning,
    second_axis,
    statistics_first,
    warns_by_position,
)
from partita.ops._operator import Operator, with_settings

__all__ = [
    "LRN", "BatchNorm", "CrossEntropy", "GroupNorm", "Hardmax", "InstanceNorm", "L2Normalize",
    "LayerNorm", "LogSoftmax", "MeanVarianceNorm", "NLLLoss", "RmsNorm", "Softmax", "batch_norm",
    "cross_entropy", "group_norm", "hardmax", "instance_norm", "l2_normalize", "layer_norm",
    "log_softmax", "lrn", "mean_variance_norm", "nll_loss", "rms_norm", "softmax",
]  # fmt: skip


@with_settings
class Softmax(Operator):
    """exp(x), divided by its sum along an axis."""

    axis: int = -1

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("Softmax", x, axis=self.axis))


def softmax(x: ArrayLike, axis: int = -1) -> Tensor:
    """exp(x), divided by its sum along an axis."""
    return Softmax(axis)(x)


@with_settings
class LogSoftmax(Operator):
    """The logarithm of the softmax along an axis, without underflow."""

    axis: int = -1

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("LogSoftmax", x, axis=self.axis))


def log_softmax(x: ArrayLike, axis: int = -1) -> Tensor:
    """The logarithm of the softmax along an axis, without underflow."""
    return LogSoftmax(axis)(x)


@with_settings
class Hardmax(Operator):
    """1 for the first largest element along an axis, and 0 for the others."""

    axis: int = -1

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("Hardmax", x, axis=self.axis))


def hardmax(x: ArrayLike, axis: int = -1) -> Tensor:
    """1 for the first largest element along an axis, and 0 for the others."""
    return Hardmax(axis)(x)


@made_with_warning(is_training)
@with_settings
class BatchNorm(Operator):
    """Normalises each channel, which is dimension 1, by the given statistics."""

    epsilon: float = 1e-5

    def __call__(
        self, x: ArrayLike, scale: ArrayLike, bias: ArrayLike, mean: ArrayLike, variance: ArrayLike
    ) -> Tensor:
        return self._result_of(
            node_of("BatchNormalization", x, scale, bias, mean, variance, epsilon=self.epsilon)
        )


@warns_by_position(statistics_first)
def batch_norm(
    x: ArrayLike,
    scale: ArrayLike,
    bias: ArrayLike,
    mean: ArrayLike,
    variance: ArrayLike,
    epsilon: float = 1e-5,
) -> Tensor:
    """Normalises each channel, which is dimension 1, by the given statistics."""
    return BatchNorm(epsilon=epsilon)(x, scale, bias, mean, variance)


@with_settings
class GroupNorm(Operator):
    """Normalises each group of channels in each sample, and then scales and shifts each channel."""

    num_groups: int
    epsilon: float = 1e-5

    def __call__(self, x: ArrayLike, scale: ArrayLike, bias: ArrayLike) -> Tensor:
        return self._result_of(
            node_of(
                "GroupNormalization",
                x,
                scale,
                bias,
                num_groups=self.num_groups,
                epsilon=self.epsilon,
            )
        )


def group_norm(
    x: ArrayLike, scale: ArrayLike, bias: ArrayLike, num_groups: int, epsilon: float = 1e-5
) -> Tensor:
    """Normalises each group of channels in each sample, and then scales and shifts each channel."""
    return GroupNorm(num_groups, epsilon)(x, scale, bias)


@with_settings
class InstanceNorm(Operator):
    """Normalises each channel of each sample, and then scales and shifts it."""

    epsilon: float = 1e-5

    def __call__(self, x: ArrayLike, scale: ArrayLike, bias: ArrayLike) -> Tensor:
        return self._result_of(
            node_of("InstanceNormalization", x, scale, bias, epsilon=self.epsilon)
        )


def instance_norm(x: ArrayLike, scale: ArrayLike, bias: ArrayLike, epsilon: float = 1e-5) -> Tensor:
    """Normalises each channel of each sample, and then scales and shifts it."""
    return InstanceNorm(epsilon)(x, scale, bias)


@made_with_warning(second_axis)
@with_settings
class LayerNorm(Operator):
    """Gives the dimensions from `axis` on a mean of 0 and a variance of 1, and then scales by
    `gamma` and shifts by `beta`."""

    axis: int = -1
    epsilon: float = 1e-5

    def __call__(self, x: ArrayLike, gamma: ArrayLike, beta: ArrayLike | None = None) -> Tensor:
        return self._result_of(
            node_of(
                "LayerNormalization",
                x,
                gamma,
                beta,
                axis=self.axis,
                epsilon=self.epsilon,
                num_outputs=1,
            )
        )


def layer_norm(
    x: ArrayLike,
    gamma: ArrayLike,
    beta: ArrayLike | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> Tensor:
    """Gives the dimensions from `axis` on a mean of 0 and a variance of 1, and then scales by
    `gamma` and shifts by `beta`."""
    return LayerNorm(axis, epsilon=epsilon)(x, gamma, beta)


@with_settings
class RmsNorm(Operator):
    """Divides by the root mean square of the dimensions from `axis` on, and scales by `gamma`."""

    axis: int = -1
    epsilon: float = 1e-6

    def __call__(self, x: ArrayLike, gamma: ArrayLike) -> Tensor:
        return self._result_of(
            node_of("RMSNormalization", x, gamma, axis=self.axis, epsilon=self.epsilon)
        )


def rms_norm(x: ArrayLike, gamma: ArrayLike, axis: int = -1, epsilon: float = 1e-6) -> Tensor:
    """Divides by the root mean square of the dimensions from `axis` on, and scales by `gamma`."""
    return RmsNorm(axis, epsilon)(x, gamma)


@with_settings
class L2Normalize(Operator):
    """Divides by the Euclidean norm along an axis."""

    axis: int = 0

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("LpNormalization", x, axis=self.axis))


def l2_normalize(x: ArrayLike, axis: int = 0) -> Tensor:
    """Divides by the Euclidean norm along an axis."""
    return L2Normalize(axis)(x)


@with_settings
class LRN(Operator):
    """Local response normalisation: x / (bias + alpha * s / size) ** beta, where s is the sum of
    squares over `size` neighbouring channels."""

    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    bias: float = 1.0

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(
            node_of("LRN", x, size=self.size, alpha=self.alpha, beta=self.beta, bias=self.bias)
        )


def lrn(
    x: ArrayLike, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    """Local response normalisation: x / (bias + alpha * s / size) ** beta, where s is the sum of
    squares over `size` neighbouring channels."""
    return LRN(size, alpha, beta, bias)(x)


@with_settings
class MeanVarianceNorm(Operator):
    """Subtracts the mean over `axes`, and divides by the standard deviation."""

    axes: Ints = (0, 2, 3)

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("MeanVarianceNormalization", x, axes=self.axes))


def mean_variance_norm(x: ArrayLike, axes: Ints = (0, 2, 3)) -> Tensor:
    """Subtracts the mean over `axes`, and divides by the standard deviation."""
    return MeanVarianceNorm(axes)(x)


@with_settings
class NLLLoss(Operator):
    """The negative log-likelihood of log-probabilities [batch, classes, ...] for the class
    numbers `target`. `weight` has an entry for each class, and `reduction` is "mean", "sum"
    or "none"."""

    ignore_index: int | None = -100
    reduction: str = "mean"

    def __call__(self, x: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None) -> Tensor:
        return self._result_of(
            node_of(
                "NegativeLogLikelihoodLoss",
                x,
                target,
                weight,
                own_dtype=[1],
                ignore_index=self.ignore_index,
                reduction=self.reduction,
            )
        )


def nll_loss(
    x: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    ignore_index: int | None = -100,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood of log-probabilities [batch, classes, ...] for the class
    numbers `target`. `weight` has an entry for each class, and `reduction` is "mean", "sum"
    or "none"."""
    return NLLLoss(ignore_index, reduction)(x, target, weight)


@with_settings
class CrossEntropy(Operator):
    """The cross-entropy of logits [batch, classes, ...] for the class numbers `target`. `weight`
    has an entry for each class, and `reduction` is "mean", "sum" or "none"."""

    ignore_index: int | None = -100
    reduction: str = "mean"

    def __call__(self, x: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None) -> Tensor:
        return self._result_of(
            node_of(
                "SoftmaxCrossEntropyLoss",
                x,
                target,
                weight,
                own_dtype=[1],
                ignore_index=self.ignore_index,
                reduction=self.reduction,
                num_outputs=1,
            )
        )


def cross_entropy(
    x: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    ignore_index: int | None = -100,
    reduction: str = "mean",
) -> Tensor:
    """The cross-entropy of logits [batch, classes, ...] for the class numbers `target`. `weight`
    has an entry for each class, and `reduction` is "mean", "sum" or "none"."""
    return CrossEntropy(ignore_index, reduction)(x, target, weight)
