"""The tasks in Partita. As a program, it trains one and prints its first losses and its times."""

import json
import runpy
import sys
import time

import partita as pt
from partita import communication, nn, ops

from benchmarks.command import ROOT
from benchmarks.training.tasks import CHECKED_STEPS, LEARNING_RATE, TASKS, GptTask, StackTask, Task

Gpt = runpy.run_path(str(ROOT / "examples/gpt.py"))["Gpt"]


class _Residual(nn.Cell):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.up = nn.Dense(width, 4 * width, has_bias=False)
        self.down = nn.Dense(4 * width, width, has_bias=False)

    def construct(self, x: pt.Tensor) -> pt.Tensor:
        change: pt.Tensor = self.down(ops.relu(self.up(x)))
        return x + change


class _Stack(nn.Cell):
    def __init__(self, task: StackTask) -> None:
        super().__init__()
        self.blocks = nn.SequentialCell([_Residual(task.width) for _ in range(task.layers)])

    def construct(self, x: pt.Tensor, target: pt.Tensor) -> pt.Tensor:
        return ops.square(self.blocks(x) - target).mean()


def network(task: Task, dropout: float = 0.0) -> nn.Cell:
    net: nn.Cell = (
        Gpt(task.words, task.length, task.width, task.heads, task.layers, dropout)
        if isinstance(task, GptTask)
        else _Stack(task)
    )
    pt.load_param_into_net(net, task.weights(), strict_load=True)
    return net


def with_adam(net: nn.Cell) -> nn.Cell:
    return nn.TrainOneStepCell(net, nn.Adam(net.trainable_params(), LEARNING_RATE)).set_train()


if __name__ == "__main__":
    pt.set_auto_parallel_context(parallel_mode="auto_parallel")
    task = TASKS[sys.argv[1]]
    step, batch = with_adam(network(task)), [pt.Tensor(x) for x in task.batch()]
    losses = [float(step(*batch)) for _ in range(CHECKED_STEPS)]
    times = []
    for _ in range(int(sys.argv[2])):
        start = time.perf_counter()
        step(*batch)  # It begins and ends by hearing from all ranks.
        times.append(time.perf_counter() - start)
    if communication.get_rank() == 0:
        print(json.dumps({"losses": losses, "seconds": times}))
