"""Loops and branches in a graph. test_against_jax.py has random programs of them."""

import os
import signal
import threading

import numpy as np
import partita as pt
import pytest
from arrays import distinct
from networks import expect, on_ranks
from partita import nn, ops

X = distinct((12, 5))


def operators(function, *args):
    return [op["type"] for op in function.compile(*args).to_dict()["ops"]]


@pytest.mark.parametrize("ranks", [1, 3, 7])
@pytest.mark.parametrize("turns", [0, 1, 2, 5])
def test_states_may_trade_places_stay_or_be_the_same(ranks, turns):
    on_ranks(ranks, "auto_parallel")

    def turn(_, state):
        a, b, c, _, kept = state
        shifted = ops.concat([a[1:], a[:1]], 0)
        return b, shifted + c, c * 0.5, shifted, kept

    def by_numpy(_, state):
        a, b, c, _, kept = state
        return b, np.roll(a, -1, 0) + c, c * 0.5, np.roll(a, -1, 0), kept

    first = expected = (X, X * 2, X * 3, X * 4, X * 5)
    for i in range(turns):
        expected = by_numpy(i, expected)
    for upper in (turns, pt.Tensor(turns)):
        for result, wanted in zip(pt.fori_loop(0, upper, turn, first), expected, strict=True):
            expect(result, wanted)


def test_a_loop_leaves_its_first_state_as_it_was():
    def twice(x):
        y = x + 1
        return pt.fori_loop(0, 3, lambda _, s: s * 2, y) + y

    expect(pt.jit(twice)(X), (X + 1) * 9)


def test_numbers_in_a_state_take_the_dtype_of_what_they_meet():
    rows = pt.Tensor(X)
    state = pt.fori_loop(
        0, 12, lambda i, s: {"sum": s["sum"] + rows[i, 0] * i, "n": s["n"] + 1}, {"n": 0, "sum": 0}
    )
    expect(state["sum"], (X[:, 0] * np.arange(12, dtype=np.float32)).sum())
    expect(state["n"], np.int64(12))
    expect(pt.cond(False, lambda: rows[0, 0], lambda: 1.5), np.float32(1.5))


def test_only_the_branch_that_is_taken_runs():
    function = pt.jit(lambda x, i: pt.cond(i < 12, lambda: x[i], lambda: -x[0]))
    expect(function(X, np.array(3)), X[3])
    expect(function(X, np.array(99)), -X[0])


def test_the_plan_does_not_grow_with_the_turns_and_shows_the_loop():
    on_ranks(4, "auto_parallel")
    w = distinct((5, 5))

    def loop(turns):
        return pt.jit(lambda x, w: pt.fori_loop(0, turns, lambda _, s: ops.tanh(s @ ops.exp(w)), x))

    names = operators(loop(10), X, w)
    assert names == operators(loop(10**12), X, w)
    assert names.index("Exp") < names.index("LoopStart") < names.index("MatMul")
    assert "10000 turns" in repr(loop(10_000).compile(X, w))


def test_the_search_cuts_a_state_so_that_a_turn_moves_only_halos():
    on_ranks(4, "auto_parallel")

    def smooth(_, u):
        return (ops.concat([u[1:], u[:1]], 0) + ops.concat([u[:, 1:], u[:, :1]], 1)) / 2

    function = pt.jit(lambda u: pt.fori_loop(0, 50, smooth, u))
    u = distinct((512, 512))
    function(u)
    with pt.profile() as profile:
        result = function(u)
    for _ in range(50):
        u = (np.roll(u, -1, 0) + np.roll(u, -1, 1)) / 2
    expect(result, u)
    assert 0 < profile.bytes_received <= 50 * 4 * 512 * 4


def test_a_pin_inside_a_body_holds_there_and_in_its_gradient():
    on_ranks(3)
    product = ops.MatMul().shard(((1, 3), (3, 1)))
    w = distinct((5, 5)) / 4

    def loss(x, w):
        return pt.scan(lambda s, _: (ops.tanh(product(s, w)), None), x, length=3)[0]

    plan = pt.grad(loss, 1).compile(X, w).to_dict()
    cuts = [op["in_strategy"] for op in plan["ops"] if op.get("pinned")]
    assert cuts == [[[1, 3], [3, 1]]] * 2
    unrolled = pt.grad(lambda x, w: ops.tanh(ops.tanh(ops.tanh(x @ w) @ w) @ w), 1)
    expect(pt.grad(loss, 1)(X, w), unrolled(X, w).asnumpy())


def test_a_network_with_a_loop_trains_as_its_unrolled_twin():
    def trained(rolled):
        on_ranks(3, "auto_parallel")
        w = pt.Parameter(distinct((5, 5)) / 4, "w")
        optimizer = nn.SGD([w], 0.05)

        def loss(x):
            if rolled:
                return pt.fori_loop(0, 3, lambda _, s: ops.tanh(s @ w), x).mean()
            return ops.tanh(ops.tanh(ops.tanh(x @ w) @ w) @ w).mean()

        step = pt.jit(lambda x: optimizer(pt.grad(loss, None, [w])(x)))
        for _ in range(3):
            step(X)
        return w

    expect(trained(True), trained(False).asnumpy())


@pytest.mark.parametrize("seed", [None, 7])
def test_draws_are_new_in_each_turn_and_do_not_depend_on_the_cut(seed):
    def draws(ranks):
        on_ranks(ranks)
        pt.set_seed(1)
        cut = ops.Identity().shard(((ranks,),))

        def inner(*_):
            return None, pt.cond(
                True, lambda: cut(ops.rand(6, seed=seed)), lambda: ops.zeros_like(X[:6, 0])
            )

        function = pt.jit(
            lambda: pt.scan(lambda *_: pt.scan(inner, None, length=4), None, length=5)[1]
        )
        return function().asnumpy(), function().asnumpy()

    first, second = draws(1)
    assert np.unique(first).size == 120
    assert np.array_equal(first, second) == (seed is not None)
    np.testing.assert_array_equal(draws(3), (first, second))


def test_a_gradient_sees_the_draws_of_its_own_turn():
    def product(x):
        return pt.fori_loop(0, 4, lambda _, s: s * ops.rand_like(s), x)

    y, gradient = pt.value_and_grad(product)(X)
    expect(gradient * X, y.asnumpy())
    y, tangent = pt.jvp(
        lambda x: pt.fori_loop(0, pt.Tensor(4), lambda _, s: s * ops.rand_like(s), x), X, X
    )
    expect(tangent, y.asnumpy())


@pytest.mark.parametrize("counted", [True, False])
def test_a_kernel_that_fails_on_one_rank_ends_a_loop_that_would_not_end(counted):
    on_ranks(3)
    lookup = ops.Gather().shard(((1,), (3,)))

    def turn(i, total):
        return total + lookup(X[:, 0], ops.arange(3) // 2 * i, 0).sum()

    upper = 10**12 if counted else pt.Tensor(10**12)
    with pytest.raises(ValueError, match=r"Gather.*index 12 is out of range .*\(rank 2 on"):
        pt.fori_loop(0, upper, turn, 0.0)
    expect(pt.fori_loop(0, 2, turn, 0.0), 5 * X[0, 0] + X[1, 0])


@pytest.mark.parametrize("ranks", [1, 3])
def test_ctrl_c_ends_an_endless_loop(ranks):
    on_ranks(ranks)
    endless = pt.jit(lambda x: pt.while_loop(lambda s: s < 2, lambda s: s / 2, x))
    expect(endless(np.array(3, np.float32)), np.float32(3))
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        endless(np.array(1, np.float32))
    expect(endless(np.array(3, np.float32)), np.float32(3))


def leak(x):
    inside = []
    pt.fori_loop(0, 2, lambda _, s: inside.append(s * 2) or s, x)
    return inside[0] + 1


WEIGHT = pt.Parameter(X)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (
            lambda x: pt.fori_loop(0, 2, lambda _, s: s[1:], x),
            ValueError,
            r"f32\[12,5\] before.*f32\[11,5\]",
        ),
        (lambda x: pt.fori_loop(0, 2, lambda _, s: (s, s), x), TypeError, "keep its form"),
        (lambda x: pt.fori_loop(0.5, x[0, 0], lambda _, s: s, x), TypeError, "whole numbers"),
        (lambda x: pt.while_loop(lambda s: s > 0, lambda s: s, x), TypeError, "one bool"),
        (lambda x: pt.scan(lambda s, _: (s, s), x, (x, x.T)), ValueError, "one number of turns"),
        (lambda x: pt.scan(lambda s, _: s, x, x), TypeError, "a state and a result"),
        (lambda x: pt.cond(True, lambda: x, lambda: x.T), ValueError, "same types"),
        (lambda x: pt.cond(True, lambda: x, lambda: [x]), TypeError, r"tensor and \[tensor\]"),
        (
            pt.grad(lambda x: pt.while_loop(lambda s: s[0, 0] < 9, ops.exp, x)),
            ValueError,
            "while_loop.*use scan",
        ),
        (
            lambda x: pt.fori_loop(0, 2, lambda _, s: s + s[s > 0].sum(), x),
            ValueError,
            "no shape can depend",
        ),
        (
            lambda x: pt.fori_loop(0, 2, lambda _, s: ops.assign(WEIGHT, s), x),
            ValueError,
            "carry its value",
        ),
        (leak, ValueError, "made inside a loop"),
    ],
)
def test_a_faulty_loop_is_refused_with_its_cause(function, error, message):
    with pytest.raises(error, match=message):
        pt.jit(function)(X)
