"""Tensors and Parameters."""

import copy
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from partita import _core, ops
from partita._arithmetic import Arithmetic
from partita._context.ranks import Target
from partita._layout import Layout, layout_of_cuts
from partita._revision import Revision, Validity
from partita._tracing.trace import ACTIVE, Symbol
from partita._types import DTYPES, Array, DType, Ints, Shape, block_of, dtype_of, type_of

if TYPE_CHECKING:
    from partita.common.initializer import Initializer


def _is_plain_python(data: object) -> bool:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return not isinstance(data, np.ndarray | np.generic | Tensor)


def _slices(offset: list[int], shape: list[int]) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start, size in zip(offset, shape, strict=True))


def _as_arrays(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_as_arrays, value))
    return value.asnumpy() if isinstance(value, Tensor) else value


class Tensor(Arithmetic):
    """An array that never changes, wherever its elements are. Its shape is the whole one's.

    It copies `input_data` and keeps an array's dtype; Python's floats give float32. Whatever needs
    the values of a tensor that is sharded over processes is collective: every process must ask.
    """

    __slots__ = ("__weakref__", "_data", "_weak")
    __array_priority__ = 100  # So that `array + tensor` is a Tensor.
    _is_parameter = False

    _data: _core.GlobalTensor | Symbol
    _weak: bool  # It stands for a Python float, and takes the precision of what it meets.

    def __init__(
        self,
        input_data: "ArrayLike | None" = None,
        dtype: DTypeLike | None = None,
        shape: Ints | None = None,
        init: "Initializer | None" = None,
    ) -> None:
        self._weak = False
        if input_data is None and shape is not None and init is not None:
            self._data = init._make(type_of(shape, np.float32 if dtype is None else dtype))
        elif input_data is None or shape is not None or init is not None:
            raise TypeError("Tensor takes either input_data, or shape and init")
        elif isinstance(input_data, Tensor):
            if dtype is None and input_data._weak:
                dtype = np.float32
            if dtype is not None and dtype_of(dtype) != input_data.dtype:
                input_data = ops.cast(input_data, dtype)
            self._data = input_data._snapshot()
        else:
            array = np.asarray(input_data, None if dtype is None else dtype_of(dtype))
            if dtype is None:
                plain = array.dtype == np.float64 and _is_plain_python(input_data)
                dtype = np.float32 if plain else array.dtype
            self._data = _core.GlobalTensor.of(np.array(array, dtype_of(dtype), order="C"))

    @staticmethod
    def from_numpy(array: Array) -> "Tensor":
        return Tensor(array)

    @staticmethod
    def from_function(
        shape: Ints, dtype: DTypeLike, fn: Callable[[tuple[slice, ...]], ArrayLike]
    ) -> "Tensor":
        """A tensor of which `fn(slices)` returns any block. Each rank asks for its own, when the
        tensor is first planned for. The values must depend on the slices alone."""
        element = dtype_of(dtype)

        def block(offset: list[int], sizes: list[int]) -> Array:
            slices = _slices(offset, sizes)
            return block_of(fn(slices), tuple(sizes), element, f"for {slices}, the function")

        return Tensor._of(_core.GlobalTensor.from_function(type_of(shape, dtype), block))

    @staticmethod
    def _of(data: _core.GlobalTensor | Symbol, weak: bool = False) -> "Tensor":
        tensor = object.__new__(Tensor)
        tensor._data, tensor._weak = data, weak
        return tensor

    @staticmethod
    def _of_float(value: float) -> "Tensor":
        return Tensor._of(_core.GlobalTensor.of(np.array(value)), weak=True)

    def _values(self) -> _core.GlobalTensor:
        if isinstance(self._data, Symbol):
            raise self._data.has_no_value()
        return self._data

    def _snapshot(self) -> _core.GlobalTensor | Symbol:
        """The data, for a use that would not notice if it were replaced."""
        return self._data

    def _read_now(self) -> _core.GlobalTensor:
        """The same, for a use that keeps nothing of it."""
        return self._values()

    def _is_held_for(self, target: Target) -> bool:
        return False

    @property
    def shape(self) -> Shape:
        return self._data.type.shape

    @property
    def dtype(self) -> DType:
        return DTYPES[self._data.type.dtype]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def layout(self) -> Layout:
        """How it is cut now. `layout.pieces` has the counts."""
        data = self._values()
        return layout_of_cuts(data.cuts(), data.ranks.size if data.ranks else 1)

    def _slot(self, rank: int | None) -> int | None:
        """Where the process keeps that rank's shard, or None for the whole tensor."""
        ranks = self._values().ranks
        if ranks is None or (rank is None and not ranks.spans_processes):
            return None
        own = range(ranks.first, ranks.first + (1 if ranks.spans_processes else ranks.size))
        if rank is not None and rank not in own:
            raise ValueError(f"this process has the ranks {own[0]} to {own[-1]}, not {rank}")
        return 0 if rank is None else own.index(rank)

    def local(self, rank: int | None = None) -> Array:
        """A copy of what this process has, with no communication: in a job its shard, and otherwise
        everything. Where ranks are threads, `rank` asks for the shard of one."""
        slot = self._slot(rank)
        return self.asnumpy() if slot is None else self._read_now().shard(slot)

    def local_slices(self, rank: int | None = None) -> tuple[slice, ...]:
        """Where `local(rank)` lies in the whole."""
        slot = self._slot(rank)
        if slot is None:
            return tuple(slice(0, size) for size in self.shape)
        return _slices(*self._values().box(slot))

    def asnumpy(self) -> Array:
        """A copy of the whole value."""
        return self._read_now().read()

    numpy = asnumpy

    def item(self) -> Any:
        if self.size != 1:
            raise ValueError(f"a tensor of the shape {self.shape} is not one number")
        return self.asnumpy().item()

    def tolist(self) -> Any:
        return self.asnumpy().tolist()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a Tensor becomes an array only by a copy")
        return np.asarray(self.asnumpy(), dtype)

    def __array_function__(
        self, function: Callable[..., Any], types: object, args: object, kwargs: dict[str, Any]
    ) -> Any:
        return function(*_as_arrays(args), **{k: _as_arrays(v) for k, v in kwargs.items()})

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        number: SupportsIndex = self.item()
        if not isinstance(number, int) or self.ndim:
            raise TypeError(f"{self.dtype.name}{list(self.shape)} is not one whole number")
        return number

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of no dimensions has no length")
        return self.shape[0]

    def __str__(self) -> str:
        return repr(self) if isinstance(self._data, Symbol) else str(self.asnumpy())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __repr__(self) -> str:
        """Never collective, since debuggers call it on one process."""
        data = self._data
        if isinstance(data, Symbol):
            state = "traced"
        elif data.unread:
            state = "not read yet"
        elif data.ranks:
            state = f"cut {self.layout.pieces} over {data.ranks.size} ranks"
        else:
            state = f"value={np.array2string(data.read(), threshold=64)}"
        return f"{type(self).__name__}(shape={self.shape}, dtype={self.dtype.name}, {state})"

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin._data, twin._weak = self._snapshot(), self._weak
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return copy.copy(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self.asnumpy(),)


class Parameter(Tensor):
    """A network's weight. Once a plan uses it, it lives only as that plan's shards.

    Made from `initializer(...)`, `Tensor.from_function(...)` or `load(...)`, it is never whole.
    Without a name, it takes that of its attribute in a Cell.
    """

    _is_parameter = True

    def __init__(
        self, default_input: ArrayLike, name: str | None = None, requires_grad: bool = True
    ) -> None:
        super().__init__(default_input)
        self._values()
        self.name = name
        self._requires_grad, self._freezing = requires_grad, Revision()
        self._has_own_name = name is not None
        self._revision = Revision()
        self._holder: Validity | None = None  # The plan that has chosen its layout.
        self._unshared = False  # Nothing else refers to its memory, so a plan may overwrite that.
        self._as_in_model = False  # It still has the value in the file of its ONNX model.

    @property
    def requires_grad(self) -> bool:
        """Whether optimizers update it."""
        if trace := ACTIVE.get():
            trace.depend_on(self._freezing)
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        if value != self._requires_grad:
            self._freezing.advance()
        self._requires_grad = value

    def clone(self, init: "Initializer | str | float" = "same") -> "Parameter":
        """Another Parameter like it, with the same value or one from an initializer."""
        from partita.common.initializer import initializer

        value = self if init == "same" else initializer(init, self.shape, self.dtype)
        return Parameter(value, requires_grad=self.requires_grad)

    def set_data(self, data: ArrayLike) -> Self:
        """Replaces the value by one of the same shape. Plans stay as they are."""
        if trace := ACTIVE.get():
            raise RuntimeError(
                f"a Parameter cannot be changed while {trace.name} is traced; use ops.assign, "
                "or return the new value from construct and set it outside"
            )
        value = Tensor(data, self.dtype)
        if value.shape != self.shape:
            raise ValueError(f"the Parameter has the shape {self.shape}, not {value.shape}")
        self._replace(value._values(), unshared=False)
        return self

    def _replace(self, data: _core.GlobalTensor, unshared: bool) -> None:
        self._data, self._unshared, self._as_in_model = data, unshared, False
        self._revision.advance()

    def _snapshot(self) -> _core.GlobalTensor | Symbol:
        self._unshared = False
        return self._read_now()

    def _read_now(self) -> _core.GlobalTensor:
        if trace := ACTIVE.get():
            trace.depend_on(self._revision)
        return self._values()

    def _is_held_for(self, target: Target) -> bool:
        """Whether a plan counts on its layout, which later plans then take as it is."""
        return self._holder is not None and self._holder.valid and self._holder.target is target

    def __copy__(self) -> Self:
        twin = super().__copy__()
        vars(twin).update(vars(self), _revision=Revision(), _holder=None, _unshared=False)
        twin._freezing = Revision()
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"_has_own_name": self._has_own_name}
        return Parameter, (self.asnumpy(), self.name, self.requires_grad), state
