"""A Tensor's operators and methods, which mean what NumPy's do."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from partita import _indexing, ops
from partita._types import Ints, ints_of, is_float

if TYPE_CHECKING:
    from partita._tensor import Tensor

_Method = Callable[["Arithmetic", ArrayLike], "Tensor"]
_Reduce = Callable[["Tensor", Ints | None, bool], "Tensor"]


def _binary(name: str, for_bool: str | None = None) -> tuple[_Method, _Method]:
    """The method and its reflection."""

    def apply(x: Any, y: Any) -> "Tensor":
        kinds = (Arithmetic, np.ndarray, np.generic, int, float, list, tuple)
        if not (isinstance(x, kinds) and isinstance(y, kinds)):
            return cast("Tensor", NotImplemented)
        truths = for_bool and all(getattr(v, "dtype", type(v)) == np.dtype(bool) for v in (x, y))
        result: Tensor = getattr(ops, for_bool if for_bool and truths else name)(x, y)
        return result

    return apply, lambda self, other: apply(other, self)


def _spread(values: tuple[Any, ...]) -> Any:
    """`reshape(2, 3)` and `reshape((2, 3))` are the same."""
    return values[0] if len(values) == 1 else values


def _is_empty(axis: Ints | None) -> bool:
    """To NumPy that means no axis, and to the operators all."""
    return axis is not None and not ints_of(axis)


class Arithmetic:
    __slots__ = ()

    __add__, __radd__ = _binary("add", "logical_or")
    __sub__, __rsub__ = _binary("sub")
    __mul__, __rmul__ = _binary("mul", "logical_and")
    __truediv__, __rtruediv__ = _binary("true_divide")
    __floordiv__, __rfloordiv__ = _binary("floor_div")
    __mod__, __rmod__ = _binary("floor_mod")
    __pow__, __rpow__ = _binary("pow")
    __matmul__, __rmatmul__ = _binary("matmul")
    __and__, __rand__ = _binary("bitwise_and", "logical_and")
    __or__, __ror__ = _binary("bitwise_or", "logical_or")
    __xor__, __rxor__ = _binary("bitwise_xor", "logical_xor")
    __lshift__, __rlshift__ = _binary("bitwise_left_shift")
    __rshift__, __rrshift__ = _binary("bitwise_right_shift")
    __lt__, __gt__ = _binary("less")[0], _binary("greater")[0]
    __le__, __ge__ = _binary("less_equal")[0], _binary("greater_equal")[0]
    __eq__ = _binary("equal")[0]  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __ne__(self, other: ArrayLike) -> "Tensor":  # type: ignore[override]
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else ~equal

    @property
    def _self(self) -> "Tensor":
        return cast("Tensor", self)

    def __neg__(self) -> "Tensor":
        return ops.neg(self._self)

    def __pos__(self) -> "Tensor":
        return ops.identity(self._self)

    def __abs__(self) -> "Tensor":
        return ops.abs(self._self)

    def __invert__(self) -> "Tensor":
        return (ops.logical_not if self._self.dtype.kind == "b" else ops.invert)(self._self)

    def __getitem__(self, key: object) -> "Tensor":
        return _indexing.select(self._self, key)

    def __iter__(self) -> Iterator["Tensor"]:
        return map(self.__getitem__, range(len(self._self)))

    def astype(self, dtype: DTypeLike) -> "Tensor":
        return ops.cast(self._self, dtype)

    def reshape(self, *shape: Ints) -> "Tensor":
        return ops.reshape(self._self, _spread(shape))

    def flatten(self) -> "Tensor":
        return self.reshape(self._self.size)

    def transpose(self, *axes: Ints) -> "Tensor":
        return ops.transpose(self._self, _spread(axes) if axes else None)

    @property
    def T(self) -> "Tensor":
        return self.transpose()

    def squeeze(self, axis: Ints | None = None) -> "Tensor":
        return self._self if _is_empty(axis) else ops.squeeze(self._self, axis)

    def _widened(self) -> "Tensor":
        dtype = self._self.dtype
        if is_float(dtype) or dtype.itemsize == 8:
            return self._self
        return self.astype(np.uint64 if dtype.kind == "u" else np.int64)

    def _reduced(self, reduce: _Reduce, axis: Ints | None, keepdims: bool) -> "Tensor":
        return self._self if _is_empty(axis) else reduce(self._self, axis, keepdims)

    def _extreme(self, reduce: _Reduce, axis: Ints | None, keepdims: bool) -> "Tensor":
        result = self._reduced(reduce, axis, keepdims)
        if result.size and not self._self.size:
            raise ValueError(f"a tensor of the shape {self._self.shape} has no extreme there")
        return result

    def sum(self, axis: Ints | None = None, *, keepdims: bool = False) -> "Tensor":
        return self._widened()._reduced(ops.reduce_sum, axis, keepdims)

    def prod(self, axis: Ints | None = None, *, keepdims: bool = False) -> "Tensor":
        return self._widened()._reduced(ops.reduce_prod, axis, keepdims)

    def mean(self, axis: Ints | None = None, *, keepdims: bool = False) -> "Tensor":
        floats = self._self if is_float(self._self.dtype) else self.astype(np.float64)
        return floats._reduced(ops.reduce_mean, axis, keepdims)

    def max(self, axis: Ints | None = None, *, keepdims: bool = False) -> "Tensor":
        return self._extreme(ops.reduce_max, axis, keepdims)

    def min(self, axis: Ints | None = None, *, keepdims: bool = False) -> "Tensor":
        return self._extreme(ops.reduce_min, axis, keepdims)

    def any(self, axis: Ints | None = None, *, keepdims: bool = False) -> "Tensor":
        return self.astype(bool)._reduced(ops.reduce_max, axis, keepdims)

    def all(self, axis: Ints | None = None, *, keepdims: bool = False) -> "Tensor":
        return self.astype(bool)._reduced(ops.reduce_min, axis, keepdims)

    def argmax(self, axis: int | None = None) -> "Tensor":
        return ops.argmax(self.flatten() if axis is None else self._self, axis or 0)

    def argmin(self, axis: int | None = None) -> "Tensor":
        return ops.argmin(self.flatten() if axis is None else self._self, axis or 0)

    def cumsum(self, axis: int | None = None) -> "Tensor":
        return ops.cumsum((self.flatten() if axis is None else self)._widened(), axis or 0)
