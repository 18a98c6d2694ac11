"""Models, inputs and outputs in the forms in which people have them."""

import numpy as np
import onnx
import pytest
from job import distinct, parse

X, W = distinct((5, 30)), distinct((30, 20), seed=1)


def layer(storage="raw"):
    model = parse('(float[N,30] x) => (float[N,20] y) { ["/dense/MatMul"] y = MatMul(x, "a/w") }')
    weight = onnx.numpy_helper.from_array(W, "a/w")
    if storage == "floats":
        weight = onnx.helper.make_tensor("a/w", onnx.TensorProto.FLOAT, W.shape, W.flatten())
    if storage == "node":
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["a/w"], value=weight))
    else:
        model.graph.initializer.append(weight)
    return model


def check(job, model, x=X):
    pins = {"/dense/MatMul": [[1, 2], [2, 3]]}
    np.testing.assert_allclose(job.run(model, 6, {"x": x}, pins).outputs["y"], X @ W, atol=1e-5)


@pytest.mark.parametrize("storage", ["raw", "floats", "node"])
def test_weights_inside_the_model(job, storage):
    check(job, layer(storage))


def test_external_data_behind_a_link(job):
    (job.folder / "snapshot").mkdir()
    path = job.folder / "snapshot/model.onnx"
    onnx.save(layer(), path, save_as_external_data=True, location="w.bin")
    (job.folder / "snapshot/w.bin").rename(job.folder / "blob")
    (job.folder / "snapshot/w.bin").symlink_to("../blob")
    check(job, path)


@pytest.mark.parametrize("storage", ["raw", "node"])
def test_text_as_onnx_prints_it_and_windows_saves_it(job, storage):
    path = job.folder / "model.onnxtxt"
    path.write_text(onnx.printer.to_text(layer(storage)), encoding="utf-8-sig", newline="\r\n")
    check(job, path)


@pytest.mark.parametrize("x", [np.asfortranarray(X), X.astype(">f4")], ids=["fortran", "big"])
def test_input_in_another_order(job, x):
    check(job, layer(), x)


def test_output_names_stay_inside_the_folder(job):
    model = """(float x) => (float "../a", float ".._a", float "/b/c") {
        "../a" = Add(x, x)  ".._a" = Mul(x, x)  "/b/c" = Relu(x) }"""
    outputs = job.run(model, 2, {"x": np.float32(3)}).outputs
    assert outputs == {".._a-2": 6, ".._a": 9, "_b_c": 3}


def test_an_output_that_is_a_link_is_replaced_only_when_all_are_complete(job):
    words = job.arguments("(float[2] x) => (float[2] a, float[2] b) { a = Relu(x) b = Exp(x) }")
    (job.folder / "out").mkdir()
    (job.folder / "kept.npy").write_text("kept")
    (job.folder / "out/a.npy").symlink_to("../kept.npy")
    (job.folder / "out/b.npy").symlink_to("/dev/full")
    done = job.call("run", *words, "-n", 2, "--random-inputs", "--output", "out", status=1)
    assert "No space left" in done.stderr
    assert (job.folder / "kept.npy").read_text() == "kept"
    assert not list(job.folder.rglob("*.part"))


def test_paths_stay_text(job):
    folder = job.folder / "a b;$(c) 'd' é"
    folder.mkdir()
    onnx.save(layer(), folder / ":")
    np.save(folder / "x=1,2.npy", X)
    words = ["--input", f"x={folder}/x=1,2.npy", "--output", ":", "--log-dir", folder / "logs"]
    job.call("run", folder / ":", "-n", 2, *words)
    np.testing.assert_allclose(np.load(job.folder / ":/y.npy"), X @ W, atol=1e-5)
    assert (folder / "logs/rank-1.log").exists()
