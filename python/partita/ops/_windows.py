"""Convolutions and pooling of [batch, channels, height, width], in MindSpore's terms."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from partita._types import Ints, Shape, ints_of
from partita.ops._arguments import node_of, tensor_of
from partita.ops._operator import Node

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


def convolution(op: str) -> Callable[..., Node]:
    def convolve(
        x: ArrayLike,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        stride: Ints = 1,
        pad_mode: str = "valid",
        padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
    ) -> Node:
        """The weight is [out, in / groups, h, w], or transposed [in, out / groups, ...]."""
        window = _sliding(stride, pad_mode, padding, dilation)
        return node_of(op, x, weight, bias, group=groups, **window)

    return convolve


def conv2d_of_class(
    x: ArrayLike,
    weight: ArrayLike,
    out_channel: int,
    kernel_size: Ints,
    mode: int = 1,
    pad_mode: str = "valid",
    pad: Ints = 0,
    stride: Ints = 1,
    dilation: Ints = 1,
    group: int = 1,
) -> Node:
    """A cross-correlation, which is mode 1. The weight is [out, in / group, height, width]."""
    weight, size = tensor_of(weight), _pair("kernel_size", kernel_size)
    if mode != 1 or weight.shape[:1] + weight.shape[2:] != (out_channel, *size):
        raise ValueError(
            f"Conv2D takes mode 1 and {out_channel} filters of {size}, not mode {mode} and a "
            f"weight of {weight.shape}"
        )
    return convolution("Conv")(x, weight, None, stride, pad_mode, pad, dilation, group)


def pooling(op: str, **attributes: Any) -> Callable[..., Node]:
    def pool(
        x: ArrayLike, kernel_size: Ints = 1, strides: Ints = 1, pad_mode: str = "valid"
    ) -> Node:
        """Padding does not count."""
        window = _sliding(strides, pad_mode)
        return node_of(
            op, x, kernel_shape=_pair("kernel_size", kernel_size), **window, **attributes
        )

    return pool
