"""Functions of each element."""

from numpy.typing import ArrayLike

from partita._tensor import Tensor
from partita.ops._operator import Binary, Unary

__all__ = [
    "ACos", "Abs", "Acosh", "Asin", "Asinh", "Atan", "Atan2", "Atanh", "Ceil", "Cos", "Cosh", "Erf",
    "Erfc", "Exp", "Expm1", "Floor", "IsFinite", "IsInf", "IsNan", "Log", "Log1p", "Neg",
    "Reciprocal", "Round", "Rsqrt", "Sign", "Sin", "Sinh", "Sqrt", "Square", "Tan", "abs", "acos",
    "acosh", "asin", "asinh", "atan", "atan2", "atanh", "ceil", "cos", "cosh", "erf", "erfc", "exp",
    "expm1", "floor", "isfinite", "isinf", "isnan", "log", "log1p", "neg", "reciprocal", "round",
    "rsqrt", "sign", "sin", "sinh", "sqrt", "square", "tan",
]  # fmt: skip


class Abs(Unary):
    """The absolute value of each element."""

    _library_op = "Abs"


def abs(x: ArrayLike) -> Tensor:
    """The absolute value of each element."""
    return Abs()(x)


class Neg(Unary):
    """The negative of each element."""

    _library_op = "Neg"


def neg(x: ArrayLike) -> Tensor:
    """The negative of each element."""
    return Neg()(x)


class Sign(Unary):
    """-1, 0 or 1, by the sign of each element."""

    _library_op = "Sign"


def sign(x: ArrayLike) -> Tensor:
    """-1, 0 or 1, by the sign of each element."""
    return Sign()(x)


class Ceil(Unary):
    """Rounds each element up."""

    _library_op = "Ceil"


def ceil(x: ArrayLike) -> Tensor:
    """Rounds each element up."""
    return Ceil()(x)


class Floor(Unary):
    """Rounds each element down."""

    _library_op = "Floor"


def floor(x: ArrayLike) -> Tensor:
    """Rounds each element down."""
    return Floor()(x)


class Round(Unary):
    """Rounds each element to the nearest whole number, and a tie to the even one."""

    _library_op = "Round"


def round(x: ArrayLike) -> Tensor:
    """Rounds each element to the nearest whole number, and a tie to the even one."""
    return Round()(x)


class Reciprocal(Unary):
    """1 / x, for each element."""

    _library_op = "Reciprocal"


def reciprocal(x: ArrayLike) -> Tensor:
    """1 / x, for each element."""
    return Reciprocal()(x)


class Square(Unary):
    """The square of each element."""

    _library_op = "Square"


def square(x: ArrayLike) -> Tensor:
    """The square of each element."""
    return Square()(x)


class Sqrt(Unary):
    """The square root of each element."""

    _library_op = "Sqrt"


def sqrt(x: ArrayLike) -> Tensor:
    """The square root of each element."""
    return Sqrt()(x)


class Rsqrt(Unary):
    """1 / sqrt(x), for each element."""

    _library_op = "Rsqrt"


def rsqrt(x: ArrayLike) -> Tensor:
    """1 / sqrt(x), for each element."""
    return Rsqrt()(x)


class Exp(Unary):
    """e to the power of each element."""

    _library_op = "Exp"


def exp(x: ArrayLike) -> Tensor:
    """e to the power of each element."""
    return Exp()(x)


class Expm1(Unary):
    """exp(x) - 1, which keeps its precision where x is near 0."""

    _library_op = "Expm1"


def expm1(x: ArrayLike) -> Tensor:
    """exp(x) - 1, which keeps its precision where x is near 0."""
    return Expm1()(x)


class Log(Unary):
    """The natural logarithm of each element."""

    _library_op = "Log"


def log(x: ArrayLike) -> Tensor:
    """The natural logarithm of each element."""
    return Log()(x)


class Log1p(Unary):
    """log(1 + x), which keeps its precision where x is near 0."""

    _library_op = "Log1p"


def log1p(x: ArrayLike) -> Tensor:
    """log(1 + x), which keeps its precision where x is near 0."""
    return Log1p()(x)


class Erf(Unary):
    """The error function of each element."""

    _library_op = "Erf"


def erf(x: ArrayLike) -> Tensor:
    """The error function of each element."""
    return Erf()(x)


class Erfc(Unary):
    """1 - erf(x), which keeps its precision where x is large."""

    _library_op = "Erfc"


def erfc(x: ArrayLike) -> Tensor:
    """1 - erf(x), which keeps its precision where x is large."""
    return Erfc()(x)


class Sin(Unary):
    """The sine of each element, in radians."""

    _library_op = "Sin"


def sin(x: ArrayLike) -> Tensor:
    """The sine of each element, in radians."""
    return Sin()(x)


class Cos(Unary):
    """The cosine of each element, in radians."""

    _library_op = "Cos"


def cos(x: ArrayLike) -> Tensor:
    """The cosine of each element, in radians."""
    return Cos()(x)


class Tan(Unary):
    """The tangent of each element, in radians."""

    _library_op = "Tan"


def tan(x: ArrayLike) -> Tensor:
    """The tangent of each element, in radians."""
    return Tan()(x)


class Asin(Unary):
    """The inverse sine of each element, from -pi/2 to pi/2."""

    _library_op = "Asin"


def asin(x: ArrayLike) -> Tensor:
    """The inverse sine of each element, from -pi/2 to pi/2."""
    return Asin()(x)


class ACos(Unary):
    """The inverse cosine of each element, from 0 to pi."""

    _library_op = "Acos"


def acos(x: ArrayLike) -> Tensor:
    """The inverse cosine of each element, from 0 to pi."""
    return ACos()(x)


class Atan(Unary):
    """The inverse tangent of each element, from -pi/2 to pi/2."""

    _library_op = "Atan"


def atan(x: ArrayLike) -> Tensor:
    """The inverse tangent of each element, from -pi/2 to pi/2."""
    return Atan()(x)


class Atan2(Binary):
    """atan(x / y), from -pi to pi, in the quadrant that their signs give."""

    _library_op = "Atan2"


def atan2(x: ArrayLike, y: ArrayLike) -> Tensor:
    """atan(x / y), from -pi to pi, in the quadrant that their signs give."""
    return Atan2()(x, y)


class Sinh(Unary):
    """The hyperbolic sine of each element."""

    _library_op = "Sinh"


def sinh(x: ArrayLike) -> Tensor:
    """The hyperbolic sine of each element."""
    return Sinh()(x)


class Cosh(Unary):
    """The hyperbolic cosine of each element."""

    _library_op = "Cosh"


def cosh(x: ArrayLike) -> Tensor:
    """The hyperbolic cosine of each element."""
    return Cosh()(x)


class Asinh(Unary):
    """The inverse hyperbolic sine of each element."""

    _library_op = "Asinh"


def asinh(x: ArrayLike) -> Tensor:
    """The inverse hyperbolic sine of each element."""
    return Asinh()(x)


class Acosh(Unary):
    """The inverse hyperbolic cosine of each element."""

    _library_op = "Acosh"


def acosh(x: ArrayLike) -> Tensor:
    """The inverse hyperbolic cosine of each element."""
    return Acosh()(x)


class Atanh(Unary):
    """The inverse hyperbolic tangent of each element."""

    _library_op = "Atanh"


def atanh(x: ArrayLike) -> Tensor:
    """The inverse hyperbolic tangent of each element."""
    return Atanh()(x)


class IsFinite(Unary):
    """Whether each element is neither infinite nor NaN."""

    _library_op = "IsFinite"


def isfinite(x: ArrayLike) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
    return IsFinite()(x)


class IsInf(Unary):
    """Whether each element is infinite."""

    _library_op = "IsInf"


def isinf(x: ArrayLike) -> Tensor:
    """Whether each element is infinite."""
    return IsInf()(x)


class IsNan(Unary):
    """Whether each element is NaN."""

    _library_op = "IsNaN"


def isnan(x: ArrayLike) -> Tensor:
    """Whether each element is NaN."""
    return IsNan()(x)
