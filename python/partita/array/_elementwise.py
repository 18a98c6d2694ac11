"""Functions of each element. Beyond the standard, they promote dtypes as NumPy does."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from partita._types import ONNX_NUMBERS
from partita.array._apply import (
    BOOL,
    Like,
    apply,
    array_of,
    cast,
    chosen,
    filled,
    inexact,
    promoted,
    require,
)
from partita.array._array import Array, View

_Function = TypeVar("_Function", bound=Callable[..., Array])


class Unary(Protocol):
    def __call__(self, x: Like, /) -> Array: ...


class Binary(Protocol):
    def __call__(self, x1: Like, x2: Like, /) -> Array: ...


def _named(name: str, function: _Function) -> _Function:
    function.__name__ = function.__qualname__ = name
    return function


def _of_floats(name: str, op: str) -> Unary:
    def function(x: Like, /) -> Array:
        return apply(op, inexact(x))

    return _named(name, function)


def _rounding(name: str, op: str) -> Unary:
    def function(x: Like, /) -> Array:
        x = require(array_of(x), "biuf", name)
        return x.copy() if x.dtype.kind in "biu" else apply(op, x)

    return _named(name, function)


def _binary(name: str, op: str, kinds: str, of_bools: str = "", **attributes: Any) -> Binary:
    """Two bools go to the operator `of_bools`. If it takes no integers, those become floats."""

    def function(x1: Like, x2: Like, /) -> Array:
        a, b = promoted(x1, x2, inexact="i" not in kinds)
        if of_bools and a.dtype == BOOL:
            return apply(of_bools, a, b)
        return apply(op, require(a, kinds, name), b, **attributes)

    return _named(name, function)


def _comparable(x: Like, other: Like) -> Like:
    """A Python integer need not fit the other's dtype."""
    dtype: Any = getattr(other, "dtype", BOOL)
    if type(x) is not int or dtype.kind not in "iu":
        return x
    below, above = x < np.iinfo(dtype).min, x > np.iinfo(dtype).max
    return math.copysign(math.inf, x) if below or above else x


def _comparison(name: str, op: str, kinds: str = "biuf") -> Binary:
    def function(x1: Like, x2: Like, /) -> Array:
        a, b = promoted(_comparable(x1, x2), _comparable(x2, x1))
        dtype = np.dtype(np.uint8) if require(a, kinds, name).dtype == BOOL else a.dtype
        return apply(op, cast(a, dtype), cast(b, dtype))

    return _named(name, function)


def _logical(name: str, op: str) -> Binary:
    def function(x1: Like, x2: Like, /) -> Array:
        return apply(op, array_of(x1, BOOL), array_of(x2, BOOL))

    return _named(name, function)


acos = _of_floats("acos", "Acos")
acosh = _of_floats("acosh", "Acosh")
asin = _of_floats("asin", "Asin")
asinh = _of_floats("asinh", "Asinh")
atan = _of_floats("atan", "Atan")
atanh = _of_floats("atanh", "Atanh")
cos = _of_floats("cos", "Cos")
cosh = _of_floats("cosh", "Cosh")
exp = _of_floats("exp", "Exp")
expm1 = _of_floats("expm1", "Expm1")
log = _of_floats("log", "Log")
log1p = _of_floats("log1p", "Log1p")
log2 = _of_floats("log2", "Log2")
log10 = _of_floats("log10", "Log10")
sin = _of_floats("sin", "Sin")
sinh = _of_floats("sinh", "Sinh")
sqrt = _of_floats("sqrt", "Sqrt")
tan = _of_floats("tan", "Tan")
tanh = _of_floats("tanh", "Tanh")
ceil, floor = _rounding("ceil", "Ceil"), _rounding("floor", "Floor")
add = _binary("add", "Add", "iufc", "Or")
subtract = _binary("subtract", "Sub", "iufc")
multiply = _binary("multiply", "Mul", "iufc", "And")
divide = _binary("divide", "Div", "fc")
floor_divide = _binary("floor_divide", "FloorDiv", "iuf")
remainder = _binary("remainder", "FloorMod", "iuf")
_pow = _binary("pow", "Pow", "iufc")
maximum = _binary("maximum", "Max", "iuf", "Or")
minimum = _binary("minimum", "Min", "iuf", "And")
atan2 = _binary("atan2", "Atan2", "f")
copysign = _binary("copysign", "CopySign", "f")
hypot = _binary("hypot", "Hypot", "f")
nextafter = _binary("nextafter", "NextAfter", "f")
bitwise_and = _binary("bitwise_and", "BitwiseAnd", "iu", "And")
bitwise_or = _binary("bitwise_or", "BitwiseOr", "iu", "Or")
bitwise_xor = _binary("bitwise_xor", "BitwiseXor", "iu", "Xor")
bitwise_left_shift = _binary("bitwise_left_shift", "BitShift", "iu", direction="LEFT")
bitwise_right_shift = _binary("bitwise_right_shift", "BitShift", "iu", direction="RIGHT")
equal = _comparison("equal", "Equal", "biufc")
not_equal = _comparison("not_equal", "NotEqual", "biufc")
less, less_equal = _comparison("less", "Less"), _comparison("less_equal", "LessOrEqual")
greater = _comparison("greater", "Greater")
greater_equal = _comparison("greater_equal", "GreaterOrEqual")
logical_and, logical_or = _logical("logical_and", "And"), _logical("logical_or", "Or")
logical_xor = _logical("logical_xor", "Xor")


def logical_not(x: Like, /) -> Array:
    return apply("Not", array_of(x, BOOL))


def bitwise_invert(x: Like, /) -> Array:
    x = require(array_of(x), "biu", "bitwise_invert")
    return apply("Not" if x.dtype == BOOL else "BitwiseNot", x)


def abs(x: Like, /) -> Array:
    x = array_of(x)
    return x.copy() if x.dtype == BOOL else apply("Abs", x)


def negative(x: Like, /) -> Array:
    return apply("Neg", require(array_of(x), "iufc", "negative"))


def positive(x: Like, /) -> Array:
    return require(array_of(x), "iufc", "positive").copy()


def square(x: Like, /) -> Array:
    x = array_of(x)
    return multiply(x, x)


def reciprocal(x: Like, /) -> Array:
    return divide(1, x)


def pow(x1: Like, x2: Like, /) -> Array:
    result = _pow(x1, x2)
    if result.dtype.kind == "i" and isinstance(x2, int | np.integer) and x2 < 0:
        raise ValueError(f"integers have no power of {x2}; convert them to floats")
    return result


def real(x: Like, /) -> Array:
    whole = array_of(x)
    if whole.dtype.kind != "c":
        return whole
    view = View(whole, partial(apply, "Real"), lambda base, new: apply("Complex", new, imag(base)))
    return view.taken()


def imag(x: Like, /) -> Array:
    x = array_of(x)
    if x.dtype.kind != "c":
        return filled(0, x.dtype, x.shape)
    view = View(x, partial(apply, "Imag"), lambda base, new: apply("Complex", real(base), new))
    return view.taken()


def conj(x: Like, /) -> Array:
    x = array_of(x)
    return apply("Conj", x) if x.dtype.kind == "c" else x.copy()


def round(x: Like, /, decimals: int = 0) -> Array:
    x = array_of(x)
    if decimals < 0:
        return cast(round(x / 10.0**-decimals) * 10.0**-decimals, x.dtype)
    if decimals and x.dtype.kind not in "biu":
        return round(x * 10.0**decimals) / 10.0**decimals
    if x.dtype.kind == "c":
        return apply("Complex", round(real(x)), round(imag(x)))
    return x.copy() if x.dtype.kind in "biu" else apply("Round", x)


def trunc(x: Like, /) -> Array:
    x = require(array_of(x), "biuf", "trunc")
    return x.copy() if x.dtype.kind in "biu" else copysign(floor(abs(x)), x)


def sign(x: Like, /) -> Array:
    x = require(array_of(x), "iufc", "sign")
    if x.dtype.kind != "c":
        return apply("Sign", x)
    size = chosen(x == 0, 1, abs(x))
    return apply("Complex", real(x) / size, imag(x) / size)


def signbit(x: Like, /) -> Array:
    x = require(inexact(x), "f", "signbit")
    return apply("BitCast", x, to=ONNX_NUMBERS[np.dtype(f"i{x.dtype.itemsize}")]) < 0


def isfinite(x: Like, /) -> Array:
    return apply("IsFinite", array_of(x))


def isnan(x: Like, /) -> Array:
    x = array_of(x)
    return not_equal(x, x)


def isinf(x: Like, /) -> Array:
    x = inexact(x)
    return isinf(real(x)) | isinf(imag(x)) if x.dtype.kind == "c" else abs(x) == math.inf


def logaddexp(x1: Like, x2: Like, /) -> Array:
    a, b = promoted(x1, x2, inexact=True)
    larger = require(a, "f", "logaddexp") > b
    high, low = chosen(larger, a, b), chosen(larger, b, a)
    return high + log1p(exp(chosen(isinf(high) & (a == b), 0, low - high)))


def clip(x: Like, /, min: Like = None, max: Like = None) -> Array:
    result = x = require(array_of(x), "iuf", "clip")
    for bound, extreme in ((min, maximum), (max, minimum)):
        if type(bound) is int and x.dtype.kind in "iu":
            limits = np.iinfo(x.dtype)
            bound = sorted([limits.min, bound, limits.max])[1]
        result = result if bound is None else extreme(result, bound)
    # As in NumPy, integers with a fraction for a bound give floats.
    widens = x.dtype.kind != "f" and result.dtype.kind == "f"
    return (result if widens else cast(result, x.dtype)).copy()


def where(condition: Like, x1: Like, x2: Like, /) -> Array:
    return chosen(array_of(condition, BOOL), x1, x2)
