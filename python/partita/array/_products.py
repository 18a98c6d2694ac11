"""Products of vectors, matrices and tensors."""

import math
from collections.abc import Sequence

import numpy as np

from partita._types import DType
from partita.array._apply import (
    Like,
    apply,
    array_of,
    axes_of,
    axis_of,
    cast,
    promoted,
    reshaped,
    transposed,
)
from partita.array._array import Array
from partita.array._elementwise import conj
from partita.array._manipulation import moveaxis
from partita.array._statistics import sum


def _multiplied_in(dtype: DType) -> DType:
    """Narrow integers wrap to the same result."""
    return np.dtype(np.int32) if dtype.kind in "biu" and dtype.itemsize < 4 else dtype


def matmul(x1: Like, x2: Like, /) -> Array:
    a, b = promoted(x1, x2)
    wide = _multiplied_in(a.dtype)
    return cast(apply("MatMul", cast(a, wide), cast(b, wide)), a.dtype)


def tensordot(x1: Like, x2: Like, /, axes: int | Sequence[Sequence[int]] = 2) -> Array:
    a, b = promoted(x1, x2)
    given = (range(-int(axes), 0), range(int(axes))) if isinstance(axes, int | np.integer) else axes
    of_a, of_b = axes_of(given[0], a.ndim), axes_of(given[1], b.ndim)
    shared = [a.shape[d] for d in of_a]
    if shared != [b.shape[d] for d in of_b]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} differ along the axes {axes}")
    a = transposed(a, [*(d for d in range(a.ndim) if d not in of_a), *of_a])
    b = transposed(b, [*of_b, *(d for d in range(b.ndim) if d not in of_b)])
    rows, columns, depth = (
        a.shape[: a.ndim - len(shared)],
        b.shape[len(shared) :],
        math.prod(shared),
    )
    product = matmul(
        reshaped(a, (math.prod(rows), depth)), reshaped(b, (depth, math.prod(columns)))
    )
    return reshaped(product, rows + columns)


def vecdot(x1: Like, x2: Like, /, *, axis: int = -1) -> Array:
    a, b = (moveaxis(x, axis_of(axis, x.ndim), -1) for x in promoted(x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vectors of {a.shape[-1]} and {b.shape[-1]} elements have no product")
    return sum(conj(a) * b, axis=-1, dtype=a.dtype)


def einsum(subscripts: str, /, *operands: Like, optimize: object = None) -> Array:
    """As NumPy's. The operands are multiplied in their order, whatever `optimize` says."""
    given = promoted(*map(array_of, operands))
    wide = _multiplied_in(given[0].dtype)
    return cast(
        apply("Einsum", *(cast(x, wide) for x in given), equation=subscripts), given[0].dtype
    )
