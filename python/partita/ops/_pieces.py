"""Operators that cut pieces out of tensors, join them, or pad them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from partita._tensor import Tensor
from partita._tracing import nodes
from partita._tracing.arguments import node_of
from partita._tracing.node import Node, run_unpinned
from partita._types import Ints, ints_of
from partita.ops._operator import Operator, apply, as_tensor, with_settings

__all__ = [
    "CenterCropPad", "Concat", "Pad", "Slice", "Split", "StridedSlice", "Tril", "Triu",
    "center_crop_pad", "concat", "pad", "slice", "split", "strided_slice", "tril", "triu",
]  # fmt: skip


class StridedSlice(Operator):
    """x[begin[0]:end[0]:strides[0], begin[1]:end[1]:strides[1], ...]"""

    def __call__(self, x: ArrayLike, begin: Ints, end: Ints, strides: Ints) -> Tensor:
        return self._result_of(nodes.strided_slice(x, begin, end, strides))


def strided_slice(x: ArrayLike, begin: Ints, end: Ints, strides: Ints) -> Tensor:
    """x[begin[0]:end[0]:strides[0], begin[1]:end[1]:strides[1], ...]"""
    return StridedSlice()(x, begin, end, strides)


class Slice(Operator):
    """The block of `size` at `begin`. A size of -1 reaches the end."""

    def __call__(self, x: ArrayLike, begin: Ints, size: Ints) -> Tensor:
        x, starts, sizes = as_tensor(x), ints_of(begin), ints_of(size)
        if len(starts) == len(sizes) == x.ndim:
            dims = list(zip(starts, sizes, x.shape, strict=True))
            ends = tuple(whole if n == -1 else start + n for start, n, whole in dims)
            if all(0 <= s <= e <= whole for s, e, whole in zip(starts, ends, x.shape, strict=True)):
                return self._result_of(node_of("Slice", x, starts=starts, ends=ends))
        raise ValueError(f"a block of {sizes} at {starts} does not lie in a tensor of {x.shape}")


def slice(x: ArrayLike, begin: Ints, size: Ints) -> Tensor:
    """The block of `size` at `begin`. A size of -1 reaches the end."""
    return Slice()(x, begin, size)


@with_settings
class Concat(Operator):
    """Joins tensors along an axis."""

    axis: int = 0

    def __call__(self, tensors: Sequence[ArrayLike]) -> Tensor:
        return self._result_of(node_of("Concat", *tensors, axis=nodes.one_axis(self.axis)))


def concat(tensors: Sequence[ArrayLike], axis: int = 0) -> Tensor:
    """Joins tensors along an axis."""
    return Concat(axis)(tensors)


@with_settings
class Split(Operator):
    """`output_num` parts along an axis, of which only the last may be shorter."""

    axis: int = 0
    output_num: int = 1

    def __call__(self, x: ArrayLike) -> tuple[Tensor, ...]:
        return self._results_of(node_of("Split", x, axis=self.axis, num_outputs=self.output_num))


def split(x: ArrayLike, split_size_or_sections: Ints, axis: int = 0) -> tuple[Tensor, ...]:
    """Parts of the given sizes along an axis, or parts of one size and then the rest."""
    x, sizes = as_tensor(x), ints_of(split_size_or_sections)
    if not np.iterable(split_size_or_sections):
        whole = x.shape[axis]
        sizes = tuple(min(sizes[0], whole - start) for start in range(0, whole, sizes[0]))
    node = node_of("Split", x, axis=axis, split=sizes, num_outputs=max(len(sizes), 1))
    return run_unpinned("Split", node)


def _pad_node(x: ArrayLike, padding: Ints, mode: str, value: ArrayLike | None) -> Node:
    amounts = ints_of(padding)
    modes = {"replicate": "edge", "circular": "wrap"}
    axes = range(-1, -1 - len(amounts) // 2, -1)
    pads = amounts[::2] + amounts[1::2]
    return node_of("Pad", x, value, pads=pads, axes=axes, mode=modes.get(mode, mode))


@with_settings
class Pad(Operator):
    """Adds so many zeros before and after each dimension."""

    paddings: Sequence[tuple[int, int]]

    def __call__(self, x: ArrayLike) -> Tensor:
        amounts = [amount for pair in reversed(self.paddings) for amount in pair]
        return self._result_of(_pad_node(x, amounts, "constant", None))


def pad(
    x: ArrayLike, padding: Ints, mode: str = "constant", value: ArrayLike | None = None
) -> Tensor:
    """`padding` has the amounts before and after the last dimension, then the one before it, and so
    on. `mode` is "constant", "reflect", "replicate" or "circular"."""
    return apply("Pad", _pad_node(x, padding, mode, value))


@with_settings
class CenterCropPad(Operator):
    """Crops `axes`, or all, to `shape` around their centres, or pads them with zeros."""

    shape: Ints
    axes: Ints | None = None

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("CenterCropPad", x, shape=self.shape, axes=self.axes))


def center_crop_pad(x: ArrayLike, shape: Ints, axes: Ints | None = None) -> Tensor:
    """Crops `axes`, or all, to `shape` around their centres, or pads them with zeros."""
    return CenterCropPad(shape, axes)(x)


@with_settings
class Tril(Operator):
    """Zeroes the elements of each matrix above the given diagonal."""

    diagonal: int = 0

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("Trilu", x, k=self.diagonal, upper=0))


def tril(x: ArrayLike, diagonal: int = 0) -> Tensor:
    """Zeroes the elements of each matrix above the given diagonal."""
    return Tril(diagonal)(x)


@with_settings
class Triu(Operator):
    """Zeroes the elements of each matrix below the given diagonal."""

    diagonal: int = 0

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("Trilu", x, k=self.diagonal))


def triu(x: ArrayLike, diagonal: int = 0) -> Tensor:
    """Zeroes the elements of each matrix below the given diagonal."""
    return Triu(diagonal)(x)
