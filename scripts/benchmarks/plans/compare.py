"""Bytes on 2, 6 and 16 ranks, which are threads, and times on 2, which are processes."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

import partita as pt

from benchmarks.command import call, launch, print_table
from benchmarks.plans.programs import PROGRAMS, Cut, Expert, start

ROUNDS = 5
# The expert tries slabs, pencils and blocks on a grid, and takes those that move least. But the
# 2-D stencil's shifts each have an exchange of their own, which blocks would double: it gets slabs.
GRIDS: dict[int, list[Cut]] = {2: [(2,)], 6: [(6,), (3, 2)], 16: [(16,), (4, 4), (4, 2, 2)]}
DIMS_OF_GRID = {"3-D stencil": 3, "U-Net": 2}


def bytes_of_a_step(name: str, ranks: int, expert: Expert) -> int:
    step = start(name, ranks, expert)
    with pt.profile() as profile:
        step()
    return profile.bytes_received


def least_bytes_of_expert(name: str, ranks: int) -> int:
    grids = [grid for grid in GRIDS[ranks] if len(grid) <= DIMS_OF_GRID.get(name, 1)]
    return min(bytes_of_a_step(name, ranks, Expert(True, grid)) for grid in grids)


def _traffic(name: str, ranks: int) -> str:
    expert = least_bytes_of_expert(name, ranks)
    automatic = bytes_of_a_step(name, ranks, Expert(False))
    return f"{automatic / 1e3:,.0f} / {expert / 1e3:,.0f}"


def _round(name: str, machine: Path) -> dict[str, float]:
    """Each job has a calibration just before it, since the machine's speed drifts."""
    call(["calibrate", "-n", 2, "--output", machine])
    figures: dict[str, float] = launch("plans.job", name, machine)
    return figures


def _rows(folder: Path) -> Iterator[list[str]]:
    rounds = [
        {name: _round(name, folder / "machine.json") for name in PROGRAMS} for _ in range(ROUNDS)
    ]
    for name in PROGRAMS:
        figures = [each[name] for each in rounds]
        yield [
            name,
            *(_traffic(name, ranks) for ranks in GRIDS),
            f"{median(f['automatic'] for f in figures) * 1e3:.3g}",
            f"{median(f['ratio'] for f in figures):.2f}",
            f"{median(f['predicted'] / f['automatic'] for f in figures):.2f}",
        ]


def main(folder: Path) -> None:
    header = ["Program", *(f"kB on {ranks}, automatic / expert" for ranks in GRIDS)]
    header += ["Automatic, ms", "Automatic / expert", "Predicted / measured"]
    print_table(header, _rows(folder))
