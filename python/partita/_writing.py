"""How files are written: whole or not at all, and in a job by one process."""

import contextlib
import pickle
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from partita import _core


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """The block writes a file or a folder beside `path`, which then takes its place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".part", f".{path.name}.", path.parent) as folder:
        new, old = Path(folder, "new"), Path(folder, "old")
        yield new
        if path.exists():
            shutil.copymode(path, new)
        if path.is_dir() and new.is_dir():
            path.rename(old)
        try:
            new.replace(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)


def on_rank_zero(ranks: _core.Ranks, write: Callable[[], None], reads: Iterator[object]) -> None:
    """Collective. Rank 0 calls `write`, which takes what it writes from `reads`. Those gather
    shards, so every process goes through all of them, even if the write fails. Then every process
    raises its error."""
    failure: Exception | None = None
    if ranks.first == 0:
        try:
            write()
        except Exception as error:
            failure = error
    if ranks.spans_processes:
        for _ in reads:
            pass
        failure = pickle.loads(ranks.share(pickle.dumps(failure), 0))
    if failure:
        raise failure
