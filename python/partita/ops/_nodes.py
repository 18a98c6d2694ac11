"""How each operator's Python arguments become a node, under ONNX's names."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from partita._tensor import Tensor
from partita._types import ONNX_NUMBERS, Ints, dtype_of, ints_of
from partita.ops._operator import Node

_Number = bool | int | float


def tensor_of(x: ArrayLike) -> Tensor:
    return x if isinstance(x, Tensor) else Tensor(np.asarray(x))


def _operand(x: ArrayLike) -> Tensor | _Number:
    if isinstance(x, np.generic):
        x = x.item()
    return x if isinstance(x, int | float) else tensor_of(x)


def _node(op: str, *given: ArrayLike, **attributes: int | float | tuple[int, ...]) -> Node:
    """The operands get one dtype, by NumPy's rules: a number takes the precision of a tensor."""
    operands = [_operand(x) for x in given]
    kinds = [(0.0 if x._weak else x.dtype) if isinstance(x, Tensor) else x for x in operands]
    dtype = dtype_of(np.result_type(*kinds))
    ready = [x if isinstance(x, Tensor) else np.array(x, dtype) for x in operands]
    return Node(op, ready, attributes, dtype, not any(isinstance(k, np.dtype) for k in kinds))


def _axes(axis: Ints | None) -> tuple[int, ...]:
    return () if axis is None else ints_of(axis)


def _axis(axis: Ints) -> int:
    axes = ints_of(axis)
    if len(axes) != 1:
        raise ValueError(f"axis is one dimension, not {axis}")
    return axes[0]


def unary(op: str) -> Callable[[ArrayLike], Node]:
    def elementwise(x: ArrayLike) -> Node:
        return _node(op, x)

    elementwise.__doc__ = f"{op} of each element."
    return elementwise


def binary(op: str) -> Callable[[ArrayLike, ArrayLike], Node]:
    def elementwise(x: ArrayLike, y: ArrayLike) -> Node:
        return _node(op, x, y)

    elementwise.__doc__ = f"{op} of each pair of elements, after broadcasting."
    return elementwise


def true_divide(x: ArrayLike, y: ArrayLike) -> Node:
    """x / y. Integers give float64, where Div would truncate."""
    node = _node("Div", x, y)
    if node.dtype is not None and node.dtype.kind == "f":
        return node
    return node._replace(dtype=dtype_of(np.float64))


def cast(x: ArrayLike, dtype: DTypeLike) -> Node:
    """Converts each element. To an integer, it truncates."""
    return Node("Cast", [tensor_of(x)], {"to": ONNX_NUMBERS[dtype_of(dtype)]})


def matmul(
    x: ArrayLike, y: ArrayLike, transpose_a: bool = False, transpose_b: bool = False
) -> Node:
    """NumPy's matmul. Matrices can be transposed first; a strategy describes them as given."""
    if transpose_a or transpose_b:
        return gemm(x, y, transpose_a=transpose_a, transpose_b=transpose_b)
    return _node("MatMul", x, y)


def gemm(
    a: ArrayLike,
    b: ArrayLike,
    c: ArrayLike | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Node:
    """alpha * a @ b + beta * c, of matrices."""
    operands = (a, b) if c is None else (a, b, c)
    flags = {"transA": int(transpose_a), "transB": int(transpose_b)}
    return _node("Gemm", *operands, alpha=float(alpha), beta=float(beta), **flags)


class Reduction:
    def __init__(self, op: str) -> None:
        self._op = op
        self.__doc__ = f"{op} over the given axes, or over all if there are none."

    def __call__(self, x: ArrayLike, axis: Ints | None = (), keep_dims: bool = False) -> Node:
        return _node(self._op, x, axes=_axes(axis), keepdims=int(keep_dims))


def softmax(x: ArrayLike, axis: Ints = -1) -> Node:
    """Exponentials that sum to 1 along an axis."""
    return _node("Softmax", x, axis=_axis(axis))


def reshape(x: ArrayLike, shape: Ints) -> Node:
    """The same elements in another shape, of which one size may be -1."""
    return _node("Reshape", x, shape=ints_of(shape), allowzero=1)


def squeeze(x: ArrayLike, axis: Ints | None = ()) -> Node:
    """Drops the given dimensions of size 1, or all of them if there are none."""
    return _node("Squeeze", x, axes=_axes(axis))


def expand_dims(x: ArrayLike, axis: Ints) -> Node:
    """Inserts dimensions of size 1."""
    return _node("Unsqueeze", x, axes=ints_of(axis))


def transpose(x: ArrayLike, input_perm: Ints | None = None) -> Node:
    """Reorders the dimensions, or reverses them."""
    if input_perm is None:
        return _node("Transpose", x)
    return _node("Transpose", x, perm=ints_of(input_perm))


def strided_slice(x: ArrayLike, begin: Ints, end: Ints, strides: Ints) -> Node:
    """x[begin[0]:end[0]:strides[0], begin[1]:end[1]:strides[1], ...]"""
    return _node("Slice", x, starts=ints_of(begin), ends=ints_of(end), steps=ints_of(strides))


def slice_of(x: ArrayLike, begin: Ints, size: Ints) -> Node:
    """The block of `size` at `begin`. A size of -1 reaches the end."""
    x, starts, sizes = tensor_of(x), ints_of(begin), ints_of(size)
    if len(starts) == len(sizes) == x.ndim:
        dims = list(zip(starts, sizes, x.shape, strict=True))
        ends = tuple(whole if n == -1 else start + n for start, n, whole in dims)
        if all(0 <= s <= e <= whole for s, e, whole in zip(starts, ends, x.shape, strict=True)):
            return _node("Slice", x, starts=starts, ends=ends)
    raise ValueError(f"a block of {sizes} at {starts} does not lie in a tensor of {x.shape}")


def concat(tensors: Sequence[ArrayLike], axis: int = 0) -> Node:
    """Joins tensors along an axis."""
    return _node("Concat", *tensors, axis=_axis(axis))


def gather(x: ArrayLike, indices: ArrayLike, axis: int = 0) -> Node:
    """NumPy's take."""
    chosen = np.array(indices) if isinstance(indices, int) else tensor_of(indices)
    return Node("Gather", [tensor_of(x), chosen], {"axis": _axis(axis)})
