"""The operators. Each row gives one's class, which can be pinned with shard(), and its function.

The names at the end of a row are the arguments that the class takes when it is made.
"""

from numpy.typing import ArrayLike as _ArrayLike

from partita.ops import _nodes, _windows
from partita.ops._arguments import REQUIRED as _NEEDED
from partita.ops._arguments import as_in_onnx as _onnx
from partita.ops._arguments import tensor_of as _tensor_of
from partita.ops._custom import Custom as Custom
from partita.ops._nodes import Reduction as _Reduction
from partita.ops._nodes import binary as _binary
from partita.ops._nodes import comparison as _comparison
from partita.ops._nodes import unary as _unary
from partita.ops._operator import Primitive as Primitive
from partita.ops._operator import define as _define
from partita.ops._operator import define_several as _several
from partita.ops._training import assign as assign
from partita.ops._training import assign_add as assign_add
from partita.ops._training import clip_by_global_norm as clip_by_global_norm
from partita.ops._training import depend as depend
from partita.ops._training import zeros_like as zeros_like

Abs, abs = _define("Abs", _unary("Abs"))
ACos, acos = _define("ACos", _unary("Acos"))
Acosh, acosh = _define("Acosh", _unary("Acosh"))
Asin, asin = _define("Asin", _unary("Asin"))
Asinh, asinh = _define("Asinh", _unary("Asinh"))
Atan, atan = _define("Atan", _unary("Atan"))
Atanh, atanh = _define("Atanh", _unary("Atanh"))
Ceil, ceil = _define("Ceil", _unary("Ceil"))
Cos, cos = _define("Cos", _unary("Cos"))
Cosh, cosh = _define("Cosh", _unary("Cosh"))
Erf, erf = _define("Erf", _unary("Erf"))
Erfc, erfc = _define("Erfc", _unary("Erfc"))
Exp, exp = _define("Exp", _unary("Exp"))
Expm1, expm1 = _define("Expm1", _unary("Expm1"))
Floor, floor = _define("Floor", _unary("Floor"))
Invert, invert = _define("Invert", _unary("BitwiseNot"))
IsInf, isinf = _define("IsInf", _unary("IsInf"))
IsNan, isnan = _define("IsNan", _unary("IsNaN"))
Log, log = _define("Log", _unary("Log"))
Log1p, log1p = _define("Log1p", _unary("Log1p"))
LogicalNot, logical_not = _define("LogicalNot", _unary("Not"))
Neg, neg = _define("Neg", _unary("Neg"))
PopulationCount, population_count = _define("PopulationCount", _unary("PopulationCount"))
Reciprocal, reciprocal = _define("Reciprocal", _unary("Reciprocal"))
Round, round = _define("Round", _unary("Round"))
Rsqrt, rsqrt = _define("Rsqrt", _unary("Rsqrt"))
Sign, sign = _define("Sign", _unary("Sign"))
Sin, sin = _define("Sin", _unary("Sin"))
Sinh, sinh = _define("Sinh", _unary("Sinh"))
Sqrt, sqrt = _define("Sqrt", _unary("Sqrt"))
Square, square = _define("Square", _unary("Square"))
Tan, tan = _define("Tan", _unary("Tan"))
Cast, cast = _define("Cast", _nodes.cast)
CastLike, cast_like = _define("CastLike", _onnx("CastLike", "#x #like"))

Add, add = _define("Add", _binary("Add"))
BiasAdd, bias_add = _define("BiasAdd", _binary("BiasAdd"))
BitwiseAnd, bitwise_and = _define("BitwiseAnd", _binary("BitwiseAnd"))
BitwiseOr, bitwise_or = _define("BitwiseOr", _binary("BitwiseOr"))
BitwiseXor, bitwise_xor = _define("BitwiseXor", _binary("BitwiseXor"))
Div, div = _define("Div", _binary("Div"))
FloorDiv, floor_div = _define("FloorDiv", _binary("FloorDiv"))
FloorMod, floor_mod = _define("FloorMod", _binary("FloorMod"))
LogicalAnd, logical_and = _define("LogicalAnd", _binary("And"))
LogicalOr, logical_or = _define("LogicalOr", _binary("Or"))
LogicalXor, logical_xor = _define("LogicalXor", _binary("Xor"))
Maximum, maximum = _define("Maximum", _binary("Max"))
Minimum, minimum = _define("Minimum", _binary("Min"))
Mul, mul = _define("Mul", _binary("Mul"))
Pow, pow = _define("Pow", _binary("Pow"))
Sub, sub = _define("Sub", _binary("Sub"))
Mod, fmod = _define("Mod", _binary("Mod", fmod=1))
LeftShift, bitwise_left_shift = _define("LeftShift", _binary("BitShift", direction="LEFT"))
RightShift, bitwise_right_shift = _define("RightShift", _binary("BitShift", direction="RIGHT"))
RealDiv, true_divide = _define("RealDiv", _nodes.true_divide)
Equal, equal = _define("Equal", _comparison("Equal"))
NotEqual, not_equal = _define("NotEqual", _comparison("NotEqual"))
Greater, greater = _define("Greater", _comparison("Greater"))
GreaterEqual, greater_equal = _define("GreaterEqual", _comparison("GreaterOrEqual"))
Less, less = _define("Less", _comparison("Less"))
LessEqual, less_equal = _define("LessEqual", _comparison("LessOrEqual"))
AddN, addn = _define("AddN", _nodes.variadic("Sum"))
MeanN, meann = _define("MeanN", _nodes.variadic("Mean"))
Select, select = _define("Select", _onnx("Where", "#cond x y"))
ClipByValue, clip_by_value = _define(
    "ClipByValue", _onnx("Clip", "x clip_value_min? clip_value_max?")
)

HSwish, hardswish = _define("HSwish", _unary("HardSwish"))
Mish, mish = _define("Mish", _unary("Mish"))
ReLU, relu = _define("ReLU", _unary("Relu"))
SeLU, selu = _define("SeLU", _unary("Selu"))
Sigmoid, sigmoid = _define("Sigmoid", _unary("Sigmoid"))
SiLU, silu = _define("SiLU", _unary("Swish"))
Softplus, softplus = _define("Softplus", _unary("Softplus"))
Softsign, softsign = _define("Softsign", _unary("Softsign"))
Tanh, tanh = _define("Tanh", _unary("Tanh"))
CeLU, celu = _define("CeLU", _onnx("Celu", "x", alpha=1.0), "alpha")
Elu, elu = _define("Elu", _onnx("Elu", "x", alpha=1.0), "alpha")
# As in MindSpore, the class approximates by tanh and the function is exact.
GeLU = _define("GeLU", _onnx("Gelu", "x", approximate="tanh"), "approximate")[0]
gelu = _define("GeLU", _onnx("Gelu", "x", approximate="none"))[1]
GeGLU, geglu = _define("GeGLU", _onnx("GeGLU", "gate x", approximate="none"), "approximate")
SwiGLU, swiglu = _define("SwiGLU", _onnx("SwiGLU", "gate x", alpha=1.0), "alpha")
HShrink, hardshrink = _define("HShrink", _onnx("Shrink", "x", lambd=0.5), "lambd")
HSigmoid, hardsigmoid = _define("HSigmoid", _unary("HardSigmoid", alpha=1 / 6))
LeakyReLU, leaky_relu = _define("LeakyReLU", _onnx("LeakyRelu", "x", alpha=0.2), "alpha")
PReLU, prelu = _define("PReLU", _nodes.prelu)
SoftShrink, softshrink = _define("SoftShrink", _nodes.softshrink, "lambd")
ThresholdedReLU, thresholded_relu = _define(
    "ThresholdedReLU", _onnx("ThresholdedRelu", "x", alpha=1.0), "alpha"
)

ReduceL1, reduce_l1 = _define("ReduceL1", _Reduction("ReduceL1"), "keep_dims")
ReduceL2, reduce_l2 = _define("ReduceL2", _Reduction("ReduceL2"), "keep_dims")
ReduceLogSum, reduce_log_sum = _define("ReduceLogSum", _Reduction("ReduceLogSum"), "keep_dims")
ReduceLogSumExp, reduce_log_sum_exp = _define(
    "ReduceLogSumExp", _Reduction("ReduceLogSumExp"), "keep_dims"
)
ReduceMax, reduce_max = _define("ReduceMax", _Reduction("ReduceMax"), "keep_dims")
ReduceMean, reduce_mean = _define("ReduceMean", _Reduction("ReduceMean"), "keep_dims")
ReduceMin, reduce_min = _define("ReduceMin", _Reduction("ReduceMin"), "keep_dims")
ReduceProd, reduce_prod = _define("ReduceProd", _Reduction("ReduceProd"), "keep_dims")
ReduceSum, reduce_sum = _define("ReduceSum", _Reduction("ReduceSum"), "keep_dims")
ReduceSumSquare, reduce_sum_square = _define(
    "ReduceSumSquare", _Reduction("ReduceSumSquare"), "keep_dims"
)
Argmax, argmax = _define("Argmax", _onnx("ArgMax", "x", axis=-1, keep_dims=False), "axis keep_dims")
Argmin, argmin = _define("Argmin", _onnx("ArgMin", "x", axis=-1, keep_dims=False), "axis keep_dims")
ArgMaxWithValue, argmax_with_value = _several(
    "ArgMaxWithValue", _onnx("ArgMaxWithValue", "x", axis=0, keep_dims=False), "axis keep_dims"
)
ArgMinWithValue, argmin_with_value = _several(
    "ArgMinWithValue", _onnx("ArgMinWithValue", "x", axis=0, keep_dims=False), "axis keep_dims"
)
CumSum, cumsum = _define(
    "CumSum",
    _onnx("CumSum", "x", axis=_NEEDED, exclusive=False, reverse=False),
    "exclusive reverse",
)
CumProd, cumprod = _define(
    "CumProd",
    _onnx("CumProd", "x", axis=_NEEDED, exclusive=False, reverse=False),
    "exclusive reverse",
)
TopK, topk = _several(
    "TopK", _onnx("TopK", "x", k=_NEEDED, axis=-1, largest=True, sorted=True), "sorted axis largest"
)

Softmax, softmax = _define("Softmax", _onnx("Softmax", "x", axis=-1), "axis")
LogSoftmax, log_softmax = _define("LogSoftmax", _onnx("LogSoftmax", "x", axis=-1), "axis")
Hardmax, hardmax = _define("Hardmax", _onnx("Hardmax", "x", axis=-1), "axis")
BatchNorm, batch_norm = _define(
    "BatchNorm", _onnx("BatchNormalization", "x scale bias mean variance", epsilon=1e-5), "epsilon"
)
GroupNorm, group_norm = _define(
    "GroupNorm",
    _onnx("GroupNormalization", "x scale bias", num_groups=_NEEDED, epsilon=1e-5),
    "num_groups epsilon",
)
InstanceNorm, instance_norm = _define(
    "InstanceNorm", _onnx("InstanceNormalization", "x scale bias", epsilon=1e-5), "epsilon"
)
LayerNorm, layer_norm = _define(
    "LayerNorm",
    _onnx("LayerNormalization", "x gamma beta?", {"num_outputs": 1}, axis=-1, epsilon=1e-5),
    "axis epsilon",
)
RmsNorm, rms_norm = _define(
    "RmsNorm", _onnx("RMSNormalization", "x gamma", axis=-1, epsilon=1e-6), "axis epsilon"
)
L2Normalize, l2_normalize = _define("L2Normalize", _onnx("LpNormalization", "x", axis=0), "axis")
LRN, lrn = _define(
    "LRN", _onnx("LRN", "x", size=_NEEDED, alpha=1e-4, beta=0.75, bias=1.0), "size ..."
)
MeanVarianceNorm, mean_variance_norm = _define(
    "MeanVarianceNorm", _onnx("MeanVarianceNormalization", "x", axes=(0, 2, 3)), "axes"
)
NLLLoss, nll_loss = _define(
    "NLLLoss",
    _onnx("NegativeLogLikelihoodLoss", "x #target weight?", ignore_index=-100, reduction="mean"),
    "ignore_index reduction",
)
CrossEntropy, cross_entropy = _define(
    "CrossEntropy",
    _onnx(
        "SoftmaxCrossEntropyLoss",
        "x #target weight?",
        {"num_outputs": 1},
        ignore_index=-100,
        reduction="mean",
    ),
    "ignore_index reduction",
)

BatchMatMul, bmm = _define("BatchMatMul", _nodes.batch_matmul, "transpose_a ...")
Gemm, gemm = _define("Gemm", _nodes.gemm, "alpha ...")
MatMul, matmul = _define("MatMul", _nodes.matmul, "transpose_a ...")
Einsum = _define("Einsum", _nodes.einsum_of_class, "equation")[0]
einsum = _define("Einsum", _nodes.einsum)[1]
Attention, attention = _define(
    "Attention",
    _onnx(
        "Attention",
        "query key value #mask?",
        {"num_outputs": 1},
        is_causal=False,
        scale=None,
        softcap=None,
        q_num_heads=None,
        kv_num_heads=None,
    ),
    "is_causal ...",
)
RotaryEmbedding, rotary_embedding = _define(
    "RotaryEmbedding",
    _onnx(
        "RotaryEmbedding",
        "x cos sin #positions?",
        interleaved=False,
        num_heads=None,
        rotary_embedding_dim=None,
    ),
    "interleaved ...",
)

Conv2D = _define("Conv2D", _windows.conv2d_of_class, "out_channel ...")[0]
conv2d = _define("Conv2D", _windows.convolution("Conv"))[1]
ConvTranspose2D, conv_transpose2d = _define(
    "ConvTranspose2D", _windows.convolution("ConvTranspose"), "stride ..."
)
AvgPool, avg_pool = _define("AvgPool", _windows.pooling("AveragePool"), "kernel_size ...")
MaxPool, max_pool = _define("MaxPool", _windows.pooling("MaxPool"), "kernel_size ...")
L2Pool, l2_pool = _define("L2Pool", _windows.pooling("LpPool"), "kernel_size ...")
GlobalAvgPool, global_avg_pool = _define("GlobalAvgPool", _unary("GlobalAveragePool"))
GlobalMaxPool, global_max_pool = _define("GlobalMaxPool", _unary("GlobalMaxPool"))
GlobalL2Pool, global_l2_pool = _define("GlobalL2Pool", _unary("GlobalLpPool"))
Resize, resize = _define(
    "Resize",
    _onnx(
        "Resize",
        "x",
        sizes=None,
        scales=None,
        axes=None,
        mode="nearest",
        coordinate_transformation_mode=None,
        nearest_mode=None,
        antialias=False,
    ),
    "sizes ...",
)

BroadcastTo, broadcast_to = _define("BroadcastTo", _nodes.broadcast_to, "shape")
CenterCropPad, center_crop_pad = _define(
    "CenterCropPad", _onnx("CenterCropPad", "x", shape=_NEEDED, axes=None), "shape axes"
)
Concat, concat = _define("Concat", _nodes.concat, "axis")
DepthToSpace, depth_to_space = _define(
    "DepthToSpace", _onnx("DepthToSpace", "x", blocksize=_NEEDED, mode="DCR"), "blocksize mode"
)
SpaceToDepth, space_to_depth = _define(
    "SpaceToDepth", _onnx("SpaceToDepth", "x", blocksize=_NEEDED), "blocksize"
)
ExpandDims, expand_dims = _define("ExpandDims", _nodes.expand_dims)
Flatten, flatten = _define("Flatten", _unary("Flatten"))
Identity, identity = _define("Identity", _unary("Identity"))
StopGradient, stop_gradient = _define("StopGradient", _unary("StopGradient"))
Pad = _define("Pad", _nodes.pad_of_class, "paddings")[0]
pad = _define("Pad", _nodes.pad)[1]
Reshape, reshape = _define("Reshape", _nodes.reshape)
Slice, slice = _define("Slice", _nodes.slice_of)
Split = _several("Split", _nodes.split_of_class, "axis output_num")[0]
split = _several("Split", _nodes.split)[1]
Squeeze, squeeze = _define("Squeeze", _nodes.squeeze, "axis")
StridedSlice, strided_slice = _define("StridedSlice", _nodes.strided_slice)
Tile, tile = _define("Tile", _nodes.tile)
Transpose, transpose = _define("Transpose", _nodes.transpose)
Tril, tril = _define("Tril", _onnx("Trilu", "x", {"upper": 0}, diagonal=0), "diagonal")
Triu, triu = _define("Triu", _onnx("Trilu", "x", diagonal=0), "diagonal")

Gather, gather = _define("Gather", _nodes.gather)
GatherD, gather_elements = _define("GatherD", _nodes.gather_elements)
GatherNd, gather_nd = _define(
    "GatherNd", _onnx("GatherND", "x #indices", batch_dims=0), "batch_dims"
)
OneHot, one_hot = _define("OneHot", _nodes.one_hot, "axis")
TensorScatterElements, tensor_scatter_elements = _define(
    "TensorScatterElements",
    _onnx("ScatterElements", "x #indices updates", axis=0, reduction="none"),
    "axis reduction",
)
TensorScatterUpdate, tensor_scatter_update = _define(
    "TensorScatterUpdate", _onnx("ScatterND", "x #indices updates")
)
TensorScatterAdd, tensor_scatter_add = _define(
    "TensorScatterAdd", _onnx("ScatterND", "x #indices updates", {"reduction": "add"})
)
TensorScatter, tensor_scatter = _define(
    "TensorScatter",
    _onnx("TensorScatter", "cache update #positions?", axis=-2, mode="linear"),
    "axis mode",
)

Fill, fill = _define("Fill", _nodes.fill)
Range, arange = _define("Range", _nodes.arange)
EyeLike, eye_like = _define(
    "EyeLike", _onnx("EyeLike", "x", diagonal=0, dtype=None), "diagonal dtype"
)
UniformReal, rand = _define(
    "UniformReal",
    _onnx("RandomUniform", "", shape=_NEEDED, low=0.0, high=1.0, seed=None, dtype=None),
    "seed dtype",
)
StandardNormal, randn = _define(
    "StandardNormal",
    _onnx("RandomNormal", "", shape=_NEEDED, mean=0.0, stddev=1.0, seed=None, dtype=None),
    "seed dtype",
)
RandLike, rand_like = _define(
    "RandLike", _onnx("RandomUniformLike", "x", seed=None, dtype=None), "seed dtype"
)
RandnLike, randn_like = _define(
    "RandnLike", _onnx("RandomNormalLike", "x", seed=None, dtype=None), "seed dtype"
)
Bernoulli, bernoulli = _define(
    "Bernoulli", _onnx("Bernoulli", "p", seed=None, dtype=None), "seed dtype"
)
Dropout = _several("Dropout", _nodes.dropout_of_class, "keep_prob seed")[0]
dropout = _define("Dropout", _nodes.dropout)[1]

Quantize, quantize = _define(
    "Quantize",
    _onnx("QuantizeLinear", "x scale #zero_point?", axis=1, block_size=None, output_dtype=None),
    "axis ...",
)
Dequantize, dequantize = _define(
    "Dequantize",
    _onnx("DequantizeLinear", "#x #scale #zero_point?", axis=1, block_size=None),
    "axis block_size",
)
DynamicQuantize, dynamic_quantize = _several("DynamicQuantize", _unary("DynamicQuantizeLinear"))
MatMulInteger, matmul_integer = _define(
    "MatMulInteger", _onnx("MatMulInteger", "#a #b #a_zero_point? #b_zero_point?")
)


def shape(x: _ArrayLike) -> tuple[int, ...]:
    """A tuple, since shapes are known while a graph is traced."""
    return _tensor_of(x).shape


class Shape:
    __doc__ = shape.__doc__
    __call__ = staticmethod(shape)


def size(x: _ArrayLike) -> int:
    """The number of elements."""
    return _tensor_of(x).size


class Size:
    __doc__ = size.__doc__
    __call__ = staticmethod(size)
