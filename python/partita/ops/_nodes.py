"""How each operator's Python arguments become a node, where they are not simply ONNX's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from partita._tensor import Tensor
from partita._types import ONNX_NUMBERS, Ints, dtype_of, ints_of, is_float
from partita.ops._arguments import node_of, seed_or_next, tensor_of, wide_enough
from partita.ops._operator import Node


def _axes(axis: Ints | None) -> tuple[int, ...]:
    return () if axis is None else ints_of(axis)


def _axis(axis: Ints) -> int:
    axes = ints_of(axis)
    if len(axes) != 1:
        raise ValueError(f"axis is one dimension, not {axis}")
    return axes[0]


def unary(op: str, **attributes: Any) -> Callable[[ArrayLike], Node]:
    def elementwise(x: ArrayLike) -> Node:
        return node_of(op, x, **attributes)

    elementwise.__doc__ = f"{op} of each element."
    return elementwise


def binary(op: str, **attributes: Any) -> Callable[[ArrayLike, ArrayLike], Node]:
    def elementwise(x: ArrayLike, y: ArrayLike) -> Node:
        return node_of(op, x, y, **attributes)

    elementwise.__doc__ = f"{op} of each pair of elements, after broadcasting."
    return elementwise


def comparison(op: str) -> Callable[[ArrayLike, ArrayLike], Node]:
    def compare(x: ArrayLike, y: ArrayLike) -> Node:
        return node_of(op, *wide_enough(x, y))

    compare.__doc__ = f"{op} of each pair of elements, after broadcasting."
    return compare


def true_divide(x: ArrayLike, y: ArrayLike) -> Node:
    """x / y. Integers give float64, where Div would truncate."""
    node = node_of("Div", *wide_enough(x, y))
    if node.dtypes[0] is not None and is_float(node.dtypes[0]):
        return node
    return node._replace(dtypes=(dtype_of(np.float64),) * 2)


def cast(x: ArrayLike, dtype: DTypeLike) -> Node:
    """Converts each element. To an integer, it truncates."""
    return node_of("Cast", x, own_dtype=[0], to=ONNX_NUMBERS[dtype_of(dtype)])


def matmul(
    x: ArrayLike, y: ArrayLike, transpose_a: bool = False, transpose_b: bool = False
) -> Node:
    """NumPy's matmul. Matrices can be transposed first; a strategy describes them as given."""
    if transpose_a or transpose_b:
        return gemm(x, y, transpose_a=transpose_a, transpose_b=transpose_b)
    return node_of("MatMul", x, y)


def batch_matmul(
    x: ArrayLike, y: ArrayLike, transpose_a: bool = False, transpose_b: bool = False
) -> Node:
    """Products of the last two dimensions, which can be transposed first."""
    if not (transpose_a or transpose_b):
        return node_of("MatMul", x, y)
    return einsum(
        f"...{'ji' if transpose_a else 'ij'},...{'kj' if transpose_b else 'jk'}->...ik", x, y
    )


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
    return node_of("Gemm", a, b, c, alpha=alpha, beta=beta, transA=transpose_a, transB=transpose_b)


class Reduction:
    def __init__(self, op: str) -> None:
        self._op = op
        self.__doc__ = f"{op} over the given axes, or over all if there are none."

    def __call__(self, x: ArrayLike, axis: Ints | None = (), keep_dims: bool = False) -> Node:
        return node_of(self._op, x, axes=_axes(axis), keepdims=int(keep_dims))


def reshape(x: ArrayLike, shape: Ints) -> Node:
    """The same elements in another shape, of which one size may be -1."""
    return node_of("Reshape", x, shape=ints_of(shape), allowzero=1)


def squeeze(x: ArrayLike, axis: Ints | None = ()) -> Node:
    """Drops the given dimensions of size 1, or all of them if there are none."""
    return node_of("Squeeze", x, axes=_axes(axis))


def expand_dims(x: ArrayLike, axis: Ints) -> Node:
    """Inserts dimensions of size 1."""
    return node_of("Unsqueeze", x, axes=ints_of(axis))


def transpose(x: ArrayLike, input_perm: Ints | None = None) -> Node:
    """Reorders the dimensions, or reverses them."""
    if input_perm is None:
        return node_of("Transpose", x)
    return node_of("Transpose", x, perm=ints_of(input_perm))


def strided_slice(x: ArrayLike, begin: Ints, end: Ints, strides: Ints) -> Node:
    """x[begin[0]:end[0]:strides[0], begin[1]:end[1]:strides[1], ...]"""
    return node_of("Slice", x, starts=ints_of(begin), ends=ints_of(end), steps=ints_of(strides))


def slice_of(x: ArrayLike, begin: Ints, size: Ints) -> Node:
    """The block of `size` at `begin`. A size of -1 reaches the end."""
    x, starts, sizes = tensor_of(x), ints_of(begin), ints_of(size)
    if len(starts) == len(sizes) == x.ndim:
        dims = list(zip(starts, sizes, x.shape, strict=True))
        ends = tuple(whole if n == -1 else start + n for start, n, whole in dims)
        if all(0 <= s <= e <= whole for s, e, whole in zip(starts, ends, x.shape, strict=True)):
            return node_of("Slice", x, starts=starts, ends=ends)
    raise ValueError(f"a block of {sizes} at {starts} does not lie in a tensor of {x.shape}")


def concat(tensors: Sequence[ArrayLike], axis: int = 0) -> Node:
    """Joins tensors along an axis."""
    return node_of("Concat", *tensors, axis=_axis(axis))


def gather(x: ArrayLike, indices: ArrayLike, axis: int = 0) -> Node:
    """NumPy's take."""
    return node_of("Gather", x, indices, own_dtype=[1], axis=_axis(axis))


def gather_elements(x: ArrayLike, dim: int, index: ArrayLike) -> Node:
    """NumPy's take_along_axis."""
    return node_of("GatherElements", x, index, own_dtype=[1], axis=_axis(dim))


def one_hot(
    indices: ArrayLike, depth: int, on_value: float = 1, off_value: float = 0, axis: int = -1
) -> Node:
    """A negative index gives only `off_value`. Python's floats give float32."""
    values = Tensor([off_value, on_value])
    return node_of("OneHot", indices, values, own_dtype=[0], depth=depth, axis=axis, from_back=0)


def variadic(op: str) -> Callable[[Sequence[ArrayLike]], Node]:
    def combine(tensors: Sequence[ArrayLike]) -> Node:
        return node_of(op, *tensors)

    combine.__doc__ = f"{op} of the tensors, element by element."
    return combine


def einsum(equation: str, *operands: ArrayLike) -> Node:
    """NumPy's einsum."""
    return node_of("Einsum", *operands, equation=equation)


def einsum_of_class(operands: Sequence[ArrayLike], equation: str) -> Node:
    """NumPy's einsum, of a tuple of operands."""
    return einsum(equation, *operands)


def split(x: ArrayLike, split_size_or_sections: Ints, axis: int = 0) -> Node:
    """Parts of the given sizes, or of one size and then the rest."""
    x, sizes = tensor_of(x), ints_of(split_size_or_sections)
    if not np.iterable(split_size_or_sections):
        whole = x.shape[axis]
        sizes = tuple(min(sizes[0], whole - start) for start in range(0, whole, sizes[0]))
    return node_of("Split", x, axis=axis, split=sizes, num_outputs=max(len(sizes), 1))


def split_of_class(x: ArrayLike, axis: int = 0, output_num: int = 1) -> Node:
    """So many parts, of which only the last may be shorter."""
    return node_of("Split", x, axis=axis, num_outputs=output_num)


def pad(
    x: ArrayLike, padding: Ints, mode: str = "constant", value: ArrayLike | None = None
) -> Node:
    """`padding` has the amounts before and after the last dimension, then the one before it..."""
    amounts = ints_of(padding)
    modes = {"replicate": "edge", "circular": "wrap"}
    axes = range(-1, -1 - len(amounts) // 2, -1)
    pads = amounts[::2] + amounts[1::2]
    return node_of("Pad", x, value, pads=pads, axes=axes, mode=modes.get(mode, mode))


def pad_of_class(x: ArrayLike, paddings: Sequence[tuple[int, int]]) -> Node:
    """Zeros before and after each dimension."""
    return pad(x, [amount for pair in reversed(paddings) for amount in pair])


def broadcast_to(x: ArrayLike, shape: Ints) -> Node:
    """A size of -1 keeps that of x."""
    x, sizes = tensor_of(x), ints_of(shape)
    own = (1,) * (len(sizes) - x.ndim) + x.shape
    if len(own) != len(sizes) or any(
        n != -1 and m not in (1, n) for m, n in zip(own, sizes, strict=True)
    ):
        raise ValueError(f"a tensor of {x.shape} does not broadcast to {sizes}")
    return node_of("Expand", x, shape=[1 if n == -1 else n for n in sizes])


def tile(x: ArrayLike, multiples: Ints) -> Node:
    """NumPy's tile."""
    x, repeats = tensor_of(x), ints_of(multiples)
    if len(repeats) > x.ndim:
        x = x.reshape((1,) * (len(repeats) - x.ndim) + x.shape)
    return node_of("Tile", x, repeats=(1,) * (x.ndim - len(repeats)) + repeats)


def prelu(x: ArrayLike, weight: ArrayLike) -> Node:
    """`weight` has a slope for each channel, which is dimension 1, or one for all."""
    x = tensor_of(x)
    return node_of("PRelu", x, tensor_of(weight).reshape(-1, *[1] * (x.ndim - 2)))


def softshrink(x: ArrayLike, lambd: float = 0.5) -> Node:
    """Moves each element towards 0 by `lambd`, but not past it."""
    return node_of("Shrink", x, lambd=lambd, bias=lambd)


def _float32_or_int64(*numbers: Any) -> np.dtype[Any]:
    return Tensor(numbers).dtype


def fill(dtype: DTypeLike | None, shape: Ints, value: float) -> Node:
    """A tensor of one value."""
    dtype = _float32_or_int64(value) if dtype is None else dtype
    return node_of("ConstantOfShape", shape=ints_of(shape), value=value, value_dtype=dtype)


def arange(start: float, limit: float | None = None, delta: float = 1) -> Node:
    """As Python's range. Floats give float32."""
    start, limit = (0, start) if limit is None else (start, limit)
    dtype = _float32_or_int64(start, limit, delta)
    return node_of("Range", start=start, limit=limit, delta=delta, start_dtype=dtype)


def dropout(x: ArrayLike, p: float = 0.5, training: bool = True, seed: int | None = None) -> Node:
    """Zeroes each element with the probability p, and scales the others by 1 / (1 - p)."""
    seed = seed_or_next(seed)
    return node_of("Dropout", x, ratio=p, training_mode=training, seed=seed, num_outputs=1)


def dropout_of_class(x: ArrayLike, keep_prob: float = 0.5, seed: int | None = None) -> Node:
    """Returns the result, and a mask of the elements that were kept."""
    return node_of("Dropout", x, ratio=1 - keep_prob, training_mode=1, seed=seed_or_next(seed))
