"""The nodes that both an operator and a method of Tensor make. `partita.ops` describes them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from partita._tracing.arguments import Given, Promotion, node_of, wide_enough
from partita._tracing.node import Node
from partita._types import ONNX_NUMBERS, Ints, dtype_of, ints_of


def _axes(axis: Ints | None) -> tuple[int, ...]:
    return () if axis is None else ints_of(axis)


def one_axis(axis: Ints) -> int:
    axes = ints_of(axis)
    if len(axes) != 1:
        raise ValueError(f"axis is one dimension, not {axis}")
    return axes[0]


def true_divide(x: Given, y: Given) -> Node:
    node = node_of("Div", *wide_enough(x, y))
    if node.dtypes[0] is not None and node.dtypes[0].kind not in "biu":
        return node
    return node._replace(
        dtypes=(dtype_of(np.float32 if Promotion.floats_prevail else np.float64),) * 2
    )


def cast(x: Given, dtype: DTypeLike) -> Node:
    return node_of("Cast", x, own_dtype=[0], to=ONNX_NUMBERS[dtype_of(dtype)])


def reshape(x: Given, shape: Ints) -> Node:
    return node_of("Reshape", x, shape=ints_of(shape), allowzero=1)


def squeeze(x: Given, axis: Ints | None = ()) -> Node:
    return node_of("Squeeze", x, axes=_axes(axis))


def expand_dims(x: Given, axis: Ints) -> Node:
    return node_of("Unsqueeze", x, axes=ints_of(axis))


def transpose(x: Given, input_perm: Ints | None = None) -> Node:
    if input_perm is None:
        return node_of("Transpose", x)
    return node_of("Transpose", x, perm=ints_of(input_perm))


def strided_slice(x: Given, begin: Ints, end: Ints, strides: Ints) -> Node:
    return node_of("Slice", x, starts=ints_of(begin), ends=ints_of(end), steps=ints_of(strides))


def gather(x: Given, indices: Given, axis: int = 0) -> Node:
    return node_of("Gather", x, indices, own_dtype=[1], axis=one_axis(axis))


def on_numbers(op: str, *given: Given, bools_as: DTypeLike = np.int8, **attributes: Any) -> Node:
    """For an operator that takes no bools. As in NumPy, they count as 0 and 1."""
    node = node_of(op, *given, **attributes)
    if node.dtypes[0] != np.dtype(bool):
        return node
    return node._replace(dtypes=(dtype_of(bools_as),) * len(given))


def comparison(op: str, x: Given, y: Given) -> Node:
    return (node_of if op == "Equal" else on_numbers)(op, *wide_enough(x, y))


def reduction(op: str, x: Given, axis: Ints | None, keep_dims: bool) -> Node:
    return node_of(op, x, axes=_axes(axis), keepdims=int(keep_dims))
