"""Bad input: one message that names the cause, status 2, and nothing left behind."""

import numpy as np
import onnx
import pytest
from arrays import distinct
from job import mpirun, parse


@pytest.fixture
def run(job):
    """The words of a good run. Each test spoils one of its files."""
    model = parse("(float[8,32] x) => (float[8,32] y) { [up] y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(distinct((32, 32)), "w"))
    words = job.arguments(model, {"x": distinct((8, 32))}, {"up": [[2, 4], [4, 1]]})
    return ["run", *words, "-n", 8, "--output", "out", "--report", "report.json"]


def test_a_bad_strategy(job, run):
    job.arguments(job.folder, pins={"up": [[2, 4], [2, 1]]})
    assert job.refusal(*run) == (
        'partita: error: MatMul "up": strategy ((2,4),(2,1)) cuts the shared dimension 4 ways in '
        "input 0 but 2 ways in input 1; make them equal, as in ((2,4),(4,1))"
    )


def test_unknown_operators_are_listed_together(job, run):
    job.arguments("(float[8,32] x) => (float y) { a = Foo(x)  b = com.x.Bar(a)  y = Foo(b) }")
    assert "Foo, com.x.Bar;" in job.refusal(*run)


@pytest.mark.parametrize("name", ["model.onnx", "input0.npy", "strategy.json"])
def test_a_missing_file(job, run, name):
    (job.folder / name).unlink()
    assert f"cannot read {name}: No such file" in job.refusal(*run)


@pytest.mark.parametrize(
    ("name", "kept", "cause"),
    [
        ("model.onnx", 2000, "truncated"),
        ("model.onnx", -1, "truncated"),
        ("model.onnx", 0, "truncated"),
        ("input0.npy", -1, "truncated"),
        ("input0.npy", 40, "truncated"),
        ("strategy.json", 30, "not a JSON object"),
    ],
)
def test_a_truncated_file(job, run, name, kept, cause):
    path = job.folder / name
    path.write_bytes(path.read_bytes()[:kept])
    message = job.refusal(*run)
    assert name in message and cause in message


def test_truncated_external_data(job, run):
    path = job.folder / "model.onnx"
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w.bin")
    (job.folder / "w.bin").write_bytes(bytes(100))
    assert "w.bin is truncated" in job.refusal(*run)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (distinct((8, 31)), 'input "x": the model takes shape [8,32] but was given [8,31]'),
        (np.full((8, 32), 2**24 + 1), "takes float32, which cannot hold the file's int64 value"),
        (np.full((8, 32), 1e300), "takes float32, which cannot hold the file's float64 value"),
        (distinct((8, 32), np.complex64), "takes float32, but the file has complex64"),
        (np.full((8, 32), "ab"), "its dtype is '<U2'"),
    ],
)
def test_an_input_of_the_wrong_type(job, run, array, cause):
    np.save(job.folder / "input0.npy", array)
    assert cause in job.refusal(*run)


def test_a_missing_input(job, run):
    assert 'missing input "x" (f32[8,32])' in job.refusal("run", "model.onnx", "-n", 2)


def test_an_output_folder_that_is_a_file(job, run):
    (job.folder / "out").write_text("kept")
    assert "cannot write out/y.npy: Not a directory" in job.refusal(*run)
    assert (job.folder / "out").read_text() == "kept"


def test_an_index_out_of_range_on_one_rank(job):
    model = "(float[3] t, int64[4] i) => (float s) { g = Gather(t, i)  s = ReduceSum(g) }"
    inputs = {"t": distinct((3,)), "i": np.array([0, 1, 2, 3])}
    words = job.arguments(model, inputs, {"g": [[1], [4]]})
    message = job.refusal("run", *words, "-n", 4, "--output", "out")
    assert "index 3 is out of range" in message and "rank 3 on host" in message


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "give a command"),
        (["run"], "MODEL is required"),
        (["run", "m.onnx", "-n", "0"], "--ranks"),
        (["run", "m.onnx", "--mode", "fast"], "data_parallel"),
        (["plan", "m.onnx", "--input", "x"], "NAME=FILE.npy"),
        (["plan", "m.onnx", "--dim", "N=1.5"], "whole number"),
        (["plan", "m.onnx", "--strategy", ""], "--strategy was given an empty value"),
        (["plan", "m.onnx", "--memory-limit", "2 gigs"], "a size such as 2GiB"),
        (["run", "m.onnx", "--rtol", "nan"], "not a number from 0"),
        (["launch", "--", "./absent"], "no such program"),
        (["logs", "."], "no rank-R.log"),
    ],
)
def test_bad_usage(job, words, cause):
    assert cause in job.refusal(*words)


@pytest.mark.parametrize("words", [["absent.onnx"], ["--bad"], ["model.onnx", "-n", 3]])
def test_an_error_is_printed_once_under_the_users_mpirun(job, run, words):
    done = job.call("run", *words, under=mpirun(4), status=2)
    assert done.stderr.count("partita: error: ") == 1
