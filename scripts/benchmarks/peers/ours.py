"""Partita's command on a workload."""

from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.command import PARTITA, Words, call, launch, read_json, run_seconds
from benchmarks.peers.workloads import Workload


class Ours:
    def __init__(self, workload: Workload, folder: Path) -> None:
        self._folder = folder
        self._model: list[str | Path] = [workload.model]
        for name, array in workload.inputs.items():
            np.save(folder / f"{name}.npy", array)
            self._model += ["--input", f"{name}={folder / name}.npy"]
        self._pins: Words = ["--strategy", workload.strategy] if workload.strategy else []
        np.savez(folder / "inputs.npz", allow_pickle=False, **workload.inputs)

    def seconds_from_python(self, repeats: int) -> float:
        words = [self._model[0], self._folder / "inputs.npz", repeats, *self._pins[1:]]
        return float(launch("peers.python_job", *words))

    def unsharded_plan(self) -> Any:
        call(["plan", *self._model, "-n", 1, "--json", self._folder / "plan.json"])
        return read_json(self._folder / "plan.json")

    def result(self, ranks: int = 2) -> NDArray[Any]:
        call(["run", *self._model, *self._pins, "-n", ranks, "--output", self._folder / "result"])
        (file,) = (self._folder / "result").iterdir()
        result: NDArray[Any] = np.load(file)
        file.unlink()
        return result

    def seconds(self, repeats: int, options: Words = ("-n", 2), command: Path = PARTITA) -> float:
        words = [*self._model, *self._pins, *options]
        return median(run_seconds(self._folder, words, repeats, command))
