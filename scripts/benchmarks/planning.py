"""The time and memory of planning: of `partita plan`, as a whole process, on deep transformers, and
of `Cell.compile` on graphs in which many operators share a value."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.command import PARTITA, Words, print_table
from benchmarks.models import llama, transformer

# Layers, ranks, batch and the memory limit. Each sequence has 128 tokens.
CASES = [
    (6, 16, 1, "1TiB"),
    (60, 16, 1, "1TiB"),
    (600, 16, 1, "1TiB"),
    (60, 16, 64, "1TiB"),
    (60, 16, 64, "600MiB"),
    (60, 1024, 1, "1TiB"),
    (60, 1024, 64, "1TiB"),
]
# Each second size has ten times the operators and operands of the first.
ENTANGLED = {
    "dense net": (100, 325),
    "DenseNet-201": (201,),
    "recurrent net": (300, 3000),
    "unrolled training": (300, 3000),
}


def measure(words: Words) -> tuple[float, float]:
    """Seconds, and the peak resident MiB, which is never less than this process's own."""
    start = time.perf_counter()
    process = subprocess.Popen([PARTITA, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def rows(folder: Path) -> Iterator[list[str]]:
    for layers, ranks, batch, limit in CASES:
        model = transformer(folder / "model.onnx", layers)
        words: Words = ["plan", model, "-n", ranks, "--memory-limit", limit]
        words = [*words, "--dim", f"batch={batch}", "--dim", "tokens=128"]
        seconds, resident = zip(*(measure(words) for _ in range(3)), strict=True)
        gap = subprocess.check_output([PARTITA, *map(str, words)], text=True).rsplit(", ", 1)[1]
        cells = [51 * layers + 1, ranks, batch, "none" if limit == "1TiB" else limit]
        yield [*map(str, cells), f"{median(seconds):.2f}", f"{max(resident):.0f}", gap.strip()]


def staged_rows(folder: Path) -> Iterator[list[str]]:
    """A Llama of 70 billion parameters without its weights, on 8 hosts of 8 ranks."""
    model, file = llama(folder / "llama.onnx"), folder / "machine.json"
    model.with_suffix(".data").unlink()
    for gigabits in 1, 10:
        rate = gigabits * 1e9 / 8 / 8  # A host's ranks share its link.
        file.write_text(
            json.dumps({"ranks_per_host": 8, "between_hosts": {"bytes_per_second": rate}})
        )
        words: Words = ["plan", model, "-n", 64, "--machine", file, "--memory-limit", "6GiB"]
        words = [*words, "--dim", "batch=16", "--dim", "tokens=512", "--pipeline-stages", "auto"]
        seconds = median(measure(words)[0] for _ in range(3))
        table = subprocess.check_output([PARTITA, *map(str, words)], text=True)
        yield [f"{gigabits} Gbit/s", f"{seconds:.1f}", table.rsplit(", ", 1)[1].strip()]


def entangled_rows() -> Iterator[list[str]]:
    for name, lengths in ENTANGLED.items():
        for length in lengths:
            words = [sys.executable, "-m", "benchmarks.entangled", name, str(length)]
            runs = [json.loads(subprocess.check_output(words)) for _ in range(3)]
            size, ranks, seconds, resident, gap = sorted(runs, key=lambda run: run[2])[1]
            yield [name, *map(str, (length, size, ranks)), f"{seconds:.2f}", f"{resident:.0f}", gap]


def main(folder: Path) -> None:
    print_table(["Operators", "Ranks", "Batch", "Limit", "Seconds", "MiB", "Plan"], rows(folder))
    print()
    print_table(["Llama 70B, links", "Seconds", "Plan"], staged_rows(folder))
    print()
    header = [
        "Graph",
        "Layers or steps",
        "Operators and operands",
        "Ranks",
        "Seconds",
        "MiB",
        "Plan",
    ]
    print_table(header, entangled_rows())
