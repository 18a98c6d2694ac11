"""The array itself. Its operators are the namespace's functions."""

import math
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from partita._context.ranks import PROCESSES
from partita._layout import Layout
from partita._revision import Revision
from partita._tensor import Tensor
from partita._tracing.operand import Operand, Symbol, Wrapper, tensor_from
from partita._tracing.trace import ACTIVE
from partita._types import DType, Shape
from partita.array._record import Pending, Value, tensor_of

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")
DEVICE = "cpu"
_EDGE_ITEMS = 3  # Of each dimension of a large array, so many are printed at either end.


def _xp() -> Any:
    return sys.modules["partita.array"]  # It lies above this module.


def check_device(device: object) -> None:
    if device not in (None, DEVICE):
        raise ValueError(f'the only device is "{DEVICE}", not {device!r}')


class View(NamedTuple):
    """How an array is a part of another, as in NumPy: a change to either shows in both."""

    base: "Array"
    take: Callable[["Array"], "Array"]
    put: Callable[["Array", "Array"], "Array"]  # The base with other values in that part.
    key: object = None  # The index that has made it.
    strided: bool = True  # A reshape that merges its dimensions is a copy.

    def taken(self) -> "Array":
        return self.take(self.base)._viewing(self)


def _is_operand(x: object) -> bool:
    return isinstance(
        x, Array | int | float | complex | Operand | np.ndarray | np.generic | list | tuple
    )


def _function(name: str) -> Callable[..., "Array"]:
    def method(self: "Array", /, *args: Any, **kwargs: Any) -> "Array":
        return cast(Array, getattr(_xp(), name)(self, *args, **kwargs))

    return method


def _reduction(name: str) -> Callable[..., "Array"]:
    """NumPy's function of that name calls it too, with `out=None`."""

    def method(self: "Array", /, axis: Any = None, *, out: Any = None, **kwargs: Any) -> "Array":
        result = getattr(_xp(), name)(self, axis=axis, **kwargs)
        if out is not None:
            out[...] = result
        return cast(Array, result if out is None else out)

    return method


def _part(name: str) -> property:
    def assign(self: "Array", values: Any) -> None:
        if name == "imag" and self.dtype.kind != "c":
            raise TypeError(f"{self.dtype.name} has no imaginary part to set")
        getattr(self, name)[...] = values

    return property(_function(name), assign)


_Binary = Callable[["Array", Any], "Array"]


def _operators(name: str) -> tuple[_Binary, _Binary, _Binary]:
    """As it is written, reflected, and in place."""

    def plain(self: "Array", other: Any) -> "Array":
        return cast(
            Array, getattr(_xp(), name)(self, other) if _is_operand(other) else NotImplemented
        )

    def reflected(self: "Array", other: Any) -> "Array":
        return cast(
            Array, getattr(_xp(), name)(other, self) if _is_operand(other) else NotImplemented
        )

    def in_place(self: "Array", other: Any) -> "Array":
        result = getattr(_xp(), name)(self, other)
        if self._is_scalar and not self._view:
            return cast(Array, result)
        if result.shape != self.shape:
            raise ValueError(
                f"{name} in place would change the shape {self.shape} to {result.shape}"
            )
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise TypeError(f"{name} in place would change {self.dtype} to {result.dtype}")
        self._assign(_xp().astype(result, self.dtype, copy=False))
        return self

    return plain, reflected, in_place


class Array(Wrapper):
    """An array of the Python array API standard, whose elements are cut over the ranks.

    Whatever needs its values, as `float`, `print` and `np.asarray` do, is collective.
    """

    __slots__ = (
        "__weakref__",
        "_dtype",
        "_is_scalar",
        "_made_in",
        "_revision",
        "_seen",
        "_shape",
        "_value",
        "_version",
        "_view",
    )
    __array_priority__ = 200  # So that `ndarray + array` is an Array.
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, value: Value, dtype: DType, shape: Shape) -> None:
        """Use `asarray` to make one."""
        self._value, self._dtype, self._shape = value, dtype, shape
        self._is_scalar = False  # Where NumPy gives one of its scalars, which `+=` cannot change.
        self._made_in = ACTIVE.get()
        self._view: View | None = None
        # How often it has changed, and how often its base had when it was taken.
        self._version = self._seen = 0
        self._revision: Revision | None = None  # For the graphs that have captured its value.

    @classmethod
    def _around(cls, tensor: Operand) -> Self:
        plain = (
            tensor
            if type(tensor) is Tensor and not tensor._weak
            else tensor_from(tensor._snapshot(), False, tensor._home)
        )
        return cls(plain, tensor.dtype, tensor.shape)

    def _changes(self) -> int:
        return self._view.base._changes() if self._view else self._version

    def _now(self) -> Value:
        """Its value, with the changes that have been made to its base."""
        view = self._view
        if view is None or self._seen == self._changes():
            return self._value
        value = view.take(view.base)._now()
        if ACTIVE.get() is None:  # Else it is a value of that graph alone.
            self._value, self._seen = value, self._changes()
        return value

    def _root(self) -> "Array":
        return self._view.base._root() if self._view else self

    def _assign(self, new: "Array") -> None:
        if self._root()._made_in is not ACTIVE.get():
            raise RuntimeError(
                "a graph cannot change an array from outside it; pass that as an argument, and "
                "return it"
            )
        value = new._now()
        if self._view:
            self._view.base._assign(self._view.put(self._view.base, new))
        self._version += 1
        self._value, self._seen = value, self._changes()
        if self._revision:
            self._revision.advance()

    def _viewing(self, view: View) -> Self:
        self._view, self._seen = view, view.base._changes()
        return self

    def _operand(self) -> Operand:
        tensor = tensor_of(value := self._now())
        if value is self._value and isinstance(value, Pending):
            self._value = tensor
        if (trace := ACTIVE.get()) and not isinstance(tensor._data, Symbol):
            root = self._root()
            root._revision = root._revision or Revision()
            trace.depend_on(root._revision)
        return tensor

    def _tensor(self) -> Tensor:
        return cast(Tensor, self._operand())

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version not in (None, *VERSIONS):
            raise ValueError(
                f"partita.array has the versions {', '.join(VERSIONS)}, not {api_version!r}"
            )
        return _xp()

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def device(self) -> str:
        return DEVICE

    @property
    def layout(self) -> Layout:
        """How it is cut, once it has been computed. Asking computes it."""
        return self._tensor().layout

    def to_device(self, device: object, /, *, stream: object = None) -> Self:
        check_device(device)
        if stream is not None:
            raise ValueError("the device has no streams")
        return self

    @property
    def T(self) -> "Array":
        return self.transpose()

    mT = property(_function("matrix_transpose"))
    real, imag = _part("real"), _part("imag")

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")
    __lt__, __gt__, _ = _operators("less")
    __le__, __ge__, _ = _operators("less_equal")
    __eq__ = _operators("equal")[0]  # type: ignore[assignment]
    __ne__ = _operators("not_equal")[0]  # type: ignore[assignment]
    __abs__, __invert__ = _function("abs"), _function("bitwise_invert")
    __neg__, __pos__ = _function("negative"), _function("positive")

    def __divmod__(self, other: Any, /) -> tuple["Array", "Array"]:
        return self // other, self % other

    def __round__(self, digits: int | None = None, /) -> Any:
        return round(self.item(), digits)

    def __getitem__(self, key: object, /) -> "Array":
        return cast(Array, _xp()._indexing.get(self, key))

    def __setitem__(self, key: object, value: object, /) -> None:
        _xp()._indexing.assign(self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of no dimensions has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Array"]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self._tensor().__array__(dtype, copy)

    def __dlpack__(self, /, *, copy: bool | None = None, **options: Any) -> Any:
        if copy is False:
            raise BufferError("an array that may be cut over ranks is exported only as a copy")
        return np.asarray(self).__dlpack__(**options)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return 1, 0  # DLPack's first CPU.

    def item(self) -> Any:
        return self._tensor().item()

    def tolist(self) -> Any:
        return self._tensor().tolist()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __int__(self) -> int:
        return int(self._tensor())

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.shape:
            raise TypeError(f"{self.dtype.name}{list(self.shape)} is not one whole number")
        return operator.index(self._tensor())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __str__(self) -> str:
        """Of a large array, only the corners are gathered."""
        if ACTIVE.get():
            return repr(self)
        if self.size <= np.get_printoptions()["threshold"]:
            return str(np.asarray(self))
        self._operand()
        corners = self
        for axis, size in enumerate(self.shape):
            if size > 2 * _EDGE_ITEMS:
                corners = _xp().take(
                    corners, [*range(_EDGE_ITEMS + 1), *range(-_EDGE_ITEMS, 0)], axis=axis
                )
        return np.array2string(np.asarray(corners), threshold=0, edgeitems=_EDGE_ITEMS)

    def __repr__(self) -> str:
        """Never collective, since debuggers call it on one process."""
        known = ACTIVE.get() is None and PROCESSES <= 1
        values = f"{self}, ".replace("\n", "\n      ") if known else ""
        return f"Array({values}shape={self.shape}, dtype={self.dtype.name})"

    def __copy__(self) -> "Array":
        return Array(self._now(), self.dtype, self.shape)

    def __deepcopy__(self, memo: object) -> "Array":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return _xp().asarray, (np.asarray(self),)

    # The methods of NumPy's arrays that programs use most.
    copy, astype, conj = __copy__, _function("astype"), _function("conj")
    sum, prod, mean, std, var = map(_reduction, ["sum", "prod", "mean", "std", "var"])
    max, min, argmax, argmin = map(_reduction, ["max", "min", "argmax", "argmin"])
    any, all, cumsum, cumprod = map(_reduction, ["any", "all", "cumsum", "cumprod"])
    dot, clip, round, squeeze = map(_function, ["dot", "clip", "round", "squeeze"])

    def fill(self, value: Any) -> None:
        self[...] = value

    def flatten(self) -> "Array":
        return self.ravel().copy()

    def reshape(self, *shape: Any) -> "Array":
        return cast(Array, _xp().reshape(self, shape[0] if len(shape) == 1 else shape))

    def ravel(self) -> "Array":
        return self.reshape(self.size)

    def transpose(self, *axes: Any) -> "Array":
        return cast(Array, _xp().transpose(self, axes[0] if len(axes) == 1 else axes or None))
