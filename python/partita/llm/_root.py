"""Waiting for process 0, for as long as it takes, without spinning and without a time-out."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar, cast

from partita import communication
from partita._context import settings as _settings

_Result = TypeVar("_Result")

# While there is nothing to do, the processes sleep, and meet this often to ask for news.
NAP_SECONDS = 0.025


def is_root() -> bool:
    """Outside a sharded mode, each process works by itself."""
    return not _settings.current.uses_job or communication.get_rank() == 0


def from_root(value: _Result) -> _Result:
    """Collective."""
    return communication.broadcast(value) if _settings.current.uses_job else value


def on_root(action: Callable[[], _Result]) -> _Result:
    """Collective. Process 0 runs `action`, and all get its result or its error."""
    if not _settings.current.uses_job:
        return action()
    outcome: Future[tuple[Exception | None, _Result | None]] = Future()

    def run() -> None:
        try:
            outcome.set_result((None, action()))
        except Exception as error:
            kind = ValueError if isinstance(error, ValueError | OSError) else RuntimeError
            outcome.set_result((kind(str(error)), None))  # Not every error can be pickled.

    if is_root():
        threading.Thread(target=run, daemon=True).start()
    while True:
        if is_root():
            wait([outcome], NAP_SECONDS)
        if news := from_root(outcome.result() if outcome.done() else None):
            if news[0]:
                raise news[0]
            return cast(_Result, news[1])
        if not is_root():
            time.sleep(NAP_SECONDS)
