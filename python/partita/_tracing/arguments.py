"""From Python's arguments to a node's operands and attributes."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from partita._seeds import next_number
from partita._tracing.node import Node, run_unpinned
from partita._tracing.operand import Operand, Wrapper, tensor_from, tensor_from_array
from partita._tracing.trace import ACTIVE, FRESH_SEED, Attribute
from partita._types import DTYPES, ONNX_NUMBERS, DType, dtype_of, ints_of, is_float

Given = ArrayLike | Operand
_TensorOrNumber = Operand | bool | int | float | complex | np.integer[Any]
_HALF, _BRAIN = DTYPES["float16"], DTYPES["bfloat16"]


class Promotion:
    # As in MindSpore and PyTorch, integers never widen floats, and with a fraction give float32.
    floats_prevail = False


def tensor_of(x: Given) -> Operand:
    """A list that holds tensors is stacked."""
    if isinstance(x, Wrapper):
        return x._operand()
    if isinstance(x, list | tuple) and any(isinstance(item, Operand) for item in x):
        rows = [run_unpinned("ExpandDims", node_of("Unsqueeze", item, axes=(0,)))[0] for item in x]
        return tensor_from(run_unpinned("Concat", node_of("Concat", *rows, axis=0))[0]._data)
    return x if isinstance(x, Operand) else tensor_from_array(np.asarray(x))


def _operand(x: Given) -> _TensorOrNumber:
    if isinstance(x, np.generic) and not isinstance(x, np.integer):
        x = x.item()
    return x if isinstance(x, int | float | complex | np.integer) else tensor_of(x)


def _common_dtype(operands: Sequence[_TensorOrNumber]) -> DType:
    """By NumPy's rules, except that no scalar changes the precision of a tensor of floats."""
    dtypes = {x.dtype for x in operands if isinstance(x, Operand) and not x._weak}
    weak = [x for x in operands if getattr(x, "_weak", True)]
    scalars = [x.dtype.type(0).item() if isinstance(x, Operand) else x for x in weak]
    if Promotion.floats_prevail:
        floats = {dtype for dtype in dtypes if dtype.kind not in "biu"}
        has_fraction = any(isinstance(x, float) for x in scalars)
        dtypes = floats or ({DTYPES["float32"]} if dtypes and has_fraction else dtypes)
    if any(is_float(dtype) or dtype.kind == "c" for dtype in dtypes):
        scalars = [x for x in scalars if isinstance(x, complex)]
    if _BRAIN not in dtypes:
        return dtype_of(np.result_type(*dtypes, *scalars))
    # NumPy has no rules for bfloat16, so it follows those of float16.
    common = np.result_type(np.float32 if _HALF in dtypes else _HALF, *dtypes - {_BRAIN}, *scalars)
    return _BRAIN if common == _HALF else dtype_of(common)


def _attribute(name: str, value: Any) -> Attribute:
    if name.endswith("dtype"):
        return ONNX_NUMBERS[dtype_of(value)]
    if isinstance(value, str):
        return value
    items = tuple(value) if np.iterable(value) else (value,)
    fractional = any(isinstance(x, float | np.floating) for x in items)
    values = tuple(map(float, items)) if fractional else ints_of(items)
    return values if np.iterable(value) else values[0]


def seed_or_next(seed: int | None, draws: bool = True) -> int:
    if seed is not None:
        return seed
    trace = ACTIVE.get()
    if trace and trace.draws_anew:
        return FRESH_SEED
    if trace and draws:
        trace.repeats_draws = True
    return next_number()


def node_of(
    op: str, *given: Given | None, own_dtype: Iterable[int] = (), **attributes: Any
) -> Node:
    """The operands get one dtype, but for those at the places `own_dtype`. An operand or an
    attribute that is None is left out."""
    operands = {
        place: tensor_of(x) if place in own_dtype and isinstance(x, np.generic) else _operand(x)
        for place, x in enumerate(given)
        if x is not None
    }
    shared = {place: x for place, x in operands.items() if place not in own_dtype}
    dtype = _common_dtype(list(shared.values())) if shared else None
    dtypes = tuple([dtype if place in shared else None for place in operands])
    ready = [
        x if isinstance(x, Operand) else np.array(x, to)
        for x, to in zip(operands.values(), dtypes, strict=True)
    ]
    if gaps := [place for place in range(max(operands, default=0)) if place not in operands]:
        attributes["left_out"] = gaps
    weak = bool(shared) and all(getattr(x, "_weak", True) for x in shared.values())
    values = {name: _attribute(name, x) for name, x in attributes.items() if x is not None}
    return Node(op, ready, values, dtypes, weak)


def wide_enough(x: Given, y: Given) -> tuple[Any, Any]:
    """For a comparison or a quotient: a Python integer need not fit the other operand's dtype."""

    def beside(number: object, other: object) -> object:
        dtype = getattr(other, "dtype", None)
        if not isinstance(number, numbers.Integral) or dtype is None or dtype.kind not in "iu":
            return number
        fits = np.iinfo(dtype).min <= int(number) <= np.iinfo(dtype).max
        return int(number) if fits else np.array(number)

    return beside(x, y), beside(y, x)
