"""PyTorch on two processes of one thread, with DTensor over gloo."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

from benchmarks.peers.on_torch import program
from benchmarks.peers.worker import Setting
from benchmarks.peers.workloads import Workload


def start(rank: int, folder: Path) -> None:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    dist.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)


def _gathered(own: torch.Tensor) -> Any:
    parts = [torch.empty_like(own) for _ in range(2)]
    dist.all_gather(parts, own.contiguous())
    return torch.cat(parts).numpy()


def settings(workload: Workload) -> dict[str, Setting]:
    mesh = init_device_mesh("cpu", (2,))
    inputs = {name: torch.from_numpy(x) for name, x in workload.inputs.items()}
    if workload.kind not in ("stack", "sum", "reshard"):
        if workload.rows == 1:
            return {}
        # What DTensor computes for a cut batch, without the cost of its dispatch.
        run = program(workload, lambda _, weight: weight)
        own = {name: x.chunk(2)[dist.get_rank()] for name, x in inputs.items()}
        return {"batch cut": Setting(lambda: run(**own), _gathered, dist.barrier)}

    def setting(given: Any, weight: Callable[[str], Any], result: Any) -> Setting:
        placed = {name: distribute_tensor(x, mesh, [given]) for name, x in inputs.items()}
        run = program(workload, lambda name, w: distribute_tensor(w, mesh, [weight(name)]))
        return Setting(
            lambda: run(**placed).redistribute(mesh, [result]),
            lambda y: y.full_tensor().numpy(),
            dist.barrier,
        )

    found = {}
    if workload.rows > 1:
        result = {"stack": Shard(0), "sum": Replicate(), "reshard": Shard(1)}[workload.kind]
        found["DTensor, rows cut"] = setting(Shard(0), lambda _: Replicate(), result)
    if workload.kind == "stack":
        found["DTensor, weights cut"] = setting(
            Replicate(), lambda name: Shard(1 if name.endswith("up") else 0), Replicate()
        )
    return found
