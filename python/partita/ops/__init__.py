"""The operators. Each row gives one's class, which can be pinned with shard(), and its function.

The names at the end of a row are the arguments that the class takes when it is made.
"""

from numpy.typing import ArrayLike as _ArrayLike

from partita.ops import _nodes
from partita.ops._custom import Custom as Custom
from partita.ops._nodes import Reduction as _Reduction
from partita.ops._nodes import binary as _binary
from partita.ops._nodes import unary as _unary
from partita.ops._operator import Primitive as Primitive
from partita.ops._operator import define as _define

Abs, abs = _define("Abs", _unary("Abs"))
Add, add = _define("Add", _binary("Add"))
BitwiseAnd, bitwise_and = _define("BitwiseAnd", _binary("BitwiseAnd"))
BitwiseOr, bitwise_or = _define("BitwiseOr", _binary("BitwiseOr"))
BitwiseXor, bitwise_xor = _define("BitwiseXor", _binary("BitwiseXor"))
Cast, cast = _define("Cast", _nodes.cast)
Div, div = _define("Div", _binary("Div"))
Equal, equal = _define("Equal", _binary("Equal"))
Erf, erf = _define("Erf", _unary("Erf"))
Exp, exp = _define("Exp", _unary("Exp"))
FloorDiv, floor_div = _define("FloorDiv", _binary("FloorDiv"))
FloorMod, floor_mod = _define("FloorMod", _binary("FloorMod"))
Greater, greater = _define("Greater", _binary("Greater"))
GreaterEqual, greater_equal = _define("GreaterEqual", _binary("GreaterOrEqual"))
Invert, invert = _define("Invert", _unary("BitwiseNot"))
Less, less = _define("Less", _binary("Less"))
LessEqual, less_equal = _define("LessEqual", _binary("LessOrEqual"))
LogicalAnd, logical_and = _define("LogicalAnd", _binary("And"))
LogicalNot, logical_not = _define("LogicalNot", _unary("Not"))
LogicalOr, logical_or = _define("LogicalOr", _binary("Or"))
LogicalXor, logical_xor = _define("LogicalXor", _binary("Xor"))
Mul, mul = _define("Mul", _binary("Mul"))
Neg, neg = _define("Neg", _unary("Neg"))
PopulationCount, population_count = _define("PopulationCount", _unary("PopulationCount"))
Pow, pow = _define("Pow", _binary("Pow"))
RealDiv, true_divide = _define("RealDiv", _nodes.true_divide)
ReLU, relu = _define("ReLU", _unary("Relu"))
Sqrt, sqrt = _define("Sqrt", _unary("Sqrt"))
Sub, sub = _define("Sub", _binary("Sub"))

ReduceMax, reduce_max = _define("ReduceMax", _Reduction("ReduceMax"), "keep_dims")
ReduceMean, reduce_mean = _define("ReduceMean", _Reduction("ReduceMean"), "keep_dims")
ReduceMin, reduce_min = _define("ReduceMin", _Reduction("ReduceMin"), "keep_dims")
ReduceProd, reduce_prod = _define("ReduceProd", _Reduction("ReduceProd"), "keep_dims")
ReduceSum, reduce_sum = _define("ReduceSum", _Reduction("ReduceSum"), "keep_dims")
Softmax, softmax = _define("Softmax", _nodes.softmax, "axis")

BatchMatMul, bmm = _define("BatchMatMul", _binary("MatMul"))
Gemm, gemm = _define("Gemm", _nodes.gemm, "alpha", "beta", "transpose_a", "transpose_b")
MatMul, matmul = _define("MatMul", _nodes.matmul, "transpose_a", "transpose_b")

Concat, concat = _define("Concat", _nodes.concat, "axis")
ExpandDims, expand_dims = _define("ExpandDims", _nodes.expand_dims)
Gather, gather = _define("Gather", _nodes.gather)
Identity, identity = _define("Identity", _unary("Identity"))
Reshape, reshape = _define("Reshape", _nodes.reshape)
Slice, slice = _define("Slice", _nodes.slice_of)
Squeeze, squeeze = _define("Squeeze", _nodes.squeeze, "axis")
StridedSlice, strided_slice = _define("StridedSlice", _nodes.strided_slice)
Transpose, transpose = _define("Transpose", _nodes.transpose)


def shape(x: _ArrayLike) -> tuple[int, ...]:
    """A tuple, since shapes are known while a graph is traced."""
    return _nodes.tensor_of(x).shape


class Shape:
    __doc__ = shape.__doc__
    __call__ = staticmethod(shape)
