"""A real model against ONNX Runtime."""

import itertools
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from job import ROOT

PLANS = {
    "data parallel": ["--mode", "data_parallel"],
    "feed-forward cut": [
        "--mode",
        "semi_auto_parallel",
        "--strategy",
        ROOT / "examples/minilm.strategy.json",
    ],
    "automatic": [],
}


@pytest.fixture(scope="module")
def tokens():
    rng = np.random.default_rng(0)
    return {
        "input_ids": rng.integers(0, 30522, (8, 128)),
        "attention_mask": (np.arange(128) < rng.integers(16, 129, (8, 1))).astype(np.int64),
        "token_type_ids": rng.integers(0, 2, (8, 128)),
    }


@pytest.fixture(scope="module")
def expected(minilm, tokens):
    return onnxruntime.InferenceSession(minilm).run(None, tokens)[0]


IN_EVERY_RUN = {(3, "data parallel"), (8, "feed-forward cut"), (16, "automatic")}


@pytest.mark.parametrize(
    ("ranks", "plan"),
    [
        pytest.param(*case, marks=[pytest.mark.long] * (case not in IN_EVERY_RUN))
        for case in itertools.product([1, 2, 3, 8, 16], PLANS)
    ],
)
def test_matches_onnx_runtime(job, minilm, tokens, expected, ranks, plan):
    result = job.run(Path(minilm), ranks, tokens, options=PLANS[plan])
    np.testing.assert_allclose(result.outputs["last_hidden_state"], expected, rtol=0, atol=1e-4)
    planned = job.plan(Path(minilm), ranks, tokens, options=PLANS[plan])
    assert sum(result.received) == sum(int(t["bytes"]) for t in planned["transfers"])


def test_the_example_strategy_cuts_every_feed_forward_weight(job, minilm, tokens):
    plan = job.plan(Path(minilm), 3, tokens, options=PLANS["feed-forward cut"])
    cuts = [op["in_strategy"][1] for op in plan["ops"] if op["pinned"] and op["type"] == "MatMul"]
    assert cuts == [[1, 3], [3, 1]] * 6
    assert [t["kind"] for t in plan["transfers"]] == ["all_gather", "reduce_scatter"] * 6
