"""From Python's arguments to a node's operands and attributes."""

import inspect
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from partita import ops
from partita._seeds import next_number
from partita._tensor import Tensor
from partita._tracing.trace import ACTIVE, FRESH_SEED, Attribute
from partita._types import DTYPES, ONNX_NUMBERS, DType, dtype_of, ints_of, is_float
from partita.ops._operator import Node

_Operand = Tensor | bool | int | float | np.integer[Any]
_HALF, _BRAIN = DTYPES["float16"], DTYPES["bfloat16"]

# Where an argument's name is not that of ONNX's attribute.
_ATTRIBUTES = {"keep_dims": "keepdims", "diagonal": "k", "stddev": "scale"}


def tensor_of(x: ArrayLike) -> Tensor:
    if isinstance(x, list | tuple) and any(isinstance(item, Tensor) for item in x):
        return Tensor._of(ops.concat([ops.expand_dims(item, 0) for item in x])._data)
    return x if isinstance(x, Tensor) else Tensor(np.asarray(x))


def _operand(x: ArrayLike) -> _Operand:
    if isinstance(x, np.generic) and not isinstance(x, np.integer):
        x = x.item()
    return x if isinstance(x, int | float | np.integer) else tensor_of(x)


def _common_dtype(operands: Sequence[_Operand]) -> DType:
    """By NumPy's rules, except that no scalar changes the precision of a tensor of floats."""
    dtypes = {x.dtype for x in operands if isinstance(x, Tensor) and not x._weak}
    scalars = [0.0 if isinstance(x, Tensor) else x for x in operands if getattr(x, "_weak", True)]
    if any(map(is_float, dtypes)):
        scalars = []
    if _BRAIN not in dtypes:
        return dtype_of(np.result_type(*dtypes, *scalars))
    # NumPy has no rules for bfloat16, so it follows those of float16.
    common = np.result_type(np.float32 if _HALF in dtypes else _HALF, *dtypes - {_BRAIN})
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


def seed_or_next(seed: int | None) -> int:
    if seed is not None:
        return seed
    trace = ACTIVE.get()
    return FRESH_SEED if trace and trace.draws_anew else next_number()


def node_of(
    op: str, *given: ArrayLike | None, own_dtype: Iterable[int] = (), **attributes: Any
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
        x if isinstance(x, Tensor) else np.array(x, to)
        for x, to in zip(operands.values(), dtypes, strict=True)
    ]
    if gaps := [place for place in range(max(operands, default=0)) if place not in operands]:
        attributes["left_out"] = gaps
    weak = bool(shared) and all(getattr(x, "_weak", True) for x in shared.values())
    values = {name: _attribute(name, x) for name, x in attributes.items() if x is not None}
    return Node(op, ready, values, dtypes, weak)


def wide_enough(x: ArrayLike, y: ArrayLike) -> tuple[Any, Any]:
    """For a comparison or a quotient: a Python integer need not fit the other operand's dtype."""

    def beside(number: object, other: object) -> object:
        dtype = getattr(other, "dtype", None)
        if not isinstance(number, numbers.Integral) or dtype is None or dtype.kind not in "iu":
            return number
        fits = np.iinfo(dtype).min <= int(number) <= np.iinfo(dtype).max
        return int(number) if fits else np.array(number)

    return beside(x, y), beside(y, x)


REQUIRED = inspect.Parameter.empty


def as_in_onnx(
    op: str, inputs: str, fixed: dict[str, Any] | None = None, /, **defaults: Any
) -> Callable[..., Node]:
    """A function of the named `inputs`, and then of attributes with these `defaults`. An input that
    ends in "?" is optional, and one that starts with "#" keeps its dtype."""
    words = inputs.split()
    optional = {word.strip("#?"): None if word.endswith("?") else REQUIRED for word in words}
    # Python wants what has no default first.
    ordered = sorted((optional | defaults).items(), key=lambda item: item[1] is not REQUIRED)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(name, kind, default=x) for name, x in ordered])
    own_dtype = [place for place, word in enumerate(words) if word.startswith("#")]

    def node(*args: Any, **kwargs: Any) -> Node:
        given: dict[str, Any] = optional | defaults | signature.bind(*args, **kwargs).arguments
        operands = [given.pop(name) for name in optional]
        if "seed" in given:
            given["seed"] = seed_or_next(given["seed"])
        attributes = {_ATTRIBUTES.get(name, name): value for name, value in given.items()}
        return node_of(op, *operands, own_dtype=own_dtype, **attributes, **(fixed or {}))

    vars(node).update(__signature__=signature)
    node.__doc__ = f"The operator {op}, as `partita ops` and ONNX name it."
    return node
