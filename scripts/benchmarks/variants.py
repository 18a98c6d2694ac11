"""Partita against itself: what fusion, ranks, threads and shared memory each give."""

from pathlib import Path
from statistics import median

from benchmarks.command import Words, print_table
from benchmarks.peers.ours import Ours
from benchmarks.peers.workloads import WORKLOADS

ROUNDS = 7
TWO: Words = ("-n", 2)
UNFUSED = ("--no-fusion", (*TWO, "--no-fusion"))
ONE = ("1 rank", ("-n", 1))
THREADS = ("1 rank of 2 threads", ("-n", 1, "--threads", 2))
MESSAGES = ("no shared memory", (*TWO, "--mpi-arg=-x", "--mpi-arg=PARTITA_SHARED_MEMORY=0"))
VARIANTS: dict[str, list[tuple[str, Words]]] = {
    "sum, 4096 x 4096": [UNFUSED],
    "stack, 512 rows": [ONE, THREADS, ("16 ranks", ("-n", 16))],
    "MiniLM, 8 x 128": [ONE, THREADS, UNFUSED],
    "gpt2, 1 x 32": [MESSAGES],
    "reshard, 4096 x 4096": [MESSAGES],
}


def main(folder: Path) -> None:
    rows = []
    for name, variants in VARIANTS.items():
        ours = Ours(WORKLOADS[name](folder), folder)
        repeats = max(5, round(0.5 / ours.seconds(1)))
        for label, options in variants:
            pairs = [(ours.seconds(repeats), ours.seconds(repeats, options)) for _ in range(ROUNDS)]
            times = [f"{median(each) * 1e3:.3g}" for each in zip(*pairs, strict=True)]
            rows.append([name, label, *times, f"{median(b / a for a, b in pairs):.2f}"])
    print_table(["Workload", "Variant", "2 ranks, ms", "Variant, ms", "Ratio"], rows)
