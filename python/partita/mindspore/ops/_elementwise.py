"""Operators on each element."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from partita import Tensor, ops
from partita.mindspore.ops._define import as_in_partita, operator, publish
from partita.ops._operator import as_tensor


def _truncated(x: Tensor) -> Tensor:
    return x if x.dtype.kind in "iu" else ops.sign(x) * ops.floor(abs(x))


def _zero_where_zero(decides: Any, function: Callable[[Any], Tensor], operand: Any) -> Tensor:
    """function(operand), with a harmless operand where the result is zero, for the gradient's
    sake."""
    is_zero = ops.equal(decides, 0)
    return ops.select(is_zero, 0, function(ops.select(is_zero, 1, operand)))


def _inverse_erf(x: Tensor) -> Tensor:
    """Winitzki's approximation (2008), which two steps of Newton's method finish."""
    size = abs(x)
    log = ops.log1p(-size * size)
    middle = 2 / (math.pi * 0.147) + log / 2
    y = ops.stop_gradient(ops.sqrt(ops.sqrt(middle * middle - log / 0.147) - middle))
    for _ in range(2):
        missing = ops.select(size < 0.5, size - ops.erf(y), ops.erfc(y) - (1 - size))
        y = y + missing * ops.exp(y * y) * (math.sqrt(math.pi) / 2)
    return ops.select(size == 1, math.inf, y) * ops.sign(x)


def _scaled_bessel(order: int, x: Tensor) -> Tensor:
    """exp(-|x|) times the modified Bessel function of the order 0 or 1: by its power series near 0,
    and by its asymptotic series from where that is as exact as the dtype."""
    border = 18 if x.dtype == np.float64 else 9
    size = abs(x).astype(np.promote_types(x.dtype, np.float32))
    near, far = ops.minimum(size, border), ops.maximum(size, border)
    quarter_square, inverse = near * near / 4, 1 / far
    series: Any = 1
    tail: Any = 1
    for k in range(2 * border, 0, -1):
        series = 1 + series * quarter_square / (k * (k + order))
        tail = 1 + tail * inverse * (((2 * k - 1) ** 2 - 4 * order) / (8 * k))
    if order:
        series, tail = series * ops.clip_by_value(x, -border, border) / 2, tail * ops.sign(x)
    result = ops.select(size < border, series * ops.exp(-near), tail * ops.rsqrt(2 * math.pi * far))
    return result.astype(x.dtype)


@operator
def FastGeLU(x: Tensor) -> Tensor:
    return x * ops.sigmoid(1.702 * x)


@operator
def ReLU6(x: Tensor) -> Tensor:
    return ops.select(x > 6, 6, ops.relu(x))


@operator
def ApproximateEqual(x: Tensor, y: Tensor, *, tolerance: float = 1e-5) -> Tensor:
    return abs(x - y) < tolerance


_WRITTEN: dict[str, Callable[..., Any]] = {
    "BesselI0e": lambda x: _scaled_bessel(0, x),
    "BesselI1e": lambda x: _scaled_bessel(1, x),
    "DivNoNan": lambda x, y: _zero_where_zero(y, lambda safe: x / safe, y),
    "Erfinv": _inverse_erf,
    "Lerp": lambda start, end, weight: start + (end - start) * weight,
    "MaskedFill": lambda x, mask, value: ops.select(mask, as_tensor(value).astype(x.dtype), x),
    "MulNoNan": lambda x, y: _zero_where_zero(y, lambda safe: safe * y, x),
    "OnesLike": lambda x: ops.fill(x.dtype, x.shape, 1),
    "SigmoidCrossEntropyWithLogits": lambda x, labels: ops.softplus(x) - x * labels,
    "SquaredDifference": lambda x, y: ops.square(ops.sub(x, y)),
    "TruncateDiv": lambda x, y: _truncated(ops.div(x, y)),
    "Xdivy": lambda x, y: _zero_where_zero(x, lambda safe: x / safe, y),
    "Xlogy": lambda x, y: _zero_where_zero(x, lambda safe: x * ops.log(safe), y),
    "ZerosLike": lambda x: ops.zeros_like(x),
}


class Div(ops.RealDiv):
    """Integers give float32."""

    def __call__(self, x: Any, y: Any) -> Tensor:
        are_whole = all(
            np.dtype(getattr(each, "dtype", type(each))).kind in "biu" for each in (x, y)
        )
        operands = (ops.cast(each, np.float32) if are_whole else each for each in (x, y))
        return super().__call__(*operands)


class GeLU(ops.GeLU):
    def __init__(self) -> None:
        super().__init__()


def _of_one(function: Callable[[Any], Tensor]) -> Callable[[Any], Tensor]:
    return lambda input: function(input)


def _of_two(function: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Tensor]:
    return lambda input, other: function(input, other)


_OF_ONE = """abs acos asin atan ceil cos cosh erf erfc exp expm1 floor hardsigmoid hardswish
    isfinite isinf isnan log log1p logical_not neg reciprocal rsqrt sigmoid sign silu sin sinh
    square tan tanh"""
_OF_TWO = """add atan2 equal fmod greater greater_equal less less_equal logical_and logical_or
    maximum minimum mul not_equal sub"""

publish(
    __name__,
    **as_in_partita("""ACos Abs Add AddN Asin Atan Atan2 Cast Ceil Cos Cosh Elu Equal Erf Erfc Exp
        Expm1 Floor FloorDiv FloorMod Greater GreaterEqual HSigmoid HSwish IsFinite IsInf IsNan Less
        LessEqual Log Log1p LogicalAnd LogicalNot LogicalOr Maximum Minimum Mish Mod Mul Neg
        NotEqual PReLU Pow ReLU Reciprocal Round Rsqrt SeLU Select Sigmoid Sign Sin Sinh Softplus
        Softsign Sqrt Square Sub Tan Tanh clip_by_value floor_div floor_mod sqrt"""),
    **as_in_partita("""Acosh Asinh Atanh BitwiseAnd BitwiseOr BitwiseXor CeLU HShrink Invert
        LogicalXor SoftShrink StopGradient"""),
    **{name: operator(function, name) for name, function in _WRITTEN.items()},
    **{name: _of_one(function) for name, function in as_in_partita(_OF_ONE).items()},
    **{name: _of_two(function) for name, function in as_in_partita(_OF_TWO).items()},
    Gelu=GeLU,
    Inv=ops.Reciprocal,
    RealDiv=ops.Div,
    Rint=ops.Round,
    TensorAdd=ops.Add,
    TruncateMod=ops.Mod,
    tensor_add=_of_two(ops.add),
    tensor_div=_of_two(ops.div),
    tensor_mul=_of_two(ops.mul),
    tensor_sub=_of_two(ops.sub),
)
