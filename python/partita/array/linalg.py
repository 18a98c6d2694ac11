"""The standard's linear algebra, and NumPy's `lstsq` and `norm`.

One large matrix is cut over the ranks in `solve`, `inv`, `det`, `slogdet` and `cholesky`, and a
tall one in `qr`, `svd` and all that builds on those. Otherwise each matrix is factorised whole, and
only a batch of them is cut.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from partita._types import Ints
from partita.array import _statistics as stats
from partita.array._apply import (
    Like,
    apply,
    apply_all,
    array_of,
    axes_of,
    axis_of,
    cast,
    chosen,
    expanded,
    filled,
    inexact,
    joined,
    part,
    positions,
    promoted,
    reshaped,
)
from partita.array._array import Array
from partita.array._creation import eye
from partita.array._elementwise import abs, conj, sqrt
from partita.array._manipulation import expand_dims, matrix_transpose, moveaxis, roll
from partita.array._products import matmul, tensordot, vecdot

__all__ = [
    "cholesky", "cross", "det", "diagonal", "eigh", "eigvalsh", "inv", "lstsq", "matmul",
    "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "norm", "outer", "pinv", "qr",
    "slogdet", "solve", "svd", "svdvals", "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def _matrices(x: Array) -> Array:
    if x.ndim < 2:
        raise ValueError(f"an array of the shape {x.shape} holds no matrices")
    return x


def _adjoint(x: Array) -> Array:
    return conj(matrix_transpose(x))


def cholesky(x: Like, /, *, upper: bool = False) -> Array:
    if upper:
        return _adjoint(cholesky(_adjoint(inexact(x))))
    return apply("Cholesky", inexact(x), checks=1)


def solve(x1: Like, x2: Like, /) -> Array:
    a, b = promoted(x1, x2, inexact=True)
    if b.ndim == 1:
        column = solve(a, reshaped(b, (b.size, 1)))
        return reshaped(column, column.shape[:-1])
    batch = np.broadcast_shapes(_matrices(a).shape[:-2], _matrices(b).shape[:-2])
    return apply("Solve", *(expanded(x, batch + x.shape[-2:]) for x in (a, b)), checks=1)


def inv(x: Like, /) -> Array:
    x = _matrices(inexact(x))
    return solve(x, eye(x.shape[-1], dtype=x.dtype))


def det(x: Like, /) -> Array:
    return apply("Det", inexact(x))


def slogdet(x: Like, /) -> SlogdetResult:
    return SlogdetResult(*apply_all("SignedLogDet", inexact(x)))


def eigh(x: Like, /) -> EighResult:
    vectors, values = apply_all("Eigh", inexact(x))
    return EighResult(values, vectors)


def eigvalsh(x: Like, /) -> Array:
    return apply_all("Eigh", inexact(x), vectors=0)[1]


def qr(x: Like, /, *, mode: str = "reduced") -> QRResult:
    if mode not in ("reduced", "complete"):
        raise ValueError(f'mode is "reduced" or "complete", not {mode!r}')
    return QRResult(*apply_all("QR", inexact(x), full=int(mode == "complete")))


def _svd(x: Array, vectors: bool, full: bool) -> SVDResult:
    """That of a tall matrix is found from its R."""
    rows, columns = _matrices(x).shape[-2:]
    if x.ndim > 2 or full or not 0 < 2 * min(rows, columns) <= max(rows, columns):
        return SVDResult(*apply_all("SVD", x, vectors=int(vectors), full=int(full)))
    if rows < columns:
        v, s, uh = _svd(_adjoint(x), vectors, full)
        return SVDResult(_adjoint(uh), s, _adjoint(v))
    q, r = apply_all("QR", x, vectors=int(vectors))
    u, s, vh = _svd(r, vectors, full)
    return SVDResult(q @ u if vectors else q, s, vh)


def svd(x: Like, /, *, full_matrices: bool = True) -> SVDResult:
    return _svd(inexact(x), vectors=True, full=full_matrices)


def svdvals(x: Like, /) -> Array:
    return _svd(inexact(x), vectors=False, full=False).S


def _significant(s: Array, rtol: Like, shape: tuple[int, ...]) -> Array:
    """Which singular values count."""
    share = array_of(max(shape[-2:]) * np.finfo(s.dtype).eps if rtol is None else rtol, s.dtype)
    return s > part(s, -1, 0, 1) * reshaped(share, (*share.shape, 1))


def matrix_rank(x: Like, /, *, rtol: Like = None) -> Array:
    x = inexact(x)
    return stats.count_nonzero(_significant(svdvals(x), rtol, x.shape), axis=-1)


def _inverted(s: Array, significant: Array) -> Array:
    inverse = chosen(significant, 1 / s, 0)
    return reshaped(inverse, (*inverse.shape, 1))


def pinv(x: Like, /, *, rtol: Like = None) -> Array:
    x = inexact(x)
    u, s, vh = svd(x, full_matrices=False)
    return _adjoint(u @ (_inverted(s, _significant(s, rtol, x.shape)) * vh))


def lstsq(a: Like, b: Like, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """As NumPy's: the least solution of least squares, the residuals, the rank and the singular
    values. For a tall matrix, it works on the R of a and b side by side."""
    a, given = promoted(a, b, inexact=True)
    if a.ndim != 2 or given.ndim not in (1, 2) or given.shape[0] != a.shape[0]:
        raise ValueError(
            f"lstsq takes a matrix and its right side, not {a.shape} and {given.shape}"
        )
    rows, columns = shape = a.shape
    b = given if given.ndim == 2 else reshaped(given, (rows, 1))
    beyond = filled(0, a.dtype, (0, b.shape[1]))
    if rows > columns:
        r = apply_all("QR", joined([a, b], 1), vectors=0)[1]
        a, b, beyond = r[:columns, :columns], r[:columns, columns:], r[columns:, columns:]
    u, s, vh = svd(a, full_matrices=False)
    significant = _significant(
        s, rcond if rcond is None or rcond >= 0 else np.finfo(s.dtype).eps, shape
    )
    x = _adjoint(vh) @ (_inverted(s, significant) * (_adjoint(u) @ b))
    rank = stats.count_nonzero(significant)
    residuals = stats.sum(stats.squared_size(beyond), axis=0)
    if rows <= columns or int(rank) < columns:
        residuals = part(residuals, 0, 0, 0)
    return reshaped(x, (columns, *given.shape[1:])), residuals, rank, s


def matrix_power(x: Like, n: int, /) -> Array:
    x, n = _matrices(array_of(x)), operator.index(n)
    if x.shape[-1] != x.shape[-2]:
        raise ValueError(f"matrix_power takes square matrices, not {x.shape}")
    if n <= 0:
        return matrix_power(inv(x), -n) if n else expanded(eye(x.shape[-1], dtype=x.dtype), x.shape)
    if n == 1:
        return array_of(x).copy()
    even = matrix_power(x @ x, n // 2)
    return even @ x if n % 2 else even


def diagonal(x: Like, /, *, offset: int = 0) -> Array:
    x = _matrices(array_of(x))
    x = part(x, -1, offset, None) if offset >= 0 else part(x, -2, -offset, None)
    count = min(x.shape[-2:])
    places = expanded(positions(count, 1), (*x.shape[:-2], count, 1))
    return reshaped(
        apply("GatherElements", part(x, -2, 0, count), places, axis=-1), places.shape[:-1]
    )


def trace(x: Like, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    return stats.sum(diagonal(x, offset=offset), axis=-1, dtype=dtype)


def outer(x1: Like, x2: Like, /) -> Array:
    a, b = promoted(x1, x2)
    if (a.ndim, b.ndim) != (1, 1):
        raise ValueError(f"outer takes vectors, not the shapes {a.shape} and {b.shape}")
    return reshaped(a, (a.size, 1)) * b


def cross(x1: Like, x2: Like, /, *, axis: int = -1) -> Array:
    a, b = (moveaxis(x, axis_of(axis, x.ndim), -1) for x in promoted(x1, x2))
    if (a.shape[-1], b.shape[-1]) != (3, 3):
        raise ValueError(f"cross takes vectors of 3 elements, not {a.shape[-1]} and {b.shape[-1]}")
    forwards, backwards = (roll(a, -n, axis=-1) * roll(b, n, axis=-1) for n in (1, -1))
    return moveaxis(forwards - backwards, -1, axis)


def _largest(x: Array, axis: Ints | None, keepdims: bool) -> Array:
    """Of sizes, and 0 if there are none."""
    if x.size:
        return stats.max(x, axis=axis, keepdims=keepdims)
    return stats.sum(x, axis=axis, keepdims=keepdims)


def vector_norm(
    x: Like, /, *, axis: Ints | None = None, keepdims: bool = False, ord: float = 2
) -> Array:
    x = inexact(x)
    if ord == 2:
        return sqrt(stats.sum(stats.squared_size(x), axis=axis, keepdims=keepdims))
    sizes = abs(x)
    if math.isinf(ord):
        return (
            _largest(sizes, axis, keepdims)
            if ord > 0
            else stats.min(sizes, axis=axis, keepdims=keepdims)
        )
    if ord in (0, 1):
        return stats.sum(
            sizes if ord else cast(sizes != 0, sizes.dtype), axis=axis, keepdims=keepdims
        )
    return stats.sum(sizes ** float(ord), axis=axis, keepdims=keepdims) ** (1 / ord)


def matrix_norm(x: Like, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    x = _matrices(inexact(x))
    if ord == "fro":
        norm = vector_norm(x, axis=(-2, -1))
    elif ord == "nuc":
        norm = stats.sum(svdvals(x), axis=-1)
    elif ord in (1, -1, 2, -2, math.inf, -math.inf):
        sizes = (
            svdvals(x) if ord in (2, -2) else stats.sum(abs(x), axis=-2 if ord in (1, -1) else -1)
        )
        norm = vector_norm(sizes, axis=-1, ord=math.copysign(math.inf, ord))
    else:
        raise ValueError(f"matrices have no norm of the order {ord!r}")
    return reshaped(norm, (*norm.shape, 1, 1)) if keepdims else norm


def norm(x: Like, /, ord: Any = None, axis: Ints | None = None, keepdims: bool = False) -> Array:
    x = array_of(x)
    axes = axes_of(axis, x.ndim)
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"a norm of the order {ord!r} is along one or two axes, not {len(axes)}")
    norms = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return expand_dims(norms, axes) if keepdims else norms
