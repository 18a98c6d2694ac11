"""Comparisons, and operators on bools and on the bits of integers."""

from numpy.typing import ArrayLike

from partita._tensor import Tensor
from partita._tracing import nodes
from partita._tracing.arguments import node_of
from partita.ops._operator import Binary, Operator, Unary

__all__ = [
    "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal", "Greater", "GreaterEqual", "Invert",
    "LeftShift", "Less", "LessEqual", "LogicalAnd", "LogicalNot", "LogicalOr", "LogicalXor",
    "NotEqual", "PopulationCount", "RightShift", "Select", "bitwise_and", "bitwise_left_shift",
    "bitwise_or", "bitwise_right_shift", "bitwise_xor", "equal", "greater", "greater_equal",
    "invert", "less", "less_equal", "logical_and", "logical_not", "logical_or", "logical_xor",
    "not_equal", "population_count", "select",
]  # fmt: skip


class _Comparison(Binary):
    def __call__(self, x: ArrayLike, y: ArrayLike) -> Tensor:
        return self._result_of(nodes.comparison(self._library_op, x, y))


class Equal(_Comparison):
    """x == y, for each pair of elements."""

    _library_op = "Equal"


def equal(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x == y, for each pair of elements."""
    return Equal()(x, y)


class NotEqual(_Comparison):
    """x != y, for each pair of elements."""

    _library_op = "NotEqual"


def not_equal(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x != y, for each pair of elements."""
    return NotEqual()(x, y)


class Greater(_Comparison):
    """x > y, for each pair of elements."""

    _library_op = "Greater"


def greater(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x > y, for each pair of elements."""
    return Greater()(x, y)


class GreaterEqual(_Comparison):
    """x >= y, for each pair of elements."""

    _library_op = "GreaterOrEqual"


def greater_equal(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x >= y, for each pair of elements."""
    return GreaterEqual()(x, y)


class Less(_Comparison):
    """x < y, for each pair of elements."""

    _library_op = "Less"


def less(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x < y, for each pair of elements."""
    return Less()(x, y)


class LessEqual(_Comparison):
    """x <= y, for each pair of elements."""

    _library_op = "LessOrEqual"


def less_equal(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x <= y, for each pair of elements."""
    return LessEqual()(x, y)


class Select(Operator):
    """The element of x where `cond` is true, and that of y elsewhere."""

    def __call__(self, cond: ArrayLike, x: ArrayLike, y: ArrayLike) -> Tensor:
        return self._result_of(node_of("Where", cond, x, y, own_dtype=[0]))


def select(cond: ArrayLike, x: ArrayLike, y: ArrayLike) -> Tensor:
    """The element of x where `cond` is true, and that of y elsewhere."""
    return Select()(cond, x, y)


class LogicalNot(Unary):
    """The opposite of each bool."""

    _library_op = "Not"


def logical_not(x: ArrayLike) -> Tensor:
    """The opposite of each bool."""
    return LogicalNot()(x)


class LogicalAnd(Binary):
    """Whether both of each pair of bools are true."""

    _library_op = "And"


def logical_and(x: ArrayLike, y: ArrayLike) -> Tensor:
    """Whether both of each pair of bools are true."""
    return LogicalAnd()(x, y)


class LogicalOr(Binary):
    """Whether either of each pair of bools is true."""

    _library_op = "Or"


def logical_or(x: ArrayLike, y: ArrayLike) -> Tensor:
    """Whether either of each pair of bools is true."""
    return LogicalOr()(x, y)


class LogicalXor(Binary):
    """Whether exactly one of each pair of bools is true."""

    _library_op = "Xor"


def logical_xor(x: ArrayLike, y: ArrayLike) -> Tensor:
    """Whether exactly one of each pair of bools is true."""
    return LogicalXor()(x, y)


class Invert(Unary):
    """~x, which flips all bits of each integer."""

    _library_op = "BitwiseNot"


def invert(x: ArrayLike) -> Tensor:
    """~x, which flips all bits of each integer."""
    return Invert()(x)


class PopulationCount(Unary):
    """The number of bits that are set in each integer, as uint8."""

    _library_op = "PopulationCount"


def population_count(x: ArrayLike) -> Tensor:
    """The number of bits that are set in each integer, as uint8."""
    return PopulationCount()(x)


class BitwiseAnd(Binary):
    """x & y, for each pair of integers."""

    _library_op = "BitwiseAnd"


def bitwise_and(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x & y, for each pair of integers."""
    return BitwiseAnd()(x, y)


class BitwiseOr(Binary):
    """x | y, for each pair of integers."""

    _library_op = "BitwiseOr"


def bitwise_or(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x | y, for each pair of integers."""
    return BitwiseOr()(x, y)


class BitwiseXor(Binary):
    """x ^ y, for each pair of integers."""

    _library_op = "BitwiseXor"


def bitwise_xor(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x ^ y, for each pair of integers."""
    return BitwiseXor()(x, y)


class LeftShift(Operator):
    """x << y, for each pair of integers."""

    def __call__(self, x: ArrayLike, y: ArrayLike) -> Tensor:
        return self._result_of(node_of("BitShift", x, y, direction="LEFT"))


def bitwise_left_shift(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x << y, for each pair of integers."""
    return LeftShift()(x, y)


class RightShift(Operator):
    """x >> y, for each pair of integers."""

    def __call__(self, x: ArrayLike, y: ArrayLike) -> Tensor:
        return self._result_of(node_of("BitShift", x, y, direction="RIGHT"))


def bitwise_right_shift(x: ArrayLike, y: ArrayLike) -> Tensor:
    """x >> y, for each pair of integers."""
    return RightShift()(x, y)
