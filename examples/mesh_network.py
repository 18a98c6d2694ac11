"""A network on an irregular mesh learns one step of diffusion, and then predicts many."""

import numpy as np
import partita as pt
from matplotlib.figure import Figure
from matplotlib.tri import Triangulation
from partita import communication, nn, ops

NODES, HIDDEN, RATE, STEPS = 20_000, 16, 0.1, 50

processes = communication.get_group_size()
pt.set_auto_parallel_context(
    parallel_mode="auto_parallel", device_num=processes if processes > 1 else 4
)

# Nodes are numbered by place, and edges by their receivers. Then few edges cross between ranks.
rng = np.random.default_rng(0)
x, y = np.sort(rng.random(NODES)), rng.random(NODES)
mesh = Triangulation(x, y)
pairs = np.concatenate([mesh.edges, mesh.edges[:, ::-1]])
senders, receivers = pairs[np.argsort(pairs[:, 1], kind="stable")].T


def diffuse(heat: np.ndarray) -> np.ndarray:
    """The law that is to be learned."""
    flows = RATE * np.tanh(heat[senders] - heat[receivers])
    return np.asarray(heat + np.bincount(receivers, flows[:, 0], NODES)[:, None], np.float32)


class Network(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.senders, self.receivers = pt.Tensor(senders), pt.Tensor(receivers)
        self.up, self.down = (
            nn.Dense(1, HIDDEN, has_bias=False),
            nn.Dense(HIDDEN, 1, has_bias=False),
        )

    def construct(self, heat: pt.Tensor) -> pt.Tensor:
        messages = self.down(ops.tanh(self.up(heat[self.senders] - heat[self.receivers])))
        return heat + ops.unsorted_segment_sum(messages, self.receivers, NODES)


network = Network()
optimizer = nn.Adam(network.trainable_params(), 0.01)
gradient = pt.value_and_grad(
    lambda heat, later: ops.square(network(heat) - later).mean(), None, optimizer.parameters
)


@pt.jit
def train(heat: pt.Tensor, later: pt.Tensor) -> pt.Tensor:
    loss, gradients = gradient(heat, later)
    optimizer(gradients)
    return pt.Tensor(loss)


noise = rng.random((NODES, 1), np.float32)
losses = [float(train(noise, diffuse(noise))) for _ in range(200)]

known = start = (np.hypot(x - 0.5, y - 0.5) < 0.2).astype(np.float32)[:, None]
for _ in range(STEPS):
    known = diffuse(known)
predicted = pt.fori_loop(0, STEPS, lambda _, heat: network(heat), start).asnumpy()

if communication.get_rank() == 0:
    figure = Figure(figsize=(9, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.semilogy(losses)
    left.set(title="Training", xlabel="step", ylabel="mean squared error")
    figure.colorbar(right.tripcolor(mesh, predicted[:, 0]))
    right.set(title=f"A hot disc after {STEPS} predicted steps", xlabel="x", ylabel="y")
    figure.savefig("mesh_network.png")
    print(f"{NODES} nodes and {len(senders)} edges; the plot is mesh_network.png")
    print(f"largest difference from the true diffusion: {abs(predicted - known).max():.1e}")
