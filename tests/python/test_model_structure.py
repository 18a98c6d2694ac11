"""Models with local functions, branches, and inputs that decide shapes."""

import numpy as np
import onnx
import partita as pt
import pytest
from arrays import distinct
from networks import Of, expect, on_ranks

X = distinct((4, 6))
HEADER = '<ir_version: 10, opset_import: ["" : 18, "local" : 1]> graph '
LOCAL = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'


@pytest.fixture(params=["model.onnx", "model.onnxtxt"])
def load(request, tmp_path):
    def load(text):
        path = tmp_path / request.param
        if path.suffix == ".onnx":
            onnx.save(onnx.parser.parse_model(HEADER + text), path)
        else:
            path.write_text(HEADER + text)
        on_ranks(3)
        return pt.load_onnx(path)

    return load


def test_local_functions_are_inlined_with_their_attributes(load):
    model = load(f"""(float[4,6] x) => (float[4,6] y) {{
            t = local.Twice <slope = 0.5> (x)  y = local.Leak(t) }}
        {LOCAL} Leak <slope: float = 3.0> (x) => (y) {{ y = LeakyRelu <alpha: float = @slope> (x) }}
        {LOCAL} Twice <slope> (x) => (y) {{
            t = local.Leak <slope: float = @slope> (x)  y = Add(t, t) }}""")
    expect(model(X), np.where(X > 0, 2 * X, 3 * X))


def test_calls_of_a_function_may_leave_out_its_first_output(load):
    model = load(f"""(float[4,6] x) => (float[4,6] b) {{ "", a = local.F(x)  "", b = local.F(a) }}
        {LOCAL} F (x) => (p, q) {{ p = Abs(x)  q = Add(p, x) }}""")
    expect(model(X), 4 * np.maximum(X, 0))


def test_a_function_that_calls_itself_is_refused(load):
    with pytest.raises(ValueError, match="Loop"):
        load(f"""(float x) => (float y) {{ y = local.Loop(x) }}
            {LOCAL} Loop (x) => (y) {{ y = local.Loop(x) }}""")


def test_if_takes_the_branch_that_a_shape_or_an_input_decides(load):
    model = load("""(float[n,6] x, bool flip) => (float[n,6] y) <int64 few = {12}> {
        count = Size(x)  many = Greater(count, few)  which = Xor(many, flip)
        y = If(which) <then_branch = a () => (float[n,6] t) { t = Relu(x) },
                       else_branch = b () => (float[n,6] t) { t = Neg(x) }> }""")
    expect(model(X, np.array(False)), np.maximum(X, 0))
    expect(model(X, np.array(True)), -X)
    expect(model(X[:2], np.array(False)), -X[:2])


def test_an_input_that_decides_a_shape_is_planned_for_again_when_it_changes(load):
    model = load("""(float[4,6] x, int64[2] shape, int64[1] axes) => (float[a,b] y) {
        r = Reshape(x, shape)  y = ReduceSum(r, axes) }""")
    outer = Of(lambda *args: model(*args) + 1)
    for shape, axis in ((3, 8), 0), ((12, 2), 0), ((12, 2), 1), ((3, 8), 0):
        inputs, expected = (X, np.array(shape), np.array([axis])), X.reshape(shape).sum(axis)
        expect(model(*inputs).squeeze(), expected)
        expect(outer(*inputs).squeeze(), expected + 1)
    assert outer.traces == 3


def test_a_shape_may_depend_on_a_large_input(load):
    model = load("""(int64[2000] x) => (int64[n] y) <int64 zero = {0}, int64 one = {1}> {
        most = ReduceMax <keepdims = 0> (x)  y = Range(zero, most, one) }""")
    expect(model(np.arange(2000)), np.arange(1999))
