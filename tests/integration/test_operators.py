"""Each operator against ONNX Runtime, or NumPy for the dtypes that it lacks."""

import numpy as np
import onnx
import onnxruntime
import pytest
from arrays import distinct
from job import ROOT, parse

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
DTYPES = ["float32", "float64", *INTEGERS, "bool"]

# The search would leave tensors this small uncut rather than move them.
BY_BATCH = ["--mode", "data_parallel"]

INPUTS = {
    "x": distinct((5, 6, 7)),
    "d": distinct((5, 6, 7), np.float64),
    "m": distinct((7, 4), seed=1),
    "v": distinct((7,), seed=2) + np.float32(0.1),
    "i": distinct((3, 2), np.int64),
    "n": distinct((5, 6), np.int32),
}
CONSTANTS = {
    "a0": [0], "a1": [1], "a02": [0, -1], "first": [-2, 9], "last": [-99, 1], "back": [-1, -3],
    "keep": [0, -1], "split": [5, 2, 3, 1, 7], "huge": [2**63 - 1],
}  # fmt: skip
# Statements that end in "y = ...", and the opset that they are written for.
CASES = {
    "elementwise": [
        "y = Add(x, v)", "y = Sub(v, x)", "y = Mul(x, x)", "y = Div(x, v)", "y = Relu(x)",
        "y = Exp(x)", "y = Exp(d)", "y = Erf(x)", "y = Sqrt(x)", "y = Sqrt(d)", "y = Pow(x, two)",
        "t = Exp(x) y = Pow(t, v)", "y = Pow(x, a1)", "y = Pow(n, two)", "y = Identity(x)",
        "t = ReduceMax(x, a1) y = Sub(x, t)", "t = Transpose(x) y = Relu(t)",
        "y = Neg(x)", "y = Abs(n)", "y = Less(x, v)", "y = Greater(x, v)", "y = Equal(i, a1)",
        "y = LessOrEqual(i, a1)", "y = GreaterOrEqual(i, a1)", "t = Less(x, v) y = Not(t)",
        "t = Less(x, v) u = Less(v, two) y = And(t, u)", "y = BitwiseAnd(i, back)",
        "t = Less(x, v) u = Less(two, x) y = Or(t, u)", "y = BitwiseOr(i, a1)",
        "t = Less(x, v) u = Less(v, two) y = Xor(t, u)", "y = BitwiseXor(i, back)",
    ],
    "reduce": [
        "y = ReduceSum(x)", "y = ReduceSum <keepdims = 0> (x, a02)", "y = ReduceMean(x, a1)",
        "y = ReduceMean(d, a0)", "y = ReduceMean(n, a0)", "y = ReduceMax(x, a02)",
        "y = ReduceMin <keepdims = 0> (x, a0)", "y = ReduceProd(x, a0)",
        "y = ReduceSum <noop_with_empty_axes = 1> (x)",
    ],
    "normalize": ["y = Softmax(x)", "y = Softmax <axis = 0> (x)", "y = Softmax <axis = 1> (d)",
                  "t = Transpose(x) y = Softmax(t)"],
    "matmul": [
        "y = MatMul(x, m)", "y = MatMul(x, v)", "y = MatMul(v, m)", "y = MatMul(v, v)",
        "t = Transpose <perm = [0, 2, 1]> (x) y = MatMul(x, t)",
        "t = Transpose <perm = [0, 2, 1]> (d) y = MatMul(t, d)",
        "t = Transpose <perm = [1, 0, 2]> (x) y = MatMul(t, m)",
        "t = Transpose(x) u = Transpose <perm = [2, 0, 1]> (x) y = MatMul(t, u)",
        "t = Transpose(n) y = MatMul(n, t)", "y = Gemm <transA = 1> (m, m)",
        "t = Sqrt(v) y = Gemm <transB = 1, beta = 0.0> (m, m, t)",
        "y = Gemm <transB = 1, alpha = 0.5, beta = -2.0> (m, m, v)",
    ],
    "shape": [
        "y = Reshape(x, keep)", "t = Reshape(x, split) y = Squeeze(t)", "y = Unsqueeze(x, a02)",
        "t = Transpose(x) y = Reshape(t, keep)", "y = Slice(x, first, last, a02, back)",
        "y = Slice(x, a1, huge)", "y = Slice(x, a1, a0, a1)", "y = Concat <axis = -2> (x, x, x)",
        "y = Concat <axis = 0> (v, v)", "y = Shape <start = 1> (x)",
    ],
    "index": ["y = Gather(x, i)", "y = Gather <axis = 1> (x, i)", "y = Gather <axis = -1> (x, i)",
              "t = Transpose(x) y = Gather(t, a02)"],
    "opset 10": [
        "y = Resize(x, scales)", 'y = Resize <mode = "linear"> (x, scales)',
        'y = MaxPool <auto_pad = "", kernel_shape = [2]> (x)',
    ],
    "opset 11": [
        "y = Softmax(x)", "y = Softmax <axis = 2> (x)", "y = ReduceSum <axes = [1]> (x)",
        "y = ReduceMean <axes = [-1], keepdims = 0> (x)", "y = Unsqueeze <axes = [3, 0]> (x)",
    ],
}  # fmt: skip


def with_types(model, inputs):
    """Declares the inputs, and leaves the outputs' types open."""
    for name, array in inputs.items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, array.shape))
    for node in model.graph.node:
        if node.output[0].startswith("y"):
            model.graph.output.add(name=node.output[0])
    return model


def model_of(cases, opset):
    model = parse("() => () <float two = {2}, float[3] scales = {1, 1.5, 0.75}> {}", opset)
    for name, values in CONSTANTS.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(values), name))
    for number, case in enumerate(cases):
        for node in parse(f"() => () {{ {case} }}").graph.node:
            for names in (node.input, node.output):
                names[:] = [f"{n}{number}" if n in ("t", "u", "y") else n for n in names]
            model.graph.node.append(node)
    return with_types(model, INPUTS)


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("family", CASES)
def test_family_matches_onnx_runtime(job, family, ranks):
    model = model_of(CASES[family], int(family[-2:]) if family.startswith("opset") else 18)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, INPUTS)
    outputs = job.run(model, ranks, INPUTS, options=BY_BATCH).outputs
    for number, case in enumerate(CASES[family]):
        np.testing.assert_allclose(
            outputs[f"y{number}"], expected[number], 1e-5, 2e-6, err_msg=case, strict=True
        )


@pytest.mark.parametrize("dtype", DTYPES)
def test_dtype_matches_numpy(job, dtype):
    a = (distinct((7, 9), np.int64) * 0x0123456789ABCD).astype(dtype)
    if a.dtype.kind == "f":
        a = distinct((7, 9), np.int64).astype(dtype) / 4
    b = a[::-1].copy()
    cases = {"ReduceMax <axes = [0]> (a)": a.max(0, keepdims=True), "Transpose(a)": a.T}
    for to in DTYPES:
        if a.dtype.kind != "f" or to[0] != "u":
            number = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(to))
            cases[f"Cast <to = {number}> (a)"] = a.astype(to)
    if dtype != "bool":
        cases |= {"Add(a, b)": a + b, "Sub(a, b)": a - b, "Mul(a, b)": a * b}
        cases |= {"Relu(a)": np.maximum(a, 0), "ReduceSum(a)": a.sum(dtype=dtype, keepdims=True)}
    if dtype in INTEGERS:
        cases["BitwiseNot(a)"] = ~a
        cases["partita.PopulationCount(a)"] = np.bitwise_count(a.view(f"u{a.itemsize}"))
    if a.itemsize >= 4:
        cases["Gemm <transA = 1> (a, b)"] = a.T @ b
    body = " ".join(f"y{number} = {case}" for number, case in enumerate(cases))
    inputs = {"a": a, "b": b}
    outputs = job.run(
        with_types(parse(f"() => () {{ {body} }}", 17), inputs), 4, inputs, options=BY_BATCH
    ).outputs
    for number, (case, expected) in enumerate(cases.items()):
        np.testing.assert_array_equal(outputs[f"y{number}"], expected, case, strict=True)


def test_the_manual_lists_every_operator_with_its_rule(job):
    listed = (ROOT / "docs/operators.md").read_text().split("```\n")[-2]
    assert listed == job.call("ops").stdout
