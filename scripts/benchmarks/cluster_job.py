"""The job of cluster.py: prints each workload's seconds, by round and by machine file."""

import json
import sys
import time
from statistics import median

import partita as pt
from partita import communication, nn

from benchmarks.training.ours import network, with_adam
from benchmarks.training.tasks import TASKS

ROUNDS = 7
SMALL, LARGE = "GPT, 2 x 64, batch 16 x 32", "GPT, 4 x 256, batch 8 x 128"
# The task, its mode, whether it trains, and the calls of a turn.
WORKLOADS = {
    "stack, 32 rows: forward": ("stack, 32 rows", "auto_parallel", False, 9),
    "GPT, 4 x 256: forward": (LARGE, "auto_parallel", False, 3),
    "GPT, 2 x 64: a step": (SMALL, "auto_parallel", True, 9),
    "GPT, 2 x 64: a data-parallel step": (SMALL, "data_parallel", True, 9),
    "GPT, 4 x 256: a step": (LARGE, "auto_parallel", True, 1),
}


def _turn(cell: nn.Cell, batch: list[pt.Tensor], machine_file: str, calls: int) -> float:
    pt.set_auto_parallel_context(machine_file=machine_file)
    times = []
    for _ in range(1 + calls):
        start = time.perf_counter()
        cell(*batch)
        times.append(time.perf_counter() - start)
    return median(times[1:])


def _rounds(name: str, mode: str, trains: bool, calls: int) -> list[list[float]]:
    pt.set_auto_parallel_context(parallel_mode=mode)
    task = TASKS[name]
    batch = [pt.Tensor(x) for x in task.batch()]
    cells = {file: with_adam(network(task)) if trains else network(task) for file in sys.argv[1:]}
    return [
        [_turn(cell, batch, file, calls) for file, cell in cells.items()] for _ in range(ROUNDS)
    ]


if __name__ == "__main__":
    seconds = {label: _rounds(*workload) for label, workload in WORKLOADS.items()}
    if communication.get_rank() == 0:
        print(json.dumps(seconds))
