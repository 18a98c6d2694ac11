"""One rank of `partita generate`, `chat` or `serve`, which that command starts."""

import importlib
import os
import sys
import warnings

from partita import _core
from partita._context import ranks as _ranks
from partita.llm._commands.options import take_options


def _warn(message: object, *_: object) -> None:
    if _ranks.RANK == 0:
        print(f"partita: warning: {message}", file=sys.stderr)


def _report(message: str) -> None:
    printable = "".join(c if c.isprintable() else "?" for c in message)
    print(f"partita: error: {printable}", file=sys.stderr, flush=True)


def main(command: str, *words: str) -> int:
    warnings.showwarning = _warn  # type: ignore[assignment]
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # The cores are the ranks'.
    try:
        importlib.import_module(f"partita.llm._commands.{command}").main(take_options(words))
    except (ValueError, OSError, RuntimeError) as error:
        message = str(error)
        if _ranks.PROCESSES <= 1:
            _report(message)
        elif not _core.die_together(message, lambda: _report(message)):
            _report(f"the job ends, since rank {_ranks.RANK} has failed: {message}")
            _core.abort_job()
        return 1 if isinstance(error, RuntimeError) else 2
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
