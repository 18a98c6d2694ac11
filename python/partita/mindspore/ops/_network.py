"""The operators of layers and losses."""

from typing import Any

import numpy as np

from partita import Tensor, ops
from partita._tracing.arguments import node_of
from partita._tracing.nodes import one_axis
from partita._types import ints_of
from partita.mindspore._settings import refuse_unless
from partita.mindspore.ops._define import as_in_partita, operator, publish
from partita.nn._batch_norm import measure
from partita.ops._conv import _AUTO_PAD
from partita.ops._operator import apply


class Softmax(ops.Softmax):
    def __init__(self, axis: Any = -1) -> None:
        super().__init__(one_axis(axis))


class BiasAdd(ops.BiasAdd):
    def __init__(self, data_format: str = "NCHW") -> None:
        refuse_unless("BiasAdd", data_format=(data_format, "NCHW"))


class Conv2D(ops.Conv2D):
    def __init__(
        self,
        out_channel: int,
        kernel_size: Any,
        mode: int = 1,
        pad_mode: str = "valid",
        pad: Any = 0,
        stride: Any = 1,
        dilation: Any = 1,
        group: int = 1,
        data_format: str = "NCHW",
    ) -> None:
        refuse_unless("Conv2D", data_format=(data_format, "NCHW"))
        super().__init__(out_channel, kernel_size, mode, pad_mode, pad, stride, dilation, group)


class MaxPool(ops.MaxPool):
    def __init__(
        self,
        kernel_size: Any = 1,
        strides: Any = 1,
        pad_mode: str = "valid",
        data_format: str = "NCHW",
    ) -> None:
        refuse_unless("MaxPool", data_format=(data_format, "NCHW"))
        super().__init__(kernel_size, strides, pad_mode)


class AvgPool(ops.AvgPool):
    def __init__(
        self,
        kernel_size: Any = 1,
        strides: Any = 1,
        pad_mode: str = "VALID",
        data_format: str = "NCHW",
    ) -> None:
        refuse_unless("AvgPool", data_format=(data_format, "NCHW"))
        super().__init__(kernel_size, strides, pad_mode)


@operator
def Conv3D(
    x: Tensor,
    weight: Tensor,
    *,
    out_channel: int,
    kernel_size: Any,
    mode: int = 1,
    pad_mode: str = "valid",
    pad: Any = 0,
    stride: Any = 1,
    dilation: Any = 1,
    group: int = 1,
    data_format: str = "NCDHW",
) -> Tensor:
    refuse_unless("Conv3D", mode=(mode, 1), data_format=(data_format, "NCDHW"))
    pads = (ints_of(pad) * 6)[:6]  # Before and after, for each dimension in turn.
    node = node_of(
        "Conv",
        x,
        weight,
        auto_pad=_AUTO_PAD[pad_mode.lower()],
        pads=pads[::2] + pads[1::2],
        strides=(ints_of(stride) * 3)[-3:],
        dilations=(ints_of(dilation) * 3)[-3:],
        group=group,
    )
    return apply("Conv3D", node)


@operator
def Conv2DTranspose(
    x: Tensor,
    weight: Tensor,
    input_size: Any,
    *,
    out_channel: int,
    kernel_size: Any,
    pad_mode: str = "valid",
    pad: Any = 0,
    pad_list: Any = None,
    mode: int = 1,
    stride: Any = 1,
    dilation: Any = 1,
    group: int = 1,
    data_format: str = "NCHW",
) -> Tensor:
    """The gradient of a convolution by its input, which has the shape `input_size`."""
    refuse_unless("Conv2DTranspose", pad_list=(pad_list, None), data_format=(data_format, "NCHW"))
    full = ops.conv_transpose2d(x, weight, None, stride, "valid", 0, dilation, group)
    excess = np.subtract(full.shape[2:], ints_of(input_size)[2:])
    before = np.maximum(excess, 0) // 2 if pad_mode.lower() == "same" else (ints_of(pad) * 4)[0:4:2]
    after = excess - before
    return ops.pad(full, [-before[1], -after[1], -before[0], -after[0]])


@operator
def LayerNorm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    begin_norm_axis: int = 1,
    begin_params_axis: int = 1,
    epsilon: float = 1e-7,
) -> tuple[Tensor, Tensor, Tensor]:
    axes = range(begin_norm_axis % x.ndim, x.ndim)
    mean = x.mean(axes, keepdims=True)
    variance = ops.square(x - mean).mean(axes, keepdims=True)
    return (x - mean) * ops.rsqrt(variance + epsilon) * gamma + beta, mean, variance


@operator
def BatchNorm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Any,
    variance: Any,
    *,
    is_training: bool = False,
    epsilon: float = 1e-5,
    momentum: float = 0.1,
    data_format: str = "NCHW",
) -> tuple[Tensor, ...]:
    """The result, and twice the statistics that normalised it."""
    refuse_unless("BatchNorm", data_format=(data_format, "NCHW"))
    used = measure(x, mean, variance, 1 - momentum) if is_training else (mean, variance)
    return ops.BatchNorm(epsilon=epsilon)(x, scale, bias, *used).astype(x.dtype), *used, *used


BatchNorm._pinned_inputs = 3


@operator
def RmsNorm(x: Tensor, gamma: Tensor, *, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    """The result, and the factors that normalised it."""
    squares = ops.square(x.astype(np.float32))
    factors = ops.rsqrt(squares.mean(range(x.ndim - gamma.ndim, x.ndim), keepdims=True) + epsilon)
    return (x * factors).astype(x.dtype) * gamma, factors


@operator
def L2Normalize(x: Tensor, *, axis: Any = 0, epsilon: float = 1e-4) -> Tensor:
    return x * ops.rsqrt(ops.maximum(ops.reduce_sum_square(x, axis, True), epsilon))


@operator
def SoftmaxCrossEntropyWithLogits(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's loss, and its gradient."""
    logs = ops.log_softmax(logits)
    return -(logs * labels).sum(-1), ops.exp(logs) - labels


@operator
def SparseSoftmaxCrossEntropyWithLogits(
    logits: Tensor, labels: Tensor, *, is_grad: bool = False
) -> Tensor:
    """The mean loss, or its gradient."""
    targets = ops.one_hot(labels, logits.shape[-1]).astype(logits.dtype)
    losses, gradient = SoftmaxCrossEntropyWithLogits()(logits, targets)
    result: Tensor = gradient / len(logits) if is_grad else losses.mean()
    return result


@operator
def KLDivLoss(logits: Tensor, labels: Tensor, *, reduction: str = "mean") -> Tensor:
    counts = labels > 0
    terms = ops.select(counts, labels * (ops.log(ops.select(counts, labels, 1)) - logits), 0)
    if reduction == "none":
        return terms
    return terms.sum() / {"sum": 1, "mean": terms.size, "batchmean": len(terms)}[reduction]


publish(
    __name__,
    **as_in_partita("BatchMatMul Einsum LogSoftmax MatMul"),
    Conv2DBackpropInput=Conv2DTranspose,
)
