"""Operations outside a graph are recorded, and computed when a value is needed."""

import copy
import pickle
import threading

import numpy as np
import partita as pt
import partita.array as xp
import pytest
from networks import on_ranks
from sharded_arrays import expect

RNG = np.random.default_rng(0)


def heat_step(u, rate):
    u[1:-1, 1:-1] += rate * (
        u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
    )


def plans_in(function):
    with pt.profile() as profile:
        function()
    return profile.plans_made


def test_operations_are_planned_together_and_only_when_a_value_is_needed():
    x = xp.asarray(RNG.random(100))

    def chain():
        y = xp.sum(xp.exp(x * 2 + 1) / 3)
        assert pt._profile._active[0].plans_made == 0
        assert float(y) == pytest.approx(np.sum(np.exp(np.asarray(x) * 2 + 1) / 3))

    assert plans_in(chain) == 1


@pytest.mark.parametrize("reads", [True, False])
def test_a_steady_loop_makes_no_plans_whatever_its_numbers_and_indices(reads):
    on_ranks(3, "auto_parallel")
    start = RNG.random((300, 200))
    states = [(m, m.asarray(start.copy()), m.zeros(900)) for m in (xp, np)]

    def turns(m, u, history, first, end):
        for turn in range(first, end):
            heat_step(u, 0.1 + turn / 1e4)
            history[turn] = m.sum(u)
            if reads:
                float(history[turn])

    turns(*states[0], 0, 300)
    # The profile's end computes what is left, which is one more graph.
    assert plans_in(lambda: turns(*states[0], 300, 900)) <= 1
    turns(*states[1], 0, 900)
    expect(states[0][1], states[1][1])
    expect(states[0][2], states[1][2])


def recorded_steps(x):
    return len(xp._record._Needs([x._now().step]).steps)


def test_what_is_recorded_is_bounded_in_depth_in_width_and_in_memory():
    deep = xp.zeros(3)
    for _ in range(3000):
        deep = deep + 1
        assert recorded_steps(deep) < 200
    layer = [xp.asarray(1.0) * 1 for _ in range(2**13)]
    while len(layer) > 1:
        layer = [a + b for a, b in zip(layer[::2], layer[1::2], strict=True)]
    assert recorded_steps(layer[0]) <= 4096
    total = xp.zeros(())
    for _ in range(40):
        total += xp.sum(xp.asarray(np.ones(2**19)))
        assert recorded_steps(total) < 30
    assert (float(deep[0]), float(layer[0]), float(total)) == (3000, 2**13, 40 * 2**19)


def test_arrays_that_would_not_fit_cost_nothing_until_they_are_needed():
    huge = xp.ones((10**6, 10**6))
    assert float(xp.sum(huge.T[:2, 5:8] * 2)) == 12
    on_ranks(2, "auto_parallel", memory_limit="1MiB")
    with pytest.raises(ValueError, match="memory_limit"):
        np.asarray(xp.exp(xp.arange(10.0**7)))


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda x: x + xp.ones(4), ValueError, r"\[2,3\].*\[4\]"),
        (lambda x: x @ x, ValueError, "do not multiply"),
        (lambda x: x & x, TypeError, "does not take float64"),
        (lambda x: x * 1j < 1, TypeError, "does not take complex128"),
        (lambda x: xp.sum(x, axis=2), ValueError, "axis 2"),
        (lambda x: x[2], IndexError, "index 2 is out of bounds"),
        (lambda x: x[:, [0, 3]], IndexError, "index 3 is out of bounds"),
        (lambda x: x[0.5], IndexError, "an index is"),
        (lambda x: x[x[0] > 0], IndexError, "mask"),
        (lambda x: x.__setitem__(0, xp.ones(2)), ValueError, "broadcast"),
        (lambda x: xp.arange(3).__iadd__(x[0]), TypeError, "in place"),
        (lambda x: x[0].__iadd__(x), ValueError, "in place"),
        (lambda x: xp.linalg.inv(x), ValueError, "square"),
        (lambda x: xp.max(x[:0]), ValueError, "empty axis"),
        (lambda x: xp.asarray(np.ones(2), copy=False), ValueError, "copy"),
        (lambda x: xp.asarray(["a"]), TypeError, "no dtype"),
        (lambda x: xp.asarray([1], dtype=xp.int8) + 300, OverflowError, "300"),
    ],
)
def test_a_mistake_of_shape_or_type_is_raised_at_its_line(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake(xp.ones((2, 3)))


def test_a_failure_in_the_values_names_its_line_and_spoils_no_other_array():
    a = xp.ones((3, 3)) * 2
    inverse = xp.linalg.inv(a + 0) + 1
    for _ in range(2):
        with pytest.raises(ValueError, match=r"test_recording.py:\d+.*singular"):
            np.asarray(inverse)
    expect(a, np.full((3, 3), 2.0))


def with_views(m):
    a = m.reshape(m.arange(24.0), (4, 6)) * 1
    row, turned, corner, element, kept = (
        a[1],
        a.T,
        a[1:][:2, ::-2],
        a[2, 2],
        m.asarray(a, copy=True),
    )
    row += 100
    a[2] = -a[2]
    turned[0] = 7
    corner *= 2
    a[3][1:3] = 5
    a[0, 0], a[3, 3] = a[3, 3], a[0, 0]
    m.reshape(a, (-1,))[::5] = 0
    m.reshape(turned, (-1,))[:] = 9  # This is a copy.
    a[a > 150] -= 1000
    return a, row, turned, corner, element, kept


def test_views_share_their_changes_as_numpys_do():
    for ours, theirs in zip(with_views(xp), with_views(np), strict=True):
        expect(ours, theirs)


def test_arrays_and_tensors_convert_without_a_copy_and_a_tensor_never_changes():
    on_ranks(3, "auto_parallel")
    x = xp.arange(300_000.0) * 2
    tensor = pt.Tensor(x)
    assert tensor.layout.pieces == x.layout.pieces == (3,)
    with pt.profile() as profile:
        again = xp.asarray(tensor, copy=False)
    assert again._operand()._data is tensor._data and profile.plans_made == 0
    again[0] = 5
    assert float(tensor[0]) == float(x[0]) == 0
    assert isinstance(tensor + x, xp.Array) and isinstance(np.ones(1) + x, xp.Array)
    assert isinstance(pt.ops.relu(x), pt.Tensor)


def test_arrays_use_all_ranks_until_a_mode_is_set():
    pt.set_auto_parallel_context(device_num=4)
    assert (xp.arange(10.0**6) + 1).layout.pieces == (4,)
    assert pt.jit(xp.exp)(xp.zeros(10**6)).layout.pieces == (4,)
    assert (pt.Tensor(np.zeros(10**6)) + 1).layout.pieces == (1,)
    pt.set_auto_parallel_context(parallel_mode="stand_alone")
    assert (xp.arange(10.0**6) + 1).layout.pieces == (1,)


def test_an_array_prints_copies_pickles_and_exports_as_numpys():
    values = np.arange(6000.0).reshape(2, 3000)
    x = xp.asarray(values) + 0
    assert (str(x), str(x[0, :3]), f"{x[1, 1]:.1f}") == (str(values), "[0. 1. 2.]", "3001.0")
    assert repr(x[0, :2]) == "Array([0. 1.], shape=(2,), dtype=float64)"
    for twin in (
        copy.deepcopy(x),
        pickle.loads(pickle.dumps(x)),
        xp.from_dlpack(np.from_dlpack(x)),
    ):
        twin += 1
        expect(twin, values + 1)
    expect(xp.asarray([[x[0, 1], 2], [3, x[0, 4]]]), np.array([[1.0, 2], [3, 4]]))


def test_threads_may_read_arrays_that_share_their_steps():
    shared = xp.arange(1000.0) * 2
    results = {}

    def work(n):
        results[n] = [float(xp.sum(shared + n + turn)) for turn in range(50)]

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: [999_000 + 1000 * (n + turn) for turn in range(50)] for n in range(4)}


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_pad_is_numpys(mode):
    x = RNG.random((4, 1, 5))
    for widths in (1, (0, 2), ((9, 3), (2, 2), (0, 11))):
        expect(xp.pad(xp.asarray(x), widths, mode), np.pad(x, widths, mode))


def test_einsum_bincount_and_isin_are_numpys():
    a, b, bins = RNG.random((3, 4, 4)), RNG.random((4, 5)) * 1j, RNG.integers(0, 9, 50)
    for formula, operands in (("...ij,jk->...ik", (a, b)), ("bii", (a,)), ("i,i", (bins, bins))):
        expect(xp.einsum(formula, *map(xp.asarray, operands)), np.einsum(formula, *operands))
    for more in ({}, {"weights": RNG.random(50), "minlength": 12}):
        expect(xp.bincount(xp.asarray(bins), **more), np.bincount(bins, **more))
    expect(xp.isin(bins, [1, 7], invert=True), np.isin(bins, [1, 7], invert=True))
    with pytest.raises(ValueError, match="negative"):
        xp.bincount(bins - 1)
