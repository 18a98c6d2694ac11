"""PyTorch in one process with two threads."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.peers.worker import Setting
from benchmarks.training.tasks import CHECKED_STEPS, LEARNING_RATE, Task
from benchmarks.training.torch_networks import network


def start(rank: int, folder: Path) -> None:
    torch.set_num_threads(2)


def setting(
    net: torch.nn.Module, batch: list[torch.Tensor], whole: Callable[[Any], float] = float
) -> Setting:
    """`whole` gives the loss of the whole batch from that of this process."""
    groups: dict[type, list[torch.nn.Parameter]] = {}  # DTensors cannot be fused with others.
    for parameter in net.parameters():
        groups.setdefault(type(parameter), []).append(parameter)
    optimizer = torch.optim.Adam(
        [{"params": g} for g in groups.values()], LEARNING_RATE, fused=True
    )

    def step() -> Any:
        optimizer.zero_grad()
        loss = net(*batch)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return Setting(
        step,
        lambda first: np.array([whole(first), *(whole(step()) for _ in range(1, CHECKED_STEPS))]),
    )


def settings(task: Task) -> dict[str, Setting]:
    return {"2 threads": setting(network(task), [torch.from_numpy(x) for x in task.batch()])}
