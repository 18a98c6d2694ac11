"""What a calibrated plan gains on hosts whose links carry 1 Gbit/s. It needs to be root."""

import json
import sys
from pathlib import Path
from statistics import median

from benchmarks.command import print_table, read_json
from benchmarks.hosts import Hosts, hosts, why_not

# The planner's default for ranks of one host.
NEAR = {"latency_seconds": 5e-6, "message_seconds": 5e-7, "bytes_per_second": 3e9}
VARIANTS = ["Planned for one host", "Not calibrated", "Not merged"]


def _rows(on: Hosts, folder: Path) -> list[list[str]]:
    on.cap("1gbit")
    files = [folder / f"machine{i}.json" for i in range(1 + len(VARIANTS))]
    on.call("calibrate", "--output", files[0])
    apart = {"merged_bytes": 0}
    variants = [{"between_hosts": NEAR} | apart, {}, read_json(files[0]) | apart]
    for file, machine in zip(files[1:], variants, strict=True):
        file.write_text(json.dumps(machine))
    job = on.call("launch", "--", sys.executable, "-m", "benchmarks.cluster_job", *files)
    return [
        [
            workload,
            str(len(on.names)),
            f"{median(turns[0] for turns in rounds) * 1e3:.3g}",
            *(f"{median(turns[i] / turns[0] for turns in rounds):.2f}" for i in (1, 2, 3)),
        ]
        for workload, rounds in json.loads(job).items()
    ]


def main(folder: Path) -> None:
    if reason := why_not():
        print(f"Skipped: {reason}")
        return
    rows = []
    for count in (2, 4):
        with hosts(count, 8 // count, folder) as on:
            rows += _rows(on, folder)
    print_table(["Workload", "Hosts", "Calibrated, ms", *VARIANTS], sorted(rows))
