"""The seven programs beside each peer at its best setting, and single operations beside NumPy's."""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from benchmarks.arrays.programs import WORKLOADS
from benchmarks.command import PARTITA, ROOT, print_table
from benchmarks.peers.plot import plot

ROUNDS, CALLS, MOST_SECONDS = 3, 6, 60
SETTINGS = {
    "NumPy": ["2 threads"],
    "JAX": ["1 device", "2 devices"],
    "Dask": ["2 chunks", "8 chunks"],
    "Heat": ["2 processes", "2 threads"],
}
HEAT = ROOT / "build/heat-venv"  # Heat needs an older PyTorch than the tests have.


def _install_heat() -> None:
    uv = Path(sys.executable).with_name("uv")
    if not HEAT.exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, HEAT], check=True)
    words = ["pip", "install", "--quiet", "--system-certs", "--python", str(HEAT), "heat==1.8.0"]
    subprocess.run([uv, *words], check=True)


def _printed(words: list[str | Path], threads: int) -> Any:
    """What a module prints, as JSON. None if it fails or takes too long."""
    env = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    done = subprocess.run(
        ["timeout", str(MOST_SECONDS), *words],
        env=env | {"OMP_NUM_THREADS": str(threads)},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "Error" in line] or [
            "it took too long"
        ]
        print(f"{' '.join(map(str, words[-4:-1]))}: {errors[-1][:150]}", file=sys.stderr)
    return None if done.returncode else json.loads(done.stdout.splitlines()[-1])


def _measured(engine: str, setting: str, workload: str, calls: int = CALLS) -> Any:
    python = HEAT / "bin/python" if engine == "Heat" else sys.executable
    job: list[str | Path] = [
        python,
        "-m",
        "benchmarks.arrays.job",
        engine,
        setting,
        workload,
        str(calls),
    ]
    if engine == "Partita" or setting == "2 processes":
        return _printed([PARTITA, "launch", "-n", "2", "--", *job], threads=1)
    return _printed(job, threads=1 if engine == "Dask" else 2)


def _best_settings(workload: str) -> dict[str, tuple[float, str]]:
    """Of the peers that give Partita's result."""
    expected, best = _measured("Partita", "jit", workload, 1)["sample"], {}
    for engine, settings in SETTINGS.items():
        found = [(_measured(engine, setting, workload, 2), setting) for setting in settings]
        right = [
            (f["seconds"], s)
            for f, s in found
            if f and np.allclose(f["sample"], expected, 1e-6, 1e-6)
        ]
        if right:
            best[engine] = min(right)
    return best


def _row(workload: str) -> tuple[list[str], dict[str, float], float, float]:
    """The table's row, each peer's share of Partita's speed, and the row's two ratios."""
    best = _best_settings(workload)
    least = min(best.values())[0]
    turns = [
        (engine, setting) for engine, (seconds, setting) in best.items() if seconds < 1.5 * least
    ]
    turns += [("Partita", "jit"), ("Partita", "recorded")]
    rounds = [[_measured(*turn, workload)["seconds"] for turn in turns] for _ in range(ROUNDS)]
    *peers, ours, recorded = map(median, zip(*rounds, strict=True))
    best |= {
        engine: (seconds, setting) for (engine, setting), seconds in zip(turns, peers, strict=False)
    }
    speed = min(median(each[peer] / each[-2] for each in rounds) for peer in range(len(peers)))
    slowness = median(each[-1] / each[-2] for each in rounds)
    cells = [f"{best[e][0] * 1e3:.0f} ({best[e][1]})" if e in best else "" for e in SETTINGS]
    cells += [f"{ours * 1e3:.0f}", f"{recorded * 1e3:.0f}", f"{speed:.2f}"]
    return (
        [workload, *cells],
        {e: ours / best[e][0] if e in best else 0 for e in SETTINGS},
        speed,
        slowness,
    )


def main(_: Path) -> None:
    _install_heat()
    single = _printed([sys.executable, "-m", "benchmarks.arrays.kernels"], threads=1)
    print_table(
        ["float64 on one thread, ms", "NumPy", "Partita", "Speed"],
        (
            [name, f"{a * 1e3:.1f}", f"{b * 1e3:.1f}", f"{speed:.2f}"]
            for name, (a, b, speed) in single.items()
        ),
    )
    speeds = [figures[2] for figures in single.values()]
    print(f"\nGeometric mean {geometric_mean(speeds):.2f}, least {min(speeds):.2f}.\n")
    rows, shares, gains, slownesses = zip(*map(_row, WORKLOADS), strict=True)
    print_table(
        ["Program, ms", *SETTINGS, "Partita, jit", "Without jit", "Speed / fastest peer's"], rows
    )
    print(f"\nGeometric mean {geometric_mean(gains):.2f}, least {min(gains):.2f}.")
    slowness = geometric_mean(slownesses)
    print(f"Without jit, {slowness:.2f} times as long, at most {max(slownesses):.2f}.")
    plot(dict(zip(WORKLOADS, shares, strict=True)), ROOT / "build/arrays.svg")
    print("The plot is build/arrays.svg.")
