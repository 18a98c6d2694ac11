"""Times every workload on every engine in turn, and checks that all give the same numbers."""

import itertools
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.command import ROOT, print_table
from benchmarks.peers.ours import Ours
from benchmarks.peers.plot import plot
from benchmarks.peers.worker import Peer
from benchmarks.peers.workloads import WORKLOADS, demands

ROUNDS = 7
SECONDS_PER_TURN = 0.5
TOLERANCE = 1e-4  # Of the largest value.
ENGINES = {
    "ONNX Runtime": [("peers.on_onnxruntime", 1)],
    "JAX": [("peers.on_jax", 1)],
    "PyTorch": [("peers.on_dtensor", 2), ("peers.on_torch", 1)],
}
Peers = dict[str, list[Peer]]


def repeats_for(seconds: float) -> int:
    return max(3, min(200, round(SECONDS_PER_TURN / seconds)))


def machine_limits() -> tuple[float, float]:
    flops, bandwidth = map(
        float, subprocess.check_output([ROOT / "build/bin/machine_limits"]).split()
    )
    return flops, bandwidth


def best_settings(
    peers: Peers, workload: object, result: NDArray[Any]
) -> Iterator[tuple[str, Peer, str, int]]:
    """For each engine that can run the workload: its fastest setting, and its runs in a turn."""
    for engine, groups in peers.items():
        tried = []
        for peer in groups:
            for setting, theirs in peer.load(workload).items():
                error = np.abs(theirs - result).max() / np.abs(result).max()
                if not error <= TOLERANCE:
                    raise SystemExit(f"{engine} ({setting}) differs from Partita by {error:.1e}")
                repeats = repeats_for(peer.seconds(setting, 1))
                tried.append((peer.seconds(setting, repeats), peer, setting, repeats))
        if tried:
            yield (engine, *min(tried, key=lambda entry: entry[0])[1:])


def main(folder: Path) -> None:
    peak_flops, bandwidth = machine_limits()
    print(
        f"Two cores: {peak_flops / 1e9:.0f} GFLOP/s, and {bandwidth / 1e9:.1f} GB/s from memory.\n"
    )
    peers = {name: [Peer(*each, folder) for each in groups] for name, groups in ENGINES.items()}
    speeds: dict[str, dict[str, float]] = {}
    gains: list[tuple[float, float]] = []

    def row(name: str) -> list[str]:
        workload = WORKLOADS[name](folder)
        ours = Ours(workload, folder)
        chosen = list(best_settings(peers, workload, ours.result()))
        repeats = repeats_for(ours.seconds(1))
        times: dict[str, list[float]] = {"Partita": []}
        calls = []
        for _ in range(ROUNDS):
            for engine, peer, setting, runs in chosen:
                times.setdefault(engine, []).append(peer.seconds(setting, runs))
            times["Partita"].append(ours.seconds(repeats))
            calls.append(ours.seconds_from_python(repeats))
        seconds = {engine: median(each) for engine, each in times.items()}
        own = seconds.pop("Partita")
        # Within each round, since the machine's speed drifts between them.
        speeds[name] = {
            engine: median(a / b for a, b in zip(times["Partita"], times[engine], strict=True))
            for engine in seconds
        }
        gain = 1 / max(speeds[name].values())
        from_python = gain * median(a / b for a, b in zip(times["Partita"], calls, strict=True))
        flops, read = demands(ours.unsharded_plan())
        if workload.kind == "reshard":
            read *= 2  # It writes as much as it reads.
        else:
            gains.append((gain, from_python))
        cells = {engine: f"{seconds[engine] * 1e3:.3g} ({how})" for engine, _, how, _ in chosen}
        share = max(flops / peak_flops, read / bandwidth) / own
        theirs = [cells.get(engine, "") for engine in ENGINES]
        return [
            name,
            *theirs,
            f"{own * 1e3:.3g}",
            f"{gain:.2f}",
            f"{from_python:.2f}",
            f"{share:.0%}",
        ]

    header = ["Workload, ms", *ENGINES, "Partita", "Speed / fastest peer's", "From Python"]
    print_table([*header, "Share of the limit"], map(row, WORKLOADS))
    for peer in itertools.chain(*peers.values()):
        peer.close()
    print("\nWithout resharding:")
    for way, each in zip(["the command", "Python"], zip(*gains, strict=True), strict=True):
        print(f"From {way}, geometric mean {geometric_mean(each):.2f}, least {min(each):.2f}.")
    plot(speeds, ROOT / "build/peers.svg")
    print("The plot is build/peers.svg.")
