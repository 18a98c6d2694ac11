"""Tensors and Parameters."""

import copy
from collections.abc import Callable
from typing import Any, Self, SupportsIndex, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from partita import _core, _numpy_calls
from partita._arithmetic import Arithmetic
from partita._initializers import Initializer, initializer_of
from partita._layout import Layout, layout_of_cuts
from partita._revision import Revision
from partita._tracing.home import ANYWHERE
from partita._tracing.operand import Operand, Symbol, Variable, Wrapper
from partita._tracing.trace import ACTIVE
from partita._types import Array, Ints, block_of, dtype_of, type_of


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


class Tensor(Arithmetic["Tensor"]):
    """An array that never changes, wherever its elements are. Its shape is the whole one's.

    It copies `input_data` and keeps an array's dtype; Python's floats give float32. Whatever needs
    the values of a tensor that is sharded over processes is collective: every process must ask.
    """

    __slots__ = ()
    __array_priority__ = 100  # So that `array + tensor` is a Tensor.

    def __init__(
        self,
        input_data: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
        shape: Ints | None = None,
        init: Initializer | None = None,
    ) -> None:
        self._weak, self._home = False, ANYWHERE
        if isinstance(input_data, Wrapper):
            input_data = cast(Tensor, input_data._operand())
        if input_data is None and shape is not None and init is not None:
            self._data = init._make(type_of(shape, np.float32 if dtype is None else dtype))
        elif input_data is None or shape is not None or init is not None:
            raise TypeError("Tensor takes either input_data, or shape and init")
        elif isinstance(input_data, Tensor):
            if dtype is None and input_data._weak and input_data.dtype.kind == "f":
                dtype = np.float32
            if dtype is not None and dtype_of(dtype) != input_data.dtype:
                input_data = input_data.astype(dtype)
            self._data, self._home = input_data._snapshot(), input_data._home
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

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def layout(self) -> Layout:
        """How it is cut now. `layout.pieces` has the counts."""
        data = self._values()
        return layout_of_cuts(data.cuts(), data.team()[1])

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
        _numpy_calls.refuse_if_traced(self)
        return np.asarray(self.asnumpy(), dtype)

    def __array_wrap__(
        self, array: Array, context: tuple[Any, ...] | None = None, return_scalar: bool = False
    ) -> Any:
        """NumPy calls this with the result of a ufunc, such as np.exp."""
        if context is not None and context[2] == 0:
            _numpy_calls.warn_if_large(context[0].__name__, context[1])
        return array[()] if return_scalar else array

    def __array_function__(
        self, function: Callable[..., Any], types: object, args: object, kwargs: dict[str, Any]
    ) -> Any:
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        _numpy_calls.refuse_if_traced(self, name)
        _numpy_calls.warn_if_large(name, [self])
        return function(*_as_arrays(args), **{k: _as_arrays(v) for k, v in kwargs.items()})

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __int__(self) -> int:
        return int(self._as_size())

    def _as_size(self) -> Any:
        """Its one number. A graph that is being traced is split here, if that is an integer."""
        data, trace = self._data, ACTIVE.get()
        traced = trace and isinstance(data, Symbol) and data.recording is trace.recording
        if not (trace and traced and self.dtype.kind in "iu" and self.size == 1):
            return self.item()
        return trace.value_now(trace.value_of(self)).item()

    def __index__(self) -> int:
        number: SupportsIndex = self._as_size()
        if not isinstance(number, int) or self.ndim:
            raise TypeError(f"{self.dtype.name}{list(self.shape)} is not one whole number")
        return number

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
        twin._data, twin._weak, twin._home = self._snapshot(), self._weak, self._home
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return copy.copy(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self.asnumpy(),)


Operand._class_of_results = Tensor


class Parameter(Tensor, Variable):
    """A network's weight. Once a plan uses it, it lives only as shards.

    Made from `initializer(...)`, `Tensor.from_function(...)` or `load(...)`, it is never whole.
    Without a name, it takes that of its attribute in a Cell.
    """

    def __init__(
        self, default_input: ArrayLike, name: str | None = None, requires_grad: bool = True
    ) -> None:
        super().__init__(default_input)
        Variable.__init__(self)
        self._values()  # A tensor that is being traced has none, and is refused here.
        self.name = name
        self._requires_grad, self._freezing = requires_grad, Revision()
        self._has_own_name = name is not None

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

    def clone(self, init: Initializer | str | float = "same") -> "Parameter":
        """Another Parameter like it, with the same value or one from an initializer."""
        value: Tensor = self
        if init != "same":
            value = Tensor(shape=self.shape, dtype=self.dtype, init=initializer_of(init))
        return Parameter(value, requires_grad=self.requires_grad)

    def set_data(self, data: ArrayLike) -> Self:
        """Replaces the value by one of the same shape. Plans stay as they are."""
        if trace := ACTIVE.get():
            raise RuntimeError(
                f"a Parameter cannot be changed while {trace.name} is traced; use ops.assign, "
                "or return the new value from construct and set it outside"
            )
        value, cuts = Tensor(data, self.dtype), self._values().cuts()
        if value.shape != self.shape:
            raise ValueError(f"the Parameter has the shape {self.shape}, not {value.shape}")
        self._replace(value._values(), unshared=False)
        if value._values().cuts() != cuts:  # The next plan puts it back, as if it had never moved.
            self._home = self._home._replace(holder=None)
        return self

    def _snapshot(self) -> _core.GlobalTensor | Symbol:
        self._unshared = False
        return self._read_now()

    def _read_now(self) -> _core.GlobalTensor:
        if trace := ACTIVE.get():
            trace.depend_on(self._revision)
        return self._values()

    def __copy__(self) -> Self:
        twin = super().__copy__()
        vars(twin).update(vars(self), _revision=Revision(), _holder=None, _unshared=False)
        twin._freezing = Revision()
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"_has_own_name": self._has_own_name}
        return Parameter, (self.asnumpy(), self.name, self.requires_grad), state
