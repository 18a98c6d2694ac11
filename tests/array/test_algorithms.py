"""Sorts, transforms and factorisations at sizes where they are cut, and what they move."""

import numpy as np
import partita as pt
import partita.array as xp
import pytest
from array_cases import Dice
from networks import on_ranks
from partita.common.initializer import Normal, initializer
from sharded_arrays import cut, expect, moved_by, spreading_on

RNG = np.random.default_rng(0)
KEYS = {
    "random": lambda n: RNG.standard_normal(n),
    "equal": lambda n: np.ones(n),
    "few": lambda n: RNG.integers(0, 3, n).astype(np.float32),
    "reversed": lambda n: np.arange(n)[::-1],
    "special": lambda n: Dice("keys", 0).values(np.float64, n),
}


def normal(shape, dtype=np.float64):
    return Dice("normal", 0).values(dtype, shape, special=False)


@pytest.mark.parametrize("ranks", [2, 7, 16])
@pytest.mark.parametrize("keys", KEYS)
def test_a_sort_is_stable_stays_cut_and_moves_each_element_once(keys, ranks):
    on_ranks(ranks, "auto_parallel")
    values = KEYS[keys](400_003)
    x = cut(values)
    order, moved = moved_by(xp.argsort, x)
    expect(order, np.argsort(values, stable=True))
    assert order.layout.pieces == (ranks,) and moved <= 2.3 * values.nbytes
    expect(xp.sort(x), np.sort(values))
    expect(
        xp.argsort(x, descending=True),
        values.size - 1 - np.argsort(values[::-1], stable=True)[::-1],
    )
    assert int(xp.argmax(x)) == np.argmax(values) and int(xp.argmin(x)) == np.argmin(values)


def test_sets_and_searches_of_a_large_array_stay_cut():
    on_ranks(5, "auto_parallel")
    values = RNG.integers(0, 10**5, 300_000)
    x = cut(values)
    for ours, theirs in zip(xp.unique_all(x), np.unique_all(values), strict=True):
        expect(ours, theirs)
    assert xp.unique_inverse(x).inverse_indices.layout.pieces == (5,)
    ordered = cut(np.sort(values))
    places, moved = moved_by(xp.searchsorted, ordered, xp.asarray(values[:100]))
    expect(places, np.searchsorted(np.sort(values), values[:100]))
    assert moved < values.nbytes / 100
    z = normal(50, np.complex128).round()
    expect(xp.unique_values(z), np.unique(z))


@pytest.mark.parametrize("ranks", [3, 16])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_transform_in_three_dimensions_moves_at_most_twice_its_bytes(axis, ranks):
    on_ranks(ranks, "auto_parallel")
    values = normal((64, 48, 80), np.complex128)
    for name in ("fftn", "ifftn"):
        result, moved = moved_by(getattr(xp.fft, name), cut(values, axis))
        expect(result, getattr(np.fft, name)(values))
        assert np.prod(result.layout.pieces) == ranks and moved <= 2 * values.nbytes


@pytest.mark.parametrize("length", [2**18, 3**11, 100_003, 2 * 67 * 1009])
def test_one_long_transform_is_cut_and_takes_any_length(length):
    on_ranks(4, "auto_parallel")
    values = normal(length)
    spectrum = xp.fft.fft(cut(values))
    expect(spectrum, np.fft.fft(values))
    expect(xp.fft.irfft(xp.fft.rfft(values), n=length), values)
    plan = pt.jit(xp.fft.fft).compile(cut(values)).to_dict()
    assert all(op["repeat"] == 1 for op in plan["ops"] if op["type"] == "Fourier")


@pytest.mark.parametrize(("ranks", "dtype"), [(1, "float32"), (3, "complex128"), (8, "float64")])
def test_a_large_system_is_solved_in_blocks(ranks, dtype):
    on_ranks(ranks, "auto_parallel")
    a, b = normal((531, 531), dtype), normal((531, 3), dtype)
    tolerance = 1e5 * np.finfo(dtype).eps
    expect(xp.linalg.solve(cut(a), b), np.linalg.solve(a, b), tolerance)
    expect(xp.linalg.inv(cut(a, 1)), np.linalg.inv(a), tolerance)
    for ours, theirs in zip(xp.linalg.slogdet(a), np.linalg.slogdet(a), strict=True):
        expect(ours, theirs, tolerance)
    square = a @ a.conj().T + 100 * np.eye(531, dtype=dtype)
    expect(xp.linalg.cholesky(cut(np.tril(square))), np.linalg.cholesky(square), tolerance)
    with pytest.raises(ValueError, match="not positive definite"):
        np.asarray(xp.linalg.cholesky(square - 10**4 * (np.arange(531) > 400)))


@pytest.mark.parametrize("name", ["inv", "cholesky", "qr"])
def test_no_rank_holds_a_large_matrix_whole(name):
    a = initializer(Normal(), (10**6, 16) if name == "qr" else (3000, 3000), pt.float64)
    on_ranks(16, "auto_parallel", memory_limit=int(0.9 * a.nbytes))
    plan = pt.jit(getattr(xp.linalg, name)).compile(a).to_dict()
    assert int(plan["peak_memory_bytes"]) < a.nbytes


@pytest.mark.parametrize(("ranks", "dtype"), [(1, "float64"), (3, "complex64"), (16, "float64")])
def test_a_tall_matrix_moves_only_triangles(ranks, dtype):
    on_ranks(ranks, "auto_parallel")
    a = normal((60_001, 24), dtype) * np.logspace(0, -3, 24).astype(dtype)
    x, tolerance = cut(a), 1e3 * np.finfo(dtype).eps
    (q, r), moved = moved_by(xp.linalg.qr, x)
    assert moved < a.nbytes / 10 and q.layout.pieces == (ranks, 1)
    expected = np.linalg.qr(a).R
    expect(r, expected * np.sign(expected.diagonal())[:, None], tolerance)
    expect(q @ r, a, tolerance)
    expect(xp.conj(q.T) @ q, np.eye(24, dtype=dtype), tolerance)
    (u, s, vh), moved = moved_by(lambda: xp.linalg.svd(x.T, full_matrices=False))
    assert moved < a.nbytes / 10
    expect(s, np.linalg.svdvals(a), tolerance)
    expect(u * s @ vh, a.T, tolerance)


@pytest.mark.parametrize("shape", [(20_000, 8), (9, 4), (5, 5), (3, 7)])
def test_least_squares_are_numpys_also_without_full_rank(shape):
    spreading_on(3)
    a = normal(shape)
    for matrix in (a, np.hstack([a, a[:, :1]])):
        for b in (RNG.random(shape[0]), RNG.random((shape[0], 2))):
            pairs = zip(xp.linalg.lstsq(cut(matrix), b), np.linalg.lstsq(matrix, b), strict=True)
            for ours, theirs in pairs:
                expect(ours, theirs.astype(ours.dtype), 1e-9)


def test_threads_factorise_at_once():
    spreading_on(4)
    a = normal((8, 150, 150), np.complex128)
    u, s, vh = xp.linalg.svd(cut(a))
    expect(u * s[:, None] @ vh, a)


def test_the_plan_shows_what_one_rank_factorises_whole_and_its_memory_counts():
    on_ranks(4, "auto_parallel")
    a = xp.eye(600) + 0
    (op,) = (
        op for op in pt.jit(xp.linalg.eigh).compile(a).to_dict()["ops"] if op["type"] == "Eigh"
    )
    assert op["repeat"] == 4
    on_ranks(4, "auto_parallel", memory_limit=4 * a.nbytes)
    with pytest.raises(ValueError, match="memory_limit"):
        np.asarray(xp.linalg.eigh(a).eigenvalues)
