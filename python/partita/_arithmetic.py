"""A Tensor's operators and methods, which mean what NumPy's do."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from partita import _indexing
from partita._tracing import nodes
from partita._tracing.arguments import node_of
from partita._tracing.node import Node, run_unpinned
from partita._tracing.operand import Operand
from partita._types import Ints, ints_of

Result = TypeVar("Result", bound="Arithmetic[Any]")  # It is Tensor, which derives from this class.
_Binary = Callable[[Any, Any], Any]


def _are_bools(*values: object) -> bool:
    return all(getattr(value, "dtype", type(value)) == np.dtype(bool) for value in values)


def _binary(
    label: str, make: Callable[[Any, Any], Node] | None = None, on_bools: str = ""
) -> _Binary:
    """An operation on two operands, which a plan names by `label`. `make` builds its node, unless
    that is simply the operator of this name. Two bools go to the logical operator `on_bools`."""

    def apply(x: Any, y: Any) -> Any:
        kinds = (Operand, np.ndarray, np.generic, int, float, complex, list, tuple)
        if not (isinstance(x, kinds) and isinstance(y, kinds)):
            return NotImplemented
        if on_bools and _are_bools(x, y):
            return run_unpinned(f"Logical{on_bools}", node_of(on_bools, x, y))[0]
        return run_unpinned(label, make(x, y) if make else node_of(label, x, y))[0]

    return apply


_add, _sub, _mul = _binary("Add", on_bools="Or"), _binary("Sub"), _binary("Mul", on_bools="And")
_divide = _binary("RealDiv", nodes.true_divide)
_floor_divide = _binary("FloorDiv", partial(nodes.on_numbers, "FloorDiv"))
_remainder = _binary("FloorMod", partial(nodes.on_numbers, "FloorMod"))
_power = _binary("Pow", partial(nodes.on_numbers, "Pow"))
_product = _binary("MatMul", partial(nodes.on_numbers, "MatMul", bools_as=np.int64))
_and, _or = _binary("BitwiseAnd", on_bools="And"), _binary("BitwiseOr", on_bools="Or")
_xor = _binary("BitwiseXor", on_bools="Xor")
_shift_left = _binary("LeftShift", partial(nodes.on_numbers, "BitShift", direction="LEFT"))
_shift_right = _binary("RightShift", partial(nodes.on_numbers, "BitShift", direction="RIGHT"))
_equal = _binary("Equal", partial(nodes.comparison, "Equal"))
_less = _binary("Less", partial(nodes.comparison, "Less"))
_less_equal = _binary("LessEqual", partial(nodes.comparison, "LessOrEqual"))
_greater = _binary("Greater", partial(nodes.comparison, "Greater"))
_greater_equal = _binary("GreaterEqual", partial(nodes.comparison, "GreaterOrEqual"))


def _matmul(x: Any, y: Any) -> Any:
    product = _product(x, y)
    return product.astype(bool) if _are_bools(x, y) else product


def _spread(values: tuple[Any, ...]) -> Any:
    """`reshape(2, 3)` and `reshape((2, 3))` are the same."""
    return values[0] if len(values) == 1 else values


def _is_empty(axis: Ints | None) -> bool:
    """To NumPy an empty list of axes means none, but to the operators it means all."""
    return axis is not None and not ints_of(axis)


class Arithmetic(Operand, Generic[Result]):
    __slots__ = ()
    __hash__ = object.__hash__

    def __add__(self, other: ArrayLike) -> Result:
        return cast(Result, _add(self, other))

    def __radd__(self, other: ArrayLike) -> Result:
        return cast(Result, _add(other, self))

    def __sub__(self, other: ArrayLike) -> Result:
        return cast(Result, _sub(self, other))

    def __rsub__(self, other: ArrayLike) -> Result:
        return cast(Result, _sub(other, self))

    def __mul__(self, other: ArrayLike) -> Result:
        return cast(Result, _mul(self, other))

    def __rmul__(self, other: ArrayLike) -> Result:
        return cast(Result, _mul(other, self))

    def __truediv__(self, other: ArrayLike) -> Result:
        return cast(Result, _divide(self, other))

    def __rtruediv__(self, other: ArrayLike) -> Result:
        return cast(Result, _divide(other, self))

    def __floordiv__(self, other: ArrayLike) -> Result:
        return cast(Result, _floor_divide(self, other))

    def __rfloordiv__(self, other: ArrayLike) -> Result:
        return cast(Result, _floor_divide(other, self))

    def __mod__(self, other: ArrayLike) -> Result:
        return cast(Result, _remainder(self, other))

    def __rmod__(self, other: ArrayLike) -> Result:
        return cast(Result, _remainder(other, self))

    def __pow__(self, other: ArrayLike) -> Result:
        return cast(Result, _power(self, other))

    def __rpow__(self, other: ArrayLike) -> Result:
        return cast(Result, _power(other, self))

    def __matmul__(self, other: ArrayLike) -> Result:
        return cast(Result, _matmul(self, other))

    def __rmatmul__(self, other: ArrayLike) -> Result:
        return cast(Result, _matmul(other, self))

    def __and__(self, other: ArrayLike) -> Result:
        return cast(Result, _and(self, other))

    def __rand__(self, other: ArrayLike) -> Result:
        return cast(Result, _and(other, self))

    def __or__(self, other: ArrayLike) -> Result:
        return cast(Result, _or(self, other))

    def __ror__(self, other: ArrayLike) -> Result:
        return cast(Result, _or(other, self))

    def __xor__(self, other: ArrayLike) -> Result:
        return cast(Result, _xor(self, other))

    def __rxor__(self, other: ArrayLike) -> Result:
        return cast(Result, _xor(other, self))

    def __lshift__(self, other: ArrayLike) -> Result:
        return cast(Result, _shift_left(self, other))

    def __rlshift__(self, other: ArrayLike) -> Result:
        return cast(Result, _shift_left(other, self))

    def __rshift__(self, other: ArrayLike) -> Result:
        return cast(Result, _shift_right(self, other))

    def __rrshift__(self, other: ArrayLike) -> Result:
        return cast(Result, _shift_right(other, self))

    def __lt__(self, other: ArrayLike) -> Result:
        return cast(Result, _less(self, other))

    def __le__(self, other: ArrayLike) -> Result:
        return cast(Result, _less_equal(self, other))

    def __gt__(self, other: ArrayLike) -> Result:
        return cast(Result, _greater(self, other))

    def __ge__(self, other: ArrayLike) -> Result:
        return cast(Result, _greater_equal(self, other))

    def __eq__(self, other: ArrayLike) -> Result:  # type: ignore[override]
        return cast(Result, _equal(self, other))

    def __ne__(self, other: ArrayLike) -> Result:  # type: ignore[override]
        equal = _equal(self, other)
        return cast(Result, equal if equal is NotImplemented else ~equal)

    def __neg__(self) -> Result:
        return self._apply("Neg", node_of("Neg", self))

    def __pos__(self) -> Result:
        return self._apply("Identity", node_of("Identity", self))

    def __abs__(self) -> Result:
        return +self if _are_bools(self) else self._apply("Abs", node_of("Abs", self))

    def __invert__(self) -> Result:
        label, op = ("LogicalNot", "Not") if self.dtype.kind == "b" else ("Invert", "BitwiseNot")
        return self._apply(label, node_of(op, self))

    def __getitem__(self, key: object) -> Result:
        return cast(Result, _indexing.select(self, key))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of no dimensions has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Result]:
        return map(self.__getitem__, range(len(self)))

    def astype(self, dtype: DTypeLike) -> Result:
        return self._apply("Cast", nodes.cast(self, dtype))

    def reshape(self, *shape: Ints) -> Result:
        return self._apply("Reshape", nodes.reshape(self, _spread(shape)))

    def flatten(self) -> Result:
        return self.reshape(self.size)

    def transpose(self, *axes: Ints) -> Result:
        return self._apply("Transpose", nodes.transpose(self, _spread(axes) if axes else None))

    @property
    def T(self) -> Result:
        return self.transpose()

    def squeeze(self, axis: Ints | None = None) -> Result:
        if _is_empty(axis):
            return cast(Result, self)
        return self._apply("Squeeze", nodes.squeeze(self, axis))

    def sum(self, axis: Ints | None = None, *, keepdims: bool = False) -> Result:
        return self._reduced("ReduceSum", self._widened(), axis, keepdims)

    def prod(self, axis: Ints | None = None, *, keepdims: bool = False) -> Result:
        return self._reduced("ReduceProd", self._widened(), axis, keepdims)

    def mean(self, axis: Ints | None = None, *, keepdims: bool = False) -> Result:
        floats = self if self.dtype.kind not in "biu" else self.astype(np.float64)
        return self._reduced("ReduceMean", floats, axis, keepdims)

    def max(self, axis: Ints | None = None, *, keepdims: bool = False) -> Result:
        return self._extreme("ReduceMax", axis, keepdims)

    def min(self, axis: Ints | None = None, *, keepdims: bool = False) -> Result:
        return self._extreme("ReduceMin", axis, keepdims)

    def any(self, axis: Ints | None = None, *, keepdims: bool = False) -> Result:
        return self._reduced("ReduceMax", self.astype(bool), axis, keepdims)

    def all(self, axis: Ints | None = None, *, keepdims: bool = False) -> Result:
        return self._reduced("ReduceMin", self.astype(bool), axis, keepdims)

    def argmax(self, axis: int | None = None) -> Result:
        x = self.flatten() if axis is None else self
        return self._apply("Argmax", nodes.on_numbers("ArgMax", x, axis=axis or 0, keepdims=0))

    def argmin(self, axis: int | None = None) -> Result:
        x = self.flatten() if axis is None else self
        return self._apply("Argmin", nodes.on_numbers("ArgMin", x, axis=axis or 0, keepdims=0))

    def cumsum(self, axis: int | None = None) -> Result:
        x = (self.flatten() if axis is None else self)._widened()
        return self._apply("CumSum", node_of("CumSum", x, axis=axis or 0))

    def _apply(self, label: str, node: Node) -> Result:
        return cast(Result, run_unpinned(label, node)[0])

    def _widened(self) -> Operand:
        """NumPy sums narrow integers and bools in 64 bits."""
        if self.dtype.kind not in "biu" or self.dtype.itemsize == 8:
            return self
        return self.astype(np.uint64 if self.dtype.kind == "u" else np.int64)

    def _reduced(self, op: str, x: Operand, axis: Ints | None, keepdims: bool) -> Result:
        if _is_empty(axis):
            return cast(Result, x)
        return self._apply(op, nodes.reduction(op, x, axis, keepdims))

    def _extreme(self, op: str, axis: Ints | None, keepdims: bool) -> Result:
        result = self._reduced(op, self, axis, keepdims)
        if result.size and not self.size:
            raise ValueError(f"a tensor of the shape {self.shape} has no extreme there")
        return result
