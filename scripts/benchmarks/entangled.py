"""Graphs in which many operators share a value. Run as a program, it plans one and prints the
seconds, the operators and operands, and the plan's last words."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import partita as pt
from partita import nn, ops
from partita.common.initializer import Normal

Case = tuple[nn.Cell, list[Any], int]  # The network, its arguments and the ranks.


def _weight(*shape: int) -> pt.Parameter:
    return pt.Parameter(pt.Tensor(shape=shape, dtype=pt.float32, init=Normal(0.1)))


def dense_net(layers: int) -> Case:
    """Each layer reads all before it, and adds four columns."""
    weights = [_weight(4 * (layer + 1), 4) for layer in range(layers)]

    def construct(x: pt.Tensor) -> pt.Tensor:
        earlier = [x]
        for weight in weights:
            earlier.append(ops.relu(ops.concat(earlier, 1) @ weight))
        return earlier[-1]

    return pt.jit(construct), [np.ones((64, 4), np.float32)], 16


def dense_net_201(_blocks: int) -> Case:
    """The layers of DenseNet-201, for one image."""

    def convolved(x: pt.Tensor, filters: int, size: int, stride: int = 1) -> pt.Tensor:
        scale, bias, mean, variance = (_weight(x.shape[1]) for _ in range(4))
        x = ops.relu(ops.batch_norm(x, scale=scale, bias=bias, mean=mean, variance=variance))
        return ops.conv2d(x, _weight(filters, x.shape[1], size, size), None, stride, "same")

    def construct(x: pt.Tensor) -> pt.Tensor:
        x = ops.max_pool(convolved(x, 64, 7, 2), 3, 2, "same")
        for block, layers in enumerate((6, 12, 48, 32)):
            earlier = [x if block == 0 else ops.avg_pool(convolved(x, x.shape[1] // 2, 1), 2, 2)]
            for _ in range(layers):
                earlier.append(convolved(convolved(ops.concat(earlier, 1), 128, 1), 32, 3))
            x = ops.concat(earlier, 1)
        return x.mean((2, 3)) @ _weight(x.shape[1], 1000)

    return pt.jit(construct), [np.ones((1, 3, 224, 224), np.float32)], 16


def recurrent_net(steps: int) -> Case:
    w, u = _weight(32, 32), _weight(32, 32)

    def construct(x: pt.Tensor, h: pt.Tensor) -> pt.Tensor:
        states = [h]
        for step in range(steps):
            states.append(ops.tanh(states[-1] @ w + x[step] @ u))
        return ops.concat(states[1:])

    return pt.jit(construct), [np.ones((steps, 8, 32), np.float32), np.ones((8, 32), np.float32)], 4


def unrolled_training(steps: int) -> Case:
    class Unrolled(nn.Cell):
        def __init__(self) -> None:
            super().__init__()
            self.w = _weight(32, 32)

        def construct(self, x: pt.Tensor) -> pt.Tensor:
            for _ in range(steps):
                x = ops.tanh(x @ self.w) + x * 0.5
            return (x * x).mean()

    net = Unrolled()
    return nn.TrainOneStepCell(net, nn.Adam([net.w])), [np.ones((32, 32), np.float32)], 4


CASES: dict[str, Callable[[int], Case]] = {
    "dense net": dense_net,
    "DenseNet-201": dense_net_201,
    "recurrent net": recurrent_net,
    "unrolled training": unrolled_training,
}

if __name__ == "__main__":
    cell, arguments, ranks = CASES[sys.argv[1]](int(sys.argv[2]))
    pt.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=ranks)
    begun = time.perf_counter()
    plan = cell.compile(*arguments)
    seconds = time.perf_counter() - begun
    with Path("/proc/self/status").open() as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    steps = [step for step in plan.to_dict()["steps"] if step["kind"] in ("kernel", "view")]
    size = sum(1 + len(step["inputs"]) for step in steps)
    print(json.dumps([size, ranks, seconds, peak / 1024, repr(plan).rsplit(", ", 1)[1]]))
