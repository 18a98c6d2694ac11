"""Whole training runs of a small GPT, on ranks that are threads. test_training.py has processes."""

import gpt
import numpy as np
import partita as pt
import pytest
from benchmarks.training.ours import Gpt, with_adam
from benchmarks.training.tasks import SMALL_GPT, GptTask
from networks import on_ranks


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("way", gpt.WAYS)
def test_the_loss_follows_pytorchs(way, ranks):
    expected = gpt.pytorch_losses()
    assert expected[-1] < expected[0] - 1
    step = gpt.step_of(way, ranks)
    np.testing.assert_allclose(gpt.losses(step), expected, rtol=0, atol=1e-3)
    plan = step.compile(*SMALL_GPT.batch()).to_dict()
    repeats = {op["repeat"] for op in plan["ops"] if op["type"] == "MatMul"}
    assert (repeats != {1}) == (way == "repeated" and ranks > 1) or way == "automatic"


@pytest.mark.parametrize("way", gpt.WAYS)
def test_with_the_parallel_optimizer_each_of_8_ranks_holds_at_most_a_sixth_of_the_state(way):
    step = gpt.step_of(way, 8, enable_parallel_optimizer=True)
    np.testing.assert_allclose(gpt.losses(step, end=5), gpt.pytorch_losses()[:5], atol=1e-4)
    state = step.optimizer.moment1 + step.optimizer.moment2
    held = [sum(moment.local(rank).size for moment in state) for rank in range(8)]
    assert max(held) <= sum(moment.size for moment in state) / 6


def test_without_it_the_state_lies_as_its_weight_does():
    step = gpt.step_of("repeated", 8)
    gpt.losses(step, end=1)
    optimizer = step.optimizer
    assert step.network.blocks[0].up.weight.layout.pieces == (2, 1)
    assert [w.layout for w in optimizer.parameters] == [m.layout for m in optimizer.moment2]


DEEP = GptTask(words=64, length=64, width=32, heads=4, layers=8, rows=8)


def deep_step(recompute=False):
    pt.set_seed(0)
    net = Gpt(DEEP.words, DEEP.length, DEEP.width, DEEP.heads, DEEP.layers, dropout=0.1)
    for block in net.blocks:
        block.recompute(recompute)
    step = with_adam(net)
    plan = step.compile(*DEEP.batch()).to_dict()
    return int(plan["peak_memory_bytes"]), [float(step(*DEEP.batch(i))) for i in range(3)]


def test_recomputation_saves_memory_and_changes_no_number():
    on_ranks(2, "data_parallel")
    (kept, expected), (recomputed, losses) = deep_step(), deep_step(recompute=True)
    assert recomputed < kept / 2
    np.testing.assert_allclose(losses, expected, atol=1e-5)


def test_under_a_memory_limit_the_search_recomputes_by_itself():
    on_ranks(2, "auto_parallel")
    free, expected = deep_step()
    on_ranks(2, "auto_parallel", memory_limit=free * 6 // 10)
    limited, losses = deep_step()
    assert limited <= free * 6 // 10
    np.testing.assert_allclose(losses, expected, atol=1e-5)
