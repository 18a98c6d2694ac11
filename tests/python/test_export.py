"""Exported models and LoRA on ONNX models, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import partita as pt
import pytest
from arrays import distinct
from benchmarks.models import Builder, feed_forward
from benchmarks.training.ours import network
from benchmarks.training.tasks import SMALL_GPT
from networks import Of, expect, on_ranks
from op_rows import ROWS
from partita import nn, ops

X = distinct((6, 64))
WITHOUT_EQUAL_IN_ONNX = {
    "Atan2",
    "LeftShift",
    "RightShift",
    "ArgMaxWithValue",
    "ArgMinWithValue",
    "PopulationCount",
    "UnsortedSegmentSum",
    "NonZero",
    "Unique",
    "Compress",
    "NonMaxSuppression",
    "CumProd",
    "LogCumSumExp",
    "TensorScatter",
}


def by_runtime(path, *inputs):
    session = onnxruntime.InferenceSession(path)
    return session.run(
        None, {x.name: given for x, given in zip(session.get_inputs(), inputs, strict=True)}
    )


def same_in_runtime(path, net, *inputs, tolerance=1e-4):
    results = net(*inputs)
    results = results if isinstance(results, tuple) else [results]
    for got, result in zip(by_runtime(path, *inputs), results, strict=True):
        np.testing.assert_allclose(got, result.asnumpy(), tolerance, tolerance, strict=True)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_an_operator_gives_the_same_or_is_refused(row, tmp_path):
    kind, settings, _, args, _ = row
    net, path = Of(lambda: getattr(ops, kind)(**settings)(*args)), tmp_path / "op.onnx"
    if kind in WITHOUT_EQUAL_IN_ONNX:
        with pytest.raises(ValueError, match="ONNX has no operator for"):
            pt.export(net, file_name=path)
        assert not list(tmp_path.iterdir())
        return
    pt.export(net, file_name=path)
    onnx.checker.check_model(path, full_check=True)
    try:
        same_in_runtime(path, net)
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:  # For this dtype.
        results = pt.load_onnx(path)(), net()
        np.testing.assert_array_equal(*(np.asarray(each) for each in results))


@pytest.mark.parametrize(
    ("ranks", "stages", "external"), [(1, 1, None), (3, 1, True), (4, 2, False)]
)
def test_a_trained_network_is_exported_as_outside_training(tmp_path, ranks, stages, external):
    on_ranks(ranks, "auto_parallel", pipeline_stages=stages)
    net = nn.SequentialCell(
        *(nn.Conv2d(2, 4, 3, has_bias=True), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2, 2)),
        *(nn.Flatten(), nn.Dropout(p=0.5), nn.Dense(36, 16, activation="gelu"), nn.LayerNorm([16])),
    )
    images = distinct((5, 2, 6, 6))
    pt.Model(net, nn.MSELoss(), nn.Adam(net.trainable_params())).train(2, [(images, X[:5, :16])])
    pt.export(net, images, file_name=tmp_path / "net", external_data=external)
    assert net[1].training and (tmp_path / "net.onnx.data").exists() == bool(external)
    same_in_runtime(tmp_path / "net.onnx", net.set_train(False), images)
    assert "1.moving_mean" in pt.load_onnx(tmp_path / "net.onnx").weights


def test_a_gpt(tmp_path):
    net = network(SMALL_GPT)
    pt.export(net, *SMALL_GPT.batch(), file_name=tmp_path / "gpt.onnx")
    same_in_runtime(tmp_path / "gpt.onnx", net, *SMALL_GPT.batch(1))


def narrowed(path, form):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
    from onnxruntime.transformers.float16 import convert_float_to_float16

    if form == "float16":
        onnx.save(convert_float_to_float16(onnx.load(path), keep_io_types=True), path)
    if form == "4 bits":
        quantizer = MatMulNBitsQuantizer(onnx.load(path), block_size=32)
        quantizer.process()
        onnx.save(quantizer.model.model, path)
    return pt.load_onnx(path)


def stack(folder, form="float32"):
    return narrowed(feed_forward(folder / "stack.onnx", 2, 64, filled=True), form)


def tune(net, steps=8):
    losses = pt.Model(net, nn.MSELoss(), nn.AdamW(net.trainable_params(), 3e-3)).train(
        steps, [(X, -X)]
    )
    assert losses[-1] < 0.9 * losses[0]


@pytest.mark.parametrize("external", [False, True])
def test_a_tuned_model_keeps_its_signature(tmp_path, external):
    on_ranks(3, "auto_parallel")
    net = stack(tmp_path)
    net.weights["0/w_up"].requires_grad = False
    tune(net)
    (out := tmp_path / "out").mkdir()
    pt.export(net, file_name=out / "tuned.onnx", external_data=external)
    same_in_runtime(out / "tuned.onnx", net, X[:4])
    with pytest.raises(ValueError, match="still reads its weights"):
        pt.export(net, file_name=tmp_path / "stack.onnx")


@pytest.mark.parametrize(
    ("form", "tolerance"), [("float32", 1e-4), ("float16", 2e-2), ("4 bits", 1e-4)]
)
@pytest.mark.parametrize("ranks", [1, 3])
def test_lora_starts_as_the_model_learns_and_is_exported(tmp_path, form, tolerance, ranks):
    on_ranks(ranks, "auto_parallel")
    base = stack(tmp_path, form)
    net = nn.LoRA(base, rank=4)
    same_in_runtime(tmp_path / "stack.onnx", net, X, tolerance=tolerance)
    assert [x.shape for x in net.trainable_params()] == [(64, 4), (4, 256), (256, 4), (4, 64)] * 2
    tune(net)
    same_in_runtime(tmp_path / "stack.onnx", base, X, tolerance=tolerance)
    pt.export(net, file_name=tmp_path / "tuned.onnx")
    same_in_runtime(tmp_path / "tuned.onnx", net, X[:5], tolerance=tolerance)


@pytest.mark.parametrize(("form", "share"), [("float16", 0.5), ("4 bits", 0.16)])
def test_frozen_weights_stay_narrow(tmp_path, form, share):
    path = feed_forward(tmp_path / "deep.onnx", 16, 128, filled=True)
    wide = path.with_suffix(".data").stat().st_size
    net = nn.LoRA(narrowed(path, form), rank=1, targets="0/*")
    step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params()))
    assert (
        int(step.compile(np.ones((2, 128), np.float32)).to_dict()["peak_memory_bytes"])
        < (share + 0.12) * wide
    )


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("form", ["QOperator", "QDQ"])
def test_the_gradient_through_quantised_products_is_that_of_their_floats(tmp_path, form, symmetric):
    from onnxruntime.quantization import QuantFormat
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    builder = Builder(tmp_path / "product.onnx", filled=True)
    builder.opset = 21
    path = builder.save(
        builder.op("MatMul", "y", builder.input("x", ["n", 64]), builder.weight("w", 64, 10))
    )
    quantizer = MatMulNBitsQuantizer(
        onnx.load(path), block_size=16, is_symmetric=symmetric, quant_format=QuantFormat[form]
    )
    quantizer.process()
    onnx.save(quantizer.model.model, path)
    on_ranks(3, "auto_parallel")
    net, seeds = pt.load_onnx(path), X[:, :10]
    weight = net(np.eye(64, dtype=np.float32)).asnumpy()
    expect(pt.grad(lambda x: net(x) * seeds)(X), seeds @ weight.T)
    assert [x.shape for x in nn.LoRA(net, 2).trainable_params()] == [(64, 2), (2, 10)]


def test_a_model_inside_a_network(tmp_path):
    on_ranks(2, "auto_parallel")
    net = nn.SequentialCell(
        nn.LoRA(stack(tmp_path), targets=["*/up"]),
        pt.load_onnx(tmp_path / "stack.onnx"),
        nn.Dense(64, 64),
    )
    tune(net)
    pt.export(net, X, file_name=tmp_path / "whole.onnx")
    same_in_runtime(tmp_path / "whole.onnx", net, -X)


def test_refusals(tmp_path):
    path, dense = tmp_path / "no.onnx", nn.Dense(64, 64)
    with pytest.raises(ValueError, match=r"no product with a weight matches 'query'.*0/up"):
        nn.LoRA(stack(tmp_path), targets="query")
    with pytest.raises(ValueError, match="dtypes of its file"):
        stack(tmp_path).to_float(pt.float16)(X)
    for net in (
        pt.grad(dense),
        lambda x: pt.fori_loop(0, 3, lambda _, h: dense(h), x),
        pt.vmap(dense),
    ):
        with pytest.raises(ValueError, match="cannot be exported"):
            pt.export(net, X, file_name=path)
    (tmp_path / "a file").touch()
    with pytest.raises(OSError, match="a file"):
        pt.export(dense, X, file_name=tmp_path / "a file/net.onnx")
    assert not path.exists()
