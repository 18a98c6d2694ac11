"""Keeps each peer in processes of its own, which sleep while another engine is timed."""

import importlib
import multiprocessing
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from typing import Any

from numpy.typing import NDArray


@dataclass
class Setting:
    """One way to run a workload. Only `run` is timed, and it returns when the result is there."""

    run: Callable[[], Any]
    read: Callable[[Any], NDArray[Any]]
    barrier: Callable[[], object] = lambda: None


def _serve(module: str, rank: int, folder: Path, pipe: Connection) -> None:
    peer = importlib.import_module(f"benchmarks.{module}")
    peer.start(rank, folder)
    settings: dict[str, Setting] = {}
    while (request := pipe.recv()) is not None:
        if not isinstance(request, tuple):
            settings.clear()
            settings = peer.settings(request)
            pipe.send({name: each.read(each.run()) for name, each in settings.items()})
            continue
        name, repeats = request
        times = []
        for _ in range(repeats + 1):
            settings[name].barrier()
            start = time.perf_counter()
            settings[name].run()
            times.append(time.perf_counter() - start)
        pipe.send(times[1:])


class Peer:
    def __init__(self, module: str, processes: int, folder: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipes = []
        for rank in range(processes):
            ours, theirs = context.Pipe()
            context.Process(target=_serve, args=(module, rank, folder, theirs), daemon=True).start()
            theirs.close()
            self._pipes.append(ours)

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.send(None)

    def _ask(self, request: object) -> list[Any]:
        for pipe in self._pipes:
            pipe.send(request)
        return [pipe.recv() for pipe in self._pipes]

    def load(self, workload: object) -> dict[str, NDArray[Any]]:
        """The result of each setting; none if the peer cannot run the workload."""
        results: dict[str, NDArray[Any]] = self._ask(workload)[0]
        return results

    def seconds(self, setting: str, repeats: int) -> float:
        """The median over runs of the slowest process's time, after one run to warm up."""
        times: list[list[float]] = self._ask((setting, repeats))
        time.sleep(0.2)  # Its threads spin for a while after their last work.
        return float(median(map(max, zip(*times, strict=True))))
