"""From Python's values to arrays, and from arrays to the library's operators."""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from partita import _core
from partita._tracing.operand import Operand, tensor_from
from partita._tracing.trace import ACTIVE, Attribute
from partita._types import ONNX_NUMBERS, DType, Ints, Shape, dtype_of, ints_of
from partita.array._array import Array
from partita.array._record import form_of, record

Like = Any  # An array, a Tensor, a number, or whatever NumPy makes an array of.
BOOL, INT, FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)
_NUMBERS = (bool, int, float, complex)


def apply_all(op: str, *operands: Array, **attributes: Attribute) -> list[Array]:
    """Adds the operator to the graph that is being traced, or else records it."""
    form = form_of(op, tuple(attributes.items()), tuple([(x._dtype, x._shape) for x in operands]))
    trace = ACTIVE.get()
    if trace is None:
        made = record(form, [x._now() for x in operands])
        return [Array(value, *kind) for value, kind in zip(made, form.results, strict=True)]
    values = [
        trace.value_of(
            now if isinstance(now := x._now(), np.ndarray) and x._made_in is trace else x._operand()
        )
        for x in operands
    ]
    symbols = trace.add_node(op, trace.name_in_scope(op), values, attributes, None)
    return [Array._around(tensor_from(symbol)) for symbol in symbols]


def apply(op: str, *operands: Array, **attributes: Attribute) -> Array:
    result = apply_all(op, *operands, **attributes)[0]
    result._is_scalar = not result.shape and op not in ("Cast", "ConstantOfShape", "Expand")
    return result


def cast(x: Array, dtype: DType) -> Array:
    return x if x.dtype == dtype else apply("Cast", x, to=ONNX_NUMBERS[dtype])


def _holds_arrays(nest: object) -> bool:
    if isinstance(nest, list | tuple):
        kinds = set(map(type, nest))
        return not kinds.issubset(_NUMBERS) and any(map(_holds_arrays, nest))
    return isinstance(nest, Array | Operand)


def array_of(x: Like, dtype: DTypeLike | None = None) -> Array:
    """An Array of that dtype is returned as it is."""
    to = None if dtype is None else dtype_of(dtype)
    if isinstance(x, Operand):
        x = Array._around(x)
    elif not isinstance(x, Array) and _holds_arrays(x):
        x = apply("Concat", *[apply("Unsqueeze", item, axes=(0,)) for item in promoted(*x)], axis=0)
    if isinstance(x, Array):
        return x if to is None else cast(x, to)
    if isinstance(x, np.ma.MaskedArray) and x.mask.any():
        raise ValueError("an array has no mask; give `x.filled(value)`")
    values = np.array(x, to, order="C")
    values = values.astype(to := dtype_of(values.dtype), copy=False)
    return Array(
        tensor_from(_core.GlobalTensor.of(values)) if values.ndim else values, to, values.shape
    )


def _kind_of(x: Like) -> Any:
    """A dtype or, for what takes the precision of the arrays that it meets, a Python number."""
    if type(x) in _NUMBERS:
        return type(x)()
    if isinstance(x, Operand) and x._weak:
        return x.dtype.type(0).item()
    return x.dtype


@functools.lru_cache(None, typed=True)
def _result_type(*kinds: Any) -> DType:
    return dtype_of(np.result_type(*kinds))


def _typed(x: Like) -> Like:
    return x if type(x) in _NUMBERS or isinstance(x, Array | Operand) else array_of(x)


def common_dtype(*given: Like) -> DType:
    return _result_type(*[_kind_of(_typed(x)) for x in given])


def promoted(*given: Like, inexact: bool = False) -> list[Array]:
    """In one dtype, by NumPy's rules. If that is to be `inexact`, integers become float64."""
    typed = [_typed(x) for x in given]
    dtype = _result_type(*map(_kind_of, typed))
    if inexact and dtype.kind in "biu":
        dtype = FLOAT
    return [
        Array(np.array(x, dtype), dtype, ()) if type(x) in _NUMBERS else cast(array_of(x), dtype)
        for x in typed
    ]


def inexact(x: Like) -> Array:
    return promoted(x, inexact=True)[0]


def require(x: Array, kinds: str, function: str) -> Array:
    """`kinds` has NumPy's letters."""
    if x.dtype.kind.replace("V", "f") not in kinds:
        raise TypeError(f"{function} does not take {x.dtype.name}")
    return x


def axis_of(axis: int, ndim: int) -> int:
    if not -ndim <= operator.index(axis) < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return operator.index(axis) % ndim


def axes_of(axis: Ints | None, ndim: int) -> Shape:
    """None stands for all."""
    axes = tuple(range(ndim) if axis is None else [axis_of(each, ndim) for each in ints_of(axis)])
    if len(set(axes)) < len(axes):
        raise ValueError(f"{axis} names an axis twice")
    return axes


# Unlike the namespace's functions, these return no views of an Array that can be assigned to.


def reshaped(x: Array, shape: Iterable[int]) -> Array:
    to = tuple(shape)
    return x.copy() if to == x.shape else apply("Reshape", x, shape=to, allowzero=1)


def flat(x: Array) -> Array:
    return reshaped(x, (x.size,))


def at_least(ndim: int, x: Like) -> Array:
    """With axes of 1 in front, until it has that many."""
    x = array_of(x)
    return reshaped(x, (1,) * (ndim - x.ndim) + x.shape)


def transposed(x: Array, order: Iterable[int]) -> Array:
    perm = tuple(order)
    return x.copy() if perm == tuple(range(x.ndim)) else apply("Transpose", x, perm=perm)


def expanded(x: Array, shape: Shape) -> Array:
    if np.broadcast_shapes(x.shape, shape) != shape:
        raise ValueError(f"the shape {x.shape} cannot be broadcast to {shape}")
    return x.copy() if x.shape == shape else apply("Expand", x, shape=shape)


def _as_slice(positions: range) -> tuple[int, int, int]:
    if len(positions) < 2:
        return (positions[0], positions[0] + 1, 1) if positions else (0, 0, 1)
    return positions.start, positions.stop if positions.stop >= 0 else -(2**62), positions.step


def sliced(x: Array, ranges: dict[int, range]) -> Array:
    """Takes these positions along these axes."""
    parts = {axis: r for axis, r in ranges.items() if r != range(x.shape[axis])}
    if not parts:
        return x.copy()
    starts, ends, steps = zip(*map(_as_slice, parts.values()), strict=True)
    return apply("Slice", x, axes=tuple(parts), starts=starts, ends=ends, steps=steps)


def part(x: Array, axis: int, start: int | None, stop: int | None, step: int = 1) -> Array:
    return sliced(x, {axis % x.ndim: range(x.shape[axis])[start:stop:step]})


def joined(parts: Sequence[Array], axis: int) -> Array:
    return apply("Concat", *parts, axis=axis)


def filled(value: Like, dtype: DType, shape: Shape) -> Array:
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape {shape} has a negative size")
    return expanded(array_of(value, dtype), shape)


def positions(count: int, inner: int = 0) -> Array:
    """0, 1, 2... before `inner` dimensions of size 1."""
    return reshaped(apply("Range", start=0, limit=count, delta=1), (count, *[1] * inner))


def chosen(condition: Array, x1: Like, x2: Like) -> Array:
    return apply("Where", condition, *promoted(x1, x2))


def places_of(mask: Array) -> Array:
    """Where a vector of bools is true. Their number is computed at once."""
    count = int(apply("NonZeroSize", mask)) if mask.size else 0
    return flat(apply("NonZero", mask, size=count)) if count else filled(0, INT, (0,))
