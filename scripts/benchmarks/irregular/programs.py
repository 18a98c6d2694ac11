"""A solver and a sampler, written once for Partita and for JAX."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.irregular.mesh import triangles

TURNS = 200


class Library(NamedTuple):
    while_loop: Callable[..., Any]
    fori_loop: Callable[..., Any]
    pad: Callable[..., Any]  # With one zero on each side.
    segment_sum: Callable[..., Any]
    where: Callable[..., Any]
    exp: Callable[..., Any]
    log: Callable[..., Any]
    uniform: Callable[..., Any]  # Of a turn and a shape.


def _conjugate_gradients(m: Library, times: Callable[[Any], Any], b: Any) -> Any:
    def turn(state: Any) -> Any:
        x, r, p, square, turns = state
        q = times(p)
        length = square / (p * q).sum()
        r = r - length * q
        new = (r * r).sum()
        return x + length * p, r, r + new / square * p, new, turns + 1

    first = (b * 0, b, b, (b * b).sum(), 0)
    return m.while_loop(lambda state: (state[3] > 0) & (state[4] < TURNS), turn, first)[0]


def on_a_grid(m: Library, b: Any) -> Any:
    def times(u: Any) -> Any:
        p = m.pad(u)
        return 4 * u - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]

    return _conjugate_gradients(m, times, b)


def on_a_mesh(m: Library, b: Any, senders: Any, receivers: Any) -> Any:
    return _conjugate_gradients(
        m, lambda u: 6 * u - m.segment_sum(u[senders], receivers, b.shape[0]), b
    )


def dense(m: Library, matrix: Any, b: Any) -> Any:
    return _conjugate_gradients(m, lambda u: matrix @ u, b)


def sampler(m: Library, chains: Any, weights: Any, flips: Any) -> Any:
    """Metropolis chains on a restricted Boltzmann machine. Returns the mean of their logarithms."""

    def log_weight(spins: Any) -> Any:
        grown = m.exp(spins @ weights)
        return 2 * m.log(grown + 1 / grown).sum(1)

    def turn(i: Any, state: Any) -> Any:
        spins, now = state
        tried = spins * flips[i % flips.shape[0]]
        then = log_weight(tried)
        taken = m.uniform(i, now.shape) < m.exp(then - now)
        return m.where(taken[:, None], tried, spins), m.where(taken, then, now)

    return m.fori_loop(0, TURNS, turn, (chains, log_weight(chains)))[1].mean()


def workloads() -> dict[str, tuple[Callable[..., Any], list[NDArray[Any]]]]:
    rng = np.random.default_rng(0)

    def spins(chains: int, count: int) -> list[NDArray[Any]]:
        arrays = (
            rng.choice([-1, 1], (chains, count)),
            rng.normal(0, 0.05, (count, 2 * count)),
            1 - 2 * np.eye(count),
        )
        return [array.astype(np.float32) for array in arrays]

    line = 2 * np.eye(2000) - np.eye(2000, k=1) - np.eye(2000, k=-1)
    return {
        "CG, grid of 128 x 128, float64": (on_a_grid, [rng.random((128, 128))]),
        "CG, grid of 1024 x 1024, float64": (on_a_grid, [rng.random((1024, 1024))]),
        "CG, grid of 1024 x 1024, float32": (on_a_grid, [rng.random((1024, 1024), np.float32)]),
        "CG, mesh of 250,000 nodes, float64": (on_a_mesh, [rng.random(500 * 500), *triangles(500)]),
        "CG, dense 2000 x 2000, float64": (dense, [line, rng.random(2000)]),
        "Sampler, 256 chains of 16 spins": (sampler, spins(256, 16)),
        "Sampler, 4096 chains of 64 spins": (sampler, spins(4096, 64)),
    }
