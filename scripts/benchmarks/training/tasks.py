"""The networks that are trained. Every engine gets the same weights and batches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Batch = tuple[NDArray[Any], NDArray[Any]]

LEARNING_RATE = 1e-3
CHECKED_STEPS = 3
# The layers that tensor parallelism cuts by their outputs, and those that it cuts by their inputs.
BY_OUTPUTS, BY_INPUTS = ("query", "key", "value", "up"), ("out", "down")


def _normal(seed: int, shape: tuple[int, ...], sigma: float = 1.0) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, np.float32) * np.float32(sigma)


@dataclass(frozen=True)
class GptTask:
    """The network of examples/gpt.py."""

    words: int
    length: int
    width: int
    heads: int
    layers: int
    rows: int

    def weights(self) -> Arrays:
        width = self.width
        shapes: dict[str, tuple[int, ...]] = {
            "words.embedding_table": (self.words, width),
            "places.embedding_table": (self.length, width),
        }
        sizes = {"up": (4 * width, width), "down": (width, 4 * width)}
        norms = ["norm"]
        for block in (f"blocks.{i}" for i in range(self.layers)):
            norms += [f"{block}.norm1", f"{block}.norm2"]
            for dense in BY_OUTPUTS + BY_INPUTS:
                shape = shapes[f"{block}.{dense}.weight"] = sizes.get(dense, (width, width))
                shapes[f"{block}.{dense}.bias"] = shape[:1]
        shapes |= {f"{norm}.{part}": (width,) for norm in norms for part in ("gamma", "beta")}
        return {
            name: _normal(seed, shape, 0.02) + name.endswith("gamma")
            for seed, (name, shape) in enumerate(shapes.items())
        }

    def batch(self, step: int = 0) -> Batch:
        """Sequences that count, each from its own start and by its own stride."""
        start, stride = np.random.default_rng(step).integers(0, self.words, (2, self.rows, 1))
        text = (start + (stride % 3 + 1) * np.arange(self.length + 1)) % self.words
        return text[:, :-1].copy(), text[:, 1:].copy()


@dataclass(frozen=True)
class StackTask:
    """Blocks of x + down(relu(up(x))), and the mean squared error."""

    rows: int
    width: int = 768
    layers: int = 4

    def weights(self) -> Arrays:
        shapes = {"up": (4 * self.width, self.width), "down": (self.width, 4 * self.width)}
        return {
            f"blocks.{i}.{dense}.weight": _normal(2 * i + j, shape, 0.5 / shape[1] ** 0.5)
            for i in range(self.layers)
            for j, (dense, shape) in enumerate(shapes.items())
        }

    def batch(self, step: int = 0) -> Batch:
        x, target = _normal(1000 + step, (2, self.rows, self.width))
        return x, target


Task = GptTask | StackTask

SMALL_GPT = GptTask(words=128, length=32, width=64, heads=4, layers=2, rows=16)
TASKS: dict[str, Task] = {
    "GPT, 2 x 64, batch 16 x 32": SMALL_GPT,
    "GPT, 4 x 256, batch 8 x 128": GptTask(4096, 128, 256, 4, 4, 8),
    "stack, 512 rows": StackTask(512),
    "stack, 32 rows": StackTask(32),
}
