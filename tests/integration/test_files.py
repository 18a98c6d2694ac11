"""Models, inputs and outputs in the forms in which people have them."""

import numpy as np
import onnx
import pytest
import safetensors.numpy
from arrays import distinct
from job import parse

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


def run_on(job, file):
    words = [*job.arguments(layer()), "--input", f"x={file}", "--output", "out", "-n", 3]
    return job.call("run", *words).stderr, np.load(job.folder / "out/y.npy")


@pytest.mark.parametrize("name", ["several.safetensors", "one.safetensors", "x.pb"])
def test_input_in_another_format(job, name):
    safetensors.numpy.save_file({"w": W, "x": X}, job.folder / "several.safetensors", {"a": "b"})
    safetensors.numpy.save_file({"any name": X}, job.folder / "one.safetensors")
    onnx.save_tensor(onnx.numpy_helper.from_array(X), job.folder / "x.pb")
    np.testing.assert_allclose(run_on(job, name)[1], X @ W, atol=1e-5)
    (job.folder / name).write_bytes((job.folder / name).read_bytes()[:-9])
    message = job.refusal("plan", "model.onnx", "--input", f"x={name}", "-n", 2)
    assert name in message and "truncated" in message


def test_a_safetensors_file_without_the_input_lists_what_it_has(job):
    safetensors.numpy.save_file({"a": X, "b": X}, job.folder / "t.safetensors")
    words = [*job.arguments(layer()), "--input", "x=t.safetensors", "-n", 2]
    assert 'none of its 2 tensors (a, b) is named "x"' in job.refusal("run", *words)


@pytest.mark.parametrize("dtype", ["float64", ">f8", "float16", "int64", "bool"])
def test_input_of_another_dtype_is_converted_with_a_note_if_it_is_rounded(job, dtype):
    x = np.asfortranarray(np.float64(X) * 3.1).astype(dtype)
    np.save(job.folder / "x.npy", x)
    notes, y = run_on(job, "x.npy")
    np.testing.assert_allclose(y, np.float32(x) @ W, atol=1e-4, strict=True)
    assert notes.count("x.npy is float64, and is rounded") == (x.dtype.name == "float64")


def test_external_data_stays_inside_the_models_folder(job):
    (job.folder / "m").mkdir()
    (job.folder / "w.bin").write_bytes(W.tobytes())
    for location in "../w.bin", str(job.folder / "w.bin"):
        model = layer()
        weight = model.graph.initializer[0]
        weight.ClearField("raw_data")
        weight.data_location = weight.EXTERNAL
        weight.external_data.add(key="location", value=location)
        (job.folder / "m/model.onnx").write_bytes(model.SerializeToString())
        assert "folder" in job.refusal("plan", "m/model.onnx", "--dim", "N=2", "-n", 2)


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


@pytest.mark.parametrize("dashes", [["--"], []])
def test_a_programs_arguments_stay_text(job, dashes):
    words = ["[1, 2]", "[]", "--", "-n", "a b"]
    done = job.call("launch", "-n", 1, *dashes, "printf", "%s\n", *words)
    assert done.stdout.splitlines() == words


def test_paths_stay_text(job):
    folder = job.folder / "a b;$(c) 'd' é"
    folder.mkdir()
    onnx.save(layer(), folder / ":")
    np.save(folder / "x=1,2.npy", X)
    words = ["--input", f"x={folder}/x=1,2.npy", "--output", ":", "--log-dir", folder / "logs"]
    job.call("run", folder / ":", "-n", 2, *words)
    np.testing.assert_allclose(np.load(job.folder / ":/y.npy"), X @ W, atol=1e-5)
    assert (folder / "logs/rank-1.log").exists()


def test_more_outputs_than_a_process_may_have_open_files(job):
    outputs = ", ".join(f"float y{i}" for i in range(1100))
    nodes = "y0 = Neg(x) " + " ".join(f"y{i + 1} = Add(y{i}, x)" for i in range(1099))
    under = ["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh"]
    result = job.run(
        f"(float x) => ({outputs}) {{ {nodes} }}", 2, {"x": np.float32(1)}, under=under
    )
    assert result.outputs == {f"y{i}": i - 1 for i in range(1100)}


def test_a_dimension_that_is_a_formula_follows_from_its_names(job):
    model = """(float[past,2] cache, float[n,2] x, float["past + 2*n"] mask) => (float[] y) {
        y = Relu(mask) }"""
    options = ["--random-inputs", "--dim", "past=5"]
    assert job.run(model, 2, {"x": X[:3, :2]}, options=options).outputs["y"].shape == (11,)
    assert "--dim n=N" in job.refusal("plan", "model.onnx", "-n", 2, "--dim", "past=5")
