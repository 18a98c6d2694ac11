"""What `generate` and `chat` share: all ranks make an answer, and rank 0 prints it as it comes."""

import functools
import time
from collections.abc import Iterator
from typing import NamedTuple

from partita.llm._commands.options import Options
from partita.llm._model import text_of
from partita.llm._root import is_root, on_root
from partita.llm._runner import Runner
from partita.llm._scheduler import Made, Request, Scheduler
from partita.llm._text.stream import TextStream
from partita.llm._text.tokenizer import Tokenizer, read_tokenizer


class Answer(NamedTuple):
    tokens: list[int]
    text: str  # Only on rank 0.
    times: list[float]  # The seconds until each token.


class Console:
    def __init__(self, options: Options) -> None:
        """Collective."""
        self._options = options
        self.runner: Runner = options.runner()
        self.sampling = options.sampling()
        self._ends = on_root(lambda: frozenset() if options.ignore_eos else self.tokenizer.ends)

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        """Only rank 0 needs it."""
        return read_tokenizer(self.runner.model.path)

    def answer(self, scheduler: Scheduler, prompt: list[int]) -> Answer:
        """Collective."""
        context = self.runner.context
        most = min(len(prompt) + (self._options.max_tokens or context), context)
        scheduler.add(Request(0, list(prompt), most, self.sampling, self._ends))
        before = prompt if self._options.raw else []
        stream = TextStream(self.tokenizer.decode, before) if is_root() else None
        tokens, pieces, times, start = [], [], [], time.perf_counter()
        for made in _until_idle(scheduler):
            times.append(time.perf_counter() - start)
            tokens.append(made.token)
            if stream:
                pieces.append(text_of(made, stream))
                print(pieces[-1], end="\n" if made.ending else "", flush=True)
        return Answer(tokens, "".join(pieces), times)


def _until_idle(scheduler: Scheduler) -> Iterator[Made]:
    while scheduler.is_busy:
        yield from scheduler.step()
