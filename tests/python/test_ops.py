"""The table of operators: each one's class and function, against NumPy."""

import math

import numpy as np
import partita as pt
import pytest
from job import distinct
from networks import Of, expect, on_ranks
from partita import _core, ops

x, y = distinct((5, 6)), distinct((5, 6), seed=1) + np.float32(0.01)
i, j = distinct((5, 6), np.int16) * 999, distinct((5, 6), np.int16, 1) * 2 + 1
p, q = x > 0, y > 0
cube = distinct((3, 1, 5, 1))

# The class, its settings, the function, the arguments, and the result.
ROWS = [
    ("Abs", {}, "abs", (x,), np.abs(x)),
    ("Add", {}, "add", (x, y), x + y),
    ("BatchMatMul", {}, "bmm", (cube, cube.mT), cube @ cube.mT),
    ("BitwiseAnd", {}, "bitwise_and", (i, j), i & j),
    ("BitwiseOr", {}, "bitwise_or", (i, j), i | j),
    ("BitwiseXor", {}, "bitwise_xor", (i, j), i ^ j),
    ("Cast", {}, "cast", (x * 3, pt.int32), (x * 3).astype(np.int32)),
    ("Concat", {"axis": 1}, "concat", ((x, i),), np.hstack([x, i])),
    ("Div", {}, "div", (i, j), np.trunc(i / j).astype(np.int16)),
    ("Equal", {}, "equal", (p, q), p == q),
    ("Erf", {}, "erf", (x,), np.vectorize(math.erf, "f")(x)),
    ("Exp", {}, "exp", (x,), np.exp(x)),
    ("ExpandDims", {}, "expand_dims", (x, -1), x[..., None]),
    ("FloorDiv", {}, "floor_div", (i, j), i // j),
    ("FloorMod", {}, "floor_mod", (i, j), i % j),
    ("Gather", {}, "gather", (x, j % 6, 1), x[:, j % 6]),
    ("Gemm", {"alpha": 0.5, "transpose_a": True}, "gemm", (x, y, y[0]), x.T @ y / 2 + y[0]),
    ("Greater", {}, "greater", (x, y), x > y),
    ("GreaterEqual", {}, "greater_equal", (i, 0), i >= 0),
    ("Identity", {}, "identity", (x,), x),
    ("Invert", {}, "invert", (i,), ~i),
    ("Less", {}, "less", (x, y), x < y),
    ("LessEqual", {}, "less_equal", (i, 0), i <= 0),
    ("LogicalAnd", {}, "logical_and", (p, q), p & q),
    ("LogicalNot", {}, "logical_not", (p,), ~p),
    ("LogicalOr", {}, "logical_or", (p, q), p | q),
    ("LogicalXor", {}, "logical_xor", (p, q), p ^ q),
    ("MatMul", {"transpose_b": True}, "matmul", (x, y), x @ y.T),
    ("Mul", {}, "mul", (x, y), x * y),
    ("Neg", {}, "neg", (x,), -x),
    ("PopulationCount", {}, "population_count", (i,), np.bitwise_count(i.view(np.uint16))),
    ("Pow", {}, "pow", (x, 3), x**3),
    ("RealDiv", {}, "true_divide", (i, j), i / j),
    ("ReLU", {}, "relu", (x,), np.maximum(x, 0)),
    ("ReduceMax", {}, "reduce_max", (x, 0), x.max(0)),
    ("ReduceMean", {"keep_dims": True}, "reduce_mean", (x, 0), x.mean(0, keepdims=True)),
    ("ReduceMin", {}, "reduce_min", (x, (0, 1)), x.min()),
    ("ReduceProd", {}, "reduce_prod", (y, -1), y.prod(-1)),
    ("ReduceSum", {}, "reduce_sum", (y,), y.sum()),
    ("Reshape", {}, "reshape", (x, (-1, 3)), x.reshape(-1, 3)),
    ("Slice", {}, "slice", (x, (1, 2), (3, -1)), x[1:4, 2:]),
    ("Softmax", {"axis": 0}, "softmax", (x,), np.exp(x) / np.exp(x).sum(0)),
    ("Sqrt", {}, "sqrt", (x * x,), np.abs(x)),
    ("Squeeze", {"axis": ()}, "squeeze", (cube,), cube.squeeze()),
    ("StridedSlice", {}, "strided_slice", (x, (4, 0), (0, 6), (-2, 3)), x[4:0:-2, ::3]),
    ("Sub", {}, "sub", (x, y), x - y),
    ("Transpose", {}, "transpose", (cube, (2, 0, 3, 1)), cube.transpose(2, 0, 3, 1)),
]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_class_and_function_give_numpys_result(row):
    kind, settings, function, args, expected = row
    on_ranks(3)
    expect(getattr(ops, function)(*args, **settings), expected)
    expect(Of(getattr(ops, kind)(**settings))(*args), expected)


def test_the_table_has_every_operator_of_the_library_and_the_rows_every_class():
    classes = {name for name in vars(ops) if name[0].isupper()}
    assert classes - {row[0] for row in ROWS} == {"Custom", "Primitive", "Shape"}
    made = {getattr(ops, kind)._node(*args, **settings).op for kind, settings, _, args, _ in ROWS}
    assert set(_core.operators()) - made == {"Custom", "Shape"}
    assert Of(ops.Shape())(x) == ops.shape(x) == (5, 6)


def test_a_bad_call_names_the_operator_and_the_values():
    with pytest.raises(ValueError, match=r"MatMul .*\[5,6\] and \[5,6\] do not multiply"):
        ops.matmul(x, y)
    with pytest.raises(TypeError, match=r"ReduceSum\(keep_dims.*'keepdims'"):
        ops.ReduceSum(keepdims=True)
    with pytest.raises(ValueError, match="does not lie in"):
        ops.slice(x, (3, 0), (3, 1))
    with pytest.raises((ValueError, RuntimeError), match="index 9"):
        ops.gather(x, [9])
