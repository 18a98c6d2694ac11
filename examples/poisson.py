"""Solves Poisson's equation on a square by conjugate gradients, in one loop on the ranks."""

import numpy as np
import partita as pt
from matplotlib.figure import Figure
from partita import communication, ops

SIDE = 255  # The points inside the square, along each side. The solution is 0 on its edge.
STEP = 1 / (SIDE + 1)
TOLERANCE = 1e-9

State = tuple[pt.Tensor, pt.Tensor, pt.Tensor, pt.Tensor, pt.Tensor]


def minus_laplacian(u: pt.Tensor) -> pt.Tensor:
    p = ops.pad(u, (1, 1, 1, 1))
    return (4 * u - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]) / STEP**2


@pt.jit
def solve(source: pt.Tensor) -> tuple[pt.Tensor, pt.Tensor]:
    def turn(state: State) -> State:
        u, residual, direction, square, turns = state
        change = minus_laplacian(direction)
        length = square / (direction * change).sum()
        residual = residual - length * change
        new = (residual * residual).sum()
        return u + length * direction, residual, residual + new / square * direction, new, turns + 1

    first = (source * source).sum()
    u, *_, turns = pt.while_loop(
        lambda state: state[3] > TOLERANCE**2 * first, turn, (source * 0, source, source, first, 0)
    )
    return u, turns


processes = communication.get_group_size()
pt.set_auto_parallel_context(
    parallel_mode="auto_parallel", device_num=processes if processes > 1 else 4
)

# The source is that of a known solution, from which the grid's differs by about STEP squared.
x, y = np.meshgrid(*[np.arange(1, SIDE + 1) * STEP] * 2)
known = x * (1 - x) * np.exp(x) * np.sin(2 * np.pi * y)
solution, turns = solve(x * (x + 3) * np.exp(x) * np.sin(2 * np.pi * y) + 4 * np.pi**2 * known)
found, count = solution.asnumpy(), int(turns)

if communication.get_rank() == 0:
    figure = Figure(figsize=(9, 4), layout="constrained")
    for axes, title, values in zip(
        figure.subplots(1, 2), ("Solution", "Error"), (found, found - known), strict=True
    ):
        figure.colorbar(axes.imshow(values, origin="lower", extent=(0, 1, 0, 1), cmap="RdBu_r"))
        axes.set(title=title, xlabel="x", ylabel="y")
    figure.savefig("poisson.png")
    print(f"{count} turns on a grid cut {solution.layout.pieces}; the plot is poisson.png")
    print(f"largest difference from the known solution: {abs(found - known).max():.1e}")
