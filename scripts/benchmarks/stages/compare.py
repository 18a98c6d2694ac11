"""Automatic stages beside the best plan of one stage, and beside equal shares where a host is slow;
and the bytes that a host receives when it lacks the model. It needs to be root."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.command import call, print_table, read_json
from benchmarks.hosts import Hosts, hosts, why_not
from benchmarks.models import transformer
from benchmarks.stages import generation

CPUS = sorted(os.sched_getaffinity(0))


@contextlib.contextmanager
def slow_cluster(count: int, folder: Path) -> Iterator[Hosts]:
    """Hosts of one rank, each on one CPU, which is its own if there are enough."""
    with hosts(count, 1, folder) as on:
        on.cap("1gbit", burst="32kb")  # A longer burst would pass faster than the link's rate.
        for host in range(count):
            on.confine(host, CPUS[host % len(CPUS)])
        on.options += ["--mpi-arg=--bind-to", "--mpi-arg=none"]
        yield on


def calibrated(on: Hosts, folder: Path) -> Path:
    on.call("calibrate", "--output", folder / "machine.json")
    return folder / "machine.json"


def _rows(on: Hosts, contexts: list[dict[str, Any]], share: float) -> Iterator[list[str]]:
    words = "-m", "benchmarks.stages.job", json.dumps(contexts), share
    measured = json.loads(on.call("launch", "--", sys.executable, *words))
    for workload, ((stages, batches, predicted, own), (*_, other)) in measured.items():
        ratio = median(theirs / ours for ours, theirs in zip(own, other, strict=True))
        times = (f"{seconds * 1e3:.0f}" for seconds in (predicted, median(own), median(other)))
        yield [workload, str(len(on.names)), f"{stages} x {batches}", *times, f"{ratio:.2f}"]


def _print(rival: str, rows: list[list[str]]) -> None:
    header = ["Workload", "Hosts", "Stages x micro-batches", "Predicted, ms", "Measured"]
    print_table([*header, rival, "Speed"], rows)
    print()


def beside_one_stage(folder: Path) -> None:
    rows: list[list[str]] = []
    for count, share in (2, 0.65), (4, 0.4):
        with slow_cluster(count, folder) as on:
            file = str(calibrated(on, folder))
            contexts = [{"machine_file": file, "pipeline_stages": n} for n in ("auto", 1)]
            rows += _rows(on, contexts, share)
    _print("One stage", rows)


def on_larger_hosts(folder: Path) -> None:
    """Only predicted: BERT-base's forward pass where 16 ranks share each link."""
    model, machine = transformer(folder / "bert.onnx", 12), folder / "larger.json"
    machine.write_text(
        json.dumps({"ranks_per_host": 16, "between_hosts": {"bytes_per_second": 1e9 / 8 / 16}})
    )
    limit = int(0.9 * model.with_suffix(".data").stat().st_size / 16)
    words = (
        "--dim",
        "batch=16",
        "--dim",
        "tokens=128",
        "--machine",
        machine,
        "--memory-limit",
        limit,
    )

    def seconds(ranks: int, stages: str) -> float:
        call(
            [
                "plan",
                model,
                "-n",
                ranks,
                *words,
                "--pipeline-stages",
                stages,
                "--json",
                folder / "plan.json",
            ]
        )
        return float(read_json(folder / "plan.json")["predicted_seconds"])

    rows = ([str(n), f"{seconds(16 * n, '1') / seconds(16 * n, 'auto'):.1f}"] for n in (2, 4))
    print_table(["Hosts of 16 ranks", "Predicted speed over one stage"], rows)
    print()


def beside_equal_shares(folder: Path) -> None:
    """A busy loop takes half of the second host's CPU."""
    busy = ["taskset", "-c", str(CPUS[1]), "sh", "-c", "while :; do :; done"]
    with slow_cluster(2, folder) as on, subprocess.Popen(busy) as loop:
        try:
            unequal = calibrated(on, folder)
            machine = read_json(unequal)
            speeds = [f"{host['speed']:.2f}" for host in machine.pop("hosts")]
            (folder / "equal.json").write_text(json.dumps(machine))
            files = unequal, folder / "equal.json"
            rows = list(
                _rows(on, [{"machine_file": str(f), "pipeline_stages": 2} for f in files], 9)
            )
        finally:
            loop.kill()
    print(f"Calibration finds hosts of speeds {' and '.join(speeds)}.\n")
    _print("Equal shares", rows)


def without_the_file(folder: Path) -> None:
    (private := folder / "private").mkdir()
    model = transformer(private / "bert.onnx", 12, filled=True)
    share = model.with_suffix(".data").stat().st_size / 4
    words = (
        "--dim",
        "batch=4",
        "--dim",
        "tokens=1",
        "--random-inputs",
        "--memory-limit",
        int(1.2 * share),
    )
    rows = []
    for stages in 1, 4:
        with slow_cluster(4, folder) as on:
            on.separate(private)
            on.under += [f"PARTITA_CACHE_DIR={private / 'cache'}"]
            rows.append([str(stages)])
            for _ in range(2):
                before = [on.received(host) for host in (1, 2, 3)]
                on.call("run", model, *words, "--pipeline-stages", stages)
                most = max(on.received(host) - count for host, count in enumerate(before, 1))
                rows[-1].append(f"{most / share:.3f}")
    print_table(["Stages on 4 hosts", "Most received, in shares", "In a second run"], rows)
    print()


def main(folder: Path) -> None:
    if reason := why_not():
        print(f"Skipped: {reason}")
        return
    beside_one_stage(folder)
    on_larger_hosts(folder)
    beside_equal_shares(folder)
    without_the_file(folder)
    with slow_cluster(2, folder) as on:
        generation.compare(on, calibrated(on, folder), CPUS[1])
