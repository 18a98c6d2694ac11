"""Tensors as far as tracing needs them. `Tensor` and `Parameter` add all that users see."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from partita import _core
from partita._context.ranks import Target
from partita._revision import Revision, Validity
from partita._tracing.home import ANYWHERE, Home
from partita._types import DTYPES, Array, DType, Shape, dtype_of


@dataclass(eq=False)
class Recording:
    """Stands for one graph, which is open while the user's function adds to it."""

    name: str
    is_open: bool = True


@dataclass(eq=False, slots=True, weakref_slot=True)
class Symbol:
    """A value of a graph."""

    recording: Recording
    value: int
    type: _core.TensorType

    def has_no_value(self) -> RuntimeError:
        name = self.recording.name
        if self.recording.is_open:
            return RuntimeError(
                f"a tensor has no value while {name} is traced, and nor has a float argument; to "
                "branch on values, use partita.cond or partita.while_loop, and to read them, use "
                "set_context(mode=PYNATIVE_MODE), outside any sharded Cell"
            )
        return RuntimeError(
            f"this tensor was made while {name} was traced, and has no value; return it from "
            "construct, alone or in a tuple, list or dict"
        )


class Operand:
    __slots__ = ("__weakref__", "_data", "_home", "_weak")
    _is_parameter = False
    # Tracing lies below Tensor, whose methods are traced. So Tensor registers itself here.
    _class_of_results: ClassVar[type["Operand"]]

    _data: _core.GlobalTensor | Symbol
    # It stands for a Python float or, as a loop's index does, for an int. So it takes the precision
    # of what it meets.
    _weak: bool
    _home: Home

    @classmethod
    def _of(
        cls, data: _core.GlobalTensor | Symbol, weak: bool = False, home: Home = ANYWHERE
    ) -> Self:
        tensor = object.__new__(cls)
        tensor._data, tensor._weak, tensor._home = data, weak, home
        return tensor

    def _values(self) -> _core.GlobalTensor:
        if isinstance(self._data, Symbol):
            raise self._data.has_no_value()
        return self._data

    def _snapshot(self) -> _core.GlobalTensor | Symbol:
        """The data, for a caller that keeps it. No plan may then overwrite that memory."""
        return self._data

    def _read_now(self) -> _core.GlobalTensor:
        """The data, for a caller that only reads it now."""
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


class Variable(Operand):
    """An operand whose value can be replaced, and whose layout a plan chooses: a Parameter."""

    _is_parameter = True

    def __init__(self) -> None:
        self._revision = Revision()
        self._holder: Validity | None = None  # The plan that has chosen its layout.
        self._unshared = False  # Nothing else refers to its memory, so a plan may overwrite that.
        self._as_in_model = False  # It still has the value in the file of its ONNX model.

    def _replace(self, data: _core.GlobalTensor, unshared: bool) -> None:
        self._data, self._unshared, self._as_in_model = data, unshared, False
        self._revision.advance()

    def _is_held_for(self, target: Target) -> bool:
        """Whether a plan counts on its layout, which later plans then take as it is."""
        return self._holder is not None and self._holder.valid and self._holder.target is target


class Wrapper:
    """Holds a tensor, and may hold another later: an array of `partita.array`. Wherever tensors are
    passed into a graph and out of it, these are taken apart and put together again."""

    __slots__ = ()

    def _operand(self) -> Operand:
        raise NotImplementedError

    @classmethod
    def _around(cls, tensor: Operand) -> Self:
        raise NotImplementedError


def tensor_from(
    data: _core.GlobalTensor | Symbol, weak: bool = False, home: Home = ANYWHERE
) -> Operand:
    return Operand._class_of_results._of(data, weak, home)


def tensor_from_array(array: Array) -> Operand:
    """A copy, of the same dtype."""
    return tensor_from(_core.GlobalTensor.of(np.array(array, dtype_of(array.dtype), order="C")))
