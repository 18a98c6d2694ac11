"""Shapes that depend on data, at which a graph is split."""

import numpy as np
import partita as pt
import pytest
from arrays import distinct
from networks import Of, expect, on_ranks
from partita import nn, ops

X, W = distinct((30, 8)), distinct((8, 8), seed=1)


@pytest.mark.parametrize("ranks", [1, 3, 7])
@pytest.mark.parametrize("limit", [-9, 0.4, 9])
def test_masks_index_as_in_numpy(ranks, limit):
    on_ranks(ranks, "auto_parallel")
    keys = [
        lambda x: x > limit,
        lambda x: x[:, 0] > limit,
        lambda x: (slice(1, None), x[0] > limit),
        lambda x: (None, ..., x[0] > limit),
    ]
    for key in keys:
        expect(pt.Tensor(X)[key(X)], X[key(X)])
        expect(pt.jit(lambda x, key=key: x[key(x)] * 2)(X), X[key(X)] * 2)


def test_any_integer_can_be_a_size():
    def function(x):
        count = (x[:, 0] > 0).sum()
        return x[:count].reshape(count, 2, -1), ops.arange(count), ops.fill(pt.float32, (count,), 2)

    count = (X[:, 0] > 0).sum()
    expected = X[:count].reshape(count, 2, -1), np.arange(count), np.full(count, 2, np.float32)
    for result, wanted in zip(pt.jit(function)(X), expected, strict=True):
        expect(result, wanted)


def filtered(x):
    hidden = x @ W
    rows = hidden[hidden[:, 0] > 0]
    return ops.tanh(rows[:, rows[0] > 0]).sum(0)


def filtered_by_numpy(x):
    rows = (x @ W)[(x @ W)[:, 0] > 0]
    return np.tanh(rows[:, rows[0] > 0]).sum(0)


def test_a_size_that_was_seen_before_needs_no_trace_and_no_plan():
    on_ranks(3, "auto_parallel")
    net, batches = Of(filtered), [X, -X, X[::-1].copy(), X * 2]
    with pt.profile() as profile:
        for x in batches * 2:
            expect(net(x), filtered_by_numpy(x))
    sizes = {(((x @ W)[:, 0] > 0).sum(), filtered_by_numpy(x).size) for x in batches}
    assert net.traces == profile.plans_made == len(sizes) > 1


def test_the_table_shows_the_split_and_nothing_is_computed_twice():
    plan = Of(filtered).compile(X)
    assert repr(plan).count("split: the rest is planned when") == len(plan.earlier) == 2
    types = [op["type"] for stage in (*plan.earlier, plan) for op in stage.to_dict()["ops"]]
    assert types.count("MatMul") == 1


def test_a_training_step_may_filter_its_batch():
    def trained(masked):
        on_ranks(3, "auto_parallel")
        w = pt.Parameter(W, "w")
        optimizer = nn.SGD([w], 0.01)

        def loss(x):
            y = x @ w
            return ops.square(y[y > 0] if masked else ops.relu(y)).sum()

        step = pt.jit(lambda x: optimizer(pt.grad(loss, None, [w])(x)))
        for x in (X / 4, -X / 4, X / 4, X / 8):
            step(x)
        return w

    expect(trained(True), trained(False).asnumpy())


def test_all_stages_of_a_call_see_the_same_draws():
    def kept(x):
        noise = ops.rand_like(x)
        return (x * noise)[noise > 0.5]

    for _ in range(3):
        y, gradient = pt.value_and_grad(kept)(np.ones(100, np.float32))
        expect(gradient[gradient > 0], y.asnumpy())
        assert y.asnumpy().min() > 0.5


def test_a_loop_may_come_before_a_split_and_after_it():
    def function(x):
        y = pt.fori_loop(0, 3, lambda _, s: s - 0.25, x)
        return pt.scan(lambda total, value: (total + value, total), 0.0, y[y > 0])[0]

    expect(pt.jit(function)(X), (X - 0.75)[X > 0.75].sum())


@pytest.mark.parametrize("mode", ["stand_alone", "semi_auto_parallel", "auto_parallel"])
def test_a_size_that_would_not_fit_is_refused_before_it_is_allocated(mode):
    on_ranks(1 if mode == "stand_alone" else 2, mode)
    function = pt.jit(lambda sizes: ops.arange(sizes.sum()) * 2)
    with pytest.raises(ValueError, match=r"fit.*memory.*TiB"):
        function(np.full(2000, 2**29))
    expect(function(np.eye(2000, dtype=np.int64)[0]), np.int64([0]))
