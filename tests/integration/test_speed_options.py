"""Fusion, threads, binding, shared memory and the timeline, as the command offers them."""

import itertools
import os
import re

import numpy as np
import pytest
from arrays import distinct

LAYER = """(float[300,400] x, float[400,500] w) => (float[300,500] y) {
    p = MatMul(x, w)  r = Relu(p)  y = Sqrt(r) }"""
INPUTS = {"x": distinct((300, 400)), "w": distinct((400, 500), seed=1)}
SUMMED = {"p": [[1, 2], [2, 1]]}


def first_log_lines(job, ranks):
    return [(job.folder / f"logs/rank-{r}.log").read_text().splitlines()[0] for r in range(ranks)]


@pytest.mark.parametrize("options", [["--no-fusion"], ["--threads", 3]])
def test_fusion_and_threads_change_no_bit(job, options):
    expected = job.run(LAYER, 2, INPUTS).outputs["y"]
    np.testing.assert_array_equal(job.run(LAYER, 2, INPUTS, options=options).outputs["y"], expected)


def test_no_fusion_reaches_the_plan_and_the_ranks(job):
    assert [op["fusion"] for op in job.plan(LAYER, 2)["ops"]] == [1, 1, 1]
    assert [op["fusion"] for op in job.plan(LAYER, 2, options=["--no-fusion"])["ops"]] == [0, 0, 0]
    assert "MatMul+Relu+Sqrt" in job.run(LAYER, 2, INPUTS, options=["--repeat", 2]).stdout
    assert "+" not in job.run(LAYER, 2, INPUTS, options=["--repeat", 2, "--no-fusion"]).stdout


def test_the_trace_has_each_step_of_each_run_and_rank_in_order(job):
    options = ["--repeat", 3, "--trace", "trace.json", "--mode", "semi_auto_parallel"]
    result = job.run(LAYER, 2, INPUTS, SUMMED, options)
    events = job.read_json("trace.json")["traceEvents"]
    names = {e["pid"]: e["args"]["name"] for e in events if e["ph"] == "M"}
    assert [name.split(" on ")[0] for name in names.values()] == ["rank 0", "rank 1"]
    for pid, rank in zip(names, result.report["per_rank"], strict=True):
        steps = [e for e in events if e["ph"] == "X" and e["pid"] == pid]
        assert [e["name"] for e in steps] == ["MatMul", "reduce_scatter", "Relu+Sqrt"] * 3
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(steps))
        assert 0 < sum(e["dur"] for e in steps) <= sum(rank["run_seconds"]) * 1e6
    shares = re.findall(r"^ +(\d+)% .* 1 step +(\S+)", result.stdout, re.MULTILINE)
    assert {kind for _, kind in shares} == {"MatMul", "reduce_scatter,", "Relu+Sqrt"}
    assert abs(sum(int(share) for share, _ in shares) - 100) <= 2


def test_a_trace_that_cannot_be_written_is_refused_before_the_run(job):
    words = job.arguments(LAYER, INPUTS)
    assert "model.onnx" in job.refusal("run", *words, "-n", 2, "--trace", "model.onnx/trace.json")


def test_shared_memory_can_be_turned_off_and_changes_no_bit(job):
    results = []
    for setting in ("1", "0"):
        how = {"options": ["--log-dir", "logs"], "env": {"PARTITA_SHARED_MEMORY": setting}}
        results.append(job.run(LAYER, 4, INPUTS, SUMMED, **how))
        assert {"shared memory" in line for line in first_log_lines(job, 4)} == {setting == "1"}
    np.testing.assert_array_equal(results[0].outputs["y"], results[1].outputs["y"])
    assert results[0].received == results[1].received


def test_ranks_get_cores_of_their_own_unless_there_are_too_few(job):
    def cpus(ranks, *options):
        job.run(LAYER, ranks, INPUTS, options=["--log-dir", "logs", *options])
        found = (re.search(r"cpus ([\d,]*\d)", line)[1] for line in first_log_lines(job, ranks))
        return [set(map(int, text.split(","))) for text in found]

    allowed = os.sched_getaffinity(0)
    assert cpus(2, "--threads", len(allowed)) == [allowed, allowed]
    cores = job.call("plan", *job.arguments(LAYER)).stdout
    if " on 1 rank " not in cores:
        first, second = cpus(2)
        assert first.isdisjoint(second)
