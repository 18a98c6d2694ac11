"""auto_parallel: the plans that an expert would write, within memory, and able to say why."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from arrays import distinct
from benchmarks.models import feed_forward, transformer
from job import BITS, squeeze_model

MIB = 1 << 20


def dims(**sizes):
    return [word for name, size in sizes.items() for word in ("--dim", f"{name}={size}")]


def strategies(plan):
    return {op["name"]: op["in_strategy"] for op in plan["ops"]}


@pytest.fixture
def stack(job):
    return feed_forward(job.folder / "stack.onnx")


@pytest.fixture
def bert(job):
    return transformer(job.folder / "bert.onnx", layers=2)


@pytest.mark.parametrize("ranks", [8, 16])
def test_small_graphs_are_cut_over_all_ranks(job, ranks):
    bits, x, b = distinct((16, 16), np.int16), distinct((64, 1, 32, 1)), distinct((64, 32), seed=1)
    for model, inputs, expected in [
        (BITS, {"x": bits}, np.bitwise_count((~bits).view(np.uint16))),
        (squeeze_model(False), {"x": x, "b": b}, x.squeeze() * b),
    ]:
        np.testing.assert_array_equal(job.run(model, ranks, inputs).outputs["y"], expected)
        plan = job.plan(model, ranks)
        assert {op["repeat"] for op in plan["ops"]} == {1}
        assert (plan["transfers"], plan["optimality_gap"]) == ([], 0)


@pytest.mark.parametrize("ranks", [2, 3, 8, 16])
def test_a_large_batch_is_data_parallel(job, stack, bert, ranks):
    plan = job.plan(stack, ranks, options=dims(rows=512 * ranks))
    assert plan["transfers"] == []
    assert strategies(plan)["2/up"] == [[ranks, 1], [1, 1]]
    plan = job.plan(bert, ranks, options=dims(batch=4 * ranks, tokens=128))
    assert plan["transfers"] == []
    assert {op["in_strategy"][0][0] for op in plan["ops"]} == {ranks}


@pytest.mark.parametrize(("rows", "ranks"), [(1, 2), (1, 8), (4, 3), (8, 4), (32, 2)])
def test_few_rows_go_by_columns_then_rows(job, stack, rows, ranks):
    plan = job.plan(stack, ranks, options=dims(rows=rows))
    for block in range(4):
        assert strategies(plan)[f"{block}/up"] == [[1, 1], [1, ranks]]
        assert strategies(plan)[f"{block}/down"] == [[1, ranks], [ranks, 1]]
    assert [t["tensor"] for t in plan["transfers"]] == [f"{block}/down" for block in range(4)]
    assert {t["kind"] for t in plan["transfers"]} <= {"all_reduce", "reduce_scatter"}


# 12 heads fit 5 ranks so badly that a long sequence is better cut by tokens.
@pytest.mark.parametrize(
    ("ranks", "tokens"), [(r, t) for r in (4, 5, 8) for t in (1, 32, 128) if (r, t) != (5, 128)]
)
def test_attention_is_cut_between_heads(job, bert, ranks, tokens):
    plan = job.plan(bert, ranks, options=dims(batch=1, tokens=tokens))
    queries, keys = strategies(plan)["1/scores"]
    assert queries[1] >= 4 and queries[3] == keys[2] == 1
    assert strategies(plan)["1/context"][1][3] == 1
    for tensor in plan["tensors"]:
        if tensor["name"] in ("1/q/w", "1/k/w", "1/v/w"):
            columns = tensor["layout"]["dims"][1]
            pieces = np.prod([axis["size"] for axis in columns["axes"]])
            assert pieces >= 4 and (columns["unit"] == "64" or 12 % pieces == 0)


def test_two_axes_win_where_one_does_not(job, stack):
    options = dims(rows=512)
    plan = job.plan(stack, 16, options=options)
    (rows, _), (_, columns) = strategies(plan)["1/up"]
    assert rows > 1 and columns > 1 and rows * columns == 16
    for one_axis in ([[16, 1], [1, 1]], [[1, 1], [1, 16]]):
        pinned = job.plan(stack, 16, pins={"*/up": one_axis}, options=options)
        assert plan["predicted_seconds"] < pinned["predicted_seconds"]


def test_slow_links_keep_transfers_inside_hosts(job, stack):
    machine = {"ranks_per_host": 2, "between_hosts": {"bytes_per_second": 1e6}}
    (job.folder / "machine.json").write_text(json.dumps(machine))
    plan = job.plan(stack, 8, options=[*dims(rows=64), "--machine", "machine.json"])
    groups = {tuple(group) for t in plan["transfers"] for group in t["groups"]}
    assert groups == {(0, 1), (2, 3), (4, 5), (6, 7)}


@pytest.mark.parametrize("ranks", [2, 8])
def test_propagation_continues_a_cut_by_columns_with_one_by_rows(job, minilm, ranks):
    pins = {"/encoder/layer.0/intermediate/dense/MatMul": [[1, 1, 1], [1, ranks]]}
    options = [*dims(batch_size=8, sequence_length=128), "--search-mode", "sharding_propagation"]
    plan = job.plan(Path(minilm), ranks, pins=pins, options=options)
    assert strategies(plan)["/encoder/layer.0/output/dense/MatMul"] == [[1, 1, ranks], [ranks, 1]]


@pytest.mark.parametrize("search", ["dynamic_programming", "sharding_propagation"])
def test_a_memory_limit_is_kept(job, search):
    model = feed_forward(job.folder / "stack.onnx", width=256, filled=True)
    options = [*dims(rows=512), "--search-mode", search]
    assert int(job.plan(model, 4, options=options)["peak_memory_bytes"]) > 5 * MIB
    options += ["--memory-limit", "5MiB", "--random-inputs", "--check"]
    result = job.run(model, 4, options=options)
    assert max(int(rank["peak_memory_bytes"]) for rank in result.report["per_rank"]) <= 5 * MIB


def test_when_nothing_fits_the_least_found_is_named(job, stack):
    words = ["plan", stack, "-n", 8, *dims(rows=64), "--memory-limit"]
    message = job.refusal(*words, "1 MB", "--json", "plan.json")
    assert "with weights 9 MiB" in message and '"0/w_up" (1.12 MiB)' in message
    job.call(*words, re.search(r"\((\d+) bytes\)", message)[1])


def test_with_no_limit_the_plan_must_fit_the_hosts(job):
    words = job.arguments("(float[1000000,1000000] x) => (float[] y) { y = Relu(x) }")
    assert "fits the hosts' memory" in job.refusal("run", *words, "-n", 2, "--random-inputs")
    assert "hosts like this one" in job.refusal("plan", *words, "-n", 2)
    assert "warning" in job.call("plan", *words, "--mode", "data_parallel").stderr


def test_a_saved_strategy_reproduces_the_plan(job, minilm):
    options = dims(batch_size=1, sequence_length=64)
    plan = job.plan(Path(minilm), 8, options=[*options, "--save-strategy", "saved.json"])
    assert len(job.read_json("saved.json")["ops"]) == len(plan["ops"])
    options += ["--strategy", "saved.json", "--mode", "semi_auto_parallel"]
    again = job.plan(Path(minilm), 8, options=options)
    for field in ("tensors", "steps", "transfers", "predicted_seconds"):
        assert again[field] == plan[field]


def test_explain_prices_the_runners_up(job, stack):
    words = ["plan", stack, "-n", 2, *dims(rows=1)]
    text = job.call(*words, "--explain", "1/down").stdout
    assert text.startswith('MatMul "1/down" is cut ((1,2),(2,1)) because')
    strategy, time = re.search(r"runner-up +(\S+) +x\d +(\S+ ms) +\+", text).groups()
    pins = {"1/down": json.loads(strategy.replace("(", "[").replace(")", "]"))}
    pinned = job.call("plan", *job.arguments(stack, pins=pins), *words[2:]).stdout
    assert f"predicted {time}" in pinned
    assert 'near names: "1/down"' in job.refusal(*words, "--explain", "1/dwon")


@pytest.mark.alone
def test_calibrate_writes_what_the_planner_reads(job, stack):
    job.call("calibrate", "-n", 2, "--output", "machine.json")
    machine = job.read_json("machine.json")
    assert machine["version"] == 1
    options = [*dims(rows=4096), "--machine", "machine.json"]
    before = job.plan(stack, 2, options=options)["predicted_seconds"]
    machine["matrix_flops_per_second"] /= 10
    (job.folder / "machine.json").write_text(json.dumps(machine))
    assert job.plan(stack, 2, options=options)["predicted_seconds"] > 2 * before


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 3}', "has version 3"),
        ('{"matrix_flops_per_second": 0}', "matrix_flops_per_second must be from 1"),
        ('{"within_host": {"latency": 1}}', "latency"),
    ],
)
def test_a_bad_machine_file(job, stack, text, cause):
    (job.folder / "machine.json").write_text(text)
    assert cause in job.refusal("plan", stack, *dims(rows=1), "--machine", "machine.json")


@pytest.mark.parametrize("pins", [None, {"a": [[2, 1]], "b": [[1, 2]]}])
def test_a_float16_plan_is_saved_and_made_again(job, pins):
    model = """(float16[4,8] x, float16[8,4] c) => (float16[16,4] y, float16[8,4] b) {
        a = Tanh(x)  t = Transpose(a)  b = Sigmoid(t)
        u = Transpose(a)  joined = Concat <axis = 0> (u, c)  y = Exp(joined) }"""
    first = job.plan(model, 2, pins=pins, options=["--save-strategy", "saved.json"])
    again = job.plan(model, 2, options=["--strategy", "saved.json"])
    cuts = [{op["name"]: op["in_strategy"] for op in plan["ops"]} for plan in (first, again)]
    assert cuts[0] == cuts[1]
