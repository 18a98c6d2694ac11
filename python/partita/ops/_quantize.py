"""Floats as scaled integers."""

from numpy.typing import ArrayLike, DTypeLike

from partita._tensor import Tensor
from partita._tracing.arguments import node_of
from partita.ops._operator import Operator, with_settings

__all__ = [
    "Dequantize", "DynamicQuantize", "MatMulInteger", "Quantize", "dequantize", "dynamic_quantize",
    "matmul_integer", "quantize",
]  # fmt: skip


@with_settings
class Quantize(Operator):
    """round(x / scale) + zero_point, saturated. There is one scale, or one for each position or
    each block of `axis`."""

    axis: int = 1
    block_size: int | None = None
    output_dtype: DTypeLike | None = None

    def __call__(
        self, x: ArrayLike, scale: ArrayLike, zero_point: ArrayLike | None = None
    ) -> Tensor:
        return self._result_of(
            node_of(
                "QuantizeLinear",
                x,
                scale,
                zero_point,
                own_dtype=[2],
                axis=self.axis,
                block_size=self.block_size,
                output_dtype=self.output_dtype,
            )
        )


def quantize(
    x: ArrayLike,
    scale: ArrayLike,
    zero_point: ArrayLike | None = None,
    axis: int = 1,
    block_size: int | None = None,
    output_dtype: DTypeLike | None = None,
) -> Tensor:
    """round(x / scale) + zero_point, saturated. There is one scale, or one for each position or
    each block of `axis`."""
    return Quantize(axis, block_size, output_dtype)(x, scale, zero_point)


@with_settings
class Dequantize(Operator):
    """(x - zero_point) * scale. There is one scale, or one for each position or each block of
    `axis`."""

    axis: int = 1
    block_size: int | None = None

    def __call__(
        self, x: ArrayLike, scale: ArrayLike, zero_point: ArrayLike | None = None
    ) -> Tensor:
        return self._result_of(
            node_of(
                "DequantizeLinear",
                x,
                scale,
                zero_point,
                own_dtype=[0, 1, 2],
                axis=self.axis,
                block_size=self.block_size,
            )
        )


def dequantize(
    x: ArrayLike,
    scale: ArrayLike,
    zero_point: ArrayLike | None = None,
    axis: int = 1,
    block_size: int | None = None,
) -> Tensor:
    """(x - zero_point) * scale. There is one scale, or one for each position or each block of
    `axis`."""
    return Dequantize(axis, block_size)(x, scale, zero_point)


class DynamicQuantize(Operator):
    """Quantises x to uint8 over its own range. Returns the integers, the scale and the zero
    point."""

    def __call__(self, x: ArrayLike) -> tuple[Tensor, ...]:
        return self._results_of(node_of("DynamicQuantizeLinear", x))


def dynamic_quantize(x: ArrayLike) -> tuple[Tensor, ...]:
    """Quantises x to uint8 over its own range. Returns the integers, the scale and the zero
    point."""
    return DynamicQuantize()(x)


class MatMulInteger(Operator):
    """(a - a_zero_point) @ (b - b_zero_point), of 8-bit integers, in int32."""

    def __call__(
        self,
        a: ArrayLike,
        b: ArrayLike,
        a_zero_point: ArrayLike | None = None,
        b_zero_point: ArrayLike | None = None,
    ) -> Tensor:
        return self._result_of(
            node_of("MatMulInteger", a, b, a_zero_point, b_zero_point, own_dtype=[0, 1, 2, 3])
        )


def matmul_integer(
    a: ArrayLike,
    b: ArrayLike,
    a_zero_point: ArrayLike | None = None,
    b_zero_point: ArrayLike | None = None,
) -> Tensor:
    """(a - a_zero_point) @ (b - b_zero_point), of 8-bit integers, in int32."""
    return MatMulInteger()(a, b, a_zero_point, b_zero_point)
