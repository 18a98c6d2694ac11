"""Operators that read or write at indices. Except in OneHot, a negative one counts from the end."""

from numpy.typing import ArrayLike

from partita._tensor import Tensor
from partita._tracing import nodes
from partita._tracing.arguments import node_of
from partita.ops._operator import Operator, with_settings

__all__ = [
    "Gather", "GatherD", "GatherNd", "OneHot", "TensorScatter", "TensorScatterAdd",
    "TensorScatterElements", "TensorScatterUpdate", "gather", "gather_elements", "gather_nd",
    "one_hot", "tensor_scatter", "tensor_scatter_add", "tensor_scatter_elements",
    "tensor_scatter_update",
]  # fmt: skip


class Gather(Operator):
    """The slices of x at `indices` along an axis, as NumPy's take gives them."""

    def __call__(self, x: ArrayLike, indices: ArrayLike, axis: int = 0) -> Tensor:
        return self._result_of(nodes.gather(x, indices, axis))


def gather(x: ArrayLike, indices: ArrayLike, axis: int = 0) -> Tensor:
    """The slices of x at `indices` along an axis, as NumPy's take gives them."""
    return Gather()(x, indices, axis)


class GatherD(Operator):
    """An element of x for each of `index`, as NumPy's take_along_axis gives them."""

    def __call__(self, x: ArrayLike, dim: int, index: ArrayLike) -> Tensor:
        return self._result_of(
            node_of("GatherElements", x, index, own_dtype=[1], axis=nodes.one_axis(dim))
        )


def gather_elements(x: ArrayLike, dim: int, index: ArrayLike) -> Tensor:
    """An element of x for each of `index`, as NumPy's take_along_axis gives them."""
    return GatherD()(x, dim, index)


@with_settings
class GatherNd(Operator):
    """The slices of x whose coordinates are the rows of `indices`. The first `batch_dims`
    dimensions of both go together."""

    batch_dims: int = 0

    def __call__(self, x: ArrayLike, indices: ArrayLike) -> Tensor:
        return self._result_of(
            node_of("GatherND", x, indices, own_dtype=[1], batch_dims=self.batch_dims)
        )


def gather_nd(x: ArrayLike, indices: ArrayLike, batch_dims: int = 0) -> Tensor:
    """The slices of x whose coordinates are the rows of `indices`. The first `batch_dims`
    dimensions of both go together."""
    return GatherNd(batch_dims)(x, indices)


@with_settings
class OneHot(Operator):
    """Adds an axis of `depth` elements, with `on_value` at each index. A negative index gives
    only `off_value`. Python's floats give float32."""

    axis: int = -1

    def __call__(
        self, indices: ArrayLike, depth: int, on_value: float = 1, off_value: float = 0
    ) -> Tensor:
        values = Tensor([off_value, on_value])
        return self._result_of(
            node_of(
                "OneHot", indices, values, own_dtype=[0], depth=depth, axis=self.axis, from_back=0
            )
        )


def one_hot(
    indices: ArrayLike, depth: int, on_value: float = 1, off_value: float = 0, axis: int = -1
) -> Tensor:
    """Adds an axis of `depth` elements, with `on_value` at each index. A negative index gives
    only `off_value`. Python's floats give float32."""
    return OneHot(axis)(indices, depth, on_value, off_value)


@with_settings
class TensorScatterElements(Operator):
    """A copy of x with each of `updates` at its index along an axis. `reduction` is "none" to
    replace what is there, or "add", "mul", "max" or "min"."""

    axis: int = 0
    reduction: str = "none"

    def __call__(self, x: ArrayLike, indices: ArrayLike, updates: ArrayLike) -> Tensor:
        return self._result_of(
            node_of(
                "ScatterElements",
                x,
                indices,
                updates,
                own_dtype=[1],
                axis=self.axis,
                reduction=self.reduction,
            )
        )


def tensor_scatter_elements(
    x: ArrayLike, indices: ArrayLike, updates: ArrayLike, axis: int = 0, reduction: str = "none"
) -> Tensor:
    """A copy of x with each of `updates` at its index along an axis. `reduction` is "none" to
    replace what is there, or "add", "mul", "max" or "min"."""
    return TensorScatterElements(axis, reduction)(x, indices, updates)


class TensorScatterUpdate(Operator):
    """A copy of x with `updates` in the slices whose coordinates are the rows of `indices`."""

    def __call__(self, x: ArrayLike, indices: ArrayLike, updates: ArrayLike) -> Tensor:
        return self._result_of(node_of("ScatterND", x, indices, updates, own_dtype=[1]))


def tensor_scatter_update(x: ArrayLike, indices: ArrayLike, updates: ArrayLike) -> Tensor:
    """A copy of x with `updates` in the slices whose coordinates are the rows of `indices`."""
    return TensorScatterUpdate()(x, indices, updates)


class TensorScatterAdd(Operator):
    """A copy of x with `updates` added to the slices whose coordinates are the rows of
    `indices`."""

    def __call__(self, x: ArrayLike, indices: ArrayLike, updates: ArrayLike) -> Tensor:
        return self._result_of(
            node_of("ScatterND", x, indices, updates, own_dtype=[1], reduction="add")
        )


def tensor_scatter_add(x: ArrayLike, indices: ArrayLike, updates: ArrayLike) -> Tensor:
    """A copy of x with `updates` added to the slices whose coordinates are the rows of
    `indices`."""
    return TensorScatterAdd()(x, indices, updates)


@with_settings
class TensorScatter(Operator):
    """A copy of a key-value cache with `update` written along an axis, from each sample's
    position on. With the mode "circular" it wraps around."""

    axis: int = -2
    mode: str = "linear"

    def __call__(
        self, cache: ArrayLike, update: ArrayLike, positions: ArrayLike | None = None
    ) -> Tensor:
        return self._result_of(
            node_of(
                "TensorScatter",
                cache,
                update,
                positions,
                own_dtype=[2],
                axis=self.axis,
                mode=self.mode,
            )
        )


def tensor_scatter(
    cache: ArrayLike,
    update: ArrayLike,
    positions: ArrayLike | None = None,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    """A copy of a key-value cache with `update` written along an axis, from each sample's
    position on. With the mode "circular" it wraps around."""
    return TensorScatter(axis, mode)(cache, update, positions)
