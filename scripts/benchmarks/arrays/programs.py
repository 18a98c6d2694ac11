"""Seven array programs, each written once for all namespaces. `m` is one of those."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


def stencil(m: Any, u: Any) -> Any:
    """Ten steps of the heat equation on a torus."""
    for _ in range(10):
        around = (
            m.roll(u, 1, axis=0)
            + m.roll(u, -1, axis=0)
            + m.roll(u, 1, axis=1)
            + m.roll(u, -1, axis=1)
        )
        u = 0.6 * u + 0.1 * around
    return u


def k_means(m: Any, points: Any, centres: Any) -> Any:
    for _ in range(5):
        distances = m.sum(centres * centres, axis=1) - 2 * (points @ centres.T)
        nearest = m.argmin(distances, axis=1)[:, None] == m.arange(centres.shape[0])
        members = nearest.astype(points.dtype)
        centres = (members.T @ points) / m.sum(members, axis=0)[:, None]
    return centres


def pca(m: Any, table: Any) -> Any:
    """The sizes of the first five components' scores."""
    u, s, _ = m.linalg.svd(table - m.mean(table, axis=0), full_matrices=False)
    return m.abs(u[:, :5] * s[:5])


def spectral_step(m: Any, u: Any, damping: Any) -> Any:
    """Of the Allen-Cahn equation, whose diffusion is implicit."""
    return m.fft.irfftn(m.fft.rfftn(u + 0.1 * (u - u * u * u)) * damping)


def sort(m: Any, keys: Any) -> Any:
    return m.sort(keys)


def solve(m: Any, matrix: Any, right: Any) -> Any:
    return m.linalg.solve(matrix, right)


def black_scholes(m: Any, spot: Any, strike: Any, years: Any) -> Any:
    """The prices of calls. The normal distribution is Abramowitz and Stegun's 26.2.17."""

    def below(d: Any) -> Any:
        t = 1 / (1 + 0.2316419 * m.abs(d))
        series = t * (
            0.31938153
            + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
        )
        tail = 0.3989422804014327 * m.exp(-0.5 * d * d) * series
        return m.where(d > 0, 1 - tail, tail)

    rate, volatility = 0.02, 0.3
    spread = volatility * m.sqrt(years)
    d = (m.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    return spot * below(d) - strike * m.exp(-rate * years) * below(d - spread)


class Workload(NamedTuple):
    program: Callable[..., Any]
    shapes: tuple[tuple[int, ...], ...]

    def inputs(self) -> list[NDArray[np.float64]]:
        rng = np.random.default_rng(0)
        return [rng.random(shape) + 0.5 for shape in self.shapes]


WORKLOADS = {
    "stencil, 2000 x 2000": Workload(stencil, ((2000, 2000),)),
    "k-means, 400,000 x 32 into 16": Workload(k_means, ((400_000, 32), (16, 32))),
    "PCA, 200,000 x 64": Workload(pca, ((200_000, 64),)),
    "spectral step, 192^3": Workload(spectral_step, ((192, 192, 192), (192, 192, 97))),
    "sort, 10 million": Workload(sort, ((10**7,),)),
    "solve, 3000 x 3000": Workload(solve, ((3000, 3000), (3000, 1))),
    "Black-Scholes, 5 million": Workload(black_scholes, ((5 * 10**6,),) * 3),
}
