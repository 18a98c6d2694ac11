"""Convolutions, pooling and resizing of [batch, channels, height, width], in MindSpore's terms."""

from collections.abc import Iterable
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from partita._tensor import Tensor
from partita._tracing.arguments import node_of
from partita._types import Ints, Shape, ints_of
from partita.ops._operator import Operator, Unary, apply, as_tensor, with_settings

__all__ = [
    "AvgPool", "Conv2D", "ConvTranspose2D", "GlobalAvgPool", "GlobalL2Pool", "GlobalMaxPool",
    "L2Pool", "MaxPool", "Resize", "avg_pool", "conv2d", "conv_transpose2d", "global_avg_pool",
    "global_l2_pool", "global_max_pool", "l2_pool", "max_pool", "resize",
]  # fmt: skip


_AUTO_PAD = {"valid": "VALID", "same": "SAME_UPPER", "pad": "NOTSET"}


def _pair(name: str, given: Ints) -> Shape:
    values = ints_of(given)
    if len(values) in (1, 2) or (len(values) == 4 and values[:2] == (1, 1)):
        return (values * 2)[-2:]
    raise ValueError(f"{name} is one number, or two for the height and the width, not {given}")


def _sliding(stride: Ints, pad_mode: str, padding: Ints = 0, dilation: Ints = 1) -> dict[str, Any]:
    mode, amounts = _AUTO_PAD.get(pad_mode.lower()), ints_of(padding)
    if mode is None or (any(amounts) and mode != "NOTSET"):
        raise ValueError(
            f'pad_mode is "valid", "same" or, with padding, "pad"; not {pad_mode!r} with {padding}'
        )
    # Four amounts are top, bottom, left and right.
    pads = amounts[::2] + amounts[1::2] if len(amounts) == 4 else _pair("padding", padding) * 2
    strides, dilations = _pair("stride", stride), _pair("dilation", dilation)
    return {"auto_pad": mode, "pads": pads, "strides": strides, "dilations": dilations}


@with_settings
class Conv2D(Operator):
    """A cross-correlation, which is mode 1. The weight is [out, in / group, height, width]."""

    out_channel: int
    kernel_size: Ints
    mode: int = 1
    pad_mode: str = "valid"
    pad: Ints = 0
    stride: Ints = 1
    dilation: Ints = 1
    group: int = 1

    def __call__(self, x: ArrayLike, weight: ArrayLike) -> Tensor:
        weight, size = as_tensor(weight), _pair("kernel_size", self.kernel_size)
        if self.mode != 1 or weight.shape[:1] + weight.shape[2:] != (self.out_channel, *size):
            raise ValueError(
                f"Conv2D takes mode 1 and {self.out_channel} filters of {size}, not mode "
                f"{self.mode} and a weight of {weight.shape}"
            )
        window = _sliding(self.stride, self.pad_mode, self.pad, self.dilation)
        return self._result_of(node_of("Conv", x, weight, group=self.group, **window))


def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Ints = 1,
    pad_mode: str = "valid",
    padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """A cross-correlation. The weight is [out, in / groups, height, width]. `pad_mode` is "valid",
    "same", or "pad" with `padding`."""
    window = _sliding(stride, pad_mode, padding, dilation)
    return apply("Conv2D", node_of("Conv", x, weight, bias, group=groups, **window))


@with_settings
class ConvTranspose2D(Operator):
    """A transposed convolution. The weight is [in, out / groups, height, width]."""

    stride: Ints = 1
    pad_mode: str = "valid"
    padding: Ints = 0
    dilation: Ints = 1
    groups: int = 1

    def __call__(self, x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Tensor:
        window = _sliding(self.stride, self.pad_mode, self.padding, self.dilation)
        return self._result_of(
            node_of("ConvTranspose", x, weight, bias, group=self.groups, **window)
        )


def conv_transpose2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Ints = 1,
    pad_mode: str = "valid",
    padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """A transposed convolution. The weight is [in, out / groups, height, width]."""
    return ConvTranspose2D(stride, pad_mode, padding, dilation, groups)(x, weight, bias)


@with_settings
class _Pooling(Operator):
    _library_op: ClassVar[str]
    kernel_size: Ints = 1
    strides: Ints = 1
    pad_mode: str = "valid"

    def __call__(self, x: ArrayLike) -> Tensor:
        window, size = _sliding(self.strides, self.pad_mode), _pair("kernel_size", self.kernel_size)
        return self._result_of(node_of(self._library_op, x, kernel_shape=size, **window))


class AvgPool(_Pooling):
    """The mean of each window. `pad_mode` is "valid" or "same", and padding does not count."""

    _library_op = "AveragePool"


def avg_pool(
    x: ArrayLike, kernel_size: Ints = 1, strides: Ints = 1, pad_mode: str = "valid"
) -> Tensor:
    """The mean of each window. `pad_mode` is "valid" or "same", and padding does not count."""
    return AvgPool(kernel_size, strides, pad_mode)(x)


class MaxPool(_Pooling):
    """The largest element of each window. `pad_mode` is "valid" or "same", and padding does not
    count."""

    _library_op = "MaxPool"


def max_pool(
    x: ArrayLike, kernel_size: Ints = 1, strides: Ints = 1, pad_mode: str = "valid"
) -> Tensor:
    """The largest element of each window. `pad_mode` is "valid" or "same", and padding does not
    count."""
    return MaxPool(kernel_size, strides, pad_mode)(x)


class L2Pool(_Pooling):
    """The Euclidean norm of each window. `pad_mode` is "valid" or "same", and padding does not
    count."""

    _library_op = "LpPool"


def l2_pool(
    x: ArrayLike, kernel_size: Ints = 1, strides: Ints = 1, pad_mode: str = "valid"
) -> Tensor:
    """The Euclidean norm of each window. `pad_mode` is "valid" or "same", and padding does not
    count."""
    return L2Pool(kernel_size, strides, pad_mode)(x)


class GlobalAvgPool(Unary):
    """The mean of each channel of each sample. The other dimensions stay, with size 1."""

    _library_op = "GlobalAveragePool"


def global_avg_pool(x: ArrayLike) -> Tensor:
    """The mean of each channel of each sample. The other dimensions stay, with size 1."""
    return GlobalAvgPool()(x)


class GlobalMaxPool(Unary):
    """The largest element of each channel of each sample. The other dimensions stay, with size
    1."""

    _library_op = "GlobalMaxPool"


def global_max_pool(x: ArrayLike) -> Tensor:
    """The largest element of each channel of each sample. The other dimensions stay, with size
    1."""
    return GlobalMaxPool()(x)


class GlobalL2Pool(Unary):
    """The Euclidean norm of each channel of each sample. The other dimensions stay, with size 1."""

    _library_op = "GlobalLpPool"


def global_l2_pool(x: ArrayLike) -> Tensor:
    """The Euclidean norm of each channel of each sample. The other dimensions stay, with size 1."""
    return GlobalL2Pool()(x)


@with_settings
class Resize(Operator):
    """Resamples `axes`, or all, to `sizes` or by `scales`. `mode` is "nearest", "linear" or
    "cubic". The other arguments are those of ONNX's Resize."""

    sizes: Ints | None = None
    scales: Iterable[float] | None = None
    axes: Ints | None = None
    mode: str = "nearest"
    coordinate_transformation_mode: str | None = None
    nearest_mode: str | None = None
    antialias: bool = False

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(
            node_of(
                "Resize",
                x,
                sizes=self.sizes,
                scales=self.scales,
                axes=self.axes,
                mode=self.mode,
                coordinate_transformation_mode=self.coordinate_transformation_mode,
                nearest_mode=self.nearest_mode,
                antialias=self.antialias,
            )
        )


def resize(
    x: ArrayLike,
    sizes: Ints | None = None,
    scales: Iterable[float] | None = None,
    axes: Ints | None = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str | None = None,
    nearest_mode: str | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resamples `axes`, or all, to `sizes` or by `scales`. `mode` is "nearest", "linear" or
    "cubic". The other arguments are those of ONNX's Resize."""
    return Resize(
        sizes, scales, axes, mode, coordinate_transformation_mode, nearest_mode, antialias
    )(x)
