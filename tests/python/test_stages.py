"""Pipelines on ranks that are threads."""

import json

import gpt
import numpy as np
import partita as pt
import pytest
from arrays import distinct
from networks import Of, expect, on_ranks
from partita import nn, ops
from partita.common.initializer import initializer

X, LABELS = distinct((10, 8)), np.array([0, 3, -100, 1, 7, 2, -100, 5, 5, 4])


def layers(count=4):
    pt.set_seed(0)
    return nn.SequentialCell([nn.Dense(8, 8, activation="tanh") for _ in range(count)])


def staged(ranks, stages, batches="auto", mode="auto_parallel", **settings):
    on_ranks(ranks, mode, pipeline_stages=stages, micro_batches=batches, **settings)


def stage_of(plan):
    return {name: i for i, stage in enumerate(plan.to_dict()["stages"]) for name in stage["ops"]}


@pytest.mark.parametrize(
    ("way", "ranks", "stages", "batches"),
    [("automatic", 2, 2, 4), ("automatic", 7, 3, 5), ("data", 4, 2, 3), ("automatic", 2, 1, 3)],
)
def test_a_gpt_with_a_tied_table_trains_as_in_pytorch(way, ranks, stages, batches):
    step = gpt.step_of(way, ranks, pipeline_stages=stages, micro_batches=batches)
    plan = step.compile(*gpt.SMALL_GPT.batch()).to_dict()
    assert (len(plan["stages"]), plan["micro_batches"]) == (stages, batches)
    assert [rank for stage in plan["stages"] for rank in stage["ranks"]] == list(range(ranks))
    np.testing.assert_allclose(gpt.losses(step, end=8), gpt.pytorch_losses()[:8], atol=1e-4)


def test_dropout_draws_as_without_micro_batches():
    curves = []
    for settings in ({}, {"pipeline_stages": 2, "micro_batches": 3}):
        pt.set_seed(1)
        curves.append(gpt.losses(gpt.step_of("automatic", 2, 0.3, **settings), end=3))
    np.testing.assert_allclose(*curves, atol=1e-5)


def test_a_checkpoint_resumes_under_other_stagings(tmp_path):
    curve = []
    for first, (ranks, stages, batches) in enumerate([(4, 2, 4), (3, 3, 5), (2, 1, 1), (6, 2, 2)]):
        step = gpt.step_of("automatic", ranks, pipeline_stages=stages, micro_batches=batches)
        if first:
            pt.load_checkpoint(tmp_path, step)
        curve += list(gpt.losses(step, 2 * first, 2 * first + 2))
        pt.save_checkpoint(step, tmp_path)
    np.testing.assert_allclose(curve, gpt.pytorch_losses()[:8], atol=1e-4)


@pytest.mark.parametrize("ranks", [3, 6])
def test_ignored_labels_clipping_and_a_penalty(ranks):
    def curve():
        net = layers()
        weights, loss = net.trainable_params(), nn.CrossEntropyLoss()
        penalised = Of(lambda x, y: loss(net(x), y) + 0.1 * sum((w * w).sum() for w in weights))
        step = nn.TrainOneStepCell(penalised, nn.Adam(weights, 0.05), clip_norm=0.1)
        return [float(step(X, LABELS)) for _ in range(4)]

    expected = curve()
    staged(ranks, 3, 4, enable_parallel_optimizer=True)
    np.testing.assert_allclose(curve(), expected, 1e-5)


def test_gradients_an_optimizer_and_evaluation_in_graphs_of_their_own_leave_weights_in_place():
    def run():
        net = layers()
        weights = net.trainable_params()
        gradients = pt.grad(lambda x: ops.square(net(x)).mean(), None, weights)
        optimizer, homes = nn.Momentum(weights, 0.1, 0.9), set()
        for _ in range(3):
            optimizer(gradients(X))
            homes.add(tuple(weight.local(0).size > 0 for weight in weights))
            y = net(X)
            homes.add(tuple(weight.local(0).size > 0 for weight in weights))
        return y + weights[-1].sum(), homes

    expected = run()[0].asnumpy()
    staged(4, 2, 3)
    y, (home,) = run()
    expect(y, expected)
    assert home[0] and not home[-1]


def test_pins_of_cells_and_of_their_operators_are_obeyed():
    net = layers()
    expected = net(X).asnumpy()
    net[0].pipeline_stage = net[2].pipeline_stage = 0
    net[3].pipeline_stage = 1
    net[3].matmul.shard(((1, 1), (2, 1)))
    staged(4, 2, 2, "semi_auto_parallel")
    stages = stage_of(net.compile(X))
    assert [stages[f"{i}.matmul/matmul"] for i in range(4)] == [0, 0, 0, 1]
    (last,) = (op for op in net.compile(X).to_dict()["ops"] if op["name"] == "3.matmul/transB")
    assert last["pinned"] and last["in_strategy"] == [[2, 1]]
    expect(net(X), expected)


@pytest.mark.parametrize(
    ("pins", "message"),
    [((1, 0), "pinned to stage 0, but needs the result of .* in stage 1"), ((0, 2), "2 stages")],
)
def test_pins_that_cannot_be_obeyed(pins, message):
    net = layers(2)
    net[0].pipeline_stage, net[1].pipeline_stage = pins
    staged(2, 2)
    with pytest.raises(pt.StrategyError, match=message):
        net(X)


def test_pins_of_stages_count_only_in_a_pipeline():
    net = layers(2)
    net[1].pipeline_stage = 1
    on_ranks(2)
    assert pt.get_auto_parallel_context("pipeline_stages") == 1
    assert len(net.compile(X).to_dict()["stages"]) == 1


def test_rows_that_are_mixed_keep_the_batch_whole():
    first, second = layers(2), layers(2)
    net = Of(lambda x: second(ops.softmax(first(x), 0)))
    expected = net(X).asnumpy()
    staged(2, 2)
    assert net.compile(X).to_dict()["micro_batches"] == 1
    expect(net(X), expected)
    staged(2, 2, 2)
    with pytest.raises(pt.StrategyError, match=r"Softmax, mixes the rows"):
        net(X)


def test_a_loop_stays_in_one_stage_and_has_gradients():
    first, inner, last = layers(2), layers(1), layers(2)
    weights = [w for net in (first, inner, last) for w in net.trainable_params()]

    def forward(x):
        return last(pt.fori_loop(0, 3, lambda _, h: inner(h), first(x)))

    def results():
        return [pt.jit(forward)(X), *pt.grad(lambda x: forward(x).sum(), None, weights)(X)]

    expected = [x.asnumpy() for x in results()]
    staged(5, 3)
    for got, want in zip(results(), expected, strict=True):
        expect(got, want)


def test_a_step_that_fails_in_any_stage_changes_no_weight():
    first, last = nn.Embedding(9, 8), layers(3)
    net = nn.WithLossCell(nn.SequentialCell([first, last]), nn.CrossEntropyLoss())
    step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), 0.1))
    staged(4, 2, 3)
    good = np.arange(6)
    step(good, good)
    before = [weight.asnumpy() for weight in net.trainable_params()]
    for tokens, labels in (good + 4, good), (good, good + 4):
        with pytest.raises(ValueError, match="out of range"):
            step(tokens, labels)
    for weight, old in zip(net.trainable_params(), before, strict=True):
        np.testing.assert_array_equal(weight.asnumpy(), old)
    assert np.isfinite(float(step(good, good)))


def test_the_memory_of_1f1b_does_not_grow_with_the_batch():
    def peaks(batches):
        net = layers(8)
        step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), 0.1))
        staged(4, 4, batches)
        plan = step.compile(np.ones((256 * batches, 8), np.float32)).to_dict()
        return [int(stage["peak_memory_bytes"]) for stage in plan["stages"]]

    assert peaks(32)[1] <= 1.5 * peaks(8)[1]


def test_every_stage_updates_its_weights_in_place():
    step = gpt.step_of("automatic", 2, pipeline_stages=2, micro_batches=4)
    tensors = step.compile(*gpt.SMALL_GPT.batch()).to_dict()["tensors"]
    matrices = [t for t in tensors if t["name"].endswith("up.weight/Sub")]
    assert {tensor["storage"] for tensor in matrices} == {"overwrite"}


def machine(folder, **fields):
    (folder / "machine.json").write_text(json.dumps({"version": 2, **fields}))
    return folder / "machine.json"


def wide():
    weights = [pt.Parameter(initializer("zeros", (512, 512))) for _ in range(12)]

    def forward(x):
        for weight in weights:
            x = ops.relu(x @ weight)
        return x

    return pt.jit(forward)


@pytest.mark.parametrize(
    ("second", "products"),
    [({}, [6, 6]), ({"speed": 0.5}, [8, 4]), ({"memory_bytes": 4 << 20}, [9, 3])],
)
def test_stages_are_sized_to_their_hosts(tmp_path, second, products):
    hosts = [{"ranks": 1}, {"ranks": 1, **second}]
    staged(2, 2, 8, machine_file=machine(tmp_path, hosts=hosts))
    plan = wide().compile(np.ones((128, 512), np.float32)).to_dict()
    assert [sum("MatMul" in name for name in stage["ops"]) for stage in plan["stages"]] == products


def test_the_search_takes_stages_only_where_they_pay(tmp_path):
    def stages(rate, **settings):
        slow = machine(tmp_path, hosts=[{"ranks": 2}] * 2, between_hosts={"bytes_per_second": rate})
        staged(4, "auto", machine_file=slow, **settings)
        return len(wide().compile(np.ones((256, 512), np.float32)).to_dict()["stages"])

    assert stages(5e7) == 1
    assert stages(5e7, memory_limit="4MiB") == 2


def test_the_table_the_profile_and_the_explanation_show_stages(tmp_path):
    net = layers()
    staged(2, 2, 2)
    plan = net.compile(X)
    assert "from rank 0 to rank 1" in repr(plan) and "in 2 stages and 2 micro-batches" in repr(plan)
    assert plan.explain("3.matmul").startswith("In stage 1")
    with pt.profile(trace=tmp_path / "trace.json") as profile:
        net(X)
    assert "idle" in str(profile) and profile.bytes_received == X.nbytes
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    seen = {(e["pid"], e["args"]["stage"], e["args"]["micro_batch"]) for e in events if "cat" in e}
    assert seen == {(1, "0", "0"), (1, "0", "1"), (2, "1", "0"), (2, "1", "1")}


@pytest.mark.parametrize("value", [0, -1, "many", 1.5, True])
def test_a_count_that_is_none(value):
    with pytest.raises((ValueError, TypeError), match="pipeline_stages is"):
        pt.set_auto_parallel_context(pipeline_stages=value)


def test_stages_that_cannot_be_had_are_given_up_aloud():
    staged(8, 8, 2)
    with pytest.warns(UserWarning, match="too few operators for 8 stages"):
        assert layers(1).compile(X).to_dict()["micro_batches"] == 2
    staged(1, 2, mode="stand_alone")
    with pytest.warns(UserWarning, match="stand_alone ignores pipeline stages"):
        layers()(X)


def test_more_stages_than_ranks():
    staged(2, 3)
    with pytest.raises(pt.StrategyError, match="3 stages, and each needs a rank"):
        layers()(X)
