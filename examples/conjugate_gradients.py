"""Fits a Gaussian process by conjugate gradients in float64. No rank holds the matrix whole."""

import numpy as np
import partita as pt
from numpy.typing import NDArray
from partita import communication, nn, ops

POINTS = 4000
NOISE = 0.1
times = np.linspace(0, 100, POINTS)


def covariance(slices: tuple[slice, ...]) -> NDArray[np.float64]:
    """Any block of the matrix. Each rank asks for its own."""
    gaps = times[slices[0], None] - times[slices[1]]
    return np.asarray(np.exp(-(gaps**2) / 2) + NOISE * (gaps == 0))


class Step(nn.Cell):
    def __init__(self, matrix: pt.Tensor) -> None:
        super().__init__()
        self.matrix = pt.Parameter(matrix)
        self.product = ops.MatMul().shard((("*", 1), (1,)))  # Rows over all ranks.

    def construct(self, x: pt.Tensor, r: pt.Tensor, p: pt.Tensor) -> tuple[pt.Tensor, ...]:
        q = self.product(self.matrix, p)
        alpha = (r @ r) / (p @ q)
        new_r = r - alpha * q
        return x + alpha * p, new_r, new_r + (new_r @ new_r) / (r @ r) * p, ops.sqrt(new_r @ new_r)


processes = communication.get_group_size()
pt.set_auto_parallel_context(
    parallel_mode="auto_parallel", device_num=processes if processes > 1 else 4
)
step = Step(pt.Tensor.from_function((POINTS, POINTS), pt.float64, covariance))
b = pt.Tensor(np.sin(times) + np.cos(3 * times))

x, r, p = b * 0, b, b
steps, residual = 0, np.inf
while residual > 1e-10 and steps < POINTS:
    x, r, p, norm = step(x, r, p)  # The vectors stay on the ranks.
    steps, residual = steps + 1, float(norm)
difference = float(abs(step.product(step.matrix, x) - b).max())

if communication.get_rank() == 0:
    print(f"{steps} steps on a matrix {step.matrix.shape}, cut {step.matrix.layout.pieces}")
    print(f"largest difference of A x from b: {difference:.1e}")
