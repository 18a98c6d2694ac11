"""partita.array.random."""

import numpy as np
import partita as pt
import partita.array as xp
import pytest
from networks import on_ranks
from scipy import stats

SHAPE = (300, 400)
DRAWS = {
    "random": (lambda rng: rng.random(SHAPE, xp.float32), stats.uniform()),
    "uniform": (lambda rng: rng.uniform(-1, 3, SHAPE), stats.uniform(-1, 4)),
    "normal": (lambda rng: rng.normal(2, xp.full(SHAPE, 3.0)), stats.norm(2, 3)),
    "lognormal": (lambda rng: rng.lognormal(0, 0.5, SHAPE), stats.lognorm(0.5)),
    "exponential": (lambda rng: rng.exponential(2, SHAPE), stats.expon(0, 2)),
    "integers": (lambda rng: rng.integers(-(2**63), 2**63, SHAPE) / 2.0**63, stats.uniform(-1, 2)),
    "permutation": (lambda rng: rng.permutation(10**6)[: 10**5] / 10**6, stats.uniform()),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_have_their_distribution_and_do_not_depend_on_the_cut(name):
    draw, distribution = DRAWS[name]
    rng = xp.random.default_rng(1)
    first, second = (np.asarray(draw(rng)).ravel() for _ in range(2))
    assert stats.kstest(first, distribution.cdf).pvalue > 0.001
    assert abs(np.corrcoef([first[1:], first[:-1], second[1:]])[0, 1:]).max() < 0.015
    on_ranks(7, "auto_parallel")
    np.testing.assert_array_equal(np.asarray(draw(xp.random.default_rng(1))).ravel(), first)
    assert not np.array_equal(np.asarray(draw(xp.random.default_rng(2))).ravel(), first)


def test_integers_choices_and_shuffles_take_what_they_are_given():
    rng = xp.random.default_rng([3, 4])
    assert set(rng.integers(-2, 2, 999, xp.int8, endpoint=True).tolist()) == {-2, -1, 0, 1, 2}
    shares = np.bincount(rng.choice(3, 50_000, p=[0.2, 0, 0.8]), minlength=3) / 50_000
    np.testing.assert_allclose(shares, [0.2, 0, 0.8], 0.05)
    assert sorted(rng.choice([5, 6, 7, 8], 3, replace=False, p=[0.3, 0.3, 0, 0.4]).tolist()) == [
        5,
        6,
        8,
    ]
    rows = xp.reshape(xp.arange(40), (20, 2))
    rng.shuffle(rows)
    assert sorted(rows.tolist()) == np.arange(40).reshape(20, 2).tolist() != rows.tolist()
    for refused in (
        lambda: rng.integers(3, 3),
        lambda: rng.choice(3, 4, False),
        lambda: rng.normal(0, -1),
    ):
        with pytest.raises(ValueError, match=r"cannot|no numbers"):
            refused()


def test_each_draw_is_new_without_a_new_plan_also_in_a_loop_of_the_graph():
    rng = xp.random.default_rng(0)
    with pt.profile() as profile:
        assert len({float(xp.sum(rng.standard_normal(11))) for _ in range(20)}) == 20
    assert profile.plans_made == 1
    _, draws = pt.scan(lambda state, _: (state, rng.random()), xp.zeros(()), length=20)
    assert len(set(draws.tolist())) == 20


def test_under_jit_a_generator_goes_on_unless_the_function_makes_it():
    rng = xp.random.default_rng(0)
    going_on = pt.jit(lambda x: x + rng.random())
    starting_again = pt.jit(lambda x: x + xp.random.default_rng(5).random())
    assert len({float(going_on(xp.zeros(()))) for _ in range(4)}) == 4
    expected = float(xp.random.default_rng(5).random())
    assert {float(starting_again(xp.zeros(()))) for _ in range(4)} == {expected}
