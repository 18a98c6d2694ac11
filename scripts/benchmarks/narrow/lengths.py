"""MiniLM on 200 texts of different lengths, one at a time, with the planning that they need."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import partita as pt
from partita import communication

from benchmarks.command import fetch_minilm, launch, print_table
from benchmarks.peers.workloads import Arrays

ROUNDS = 3


def _texts() -> list[Arrays]:
    rng = np.random.default_rng(0)
    texts = [rng.integers(0, 30000, (1, length)) for length in rng.integers(8, 129, 201)]
    return [
        {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        for ids in texts
    ]


def _resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def _measure(run: Callable[[Arrays], Any]) -> tuple[float, float]:
    """The seconds, and by how many MiB this process has grown. A first text loads the weights."""
    first, *texts = _texts()
    run(first)
    before, start = _resident_mib(), time.perf_counter()
    for text in texts:
        run(text)
    return time.perf_counter() - start, _resident_mib() - before


def main(folder: Path) -> None:
    import onnxruntime  # The ranks do without its memory.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    rounds = []
    for _ in range(ROUNDS):
        session = onnxruntime.InferenceSession(fetch_minilm(), options)
        theirs, _ = _measure(lambda text, session=session: session.run(None, text))  # type: ignore[misc]
        del session
        ours, grown = launch("narrow.lengths", fetch_minilm())
        rounds.append((theirs, ours, theirs / ours, grown))
    cells = [f"{figure:.3g}" for figure in map(median, zip(*rounds, strict=True))]
    print_table(["ONNX Runtime, s", "Partita, s", "Speed", "Growth of rank 0, MiB"], [cells])


if __name__ == "__main__":
    pt.set_auto_parallel_context(parallel_mode="auto_parallel")
    net = pt.load_onnx(sys.argv[1])
    figures = _measure(lambda text: net(**text).asnumpy())
    if communication.get_rank() == 0:
        print(json.dumps(figures))
