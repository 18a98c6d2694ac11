"""The operators of layers and losses."""

from typing import Any

import numpy as np

from partita import Tensor, ops
from partita._tracing.nodes import one_axis
from partita._types import ints_of
from partita.mindspore._settings import refuse_unless
from partita.mindspore.ops._define import as_in_partita, operator, publish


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
def L2Normalize(x: Tensor, *, axis: Any = 0, epsilon: float = 1e-4) -> Tensor:
    return x * ops.rsqrt(ops.maximum(ops.reduce_sum_square(x, axis, True), epsilon))


@operator
def SoftmaxCrossEntropyWithLogits(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's loss, and its gradient."""
    logs = ops.log_softmax(logits)
    return -(logs * labels).sum(-1), ops.exp(logs) - labels


@operator
def KLDivLoss(logits: Tensor, labels: Tensor, *, reduction: str = "mean") -> Tensor:
    counts = labels > 0
    terms = ops.select(counts, labels * (ops.log(ops.select(counts, labels, 1)) - logits), 0)
    if reduction == "none":
        return terms
    return terms.sum() / {"sum": 1, "mean": terms.size, "batchmean": len(terms)}[reduction]


@operator
def DropoutGenMask(shape: Any, keep_prob: Any, *, Seed0: int = 0, Seed1: int = 0) -> Tensor:
    """For DropoutDoMask. It has a byte for each element, where MindSpore's has a bit. The draws
    follow `set_seed`."""
    return ops.less(ops.rand(shape), keep_prob).astype(np.uint8)


@operator
def DropoutDoMask(x: Tensor, mask: Tensor, keep_prob: Any) -> Tensor:
    return ops.select(mask.reshape(x.shape) != 0, x / keep_prob, 0).astype(x.dtype)


class Dropout(ops.Dropout):
    def __init__(self, keep_prob: float = 0.5, Seed0: int = 0, Seed1: int = 0) -> None:
        super().__init__(keep_prob)  # A seed of its own would repeat the mask in every step.


def _coordinates(align_corners: bool, half_pixel_centers: bool) -> str:
    if align_corners and half_pixel_centers:
        raise ValueError("align_corners and half_pixel_centers exclude each other")
    return (
        "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    )


@operator
def ResizeNearestNeighbor(
    x: Tensor, *, size: Any, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    rounding = "round_prefer_ceil" if align_corners or half_pixel_centers else "floor"
    return ops.resize(
        x, size, None, (2, 3), "nearest", _coordinates(align_corners, half_pixel_centers), rounding
    )


@operator
def ResizeBilinearV2(
    x: Tensor, size: Any, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    sizes = size.tolist() if isinstance(size, Tensor) else size
    return ops.resize(
        x, sizes, None, (2, 3), "linear", _coordinates(align_corners, half_pixel_centers)
    )


@operator
def GridSampler2D(
    x: Tensor,
    grid: Tensor,
    *,
    interpolation_mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Tensor:
    return ops.grid_sample(x, grid, interpolation_mode, padding_mode, align_corners)


@operator
def IOU(anchors: Tensor, truths: Tensor, *, mode: str = "iou") -> Tensor:
    """Boxes are their first and last pixels, so both borders count."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        return ops.maximum(high - low + 1, 0).prod(-1)

    a, b = anchors[None], truths[:, None]
    shared = area(ops.maximum(a[..., :2], b[..., :2]), ops.minimum(a[..., 2:], b[..., 2:]))
    of_truths = area(b[..., :2], b[..., 2:])
    return (
        shared / {"iou": area(a[..., :2], a[..., 2:]) + of_truths - shared, "iof": of_truths}[mode]
    )


@operator
def BoundingBoxEncode(
    anchors: Tensor,
    truths: Tensor,
    *,
    means: Any = (0.0, 0.0, 0.0, 0.0),
    stds: Any = (1.0, 1.0, 1.0, 1.0),
) -> Tensor:
    size, true_size = (boxes[:, 2:] - boxes[:, :2] + 1 for boxes in (anchors, truths))
    centre, true_centre = ((boxes[:, 2:] + boxes[:, :2]) / 2 for boxes in (anchors, truths))
    changes = ops.concat([(true_centre - centre) / size, ops.log(true_size / size)], 1)
    return (changes - Tensor(means, anchors.dtype)) / Tensor(stds, anchors.dtype)


@operator
def CheckValid(boxes: Tensor, image: Tensor) -> Tensor:
    """`image` is its height, its width and its scale."""
    last = image[1::-1] * image[2] - 1
    return (boxes[:, :2] >= 0).all(1) & (boxes[:, 2:] <= last).all(1)


publish(__name__, **as_in_partita("BatchMatMul Einsum LogSoftmax MatMul"))
