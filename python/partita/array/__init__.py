"""Arrays that are cut over the ranks, with the names of the Python array API standard.

Outside a graph, operations are recorded, to be planned and fused together when a value is needed.
"""

# ruff: noqa: I001
from math import e, inf, nan, pi

from partita.array import fft, linalg, random
from partita.array._array import VERSIONS as _VERSIONS
from partita.array._array import Array
from partita.array._creation import (
    arange, asarray, empty, empty_like, eye, from_dlpack, full, full_like, linspace, meshgrid, ones,
    ones_like, tril, triu, zeros, zeros_like,
)  # fmt: skip
from partita.array._distributions import histogram, median, nanmean, nansum, percentile, quantile
from partita.array._dtypes import (
    __array_namespace_info__, astype, can_cast, finfo, iinfo, isdtype, result_type,
)  # fmt: skip
from partita.array._elementwise import (
    abs, acos, acosh, add, asin, asinh, atan, atan2, atanh, bitwise_and, bitwise_invert,
    bitwise_left_shift, bitwise_or, bitwise_right_shift, bitwise_xor, ceil, clip, conj, copysign,
    cos, cosh, divide, equal, exp, expm1, floor, floor_divide, greater, greater_equal, hypot, imag,
    isfinite, isinf, isnan, less, less_equal, log, log1p, log2, log10, logaddexp, logical_and,
    logical_not, logical_or, logical_xor, maximum, minimum, multiply, negative, nextafter,
    not_equal, positive, pow, real, reciprocal, remainder, round, sign, signbit, sin, sinh, sqrt,
    square, subtract, tan, tanh, trunc, where,
)  # fmt: skip
from partita.array._indexing import take, take_along_axis
from partita.array._manipulation import (
    broadcast_arrays, broadcast_shapes, broadcast_to, concat, expand_dims, flip, matrix_transpose,
    moveaxis, pad, permute_dims, repeat, reshape, roll, squeeze, stack, tile, unstack,
)  # fmt: skip
from partita.array._numpy_names import (
    absolute, allclose, amax, amin, angle, arccos, arccosh, arcsin, arcsinh, arctan, arctan2,
    arctanh, array, array_equal, column_stack, concatenate, conjugate, copy, cumprod, cumsum, diag,
    dot, flatnonzero, hstack, identity, isclose, mod, nan_to_num, power, ravel, swapaxes, transpose,
    unique, vdot, vstack,
)  # fmt: skip
from partita.array._products import einsum, matmul, tensordot, vecdot
from partita.array._sorting import (
    argsort, isin, nonzero, searchsorted, sort, unique_all, unique_counts, unique_inverse,
    unique_values,
)  # fmt: skip
from partita.array._statistics import (
    all, any, argmax, argmin, bincount, count_nonzero, cumulative_prod, cumulative_sum, diff, max,
    mean, min, prod, std, sum, var,
)  # fmt: skip
from partita.array.linalg import outer
from partita.dtype import (
    complex64, complex128, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32,
    uint64,
)  # fmt: skip
from partita.dtype import bool_ as bool

__array_api_version__ = _VERSIONS[-1]
newaxis = None
ndarray = Array

__all__ = [
    "Array", "__array_namespace_info__", "abs", "absolute", "acos", "acosh", "add", "all",
    "allclose", "amax", "amin", "angle", "any", "arange", "arccos", "arccosh", "arcsin", "arcsinh",
    "arctan", "arctan2", "arctanh", "argmax", "argmin", "argsort", "array", "array_equal",
    "asarray", "asin", "asinh", "astype", "atan", "atan2", "atanh", "bincount", "bitwise_and",
    "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "bool", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "can_cast", "ceil", "clip",
    "column_stack", "complex64", "complex128", "concat", "concatenate", "conj", "conjugate", "copy",
    "copysign", "cos", "cosh", "count_nonzero", "cumprod", "cumsum", "cumulative_prod",
    "cumulative_sum", "diag", "diff", "divide", "dot", "e", "einsum", "empty", "empty_like",
    "equal", "exp", "expand_dims", "expm1", "eye", "fft", "finfo", "flatnonzero", "flip", "float32",
    "float64", "floor", "floor_divide", "from_dlpack", "full", "full_like", "greater",
    "greater_equal", "histogram", "hstack", "hypot", "identity", "iinfo", "imag", "inf", "int8",
    "int16", "int32", "int64", "isclose", "isdtype", "isfinite", "isin", "isinf", "isnan", "less",
    "less_equal", "linalg", "linspace", "log", "log1p", "log2", "log10", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "matmul", "matrix_transpose", "max", "maximum",
    "mean", "median", "meshgrid", "min", "minimum", "mod", "moveaxis", "multiply", "nan",
    "nan_to_num", "nanmean", "nansum", "ndarray", "negative", "newaxis", "nextafter", "nonzero",
    "not_equal", "ones", "ones_like", "outer", "pad", "percentile", "permute_dims", "pi",
    "positive", "pow", "power", "prod", "quantile", "random", "ravel", "real", "reciprocal",
    "remainder", "repeat", "reshape", "result_type", "roll", "round", "searchsorted", "sign",
    "signbit", "sin", "sinh", "sort", "sqrt", "square", "squeeze", "stack", "std", "subtract",
    "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh", "tensordot", "tile", "transpose",
    "tril", "triu", "trunc", "uint8", "uint16", "uint32", "uint64", "unique", "unique_all",
    "unique_counts", "unique_inverse", "unique_values", "unstack", "var", "vdot", "vecdot",
    "vstack", "where", "zeros", "zeros_like",
]  # fmt: skip
