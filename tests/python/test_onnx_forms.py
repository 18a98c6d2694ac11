"""The forms in which exporters and converters leave an ONNX model, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import partita as pt
import pytest
from arrays import distinct
from job import parse
from networks import expect, on_ranks
from onnx import helper, numpy_helper
from onnxruntime.transformers.float16 import convert_float_to_float16

X, W = distinct((4, 6)), distinct((6, 5), seed=1)
LOCAL = '<domain: "local", opset_import: ["" : 18]>'


def layer():
    model = parse("(float[4,6] x) => (float[4,5] y) { h = MatMul(x, w)  y = Softmax <axis=0> (h) }")
    model.graph.initializer.append(numpy_helper.from_array(W, "w"))
    return model


def with_functions(text):
    model = parse(text)
    model.opset_import.add(domain="local", version=1)
    return model


def reversed_nodes():
    model = layer()
    model.graph.node.reverse()
    return model


def sparse(by_coordinates):
    model, places = layer(), np.argwhere(W > 0) if by_coordinates else np.flatnonzero(W > 0)
    del model.graph.initializer[:]
    parts = numpy_helper.from_array(W[W > 0], "w"), numpy_helper.from_array(places)
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, W.shape))
    return model


def sparse_constant():
    model = sparse(by_coordinates=False)
    value = model.graph.sparse_initializer.pop()
    model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=value))
    return model


def with_initializer(array, name):
    model = layer()
    model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def two_opsets():
    model = parse("(float[4,6] x) => (float[4,6] y) { y = Softmax <axis = 0> (x) }", opset=11)
    model.opset_import.add(domain="", version=13)
    return model


FORMS = {
    "unsorted nodes": reversed_nodes,
    "converted to float16": lambda: convert_float_to_float16(layer(), keep_io_types=True),
    "sparse by positions": lambda: sparse(by_coordinates=False),
    "sparse by coordinates": lambda: sparse(by_coordinates=True),
    "a sparse Constant": sparse_constant,
    "an initializer twice": lambda: with_initializer(-W, "w"),
    "unused text": lambda: with_initializer(np.array(["label"], object), "names"),
    "two opsets": two_opsets,
    "question marks": lambda: parse('(float["?","?"] x) => (float[] y) { y = Relu(x) }'),
    "one name for two sizes": lambda: parse("(float[n,n] x) => (float[] y) { y = Relu(x) }"),
    "an inner name like an outer one": lambda: with_functions(f"""(float[4,6] x) => (float[] z) {{
        "y/t" = Neg(x)  y = local.F(x)  z = Add(y, "y/t") }}
        {LOCAL} F (a) => (b) {{ t = Exp(a)  b = Mul(t, t) }}"""),
}


@pytest.fixture
def load(tmp_path):
    def load(model, name="model.onnx", **how):
        onnx.save(model, tmp_path / name, **how)
        on_ranks(3, "auto_parallel")
        return pt.load_onnx(tmp_path / name)

    return load


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_what_onnx_runtime_gives(load, form):
    model = FORMS[form]()
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": X})
    tolerance = 5e-3 if "float16" in form else 1e-6
    np.testing.assert_allclose(load(model)(X).asnumpy(), expected, atol=tolerance, strict=True)


@pytest.mark.parametrize("name", ["model.json", "model.textproto"])
def test_the_text_forms_that_onnx_saves(load, name):
    expect(load(layer(), name)(X), load(layer())(X).asnumpy())


def test_a_model_from_before_opsets_and_typed_attributes(load):
    model = parse("(float[4,6] x) => (float[4,6] y) { y = LeakyRelu <alpha = 0.5> (x) }")
    model.ir_version = 1
    del model.opset_import[:]
    model.graph.node[0].attribute[0].ClearField("type")
    expect(load(model)(X), np.maximum(X, X / 2))


def test_a_cycle_is_refused_as_one(load):
    with pytest.raises(ValueError, match="cycle"):
        load(parse("(float[4] x) => (float[4] y) { a = Add(x, y)  y = Relu(a) }"))


def test_an_empty_cache_may_share_its_lengths_name_with_the_mask(load):
    net = load(parse("""(float[n,6] past, float[n,6] mask) => (float[] y) {
        y = Concat <axis = 0> (past, mask) }"""))  # fmt: skip
    expect(net(X[:0], X), X)


def test_sizes_that_clash_are_named_if_the_model_then_fails(load):
    net = load(parse("(float[n,6] a, float[n,6] b) => (float[] y) { y = Add(a, b) }"))
    with pytest.raises(ValueError, match=r'makes n 3, but input "a" makes it 4, and then Add'):
        net(X, X[:3])


def test_a_split_counts_the_outputs_that_have_no_name(load):
    model = parse("(float[4,6] x) => (float[] y) { y, b, c = Split <axis = 1> (x) }", opset=13)
    model.graph.node[0].output[1:] = ["", ""]
    expect(load(model)(X), X[:, :2])


def test_a_function_may_return_its_input(load):
    model = with_functions(f"""(float[4,6] x) => (float[] y) {{ a, b = local.F(x)  y = Sub(a, b) }}
        {LOCAL} F (p) => (q, p) {{ q = Abs(p) }}""")
    expect(load(model)(X), np.abs(X) - X)


def test_a_cell_has_the_names_of_its_inputs_and_outputs(load):
    net = load(
        parse("(float[2] b, float[2] a) => (float[] z, float[] y) { y = Neg(a) z = Abs(b) }")
    )
    assert (net.input_names, net.output_names) == (("b", "a"), ("z", "y"))


def test_external_data_that_is_replaced_between_calls_is_refused(load, tmp_path):
    model = layer()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    net = load(model, save_as_external_data=True, location="w.bin", size_threshold=0)
    net(X)
    (tmp_path / "new.bin").write_bytes((-W).tobytes())
    (tmp_path / "new.bin").replace(tmp_path / "w.bin")
    with pytest.raises(ValueError, match=r"w\.bin has changed"):
        net(X[:2])
