"""Loops, split graphs and lookups by owner, where ranks are processes."""

import json
import re

import numpy as np
import onnxruntime
import pytest
from benchmarks.irregular.mesh import triangles
from job import parse
from onnx_programs import MODELS, X


@pytest.mark.parametrize(
    "name", ["a branch in a scan", "until, with stacked results", "growing", "sizes from data"]
)
def test_the_command_runs_checks_and_repeats_a_model_and_its_saved_strategy(job, name):
    model = parse(MODELS[name][0])
    options = ["--check", "--repeat", 2, "--trace", "trace.json", "--save-strategy", "saved.json"]
    first = job.run(model, 3, {"x": X}, options=options)
    again = job.run(model, 3, {"x": X}, options=["--strategy", "saved.json"])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for output, expected in zip(model.graph.output, session.run(None, {"x": X}), strict=True):
        for result in (first, again):
            np.testing.assert_allclose(
                result.outputs[output.name], expected, 1e-5, 1e-5, strict=True
            )
    assert first.received == again.received
    assert ("split: " in first.stdout) == MODELS[name][2]


def test_plan_shows_each_stage_and_needs_the_inputs_for_that(job):
    model = parse(MODELS["sizes from data"][0])
    table = job.call("plan", *job.arguments(model, {"x": X}), "-n", 64).stdout
    assert table.count("split: ") == 3 and table.count("on 64 ranks") == 4
    assert "give --input" in job.refusal("plan", "model.onnx", "-n", 2)
    words = job.arguments(model, {"x": X}, pins={"musk": [[1, 1], []]})
    assert '"musk" matches no operator' in job.refusal("plan", *words)


def test_a_size_from_data_that_would_not_fit_is_refused(job):
    model = """(int64[2000] x) => (int64[n] y) <int64 zero = {0}, int64 one = {1}> {
        sum = ReduceSum <keepdims = 0> (x)  y = Range(zero, sum, one) }"""
    assert re.search(
        "fit.*TiB", job.refusal("run", *job.arguments(model, {"x": np.full(2000, 2**29)}), "-n", 2)
    )


def test_a_failure_in_an_endless_loop_is_one_message(job):
    model = """(float[6] x, int64[3] at) => (float[3] y) <bool yes = {1}> {
        first = Gather(x, at)
        y = Loop("", yes, first) <body = b (int64 i, bool c, float[3] s)
            => (bool still, float[3] t) { still = Identity(c)  places = Mul(at, i)
            taken = Gather(x, places)  t = Add(s, taken) }> }"""
    words = job.arguments(
        model, {"x": X[0, :6], "at": np.array([0, 0, 1])}, pins={"y/taken": [[1], [3]]}
    )
    assert re.search(
        r'Gather "y/taken": index 6 is out .*rank 2', job.refusal("run", *words, "-n", 3)
    )


def test_the_logs_show_a_lookup_by_owner_with_its_bound(job):
    senders, _ = triangles(100)
    x = np.random.default_rng(0).random((10_000, 8), np.float32)
    model = "(float[10000,8] x, int64[n] i) => (float[n,8] y) { y = Gather(x, i) }"
    options = ["--log-dir", "logs", "--save-strategy", "saved.json"]
    result = job.run(model, 4, {"x": x, "i": senders}, pins={"y": [[4, 1], [4]]}, options=options)
    np.testing.assert_array_equal(result.outputs["y"], x[senders])
    assert max(result.received) < 3 * 100 * 36
    logs = "".join(path.read_text() for path in (job.folder / "logs").rglob("*.log"))
    assert re.search(r'exit: Gather "y" by owner \(at most \d+ bytes.*received \d+ bytes', logs)
    assert json.loads((job.folder / "saved.json").read_text())["ops"][0]["in_strategy"] == [
        [4, 1],
        [4],
    ]


def test_processes_split_alike_whatever_python_still_holds(job):
    job.python(
        """
        on_ranks(3, "auto_parallel")
        def function(x):
            hidden = x @ UP
            held = [hidden * 2] if rank else (hidden * 2, None)[1]
            y = pt.while_loop(lambda s: s.max() < 99, lambda s: s * 2, hidden)
            return y[y > 0]
        compiled = pt.jit(function)
        for x in (X, -X, X):
            y = x @ UP
            while y.max() < 99:
                y = y * 2
            np.testing.assert_allclose(compiled(x).asnumpy(), y[y > 0], 1e-4, 1e-4)
        try:
            pt.fori_loop(0, 2, lambda i, s: s + rank, X)
            sys.exit(1)
        except RuntimeError as error:
            assert "different graphs" in str(error)
        """,
        3,
    )
