"""Times workloads under several contexts, in turns. Its arguments are JSON: a list of contexts, and
the share of the weights, or in training of four times them, that a rank may hold."""

import json
import sys
import time
from typing import Any

import partita as pt
from partita import communication, nn

from benchmarks.training.ours import network, with_adam
from benchmarks.training.tasks import GptTask, StackTask, Task

ROUNDS = 3
TASKS: dict[str, Task] = {
    "GPT, 12 x 256, batch 16 x 16": GptTask(1024, 16, 256, 4, 12, 16),
    "GPT, 12 x 256, batch 16 x 64": GptTask(1024, 64, 256, 4, 12, 16),
    "stack, 8 x 768, 256 rows": StackTask(256, layers=8),
}


def _seconds(cell: nn.Cell, batch: list[pt.Tensor]) -> float:
    start = time.perf_counter()
    cell(*batch)
    return time.perf_counter() - start


def measure(task: Task, trains: bool, contexts: list[dict[str, Any]], share: float) -> Any:
    """For each context: its plan's stages, micro-batches and predicted seconds, and its times."""
    held = sum(weight.nbytes for weight in task.weights().values()) * (4 if trains else 1)
    pt.set_auto_parallel_context(parallel_mode="auto_parallel", memory_limit=int(share * held))
    batch = [pt.Tensor(x) for x in task.batch()]
    cells = [with_adam(network(task)) if trains else network(task) for _ in contexts]
    results: list[Any] = []
    for cell, context in zip(cells, contexts, strict=True):
        pt.set_auto_parallel_context(**context)
        plan = cell.compile(*batch).to_dict()
        results.append([len(plan["stages"]), plan["micro_batches"], plan["predicted_seconds"], []])
        cell(*batch)
    for _ in range(ROUNDS):
        for cell, context, result in zip(cells, contexts, results, strict=True):
            pt.set_auto_parallel_context(**context)
            result[-1].append(_seconds(cell, batch))
    return results


if __name__ == "__main__":
    measured = {
        f"{name}: {kind}": measure(task, kind == "a step", *map(json.loads, sys.argv[1:]))
        for name, task in TASKS.items()
        for kind in ("forward", "a step")
    }
    if communication.get_rank() == 0:
        print(json.dumps(measured))
