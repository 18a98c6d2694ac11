"""Operators that give the same elements in another shape or order."""

from numpy.typing import ArrayLike

from partita._tensor import Tensor
from partita._tracing import nodes
from partita._tracing.arguments import node_of
from partita._types import Ints, ints_of
from partita.ops._operator import Operator, Unary, as_tensor, with_settings

__all__ = [
    "BroadcastTo", "DepthToSpace", "ExpandDims", "Flatten", "Identity", "Reshape", "Shape", "Size",
    "SpaceToDepth", "Squeeze", "StopGradient", "Tile", "Transpose", "broadcast_to",
    "depth_to_space", "expand_dims", "flatten", "identity", "reshape", "shape", "size",
    "space_to_depth", "squeeze", "stop_gradient", "tile", "transpose",
]  # fmt: skip


class Reshape(Operator):
    """The same elements in another shape, of which one size may be -1."""

    def __call__(self, x: ArrayLike, shape: Ints) -> Tensor:
        return self._result_of(nodes.reshape(x, shape))


def reshape(x: ArrayLike, shape: Ints) -> Tensor:
    """The same elements in another shape, of which one size may be -1."""
    return Reshape()(x, shape)


class Flatten(Unary):
    """A matrix with a row for each position of the first dimension."""

    _library_op = "Flatten"


def flatten(x: ArrayLike) -> Tensor:
    """A matrix with a row for each position of the first dimension."""
    return Flatten()(x)


@with_settings
class Squeeze(Operator):
    """Drops the given dimensions of size 1, or all of them if there are none."""

    axis: Ints | None = ()

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(nodes.squeeze(x, self.axis))


def squeeze(x: ArrayLike, axis: Ints | None = ()) -> Tensor:
    """Drops the given dimensions of size 1, or all of them if there are none."""
    return Squeeze(axis)(x)


class ExpandDims(Operator):
    """Inserts dimensions of size 1."""

    def __call__(self, x: ArrayLike, axis: Ints) -> Tensor:
        return self._result_of(nodes.expand_dims(x, axis))


def expand_dims(x: ArrayLike, axis: Ints) -> Tensor:
    """Inserts dimensions of size 1."""
    return ExpandDims()(x, axis)


class Transpose(Operator):
    """Reorders the dimensions, or reverses them."""

    def __call__(self, x: ArrayLike, input_perm: Ints | None = None) -> Tensor:
        return self._result_of(nodes.transpose(x, input_perm))


def transpose(x: ArrayLike, input_perm: Ints | None = None) -> Tensor:
    """Reorders the dimensions, or reverses them."""
    return Transpose()(x, input_perm)


@with_settings
class BroadcastTo(Operator):
    """Repeats x along new dimensions and those of size 1. A size of -1 keeps that of x."""

    shape: Ints

    def __call__(self, x: ArrayLike) -> Tensor:
        x, sizes = as_tensor(x), ints_of(self.shape)
        own = (1,) * (len(sizes) - x.ndim) + x.shape
        if len(own) != len(sizes) or any(
            n != -1 and m not in (1, n) for m, n in zip(own, sizes, strict=True)
        ):
            raise ValueError(f"a tensor of {x.shape} does not broadcast to {sizes}")
        return self._result_of(node_of("Expand", x, shape=[1 if n == -1 else n for n in sizes]))


def broadcast_to(x: ArrayLike, shape: Ints) -> Tensor:
    """Repeats x along new dimensions and those of size 1. A size of -1 keeps that of x."""
    return BroadcastTo(shape)(x)


class Tile(Operator):
    """Repeats all of x so many times along each of the last dimensions, as NumPy's tile does."""

    def __call__(self, x: ArrayLike, multiples: Ints) -> Tensor:
        x, repeats = as_tensor(x), ints_of(multiples)
        more = max(len(repeats) - x.ndim, 0)
        wide = x.reshape((1,) * more + x.shape) if more else x
        node = node_of("Tile", wide, repeats=(1,) * (x.ndim - len(repeats)) + repeats)
        return self._result_widened(node, 0, x, before=more)


def tile(x: ArrayLike, multiples: Ints) -> Tensor:
    """Repeats all of x so many times along each of the last dimensions, as NumPy's tile does."""
    return Tile()(x, multiples)


@with_settings
class DepthToSpace(Operator):
    """Moves channels into square blocks of the height and the width. "CRD" is the order of a
    pixel shuffle."""

    blocksize: int
    mode: str = "DCR"

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("DepthToSpace", x, blocksize=self.blocksize, mode=self.mode))


def depth_to_space(x: ArrayLike, blocksize: int, mode: str = "DCR") -> Tensor:
    """Moves channels into square blocks of the height and the width. "CRD" is the order of a
    pixel shuffle."""
    return DepthToSpace(blocksize, mode)(x)


@with_settings
class SpaceToDepth(Operator):
    """Moves square blocks of the height and the width into channels."""

    blocksize: int

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("SpaceToDepth", x, blocksize=self.blocksize))


def space_to_depth(x: ArrayLike, blocksize: int) -> Tensor:
    """Moves square blocks of the height and the width into channels."""
    return SpaceToDepth(blocksize)(x)


class Identity(Unary):
    """x itself. With a pin, it forces a layout."""

    _library_op = "Identity"


def identity(x: ArrayLike) -> Tensor:
    """x itself. With a pin, it forces a layout."""
    return Identity()(x)


class StopGradient(Unary):
    """x itself, but no gradient passes through it."""

    _library_op = "StopGradient"


def stop_gradient(x: ArrayLike) -> Tensor:
    """x itself, but no gradient passes through it."""
    return StopGradient()(x)


def shape(x: ArrayLike) -> tuple[int, ...]:
    """The sizes of the dimensions, as a tuple: shapes are known while a graph is traced."""
    return as_tensor(x).shape


class Shape:
    """The sizes of the dimensions, as a tuple."""

    __call__ = staticmethod(shape)


def size(x: ArrayLike) -> int:
    """The number of elements."""
    return as_tensor(x).size


class Size:
    """The number of elements."""

    __call__ = staticmethod(size)
