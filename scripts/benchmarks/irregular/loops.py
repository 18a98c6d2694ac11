"""Loops beside JAX's under jit, and the time to plan one."""

import json
import math
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import partita as pt
from partita import ops

from benchmarks.command import launch, print_table
from benchmarks.irregular.programs import workloads

ROUNDS = 3


def _rows() -> Iterator[list[str]]:
    for name in workloads():
        rounds = []
        for _ in range(ROUNDS):
            theirs = json.loads(
                subprocess.check_output(
                    [sys.executable, "-m", "benchmarks.irregular.job", "jax", name]
                )
            )
            ours = launch("irregular.job", "partita", name)
            if not math.isclose(ours["mean"], theirs["mean"], rel_tol=0.01):
                raise RuntimeError(f"{name}: Partita gives {ours}, but JAX {theirs}")
            rounds.append(
                (
                    theirs["seconds"] * 1e3,
                    ours["seconds"] * 1e3,
                    theirs["seconds"] / ours["seconds"],
                )
            )
        yield [name, *(f"{median(column):.3g}" for column in zip(*rounds, strict=True))]


def _planning_seconds(turns: int) -> float:
    x, w = np.ones((512, 256), np.float32), np.ones((256, 256), np.float32)
    function = pt.grad(lambda x, w: pt.fori_loop(0, turns, lambda _, s: ops.tanh(s @ w), x[:4]), 1)
    start = time.perf_counter()
    function.compile(x, w)
    return time.perf_counter() - start


def main(_: Path) -> None:
    print_table(["Program of 200 turns, ms", "JAX", "Partita", "Speed"], _rows())
    pt.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=8)
    few, many = (
        median(_planning_seconds(turns) for _ in range(21)) * 1e3 for turns in (10, 10_000)
    )
    print(
        f"\nA loop and its gradient are planned for 8 ranks in {few:.1f} ms for 10 turns, "
        f"and {many:.1f} ms for 10,000."
    )
