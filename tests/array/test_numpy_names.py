"""What partita.array has beyond the standard, beside NumPy."""

import numpy as np
import partita as pt
import partita.array as xp
import pytest
from sharded_arrays import cut, spreading_on

RNG = np.random.default_rng(0)
A, B = RNG.standard_normal((2, 7, 5))
CUBE = RNG.standard_normal((4, 5, 6))
ODD = np.array([[1.0, np.nan, -np.inf], [np.inf, 0.0, 2.5], [4.0, -1.0, 3.0]])
COUNTS = RNG.integers(-40, 40, 50)

# Each runs with either library as `m`, and with its arrays.
CALLS = [
    "m.array([[1, 2], [3, 4]], float), m.copy(a), m.identity(3), m.zeros(3, int)",
    "m.diag(a), m.diag(a, 2), m.diag(a[0]), m.diag(counts[:4], -2), m.diag(a[0] > 0, 1)",
    "m.ravel(cube), m.transpose(cube), m.transpose(cube, (1, 0, 2)), m.swapaxes(cube, 0, -1)",
    "m.vstack([a, b[0]]), m.hstack([a, b]), m.hstack([a[0], 1.0]), m.column_stack([a, b[:, 0]])",
    "m.concatenate([a, b], 1), m.stack([a, b], 2), m.roll(a, 2, 0), m.flip(a, 1), m.sort(a, 0)",
    "m.cumsum(a), m.cumsum(a, 1), m.cumprod(a, 0), a.cumsum(0), m.diff(a, 2, 0), m.tril(a, 1)",
    "m.dot(a, b.T), m.dot(a[0], b[0]), m.dot(2, a), m.dot(a, cube), m.vdot(a + 1j, b), a.dot(b[0])",
    "m.sum(a, 0), m.max(a, 1), m.argmin(a, 1), m.std(a, 0, ddof=1), a.var(ddof=1), m.any(a > 1, 0)",
    "m.mean(counts, dtype=m.float32), m.angle(a + 1j * b), m.angle(a), m.arctan2(a, b)",
    "m.round(a, 2), m.round(counts, -1), a.round(1), a.clip(0, 1), *divmod(counts, 7)",
    "m.isclose(odd, odd + 1e-9), m.isclose(odd, -odd, equal_nan=True), m.allclose(a, b)",
    "m.array_equal(a, a), m.array_equal(a, a.T), m.flatnonzero(a > 0), round(a[0, 0], 2)",
    "m.nan_to_num(odd), m.nan_to_num(odd, nan=7, posinf=8), m.nansum(odd, 0), m.nanmean(odd, 1)",
    "m.unique(counts), *m.unique(counts, True, True, True), *m.unique(counts, return_counts=True)",
    "m.median(a), m.median(a, 0), m.median(odd, 1), m.median(counts), m.median(cube, (0, 2))",
    "m.quantile(cube, [0, 0.3, 1], 1), m.percentile(a, 90)",
    "*m.histogram(a), *m.histogram(counts, 4, (-20, 20)), *m.histogram(a[:0])",
    "*m.histogram(a, [-1, 0, 0.2, 2], density=True), *m.histogram(a, 3, weights=b)",
    "m.linalg.norm(cube), m.linalg.norm(a, 2), m.linalg.norm(a, 1, 0), m.linalg.norm(a[0], m.inf)",
    "m.linalg.norm(cube, 'nuc', (2, 0), True), m.outer(a[0], b[0])",
    "m.fft.fft2(cube), m.fft.ifft2(a), m.fft.irfft2(m.fft.rfft2(a), a.shape), m.fft.fft(a, 4, 0)",
    "np.transpose(cube), np.sum(a), np.max(a, 0), np.mean(a), np.std(a, ddof=1), np.all(a > 0)",
    "np.argmax(a, 1), np.cumsum(a), np.clip(a, 0, 1), np.round(a, 1), np.squeeze(a[:1])",
]


@pytest.mark.parametrize("calls", CALLS)
def test_a_call_gives_what_numpys_gives(calls):
    spreading_on(3)
    arrays = {"a": A, "b": B, "cube": CUBE, "odd": ODD, "counts": COUNTS}
    ours = eval(f"[{calls}]", {"m": xp, "np": np} | {key: cut(x) for key, x in arrays.items()})
    with np.errstate(invalid="ignore"):
        theirs = eval(f"[{calls}]", {"m": np, "np": np} | arrays)
    for own, expected in zip(ours, theirs, strict=True):
        assert (np.shape(own), np.asarray(own).dtype) == (
            np.shape(expected),
            np.asarray(expected).dtype,
        )
        tolerance = 1e-6 if np.asarray(expected).dtype == np.float32 else 1e-12
        np.testing.assert_allclose(np.asarray(own) + 0, expected + 0, tolerance, 1e-12)


def test_parts_of_complex_numbers_and_unstacked_rows_are_views():
    def changed(m):
        z, rows = m.asarray(A + 1j * B), m.zeros((2, 3))
        z.real[0] = 5
        z.imag *= 2
        m.imag(z)[1].fill(3)
        first, _ = m.unstack(rows)
        first += 9
        rows.flatten()[0] = 1
        return z, rows

    for ours, theirs in zip(changed(xp), changed(np), strict=True):
        np.testing.assert_array_equal(np.asarray(ours), theirs)


def test_a_roll_by_a_loops_index():
    rolled = pt.fori_loop(0, 6, lambda i, u: xp.roll(u, i, 1), xp.asarray(A))
    np.testing.assert_array_equal(np.asarray(rolled), np.roll(A, 15, 1))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: xp.asarray(np.ma.masked_less(A, 0)), "has no mask"),
        (lambda: xp.pad(A, 1, constant_values=(1, 2)), "one constant value"),
        (lambda: xp.arange(3) ** -1, "no power of -1"),
        (lambda: xp.quantile(A, 50), "no quantile"),
    ],
)
def test_what_would_give_other_numbers_is_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def idioms(on):
    total, history = on.ones(4).sum(), []
    for _ in range(3):
        total += 1
        history.append(total)
    mean = on.arange(4).sum()
    mean /= 4
    cell = alias = on.zeros(())
    cell += 1
    a = on.zeros((4, 6))
    a[::2].reshape(2, 2, 3)[0] = 5
    a[:, 0].reshape(-1, 1)[1:] = 7
    a.T.reshape(-1)[0] = 9  # This one is a copy.
    gaps = on.asarray([np.nan, 1, np.nan, 0, 1, np.nan])
    clipped = on.clip(on.asarray([0, 2, 9]), 0.5, 3.5)
    spaced = on.linspace(-5, 5, 4, dtype=int)
    return (
        *history,
        mean,
        alias,
        a,
        clipped,
        spaced,
        on.unique(gaps),
        *on.unique(gaps, True, True, True),
    )


def test_numpys_idioms_keep_their_meaning():
    for ours, theirs in zip(idioms(xp), idioms(np), strict=True):
        np.testing.assert_array_equal(np.asarray(ours), theirs, strict=True)
    with pytest.raises(AttributeError):
        xp.arange(6).shape = 2, 3
