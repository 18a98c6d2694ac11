"""Reductions. Without an axis, they reduce over all."""

from typing import ClassVar

from numpy.typing import ArrayLike

from partita._tensor import Tensor
from partita._tracing import nodes
from partita._types import Ints
from partita.ops._operator import Operator, with_settings

__all__ = [
    "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean",
    "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare", "reduce_l1", "reduce_l2",
    "reduce_log_sum", "reduce_log_sum_exp", "reduce_max", "reduce_mean", "reduce_min",
    "reduce_prod", "reduce_sum", "reduce_sum_square",
]  # fmt: skip


@with_settings
class _Reduction(Operator):
    _library_op: ClassVar[str]
    keep_dims: bool = False

    def __call__(self, x: ArrayLike, axis: Ints | None = ()) -> Tensor:
        return self._result_of(nodes.reduction(self._library_op, x, axis, self.keep_dims))


class ReduceSum(_Reduction):
    """The sum over the given axes, or over all. With `keep_dims` they stay, with size 1."""

    _library_op = "ReduceSum"


def reduce_sum(x: ArrayLike, axis: Ints | None = (), keep_dims: bool = False) -> Tensor:
    """The sum over the given axes, or over all. With `keep_dims` they stay, with size 1."""
    return ReduceSum(keep_dims)(x, axis)


class ReduceMean(_Reduction):
    """The mean over the given axes, or over all. With `keep_dims` they stay, with size 1."""

    _library_op = "ReduceMean"


def reduce_mean(x: ArrayLike, axis: Ints | None = (), keep_dims: bool = False) -> Tensor:
    """The mean over the given axes, or over all. With `keep_dims` they stay, with size 1."""
    return ReduceMean(keep_dims)(x, axis)


class ReduceProd(_Reduction):
    """The product over the given axes, or over all. With `keep_dims` they stay, with size 1."""

    _library_op = "ReduceProd"


def reduce_prod(x: ArrayLike, axis: Ints | None = (), keep_dims: bool = False) -> Tensor:
    """The product over the given axes, or over all. With `keep_dims` they stay, with size 1."""
    return ReduceProd(keep_dims)(x, axis)


class ReduceMax(_Reduction):
    """The largest element over the given axes, or over all. With `keep_dims` they stay, with
    size 1."""

    _library_op = "ReduceMax"


def reduce_max(x: ArrayLike, axis: Ints | None = (), keep_dims: bool = False) -> Tensor:
    """The largest element over the given axes, or over all. With `keep_dims` they stay, with
    size 1."""
    return ReduceMax(keep_dims)(x, axis)


class ReduceMin(_Reduction):
    """The smallest element over the given axes, or over all. With `keep_dims` they stay, with
    size 1."""

    _library_op = "ReduceMin"


def reduce_min(x: ArrayLike, axis: Ints | None = (), keep_dims: bool = False) -> Tensor:
    """The smallest element over the given axes, or over all. With `keep_dims` they stay, with
    size 1."""
    return ReduceMin(keep_dims)(x, axis)


class ReduceL1(_Reduction):
    """The sum of absolute values over the given axes, or over all. With `keep_dims` they stay,
    with size 1."""

    _library_op = "ReduceL1"


def reduce_l1(x: ArrayLike, axis: Ints | None = (), keep_dims: bool = False) -> Tensor:
    """The sum of absolute values over the given axes, or over all. With `keep_dims` they stay,
    with size 1."""
    return ReduceL1(keep_dims)(x, axis)


class ReduceL2(_Reduction):
    """The root of the sum of squares over the given axes, or over all. With `keep_dims` they
    stay, with size 1."""

    _library_op = "ReduceL2"


def reduce_l2(x: ArrayLike, axis: Ints | None = (), keep_dims: bool = False) -> Tensor:
    """The root of the sum of squares over the given axes, or over all. With `keep_dims` they
    stay, with size 1."""
    return ReduceL2(keep_dims)(x, axis)


class ReduceSumSquare(_Reduction):
    """The sum of squares over the given axes, or over all. With `keep_dims` they stay, with size
    1."""

    _library_op = "ReduceSumSquare"


def reduce_sum_square(x: ArrayLike, axis: Ints | None = (), keep_dims: bool = False) -> Tensor:
    """The sum of squares over the given axes, or over all. With `keep_dims` they stay, with size
    1."""
    return ReduceSumSquare(keep_dims)(x, axis)


class ReduceLogSum(_Reduction):
    """The logarithm of the sum over the given axes, or over all. With `keep_dims` they stay,
    with size 1."""

    _library_op = "ReduceLogSum"


def reduce_log_sum(x: ArrayLike, axis: Ints | None = (), keep_dims: bool = False) -> Tensor:
    """The logarithm of the sum over the given axes, or over all. With `keep_dims` they stay,
    with size 1."""
    return ReduceLogSum(keep_dims)(x, axis)


class ReduceLogSumExp(_Reduction):
    """log(sum(exp(x))), without overflow, over the given axes, or over all. With `keep_dims`
    they stay, with size 1."""

    _library_op = "ReduceLogSumExp"


def reduce_log_sum_exp(x: ArrayLike, axis: Ints | None = (), keep_dims: bool = False) -> Tensor:
    """log(sum(exp(x))), without overflow, over the given axes, or over all. With `keep_dims`
    they stay, with size 1."""
    return ReduceLogSumExp(keep_dims)(x, axis)
