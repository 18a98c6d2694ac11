"""Layouts follow use, and a small read of a lazy tensor reads only what it needs."""

import numpy as np
import partita as pt
import pytest
from arrays import distinct
from networks import Of, expect, on_ranks
from partita import nn, ops

TABLE = np.random.default_rng(0).standard_normal((40_000, 64), np.float32)
CENTRES = TABLE[:16]
GLANCES = {
    "first rows": lambda x: x[:16],
    "mean": lambda x: x.mean(0),
    "scattered rows": lambda x: x[np.arange(16) * 999],
    "columns": lambda x: x.cumsum(0)[-1],
    "product": lambda x: x.T[:, :3000] @ x[:3000],
}


def sums_of_clusters(x, centres):
    return ops.one_hot((x @ centres.T).argmin(1), 16, 1.0, 0.0).T @ x


def by_columns(array, ranks):
    """A tensor that the search, and no pin, has cut by columns."""
    tensor = pt.Tensor(array).cumsum(0)
    assert tensor.layout.pieces == (1, ranks)
    return tensor


def received_by(call):
    with pt.profile() as profile:
        call()
    return profile.bytes_received


@pytest.fixture
def table(tmp_path):
    np.save(tmp_path / "table.npy", TABLE)
    on_ranks(8, "auto_parallel")
    return lambda: pt.load(tmp_path / "table.npy")


@pytest.mark.parametrize("in_a_graph", [True, False])
@pytest.mark.parametrize("glance", GLANCES)
def test_a_glance_at_a_table_does_not_decide_how_it_lies(table, glance, in_a_graph):
    def steady(x):
        step = pt.jit(sums_of_clusters) if in_a_graph else sums_of_clusters
        return [received_by(lambda: step(x, CENTRES)) for _ in range(5)][3:]

    x = table()
    np.testing.assert_allclose(GLANCES[glance](x).asnumpy(), GLANCES[glance](TABLE), 1e-3, 1e-2)
    assert steady(x) == steady(table()) and x.layout.pieces == (8, 1)
    expect(x, TABLE)


@pytest.mark.parametrize(
    "key",
    [np.s_[:16], np.s_[-3:, 5:9], np.s_[7], np.s_[90:10:-7], np.arange(16) * 999, np.s_[:, 3]],
    ids=str,
)
def test_a_small_read_makes_only_its_own_elements(key):
    made = []

    def block(at):
        made.append(TABLE[at].size)
        return TABLE[at]

    on_ranks(8, "auto_parallel")
    expect(pt.Tensor.from_function(TABLE.shape, np.float32, block)[key], TABLE[key])
    assert sum(made) <= 8 * TABLE[key].size and sum(made) < TABLE.size / 4


def test_a_tensor_moves_at_the_third_call_that_pays_for_it():
    on_ranks(8, "auto_parallel")
    x, step = by_columns(TABLE, 8), pt.jit(sums_of_clusters)
    results, pieces = [], []
    for _ in range(4):
        results.append(step(x, CENTRES).asnumpy())
        pieces.append(x.layout.pieces)
    assert pieces == [(1, 8), (1, 8), (8, 1), (8, 1)]
    np.testing.assert_allclose(results[-1], results[0], 1e-3, 1e-3 * np.abs(results[0]).max())


def test_planning_without_running_moves_nothing():
    on_ranks(8, "auto_parallel")
    x, step = by_columns(TABLE, 8), pt.jit(sums_of_clusters)
    for _ in range(5):
        step.compile(x, CENTRES)
    assert x.layout.pieces == (1, 8)


def test_what_a_pin_has_laid_out_stays():
    on_ranks(8, "auto_parallel")
    result, weight = ops.Neg().shard(((1, 8),))(TABLE), pt.Parameter(TABLE)
    ops.Neg().shard(((1, 8),))(weight)
    step = pt.jit(sums_of_clusters)
    for x in result, weight:
        for _ in range(6):
            step(x, CENTRES)
        assert x.layout.pieces == (1, 8)


def test_two_plans_that_take_turns_do_not_move_a_tensor_back_and_forth():
    on_ranks(8, "auto_parallel")
    x = by_columns(TABLE, 8)
    down, across = pt.jit(lambda x: x.cumsum(0)), pt.jit(lambda x: x.cumsum(1))
    seen = []
    for _ in range(12):
        down(x), across(x)
        seen.append(x.layout.pieces)
    assert len(set(seen[6:])) == 1


def test_a_parameter_moves_for_training_and_trains_as_on_one_rank():
    class Embedding(nn.Cell):
        def __init__(self):
            super().__init__()
            self.table = pt.Parameter(TABLE)

        def construct(self, centres):
            return ops.square(ops.tanh(self.table @ centres.T)).mean()

    def train(ranks):
        on_ranks(ranks, "auto_parallel")
        net = Embedding()
        net.table.cumsum(0)
        before = net.table.layout.pieces
        step = nn.TrainOneStepCell(net, nn.Adam([net.table], 0.1))
        return [float(step(CENTRES)) for _ in range(6)], before, net.table.layout.pieces

    losses, before, after = train(8)
    assert (before, after) == ((1, 8), (8, 1))
    np.testing.assert_allclose(losses, train(1)[0], 1e-4)


def test_a_loop_gets_its_state_back_as_it_takes_it():
    on_ranks(4, "auto_parallel")
    step = Of(lambda u: ops.tanh(u.cumsum(1).T))
    first = distinct((256, 256), np.float64) / 256
    u, expected, pieces = pt.Tensor(first), first, []
    for _ in range(6):
        u, expected = step(u), np.tanh(expected.cumsum(1).T)
        pieces.append(u.layout.pieces)
    expect(u, expected)
    assert len(set(pieces[2:])) == 1 and step.traces <= 3
