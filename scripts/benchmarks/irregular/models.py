"""Published models with loops or shapes from data, beside ONNX Runtime."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
from real_models.dynamic import DYNAMIC

from benchmarks.command import ROOT, print_table, run_seconds

ROUNDS, REPEATS = 3, 3


def _rows(folder: Path) -> Iterator[list[str]]:
    for name, make in DYNAMIC.items():
        if name == "kokoro-in-halves":
            continue
        model, inputs = make(ROOT / "build/models")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 2
        session = onnxruntime.InferenceSession(model, options)
        words: list[str | int | Path] = [model, "-n", 2]
        for key, array in inputs.items():
            np.save(folder / key, array)
            words += ["--input", f"{key}={folder / key}.npy"]
        rounds = []
        for _ in range(ROUNDS):
            times = []
            for _ in range(REPEATS + 1):
                start = time.perf_counter()
                session.run(None, inputs)
                times.append(time.perf_counter() - start)
            theirs, ours = median(times[1:]), median(run_seconds(folder, words, REPEATS))
            rounds.append((theirs * 1e3, ours * 1e3, theirs / ours))
        yield [name, *(f"{median(column):.3g}" for column in zip(*rounds, strict=True))]


def main(folder: Path) -> None:
    print_table(["Model, ms", "ONNX Runtime", "Partita", "Speed"], _rows(folder))
