"""The job of compare.py, on 2 ranks: prints one program's seconds, and the prediction."""

import json
import sys
import time
from statistics import median

import partita as pt
from partita import communication

from benchmarks.plans.programs import Expert, Step, start

TURNS = 15


def _seconds(step: Step) -> float:
    """The first call of a turn finds the other plan's data in the caches."""
    step()
    communication.barrier()
    begun = time.perf_counter()
    step()
    communication.barrier()
    return time.perf_counter() - begun


def _measure(name: str, machine_file: str) -> dict[str, float]:
    steps = [start(name, 2, Expert(pins), machine_file=machine_file) for pins in (False, True)]
    turns = [[_seconds(step) for step in steps] for _ in range(TURNS)]
    with pt.profile() as profile:
        steps[0]()
    return {
        "automatic": median(automatic for automatic, _ in turns),
        "ratio": median(automatic / expert for automatic, expert in turns),
        "predicted": profile.predicted_seconds,
    }


if __name__ == "__main__":
    figures = _measure(*sys.argv[1:])
    if communication.get_rank() == 0:
        print(json.dumps(figures))
