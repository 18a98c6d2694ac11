"""Matrix products, and attention."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from partita._tensor import Tensor
from partita._tracing.arguments import node_of
from partita.ops._operator import Operator, with_settings

__all__ = [
    "Attention", "BatchMatMul", "Det", "Einsum", "Gemm", "MatMul", "RotaryEmbedding", "attention",
    "bmm", "det", "einsum", "gemm", "matmul", "rotary_embedding",
]  # fmt: skip


@with_settings
class MatMul(Operator):
    """NumPy's matmul. Matrices can be transposed first; a strategy describes them as given."""

    transpose_a: bool = False
    transpose_b: bool = False

    def __call__(self, x: ArrayLike, y: ArrayLike) -> Tensor:
        if not (self.transpose_a or self.transpose_b):
            return self._result_of(node_of("MatMul", x, y))
        return self._result_of(
            node_of(
                "Gemm", x, y, alpha=1.0, beta=1.0, transA=self.transpose_a, transB=self.transpose_b
            )
        )


def matmul(
    x: ArrayLike, y: ArrayLike, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
    """NumPy's matmul. Matrices can be transposed first; a strategy describes them as given."""
    return MatMul(transpose_a, transpose_b)(x, y)


@with_settings
class BatchMatMul(Operator):
    """Products of the last two dimensions, which can be transposed first."""

    transpose_a: bool = False
    transpose_b: bool = False

    def __call__(self, x: ArrayLike, y: ArrayLike) -> Tensor:
        if not (self.transpose_a or self.transpose_b):
            return self._result_of(node_of("MatMul", x, y))
        left, right = "ji" if self.transpose_a else "ij", "kj" if self.transpose_b else "jk"
        return self._result_of(node_of("Einsum", x, y, equation=f"...{left},...{right}->...ik"))


def bmm(x: ArrayLike, y: ArrayLike, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """Products of the last two dimensions, which can be transposed first."""
    return BatchMatMul(transpose_a, transpose_b)(x, y)


@with_settings
class Gemm(Operator):
    """alpha * a @ b + beta * c, of matrices."""

    alpha: float = 1.0
    beta: float = 1.0
    transpose_a: bool = False
    transpose_b: bool = False

    def __call__(self, a: ArrayLike, b: ArrayLike, c: ArrayLike | None = None) -> Tensor:
        return self._result_of(
            node_of(
                "Gemm",
                a,
                b,
                c,
                alpha=self.alpha,
                beta=self.beta,
                transA=self.transpose_a,
                transB=self.transpose_b,
            )
        )


def gemm(
    a: ArrayLike,
    b: ArrayLike,
    c: ArrayLike | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Tensor:
    """alpha * a @ b + beta * c, of matrices."""
    return Gemm(alpha, beta, transpose_a, transpose_b)(a, b, c)


@with_settings
class Einsum(Operator):
    """NumPy's einsum, of a tuple of operands."""

    equation: str

    def __call__(self, operands: Sequence[ArrayLike]) -> Tensor:
        return self._result_of(node_of("Einsum", *operands, equation=self.equation))


def einsum(equation: str, *operands: ArrayLike) -> Tensor:
    """NumPy's einsum, as in einsum("ij,jk->ik", a, b)."""
    return Einsum(equation)(operands)


@with_settings
class Attention(Operator):
    """softmax(scale * query @ key.T + mask) @ value, of [batch, heads, length, size], or with
    the numbers of heads of [batch, length, heads * size]. A mask of bools says what may be
    attended to. `scale` defaults to 1 / sqrt(size)."""

    is_causal: bool = False
    scale: float | None = None
    softcap: float | None = None
    q_num_heads: int | None = None
    kv_num_heads: int | None = None

    def __call__(
        self,
        query: ArrayLike,
        key: ArrayLike,
        value: ArrayLike,
        mask: ArrayLike | None = None,
        *,
        filled: ArrayLike | None = None,
    ) -> Tensor:
        return self._result_of(
            node_of(
                "Attention",
                query,
                key,
                value,
                mask,
                None,
                None,
                filled,
                own_dtype=[3, 6],
                is_causal=self.is_causal,
                scale=self.scale,
                softcap=self.softcap,
                q_num_heads=self.q_num_heads,
                kv_num_heads=self.kv_num_heads,
                num_outputs=1,
            )
        )


def attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    mask: ArrayLike | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    softcap: float | None = None,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    filled: ArrayLike | None = None,
) -> Tensor:
    """softmax(scale * query @ key.T + mask) @ value, of [batch, heads, length, size], or with
    the numbers of heads of [batch, length, heads * size]. A mask of bools says what may be
    attended to. `scale` defaults to 1 / sqrt(size). `filled` says for each of the batch how many
    keys of a cache count, with the queries' own at their end."""
    return Attention(is_causal, scale, softcap, q_num_heads, kv_num_heads)(
        query, key, value, mask, filled=filled
    )


@with_settings
class RotaryEmbedding(Operator):
    """Rotates pairs of each head's elements: its two halves, or neighbours if `interleaved`.
    `positions` chooses rows of the tables `cos` and `sin`."""

    interleaved: bool = False
    num_heads: int | None = None
    rotary_embedding_dim: int | None = None

    def __call__(
        self, x: ArrayLike, cos: ArrayLike, sin: ArrayLike, positions: ArrayLike | None = None
    ) -> Tensor:
        return self._result_of(
            node_of(
                "RotaryEmbedding",
                x,
                cos,
                sin,
                positions,
                own_dtype=[3],
                interleaved=self.interleaved,
                num_heads=self.num_heads,
                rotary_embedding_dim=self.rotary_embedding_dim,
            )
        )


def rotary_embedding(
    x: ArrayLike,
    cos: ArrayLike,
    sin: ArrayLike,
    positions: ArrayLike | None = None,
    interleaved: bool = False,
    num_heads: int | None = None,
    rotary_embedding_dim: int | None = None,
) -> Tensor:
    """Rotates pairs of each head's elements: its two halves, or neighbours if `interleaved`.
    `positions` chooses rows of the tables `cos` and `sin`."""
    return RotaryEmbedding(interleaved, num_heads, rotary_embedding_dim)(x, cos, sin, positions)


class Det(Operator):
    """The determinant of each square matrix in the last two dimensions."""

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("Det", x))


def det(x: ArrayLike) -> Tensor:
    """The determinant of each square matrix in the last two dimensions."""
    return Det()(x)
