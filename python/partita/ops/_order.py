"""Operators that depend on the order along an axis: extremes, running totals and the top k."""

from numpy.typing import ArrayLike

from partita._tensor import Tensor
from partita._tracing import nodes
from partita._tracing.arguments import node_of
from partita.ops._operator import Operator, with_settings

__all__ = [
    "ArgMaxWithValue", "ArgMinWithValue", "Argmax", "Argmin", "CumProd", "CumSum", "LogCumSumExp",
    "TopK", "argmax", "argmax_with_value", "argmin", "argmin_with_value", "cumprod", "cumsum",
    "logcumsumexp", "topk",
]  # fmt: skip


@with_settings
class Argmax(Operator):
    """The index of the first largest element along an axis, as int64."""

    axis: int = -1
    keep_dims: bool = False

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("ArgMax", x, axis=self.axis, keepdims=self.keep_dims))


def argmax(x: ArrayLike, axis: int = -1, keep_dims: bool = False) -> Tensor:
    """The index of the first largest element along an axis, as int64."""
    return Argmax(axis, keep_dims)(x)


@with_settings
class Argmin(Operator):
    """The index of the first smallest element along an axis, as int64."""

    axis: int = -1
    keep_dims: bool = False

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("ArgMin", x, axis=self.axis, keepdims=self.keep_dims))


def argmin(x: ArrayLike, axis: int = -1, keep_dims: bool = False) -> Tensor:
    """The index of the first smallest element along an axis, as int64."""
    return Argmin(axis, keep_dims)(x)


@with_settings
class ArgMaxWithValue(Operator):
    """The index of the first largest element along an axis, and that element."""

    axis: int = 0
    keep_dims: bool = False

    def __call__(self, x: ArrayLike) -> tuple[Tensor, ...]:
        return self._results_of(
            node_of("ArgMaxWithValue", x, axis=self.axis, keepdims=self.keep_dims)
        )


def argmax_with_value(x: ArrayLike, axis: int = 0, keep_dims: bool = False) -> tuple[Tensor, ...]:
    """The index of the first largest element along an axis, and that element."""
    return ArgMaxWithValue(axis, keep_dims)(x)


@with_settings
class ArgMinWithValue(Operator):
    """The index of the first smallest element along an axis, and that element."""

    axis: int = 0
    keep_dims: bool = False

    def __call__(self, x: ArrayLike) -> tuple[Tensor, ...]:
        return self._results_of(
            node_of("ArgMinWithValue", x, axis=self.axis, keepdims=self.keep_dims)
        )


def argmin_with_value(x: ArrayLike, axis: int = 0, keep_dims: bool = False) -> tuple[Tensor, ...]:
    """The index of the first smallest element along an axis, and that element."""
    return ArgMinWithValue(axis, keep_dims)(x)


@with_settings
class CumSum(Operator):
    """Running sums along an axis. `exclusive` leaves out the element at each position itself,
    and `reverse` starts from the end."""

    exclusive: bool = False
    reverse: bool = False

    def __call__(self, x: ArrayLike, axis: int) -> Tensor:
        return self._result_of(
            node_of("CumSum", x, axis=axis, exclusive=self.exclusive, reverse=self.reverse)
        )


def cumsum(x: ArrayLike, axis: int, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """Running sums along an axis. `exclusive` leaves out the element at each position itself,
    and `reverse` starts from the end."""
    return CumSum(exclusive, reverse)(x, axis)


@with_settings
class CumProd(Operator):
    """Running products along an axis. `exclusive` leaves out the element at each position
    itself, and `reverse` starts from the end."""

    exclusive: bool = False
    reverse: bool = False

    def __call__(self, x: ArrayLike, axis: int) -> Tensor:
        return self._result_of(
            node_of("CumProd", x, axis=axis, exclusive=self.exclusive, reverse=self.reverse)
        )


def cumprod(x: ArrayLike, axis: int, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """Running products along an axis. `exclusive` leaves out the element at each position
    itself, and `reverse` starts from the end."""
    return CumProd(exclusive, reverse)(x, axis)


@with_settings
class TopK(Operator):
    """The k largest or smallest elements along an axis, in order, and their indices."""

    sorted: bool = True
    axis: int = -1
    largest: bool = True
    _settings_in_calls = ("axis", "largest", "sorted")

    def __call__(self, x: ArrayLike, k: int) -> tuple[Tensor, ...]:
        return self._results_of(
            node_of("TopK", x, k=k, axis=self.axis, largest=self.largest, sorted=self.sorted)
        )


def topk(
    x: ArrayLike, k: int, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, ...]:
    """The k largest or smallest elements along an axis, in order, and their indices."""
    return TopK(sorted, axis, largest)(x, k)


class LogCumSumExp(Operator):
    """The logarithms of the running sums of exp(x) along an axis, without overflow."""

    def __call__(self, x: ArrayLike, axis: int) -> Tensor:
        return self._result_of(node_of("LogCumSumExp", x, axis=nodes.one_axis(axis)))


def logcumsumexp(x: ArrayLike, axis: int) -> Tensor:
    """The logarithms of the running sums of exp(x) along an axis, without overflow."""
    return LogCumSumExp()(x, axis)
