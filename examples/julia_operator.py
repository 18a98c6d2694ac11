"""Finds each point's nearest neighbour with a Julia kernel, which the planner cuts over 4 ranks."""

from pathlib import Path

import numpy as np
import partita as pt
from partita import communication, nn, ops


class Nearest(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.distances = ops.Custom(
            f"{Path(__file__).with_name('distances.jl')}:Distances:squared!",
            out_shape=lambda a, b: (a[0], b[0]),
            out_dtype=pt.float64,
            func_type="julia",
            sharding_rule="i k, j k -> i j",  # k is missing from the output, so it is summed.
            indexing="logical",
        )

    def construct(self, queries: pt.Tensor, points: pt.Tensor) -> pt.Tensor:
        return ops.sqrt(self.distances(queries, points).min(axis=1))


processes = communication.get_group_size()
pt.set_auto_parallel_context(
    parallel_mode="auto_parallel", device_num=processes if processes > 1 else 4
)
rng = np.random.default_rng(0)
queries, points = rng.normal(size=(500, 3)), rng.normal(size=(2000, 3))

nearest = Nearest()
plan = nearest.compile(queries, points)
found = nearest(queries, points).asnumpy()

if communication.get_rank() == 0:
    expected = np.linalg.norm(queries[:, None] - points, axis=2).min(axis=1)
    print(plan)
    print(f"largest difference from NumPy: {np.abs(found - expected).max():.1e}")
