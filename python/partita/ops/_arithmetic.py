"""Arithmetic on pairs of elements, and casts.

Operands broadcast and are promoted as in NumPy, except that no scalar changes the precision of a
tensor of floats.
"""

from collections.abc import Sequence

from numpy.typing import ArrayLike, DTypeLike

from partita._tensor import Tensor
from partita._tracing import nodes
from partita._tracing.arguments import node_of
from partita.ops._operator import Binary, Operator

__all__ = [
    "Add", "AddN", "BiasAdd", "Cast", "CastLike", "ClipByValue", "Div", "FloorDiv", "FloorMod",
    "Maximum", "MeanN", "Minimum", "Mod", "Mul", "Pow", "RealDiv", "Sub", "add", "addn", "bias_add",
    "cast", "cast_like", "clip_by_value", "div", "floor_div", "floor_mod", "fmod", "maximum",
    "meann", "minimum", "mul", "pow", "sub", "true_divide",
]  # fmt: skip


class Add(Binary):
    """x + y."""

    _library_op = "Add"


def add(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x + y."""
    return Add()(x, y)


class Sub(Binary):
    """x - y."""

    _library_op = "Sub"


def sub(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x - y."""
    return Sub()(x, y)


class Mul(Binary):
    """x * y."""

    _library_op = "Mul"


def mul(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x * y."""
    return Mul()(x, y)


class Div(Binary):
    """x / y. Integers round towards zero, and give 0 where y is 0."""

    _library_op = "Div"


def div(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x / y. Integers round towards zero, and give 0 where y is 0."""
    return Div()(x, y)


class FloorDiv(Binary):
    """x // y, which rounds down."""

    _library_op = "FloorDiv"


def floor_div(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x // y, which rounds down."""
    return FloorDiv()(x, y)


class FloorMod(Binary):
    """x % y, which has the sign of y."""

    _library_op = "FloorMod"


def floor_mod(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x % y, which has the sign of y."""
    return FloorMod()(x, y)


class Pow(Binary):
    """x to the power y."""

    _library_op = "Pow"


def pow(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x to the power y."""
    return Pow()(x, y)


class Maximum(Binary):
    """The larger of each pair of elements, or NaN if either is."""

    _library_op = "Max"


def maximum(x: ArrayLike, y: ArrayLike) -> Tensor:
    """The larger of each pair of elements, or NaN if either is."""
    return Maximum()(x, y)


class Minimum(Binary):
    """The smaller of each pair of elements, or NaN if either is."""

    _library_op = "Min"


def minimum(x: ArrayLike, y: ArrayLike) -> Tensor:
    """The smaller of each pair of elements, or NaN if either is."""
    return Minimum()(x, y)


class BiasAdd(Binary):
    """Adds the vector y along the channels of x, which are its dimension 1."""

    _library_op = "BiasAdd"


def bias_add(x: ArrayLike, y: ArrayLike) -> Tensor:
    """Adds the vector y along the channels of x, which are its dimension 1."""
    return BiasAdd()(x, y)


class RealDiv(Operator):
    """x / y. Integers give float64, where Div would truncate."""

    def __call__(self, x: ArrayLike, y: ArrayLike) -> Tensor:
        return self._result_of(nodes.true_divide(x, y))


def true_divide(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x / y. Integers give float64, where Div would truncate."""
    return RealDiv()(x, y)


class Mod(Operator):
    """The remainder of x / y that has the sign of x, as in C."""

    def __call__(self, x: ArrayLike, y: ArrayLike) -> Tensor:
        return self._result_of(node_of("Mod", x, y, fmod=1))


def fmod(x: ArrayLike, y: ArrayLike) -> Tensor:
    """The remainder of x / y that has the sign of x, as in C."""
    return Mod()(x, y)


class AddN(Operator):
    """The sum of the tensors, element by element."""

    def __call__(self, tensors: Sequence[ArrayLike]) -> Tensor:
        return self._result_of(node_of("Sum", *tensors))


def addn(tensors: Sequence[ArrayLike]) -> Tensor:
    """The sum of the tensors, element by element."""
    return AddN()(tensors)


class MeanN(Operator):
    """The mean of the tensors, element by element."""

    def __call__(self, tensors: Sequence[ArrayLike]) -> Tensor:
        return self._result_of(node_of("Mean", *tensors))


def meann(tensors: Sequence[ArrayLike]) -> Tensor:
    """The mean of the tensors, element by element."""
    return MeanN()(tensors)


class ClipByValue(Operator):
    """Limits each element to a range. Either bound may be left out."""

    def __call__(
        self,
        x: ArrayLike,
        clip_value_min: ArrayLike | None = None,
        clip_value_max: ArrayLike | None = None,
    ) -> Tensor:
        return self._result_of(node_of("Clip", x, clip_value_min, clip_value_max))


def clip_by_value(
    x: ArrayLike, clip_value_min: ArrayLike | None = None, clip_value_max: ArrayLike | None = None
) -> Tensor:
    """Limits each element to a range. Either bound may be left out."""
    return ClipByValue()(x, clip_value_min, clip_value_max)


class Cast(Operator):
    """Converts each element. To an integer, it truncates."""

    def __call__(self, x: ArrayLike, dtype: DTypeLike) -> Tensor:
        return self._result_of(nodes.cast(x, dtype))


def cast(x: ArrayLike, dtype: DTypeLike) -> Tensor:
    """Converts each element. To an integer, it truncates."""
    return Cast()(x, dtype)


class CastLike(Operator):
    """Converts each element to the dtype of `like`."""

    def __call__(self, x: ArrayLike, like: ArrayLike) -> Tensor:
        return self._result_of(node_of("CastLike", x, like, own_dtype=[0, 1]))


def cast_like(x: ArrayLike, like: ArrayLike) -> Tensor:
    """Converts each element to the dtype of `like`."""
    return CastLike()(x, like)
