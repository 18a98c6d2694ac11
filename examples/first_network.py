"""A two-layer network with one operator pinned. The planner decides the rest.

python first_network.py                           8 ranks, as threads
partita launch -n 8 -- python first_network.py    8 ranks, as processes
"""

import numpy as np
import partita as pt
from partita import communication, nn, ops


class Mlp(nn.Cell):
    def __init__(self, up: pt.Tensor, down: pt.Tensor) -> None:
        super().__init__()
        self.up, self.down = pt.Parameter(up), pt.Parameter(down)
        self.matmul = ops.MatMul().shard(((2, 1), (1, 4)))  # Rows in 2, and columns in 4.

    def construct(self, x: pt.Tensor) -> pt.Tensor:
        return ops.relu(self.matmul(x, self.up)) @ self.down


pt.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=8)

rng = np.random.default_rng(0)  # Every process makes the same numbers.
x, up, down = (rng.random(s, np.float32) - 0.5 for s in [(64, 256), (256, 1024), (1024, 256)])

net = Mlp(pt.Tensor(up), pt.Tensor(down))
plan = net.compile(x)
y = net(pt.Tensor(x)).asnumpy()  # Every process calls this: it gathers the shards.

if communication.get_rank() == 0:
    print(plan)
    print(f"largest difference from NumPy: {np.abs(y - np.maximum(x @ up, 0) @ down).max():.1e}")
