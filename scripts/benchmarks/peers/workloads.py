"""The programs that are timed. Every engine gets the same weights and inputs."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.command import ROOT, fetch_minilm
from benchmarks.models import Builder, feed_forward

Arrays = dict[str, NDArray[Any]]


@dataclass
class Workload:
    kind: str  # "stack", "sum", "reshard", "minilm", "sweep", or a family of real_models.
    model: Path
    inputs: Arrays
    strategy: Path | None = None

    @property
    def rows(self) -> int:
        return len(next(iter(self.inputs.values())))


def _normal(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def random_tokens(batch: int, length: int) -> Arrays:
    ids = np.random.default_rng(0).integers(0, 30000, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def random_images(batch: int) -> Arrays:
    return {"pixel_values": _normal(batch, 3, 224, 224)}


def _stack(rows: int, folder: Path) -> Workload:
    model = feed_forward(folder / "stack.onnx", filled=True)
    return Workload("stack", model, {"x": _normal(rows, 768)})


def _sum(size: int, folder: Path) -> Workload:
    b = Builder(folder / "sum.onnx", filled=True)
    both = b.op("Add", "both", b.input("x", [size, size]), b.input("y", [size, size]))
    model = b.save(b.op("ReduceSum", "sum", both, b.constant("axes", [0], "int64"), keepdims=0))
    return Workload("sum", model, {"x": _normal(size, size), "y": _normal(size, size, seed=1)})


def _reshard(size: int, folder: Path) -> Workload:
    b = Builder(folder / "reshard.onnx", filled=True)
    model = b.save(b.op("Identity", "moved", b.input("x", [size, size])))
    pin = {"match": "moved", "in_strategy": [[2, 1]], "out_strategy": [[1, 2]]}
    (folder / "reshard.json").write_text(json.dumps({"ops": [pin]}))
    return Workload("reshard", model, {"x": _normal(size, size)}, folder / "reshard.json")


def _minilm(_: Path) -> Workload:
    inputs = random_tokens(8, 128)
    inputs["token_type_ids"] = np.zeros_like(inputs["input_ids"])
    return Workload("minilm", Path(fetch_minilm()), inputs)


def published(family: str, inputs: Arrays, exporter: str = "dynamo") -> Workload:
    from real_models.export import export  # It imports PyTorch, which the other peers do not need.

    model, given = export(family, exporter, ROOT / "build/models/bench", False, inputs)
    return Workload(family, model, given)


WORKLOADS: dict[str, Callable[[Path], Workload]] = {
    "stack, 512 rows": partial(_stack, 512),
    "stack, 32 rows": partial(_stack, 32),
    "stack, 1 row": partial(_stack, 1),
    "sum, 1024 x 1024": partial(_sum, 1024),
    "sum, 4096 x 4096": partial(_sum, 4096),
    "MiniLM, 8 x 128": _minilm,
    "bert-base, 1 x 128": lambda _: published("bert", random_tokens(1, 128)),
    "gpt2, 1 x 32": lambda _: published("gpt2", random_tokens(1, 32)),
    "resnet-50, batch 8": lambda _: published("resnet", random_images(8)),
    "reshard, 4096 x 4096": partial(_reshard, 4096),
}


def demands(plan: dict[str, Any]) -> tuple[float, float]:
    """From a plan for one rank: the flops of its products, and the bytes that it must read."""
    tensors = plan["tensors"]
    shapes = [[int(size) for size in tensor["shape"]] for tensor in tensors]
    flops, read = 0, set()
    for step in plan["steps"]:
        kind = plan["ops"][step["index"]]["type"] if step["kind"] == "kernel" else ""
        results = math.prod(shapes[step["outputs"][0]])
        if kind == "MatMul":
            flops += 2 * results * shapes[step["inputs"][0]][-1]
        elif kind == "Conv":
            flops += 2 * results * math.prod(shapes[step["inputs"][1]][1:])
        if kind != "Gather":
            read |= {t for t in step["inputs"] if tensors[t]["storage"] in ("input", "constant")}
    return flops, sum(np.dtype(tensors[t]["dtype"]).itemsize * math.prod(shapes[t]) for t in read)
