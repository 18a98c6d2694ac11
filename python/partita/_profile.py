"""Where the time of a stretch of the user's program went."""

import os
from collections.abc import Callable
from types import TracebackType
from typing import Self

from partita import _core
from partita._context import settings as _settings

_active: list["Profile"] = []
# Each computes what has only been recorded in a profile's block, so that this counts too.
BEFORE_THE_END: list[Callable[[], None]] = []


class Profile:
    """What `partita.profile` returns. Its figures are there once its block has ended."""

    def __init__(self, trace: str | os.PathLike[str] | None = None) -> None:
        self.bytes_received = 0  # The payload of transfers and moves, summed over all ranks.
        self.plans_made = 0
        self.predicted_seconds = 0.0  # What the cost model expects of the plans that ran.
        self._trace = "" if trace is None else os.fspath(trace)
        self._recordings: dict[_core.Ranks, _core.Profile] = {}
        self._summary = ""

    def __enter__(self) -> Self:
        if self in _active:
            raise RuntimeError("this profile is running already")
        if self._trace:
            _core.check_writable(self._trace)
        self.bytes_received, self.plans_made, self.predicted_seconds, self._summary = 0, 0, 0.0, ""
        self._follow(_settings.current.target.ranks)
        _active.append(self)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        frames: TracebackType | None,
    ) -> None:
        try:
            for finish in BEFORE_THE_END if error is None else ():
                finish()
        finally:
            _active.remove(self)
        recordings, self._recordings = self._recordings, {}
        # The trace is of the most ranks that were used, and so in a job of the job's.
        traced = max(recordings, key=lambda ranks: (ranks.spans_processes, ranks.size))
        for ranks, recording in recordings.items():
            if error is not None and ranks.spans_processes:  # The others may not have come here.
                recording.abandon()
                continue
            summary, received = recording.finish(self._trace if ranks is traced else "")
            self.bytes_received += received
            if summary:
                self._summary += f"where a rank's time went, {_on(ranks.size)}:\n{summary}"

    def __repr__(self) -> str:
        if self in _active:
            return "a profile that is still running"
        plans = f"{self.plans_made} plan{'' if self.plans_made == 1 else 's'} made"
        return f"{self._summary}{_core.format_bytes(self.bytes_received)} received, {plans}"

    def _follow(self, ranks: _core.Ranks) -> None:
        if ranks not in self._recordings:
            self._recordings[ranks] = _core.Profile(ranks)


def _on(ranks: int) -> str:
    return "on 1 rank" if ranks == 1 else f"in the mean of {ranks} ranks"


def profile(trace: str | os.PathLike[str] | None = None) -> Profile:
    """`with profile() as p:` records what runs in the block. `print(p)` then shows where the time
    went, `p.bytes_received` what the ranks sent each other, and `p.plans_made` how often Partita
    had to plan. `trace` is a file for a timeline of every step, which Perfetto opens.

    In a job this is collective, and every process gets the same figures.
    """
    return Profile(trace)


def is_running() -> bool:
    return bool(_active)


def follow(ranks: _core.Ranks) -> None:
    """Something is about to run on these ranks."""
    for each in _active:
        each._follow(ranks)


def count_run(program: _core.Program) -> None:
    for each in _active:
        each.predicted_seconds += program.predicted_seconds


def count_plan() -> None:
    for each in _active:
        each.plans_made += 1
