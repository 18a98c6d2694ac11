"""PyTorch on two processes of one thread, over gloo."""

from dataclasses import replace
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    ParallelStyle,
    RowwiseParallel,
    parallelize_module,
)
from torch.nn.parallel import DistributedDataParallel

from benchmarks.peers.worker import Setting
from benchmarks.training.on_torch import setting
from benchmarks.training.tasks import BY_INPUTS, BY_OUTPUTS, Task
from benchmarks.training.torch_networks import network


def start(rank: int, folder: Path) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)


def _mean(loss: torch.Tensor) -> float:
    dist.all_reduce(loss)
    return float(loss) / 2


def settings(task: Task) -> dict[str, Setting]:
    mesh = init_device_mesh("cpu", (2,))
    batch = [torch.from_numpy(x) for x in task.batch()]
    own = [x.chunk(2)[dist.get_rank()] for x in batch]
    fsdp, dtensor = network(task), network(task)
    for part in [*fsdp.blocks, fsdp]:
        fully_shard(part, mesh=mesh, reshard_after_forward=False)
    for block in dtensor.blocks:
        styles: dict[str, ParallelStyle] = {name: ColwiseParallel() for name in BY_OUTPUTS}
        styles |= {name: RowwiseParallel() for name in BY_INPUTS}
        parallelize_module(block, mesh, {k: v for k, v in styles.items() if hasattr(block, k)})
    ddp = DistributedDataParallel(network(task), gradient_as_bucket_view=True)
    found = {
        "DDP": setting(ddp, own, _mean),
        "FSDP": setting(fsdp, own, _mean),
        "DTensor": setting(dtensor, batch),
    }
    return {name: replace(each, barrier=dist.barrier) for name, each in found.items()}
