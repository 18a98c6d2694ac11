"""Where ranks live: in the processes that a launcher has started, or in threads of this one."""

import atexit
import functools
import os
import sys
from dataclasses import dataclass
from types import TracebackType

from partita import _core

# PROCESSES is 0 if no launcher has started this process.
RANK, PROCESSES = _core.launcher_rank()


@dataclass(frozen=True, eq=False)
class Target:
    """All that a plan depends on besides its graph. Equal targets are one object."""

    ranks: _core.Ranks
    options: tuple[tuple[str, str], ...] = (("parallel_mode", "stand_alone"),)  # Keys and texts.
    fresh_draws: bool = False

    @property
    def searches(self) -> bool:
        return dict(self.options)["parallel_mode"] == "auto_parallel"

    @property
    def follows_pins(self) -> bool:
        return dict(self.options)["parallel_mode"] in ("semi_auto_parallel", "auto_parallel")

    def with_options(self, **options: str) -> "Target":
        return target(self.ranks, tuple((dict(self.options) | options).items()), self.fresh_draws)


target = functools.cache(Target)


@functools.cache
def on_threads(count: int) -> _core.Ranks:
    # In a job, the log files belong to its ranks.
    return _core.ranks_on_threads(count, logs=PROCESSES <= 1)


@functools.cache
def of_job() -> _core.Ranks:
    """Collective, the first time."""
    if PROCESSES <= 1:
        _core.refuse_foreign_launcher()
        return on_threads(1)
    ranks = _core.join_job()
    _mark_as_rank()
    atexit.register(_leave_job)
    return ranks


def _mark_as_rank() -> None:
    """A process that this one starts then knows that it is no rank, and runs by itself."""
    os.environ[_core.RANK_PROCESS_VARIABLE] = str(os.getpid())


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def _leave_job() -> None:
    _flush()  # Another rank may abort the job while this one waits.
    _core.leave_job()


def _end_job_on_uncaught_exceptions() -> None:
    """Otherwise the dying process would wait in MPI_Finalize, and the others for it."""
    show, process = sys.excepthook, os.getpid()

    def die(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
        def report(who: str) -> None:
            show(kind, error, frames)
            sys.stderr.write(f"partita: error: {who} died of an uncaught {kind.__name__}\n")
            _flush()

        if os.getpid() != process:
            show(kind, error, frames)
        elif not _core.die_together(ascii(error), lambda: report("every rank")):
            report(f"the job ends, since rank {RANK} of {PROCESSES}")
            _core.abort_job()

    sys.excepthook = die


if PROCESSES and _core.mpi_is_running():
    _mark_as_rank()
if PROCESSES > 1:
    _end_job_on_uncaught_exceptions()
