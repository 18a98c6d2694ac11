"""What a calibrated plan gains on hosts whose links carry 1 Gbit/s. It needs to be root."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks.command import PARTITA, Words, print_table, read_json
from benchmarks.hosts import Hosts, hosts, why_not
from benchmarks.models import feed_forward

ROUNDS = 3
TRAINED = ["GPT, 2 x 64, batch 16 x 32", "GPT, 4 x 256, batch 8 x 128"]


def _call(on: Hosts, command: str, words: Words) -> str:
    return subprocess.check_output(
        [*on.under, PARTITA, command, *on.options, *map(str, words)], text=True
    )


def _seconds(on: Hosts, folder: Path, workload: str, machine: Path) -> float:
    if workload in TRAINED:
        program: Words = [sys.executable, "-m", "benchmarks.training.ours", workload, 5, machine]
        return float(median(json.loads(_call(on, "launch", ["--", *program]))["seconds"]))
    model: Words = [
        folder / "stack.onnx",
        "--dim",
        f"rows={workload.split()[1]}",
        "--random-inputs",
    ]
    _call(on, "run", [*model, "--machine", machine, "--repeat", 8, "--report", folder / "r.json"])
    return float(median(read_json(folder / "r.json")["run_seconds"][1:]))


def _rows(on: Hosts, folder: Path) -> list[list[str]]:
    on.cap("1gbit")
    files = calibrated, flat, apart = [
        folder / f"{name}.json" for name in ("full", "flat", "apart")
    ]
    _call(on, "calibrate", ["--output", calibrated])
    machine = read_json(calibrated)
    flat.write_text(json.dumps(machine | {"between_hosts": machine["within_host"]}))
    apart.write_text(json.dumps(machine | {"merged_bytes": 0}))
    rows = []
    for workload in ["stack, 32 rows", "stack, 128 rows", *TRAINED]:
        rounds = [[_seconds(on, folder, workload, file) for file in files] for _ in range(ROUNDS)]
        ratios = [f"{median(each[i] / each[0] for each in rounds):.2f}" for i in (1, 2)]
        time = f"{median(each[0] for each in rounds) * 1e3:.3g}"
        rows.append([workload, str(len(on.names)), time, *ratios])
    return rows


def main(folder: Path) -> None:
    if reason := why_not():
        print(f"Skipped: {reason}")
        return
    feed_forward(folder / "stack.onnx", filled=True)
    rows = []
    for count in (2, 4):
        with hosts(count, 8 // count, folder) as on:
            rows += _rows(on, folder)
    print_table(["Workload", "Hosts", "Calibrated, ms", "Links taken for fast", "Not merged"], rows)
