"""Files that a release wrote still open, whole. Those in stored/ are never written again."""

import json
import pickle
import pkgutil
from pathlib import Path

import numpy as np
import partita as pt
from networks import DOWN, UP, X, expect, on_ranks, strategies

STORED = Path(__file__).with_name("stored")
MODEL = """(float[8,24] x, float[24,12] w) => (float[8,12] out) {
    y = MatMul(x, w)  z = Relu(y)  [last] out = Neg(z) }"""


def test_a_strategy_file_of_version_1_pins_every_operator(job):
    options = ["--strategy", STORED / "strategy_v1.json", "--save-strategy", "again.json"]
    plan = job.plan(MODEL, 8, options=options)
    assert [(op["in_strategy"], op["repeat"], op["pinned"]) for op in plan["ops"]] == [
        ([[1, 4], [4, 1]], 2, True),
        ([[4, 2]], 1, True),
        ([[2, 4]], 1, True),
    ]
    assert plan["transfers"][0]["kind"] == "reduce_scatter"
    stored = json.loads((STORED / "strategy_v1.json").read_text())
    assert job.read_json("again.json")["ops"] == stored["ops"]


def test_a_checkpoint_of_version_1_opens():
    loaded = pt.load_checkpoint(STORED / "checkpoint_v1")
    expect(loaded["weight"], np.arange(6, dtype=np.float32).reshape(2, 3))
    assert int(loaded["global_step"]) == 25


def test_a_pickled_network_keeps_its_weights_settings_and_pins():
    net, custom, tensor, layout, init = pickle.loads((STORED / "network.pickle").read_bytes())
    on_ranks(6)
    hidden = np.exp(X @ UP - (X @ UP).max(1, keepdims=True))
    expect(net(X), hidden / hidden.sum(1, keepdims=True) @ DOWN)
    assert strategies(net.compile(X))["0.matmul/matmul"] == [[2, 1], [1, 3]]
    expect(custom(tensor), -X)
    assert (layout.pieces, init.sigma) == ((3, 2), 0.5)


def test_pickled_functions_are_found():
    stored = pickle.loads((STORED / "functions.pickle").read_bytes())
    assert len(stored) > 10
    assert stored == {path: pkgutil.resolve_name(path) for path in stored}


def test_the_parts_that_a_saved_strategy_names_are_still_there(job):
    model = """(float[4,1] a, float[6,1] b) => (y) { y = Einsum <equation = "se,ve->sv"> (a, b) }"""
    plan = job.plan(model, 2, pins={"y/reducesum": [[2, 1]]})
    assert [op["name"] for op in plan["ops"] if op["pinned"]] == ["y/reducesum"]
