"""For each operator: its class, the class's settings, its function, arguments, and the result.

Where the function takes other arguments than the class, a call of it stands for its name.
"""

import math

import numpy as np
import partita as pt
import torch
from arrays import distinct
from partita import ops
from torch.nn import functional

x, y = distinct((5, 6)), distinct((5, 6), seed=1) + np.float32(0.01)
i, j = distinct((5, 6), np.int16) * 999, distinct((5, 6), np.int16, 1) * 2 + 1
p, q = x > 0, y > 0
small, big = x / 2.5, np.abs(x) + 1
special = np.float32([1, np.nan, np.inf, -np.inf])
cube, image, filters = distinct((3, 1, 5, 1)), distinct((2, 4, 6, 8)), distinct((4, 2, 3, 3))
gain, shift, labels = y[0, :4], y[1, :4], np.array([5, 0, -100, 2, 2])
places = np.argsort(y, 1)[:, :3]
codes = (j + 40).astype(np.uint8)
half = np.float32(0.5)


def by_torch(name, *args, **settings):
    function = getattr(functional, name, None) or getattr(torch, name)
    args = [torch.tensor(a) if isinstance(a, np.ndarray) else a for a in args]
    result = function(*args, **settings)
    return tuple(r.numpy() for r in result) if isinstance(result, tuple) else result.numpy()


def changed(array, key, values):
    result = array.copy()
    result[key] = values
    return result


def as_in_numpy(args, names):
    """Rows for "Class:function" or "Class:function:numpys_function"."""
    rows = [name.split(":") for name in names.split()]
    return [(row[0], {}, row[1], args, getattr(np, row[-1])(*args)) for row in rows]


def as_in_torch(args, names):
    rows = [name.split(":") for name in names.split()]
    return [(kind, {}, function, args, by_torch(function, *args)) for kind, function in rows]


ELEMENTWISE = [
    *as_in_numpy((x,), """Abs:abs Asinh:asinh Atan:atan Ceil:ceil Cos:cos Cosh:cosh Exp:exp
        Expm1:expm1 Floor:floor Neg:neg:negative Round:round Sign:sign Sin:sin Sinh:sinh
        Square:square Tanh:tanh Identity:identity:copy StopGradient:stop_gradient:copy"""),
    *as_in_numpy((small,), "ACos:acos Asin:asin Atanh:atanh Log1p:log1p Tan:tan"),
    *as_in_numpy((big,), "Acosh:acosh Log:log Reciprocal:reciprocal Sqrt:sqrt"),
    *as_in_numpy((special,), "IsInf:isinf IsNan:isnan IsFinite:isfinite"),
    *as_in_numpy((x, y), "Atan2:atan2"),
    *as_in_numpy((x, y), """Add:add Sub:sub:subtract Mul:mul:multiply Maximum:maximum Mod:fmod
        Minimum:minimum Greater:greater Less:less"""),
    *as_in_numpy((i, j), """BitwiseAnd:bitwise_and BitwiseOr:bitwise_or BitwiseXor:bitwise_xor
        FloorDiv:floor_div:floor_divide FloorMod:floor_mod:mod RealDiv:true_divide"""),
    *as_in_numpy((i, 0), "GreaterEqual:greater_equal LessEqual:less_equal"),
    *as_in_numpy((i, j % 9), "LeftShift:bitwise_left_shift RightShift:bitwise_right_shift"),
    *as_in_numpy((p, q), """Equal:equal NotEqual:not_equal LogicalAnd:logical_and
        LogicalOr:logical_or LogicalXor:logical_xor"""),
    *as_in_numpy((i,), "Invert:invert"),
    *as_in_numpy((p,), "LogicalNot:logical_not"),
    *as_in_numpy((x, 3), "Pow:pow"),
    *as_in_numpy((p, x, 2), "Select:select:where"),
    *as_in_numpy((x, None, 0.5), "ClipByValue:clip_by_value:clip"),
    ("Erf", {}, "erf", (x,), np.vectorize(math.erf, "f")(x)),
    ("Erfc", {}, "erfc", (x,), np.vectorize(math.erfc, "f")(x)),
    ("Rsqrt", {}, "rsqrt", (big,), big**-0.5),
    ("PopulationCount", {}, "population_count", (i,), np.bitwise_count(i.view(np.uint16))),
    ("Cast", {}, "cast", (x * 3, pt.int32), (x * 3).astype(np.int32)),
    ("CastLike", {}, "cast_like", (x * 3, i), (x * 3).astype(np.int16)),
    ("BiasAdd", {}, "bias_add", (image, gain), image + gain[:, None, None]),
    ("Div", {}, "div", (i, j), np.trunc(i / j).astype(np.int16)),
    ("AddN", {}, "addn", ((x, y, big),), x + y + big),
    ("MeanN", {}, "meann", ((x, y, big),), (x + y + big) / 3),
]  # fmt: skip

ACTIVATIONS = [
    *as_in_torch((x * 2,), """HSwish:hardswish Mish:mish ReLU:relu SeLU:selu Sigmoid:sigmoid
        SiLU:silu Softplus:softplus Softsign:softsign CeLU:celu Elu:elu HShrink:hardshrink
        HSigmoid:hardsigmoid SoftShrink:softshrink"""),
    *as_in_torch((image, gain), "PReLU:prelu"),
    ("GeLU", {}, lambda: ops.gelu(x, "tanh"), (x,), by_torch("gelu", x, approximate="tanh")),
    ("GeLU", {"approximate": "none"}, lambda: ops.gelu(x), (x,), by_torch("gelu", x)),
    ("GeGLU", {}, "geglu", (x, y), by_torch("gelu", x) * y),
    ("SwiGLU", {}, "swiglu", (x, y), by_torch("silu", x) * y),
    ("LeakyReLU", {}, "leaky_relu", (x,), by_torch("leaky_relu", x, 0.2)),
    ("ThresholdedReLU", {}, "thresholded_relu", (x,), x * (x > 1)),
]  # fmt: skip

REDUCTIONS = [
    ("ReduceL1", {}, "reduce_l1", (x, 0), np.abs(x).sum(0)),
    ("ReduceL2", {}, "reduce_l2", (x, 0), np.linalg.norm(x, axis=0)),
    ("ReduceLogSum", {}, "reduce_log_sum", (big, 0), np.log(big.sum(0))),
    ("ReduceLogSumExp", {}, "reduce_log_sum_exp", (x * 99, 0), by_torch("logsumexp", x * 99, 0)),
    ("ReduceMax", {}, "reduce_max", (x, 0), x.max(0)),
    ("ReduceMean", {"keep_dims": True}, "reduce_mean", (x, 0), x.mean(0, keepdims=True)),
    ("ReduceMin", {}, "reduce_min", (x, (0, 1)), x.min()),
    ("ReduceProd", {}, "reduce_prod", (y, -1), y.prod(-1)),
    ("ReduceSum", {}, "reduce_sum", (y,), y.sum()),
    ("ReduceSumSquare", {}, "reduce_sum_square", (x, 0), (x * x).sum(0)),
    ("Argmax", {"axis": 0}, "argmax", (x,), x.argmax(0)),
    ("Argmin", {}, "argmin", (x,), x.argmin(-1)),
    ("ArgMaxWithValue", {}, "argmax_with_value", (x,), (x.argmax(0), x.max(0))),
    ("ArgMinWithValue", {"axis": 1}, "argmin_with_value", (x,), (x.argmin(1), x.min(1))),
    ("CumSum", {"reverse": True}, "cumsum", (x, 0), x[::-1].cumsum(0)[::-1]),
    ("CumProd", {}, "cumprod", (y, 0), y.cumprod(0)),
    ("TopK", {"axis": 0}, "topk", (x, 2), by_torch("topk", x, 2, 0)),
]

NORMALIZATIONS = [
    ("Softmax", {"axis": 0}, "softmax", (x,), by_torch("softmax", x, 0)),
    ("LogSoftmax", {"axis": 0}, "log_softmax", (x,), by_torch("log_softmax", x, 0)),
    ("Hardmax", {"axis": 0}, "hardmax", (x,), np.float32(x == x.max(0))),
    ("BatchNorm", {}, "batch_norm", (image, gain, shift, x[0, :4], big[0, :4]),
     by_torch("batch_norm", image, x[0, :4], big[0, :4], gain, shift)),
    ("GroupNorm", {"num_groups": 2}, "group_norm", (image, gain, shift),
     by_torch("group_norm", image, 2, gain, shift)),
    ("InstanceNorm", {}, "instance_norm", (image, gain, shift),
     by_torch("instance_norm", image, None, None, gain, shift)),
    ("LayerNorm", {}, "layer_norm", (x, y[0], y[1]), by_torch("layer_norm", x, [6], y[0], y[1])),
    ("RmsNorm", {}, "rms_norm", (x, y[0]), by_torch("rms_norm", x, [6], y[0], 1e-6)),
    ("L2Normalize", {}, "l2_normalize", (x,), by_torch("normalize", x, 2, 0)),
    ("LRN", {"size": 3, "alpha": 0.5}, "lrn", (image,),
     by_torch("local_response_norm", image, 3, 0.5)),
    ("MeanVarianceNorm", {"axes": (0,)}, "mean_variance_norm", (x,), (x - x.mean(0)) / x.std(0)),
    *as_in_torch((x, labels, big[0]), "NLLLoss:nll_loss CrossEntropy:cross_entropy"),
]  # fmt: skip

_angles = distinct((2, 6, 4))[:, None]
_turned = (image[..., :4] + 1j * image[..., 4:]) * np.exp(1j * _angles)
_future = np.triu(np.full((6, 6), -np.inf, np.float32), 1)
PRODUCTS = [
    ("BatchMatMul", {"transpose_b": True}, "bmm", (cube, cube), cube @ cube.mT),
    ("Gemm", {"alpha": 0.5, "transpose_a": True}, "gemm", (x, y, y[0]), x.T @ y / 2 + y[0]),
    ("MatMul", {}, "matmul", (x, y.T), x @ y.T),
    ("MatMul", {"transpose_b": True}, "matmul", (x, y), x @ y.T),
    ("Einsum", {"equation": "ij,ik"}, lambda: ops.einsum("ij,ik", x, y), ((x, y),), x.T @ y),
    ("Attention", {"is_causal": True}, "attention", (image, -image, image),
     by_torch("scaled_dot_product_attention", image, -image, image, is_causal=True)),
    ("Attention", {"is_causal": True}, "attention", (image, -image, image, y[:1]),
     by_torch("scaled_dot_product_attention", image, -image, image, y[:1] + _future)),
    ("RotaryEmbedding", {}, "rotary_embedding", (image, np.cos(_angles[:, 0]),
     np.sin(_angles[:, 0])), np.concat([_turned.real, _turned.imag], -1)),
    ("MatMulInteger", {}, "matmul_integer", (codes, codes.T, codes[0, 0]),
     (np.int32(codes) - codes[0, 0]) @ codes.T),
]  # fmt: skip

WINDOWS = [
    ("Conv2D", {"out_channel": 4, "kernel_size": 3, "pad_mode": "pad", "pad": 1, "group": 2},
     lambda: ops.conv2d(image, filters, pad_mode="same", groups=2), (image, filters),
     by_torch("conv2d", image, filters, padding=1, groups=2)),
    ("ConvTranspose2D", {"stride": 2}, "conv_transpose2d", (image, filters),
     by_torch("conv_transpose2d", image, filters, stride=2)),
    ("AvgPool", {"kernel_size": 3}, "avg_pool", (image,), by_torch("avg_pool2d", image, 3, 1)),
    ("MaxPool", {"kernel_size": (3, 2), "strides": 2}, "max_pool", (image,),
     by_torch("max_pool2d", image, (3, 2), 2)),
    ("L2Pool", {"kernel_size": 2}, "l2_pool", (image,), by_torch("lp_pool2d", image, 2, 2, 1)),
    ("GlobalAvgPool", {}, "global_avg_pool", (image,), image.mean((2, 3), keepdims=True)),
    ("GlobalMaxPool", {}, "global_max_pool", (image,), image.max((2, 3), keepdims=True)),
    ("GlobalL2Pool", {}, "global_l2_pool", (image,), by_torch("lp_pool2d", image, 2, (6, 8))),
    ("Resize", {"sizes": (9, 5), "axes": (2, 3), "mode": "linear"}, "resize", (image,),
     by_torch("interpolate", image, (9, 5), mode="bilinear")),
]  # fmt: skip

SHAPES = [
    ("BroadcastTo", {"shape": (2, -1, 6)}, "broadcast_to", (x,), np.stack([x, x])),
    ("CenterCropPad", {"shape": (3, 8)}, "center_crop_pad", (x,), np.pad(x[1:4], ((0,), (1,)))),
    ("Concat", {"axis": 1}, "concat", ((x, i),), np.hstack([x, i])),
    ("DepthToSpace", {"blocksize": 2, "mode": "CRD"}, "depth_to_space", (image,),
     by_torch("pixel_shuffle", image, 2)),
    ("SpaceToDepth", {"blocksize": 2}, "space_to_depth", (image[:, :1],),
     by_torch("pixel_unshuffle", image[:, :1], 2)),
    ("ExpandDims", {}, "expand_dims", (x, -1), x[..., None]),
    ("Flatten", {}, "flatten", (image,), image.reshape(2, -1)),
    ("Pad", {"paddings": ((1, 2), (0, 3))}, lambda: ops.pad(x, (0, 3, 1, 2)), (x,),
     np.pad(x, ((1, 2), (0, 3)))),
    ("Reshape", {}, "reshape", (x, (-1, 3)), x.reshape(-1, 3)),
    ("Slice", {}, "slice", (x, (1, 2), (3, -1)), x[1:4, 2:]),
    ("Split", {"output_num": 2}, lambda: ops.split(x, 3), (x,), (x[:3], x[3:])),
    ("Squeeze", {"axis": ()}, "squeeze", (cube,), cube.squeeze()),
    ("StridedSlice", {}, "strided_slice", (x, (4, 0), (0, 6), (-2, 3)), x[4:0:-2, ::3]),
    *as_in_numpy((x, (2, 1, 3)), "Tile:tile"),
    *as_in_numpy((cube, (2, 0, 3, 1)), "Transpose:transpose"),
    ("Tril", {"diagonal": 1}, "tril", (x,), np.tril(x, 1)),
    ("Triu", {}, "triu", (x,), np.triu(x)),
]  # fmt: skip

_rows, _hot = np.array([[3], [0]]), labels[:, None] == range(6)
INDEXING = [
    ("Gather", {}, "gather", (x, j % 6, 1), x[:, j % 6]),
    ("GatherD", {}, "gather_elements", (x, 1, places), np.take_along_axis(x, places, 1)),
    ("GatherNd", {}, "gather_nd", (x, places[:, :2] % 5), x[tuple(places.T[:2] % 5)]),
    ("OneHot", {}, "one_hot", (labels, 6, 2.0, 0.5), np.where(_hot, 2, half)),
    ("TensorScatterElements", {"axis": 1}, "tensor_scatter_elements", (x, places, y[:, :3]),
     by_torch("scatter", x, 1, places, y[:, :3])),
    ("TensorScatterUpdate", {}, "tensor_scatter_update", (x, _rows, y[:2]),
     changed(x, [3, 0], y[:2])),
    ("TensorScatterAdd", {}, "tensor_scatter_add", (x, _rows * 0, y[:2]),
     changed(x, 0, x[0] + y[0] + y[1])),
    ("TensorScatter", {}, "tensor_scatter", (x[None], y[None, :2], [2]),
     changed(x, slice(2, 4), y[:2])[None]),
]  # fmt: skip

_levels = np.float32([-51, 0.4, 204])
OTHERS = [
    ("Fill", {}, "fill", (pt.int16, (4, 2), 7), np.full((4, 2), 7, np.int16)),
    ("Range", {}, "arange", (1, 4, 0.5), np.arange(1, 4, 0.5, np.float32)),
    ("EyeLike", {"diagonal": -1}, "eye_like", (x,), np.eye(5, 6, -1, np.float32)),
    ("Quantize", {}, "quantize", (x, 0.25, np.uint8(9)), np.uint8(np.round(x * 4) + 9)),
    ("Dequantize", {}, "dequantize", (codes, half, np.uint8(9)), (codes - np.float32(9)) / 2),
    ("DynamicQuantize", {}, "dynamic_quantize", (_levels,),
     (np.uint8([0, 51, 255]), np.float32(1), np.uint8(51))),
]  # fmt: skip

ROWS = [
    *ELEMENTWISE, *ACTIVATIONS, *REDUCTIONS, *NORMALIZATIONS, *PRODUCTS, *WINDOWS, *SHAPES,
    *INDEXING, *OTHERS,
]  # fmt: skip

# Draws have a mean and a variance for their result.
_ones = np.ones((300, 200), np.float32)
grid, theta = distinct((2, 3, 5, 2)) / 1.7, distinct((2, 2, 3))
segments, repeats = np.array([3, 0, 3, 1, 0]), np.int32([4, -1, 4, 7, -1, 4])
boxes = np.float32([[[0, 0, 2, 2], [0, 0, 2, 3], [5, 5, 6, 6]]])
ROWS += [
    ("NonZero", {}, "nonzero", (p,), np.argwhere(p)),
    ("Compress", {"axis": 1}, "compress", (x, p[0]), x[:, p[0]]),
    ("Compress", {}, lambda: ops.masked_select(x, p[0]), (x, np.tile(p[0], 5)), x[:, p[0]].ravel()),
    ("Unique", {}, "unique", (repeats,), tuple(np.unique_all(repeats))),
    (
        "NonMaxSuppression",
        {},
        "non_max_suppression",
        (boxes, np.float32([[[1, 3, 2]]])),
        np.array([[0, 0, 1], [0, 0, 2]]),
    ),
    (
        "UnsortedSegmentSum",
        {},
        "unsorted_segment_sum",
        (x, segments, 4),
        np.eye(4, dtype=np.float32)[segments].T @ x,
    ),
    ("LogCumSumExp", {}, "logcumsumexp", (x * 50, 1), by_torch("logcumsumexp", x * 50, 1)),
    ("Det", {}, "det", (filters,), np.linalg.det(filters)),
    (
        "GridSample",
        {"mode": "bicubic"},
        "grid_sample",
        (image, grid),
        by_torch("grid_sample", image, grid, "bicubic", align_corners=False),
    ),
    (
        "AffineGrid",
        {},
        "affine_grid",
        (theta, (2, 1, 4, 5)),
        by_torch("affine_grid", theta, (2, 1, 4, 5), False),
    ),
]

DRAWS = [
    ("UniformReal", {}, "rand", (_ones.shape, 1.0, 4.0), (2.5, 0.75)),
    ("StandardNormal", {}, "randn", (_ones.shape, 1.0, 0.5), (1, 0.25)),
    ("RandLike", {}, "rand_like", (_ones,), (0.5, 1 / 12)),
    ("RandnLike", {}, "randn_like", (_ones,), (0, 1)),
    ("Bernoulli", {}, "bernoulli", (_ones / 4,), (0.25, 3 / 16)),
    ("Dropout", {"keep_prob": 0.75}, lambda: ops.dropout(_ones, 0.25), (_ones,), (1, 1 / 3)),
]
