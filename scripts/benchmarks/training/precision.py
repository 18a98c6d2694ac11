"""Mixed precision beside float32: how the losses differ, the activations' memory, and the time."""

import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import partita as pt
from numpy.typing import DTypeLike, NDArray
from partita import nn

from benchmarks.command import print_table
from benchmarks.training.ours import network
from benchmarks.training.tasks import LEARNING_RATE, TASKS, GptTask

STEPS = 200
EXAMPLE = GptTask(words=64, length=16, width=64, heads=4, layers=2, rows=8)  # examples/gpt.py


def _step(task: GptTask, dtype: DTypeLike | None) -> nn.Cell:
    net = network(task) if dtype is None else network(task).to_float(dtype)
    scale = nn.LossScale(2**12) if dtype == pt.float16 else None
    optimizer = nn.Adam(net.trainable_params(), LEARNING_RATE)
    return nn.TrainOneStepCell(net, optimizer, loss_scale=scale).set_train()


def curve(task: GptTask, dtype: DTypeLike | None, steps: int) -> NDArray[Any]:
    step = _step(task, dtype)
    return np.array([float(step(*task.batch(i))) for i in range(steps)])


def activation_bytes(task: GptTask, dtype: DTypeLike | None) -> int:
    """What a further batch adds to a step's peak, where that is large enough to decide it."""
    batches = (dataclasses.replace(task, rows=n * task.rows).batch() for n in (8, 9))
    smaller, larger = (_step(task, dtype).compile(*batch).to_dict() for batch in batches)
    return int(larger["peak_memory_bytes"]) - int(smaller["peak_memory_bytes"])


def _seconds(task: GptTask, dtype: DTypeLike | None) -> float:
    step, batch, times = _step(task, dtype), task.batch(), []
    for _ in range(6):
        start = time.perf_counter()
        step(*batch)
        times.append(time.perf_counter() - start)
    return min(times)


def _rows() -> Iterator[list[str]]:
    large = TASKS["GPT, 4 x 256, batch 8 x 128"]
    assert isinstance(large, GptTask)
    exact = curve(EXAMPLE, None, STEPS)
    for dtype in pt.bfloat16, pt.float16:
        error = np.abs(curve(EXAMPLE, dtype, STEPS) / exact - 1).max()
        shares = (activation_bytes(t, dtype) / activation_bytes(t, None) for t in (EXAMPLE, large))
        slower = _seconds(large, dtype) / _seconds(large, None)
        yield [dtype.name, f"{error:.2%}", *(f"{x:.2f}" for x in (*shares, slower))]


def main(_folder: Path) -> None:
    pt.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=2)
    header = ["Precision", "Largest difference of the loss", "Activations: the example"]
    print_table([*header, "4 x 256", "Time of a step, 4 x 256"], _rows())
