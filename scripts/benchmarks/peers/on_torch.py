"""PyTorch in one process on two threads. The real models are those of transformers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch
import transformers
from real_models.export import load

from benchmarks.peers.worker import Setting
from benchmarks.peers.workloads import Workload


def program(workload: Workload, place: Callable[[str, Any], Any]) -> Callable[..., Any]:
    """The workload as a function of its inputs by name. `place` distributes the stack's weights."""
    if workload.kind == "reshard":
        return lambda x: x
    if workload.kind == "sum":
        return lambda x, y: (x + y).sum(0)
    if workload.kind == "stack":
        weights = [
            place(each.name, torch.tensor(onnx.numpy_helper.to_array(each)))
            for each in onnx.load(workload.model).graph.initializer
        ]

        def stack(x: Any) -> Any:
            for up, down in zip(weights[::2], weights[1::2], strict=True):
                x = x + torch.relu(x @ up) @ down
            return x

        return stack
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    model: Any
    if workload.kind == "minilm":
        model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    else:
        model = load(workload.kind, small=False)
    extra = {"use_cache": False} if model.can_generate() else {}
    return lambda **inputs: model(**inputs, **extra)[0]


def start(rank: int, folder: Path) -> None:
    torch.set_num_threads(2)
    torch.set_grad_enabled(False)


def settings(workload: Workload) -> dict[str, Setting]:
    if workload.kind == "reshard":
        return {}
    run = program(workload, lambda _, weight: weight)
    inputs = {name: torch.from_numpy(x) for name, x in workload.inputs.items()}
    return {"2 threads": Setting(lambda: run(**inputs), lambda y: y.numpy())}
