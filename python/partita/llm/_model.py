"""A language model as Python programs use it."""

import functools
import itertools
import operator
import os
import secrets
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from partita import _core, ops
from partita._plan import Plan
from partita._tensor import Tensor
from partita.llm._files import folder, gguf
from partita.llm._files.description import Description
from partita.llm._files.hub import locate
from partita.llm._root import from_root
from partita.llm._runner import Piece, Runner
from partita.llm._sampler import Sampling
from partita.llm._scheduler import CHUNK, SIZES, Made, Request, Scheduler
from partita.llm._text.stream import TextStream
from partita.llm._text.template import Message
from partita.llm._text.tokenizer import Tokenizer, read_tokenizer

TEMPERATURE, TOP_P = 0.8, 0.95


def describe(model: str | os.PathLike[str], quantize: str | None) -> Description:
    """Collective."""
    path = locate(model)
    if _core.is_folder(str(path)):
        if not (path / "config.json").exists() and (file := min(path.glob("*.gguf"), default=None)):
            raise ValueError(
                f"{path} has no config.json; for a GGUF model name its file, as in {file}"
            )
        return folder.describe(path, quantize)
    if quantize is not None:
        raise ValueError(f"only a folder is quantised, and {path} is a file; use llama-quantize")
    return gguf.describe(path)


def new_seed() -> int:
    return secrets.randbits(63)


def check_tokens(runner: Runner, ids: Iterable[int], spare: int = 0) -> list[int]:
    """Raises a ValueError unless they are tokens of the model, and leave `spare` places free."""
    tokens, size = [operator.index(token) for token in ids], runner.model.vocabulary
    if not tokens:
        raise ValueError("the prompt has no tokens")
    if len(tokens) + spare > runner.context:
        more = f", and the answer needs {spare}" if spare else ""
        raise ValueError(
            f"the context has {runner.context} tokens, but the prompt has {len(tokens)}{more}"
        )
    if wrong := [token for token in tokens if not 0 <= token < size]:
        raise ValueError(f"the model's tokens are 0 to {size - 1}, not {wrong[0]}")
    return tokens


def text_of(made: Made, stream: TextStream) -> str:
    return stream.add(None if made.ending == "stop" else made.token, is_last=bool(made.ending))


class Model:
    """What `load` returns. In a job, all processes make the same calls and get the same results.
    One thread at a time may use it."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._scheduler = runner, Scheduler(runner)
        self._numbers = itertools.count()
        self._answers: dict[int, deque[Made]] = {}  # What each open request has not yet taken.

    @property
    def path(self) -> Path:
        return self._runner.model.path

    @property
    def context(self) -> int:
        """The most tokens of a prompt and its answer together."""
        return self._runner.context

    @functools.cached_property
    def _tokenizer(self) -> Tokenizer:
        return read_tokenizer(self.path)

    def encode(self, prompt: str | Sequence[Message], raw: bool = False) -> list[int]:
        """The tokens that `generate` reads for this prompt."""
        if not isinstance(prompt, str):
            return self._tokenizer.encode_chat(prompt)
        if raw:
            return self._tokenizer.encode(prompt)
        return self._tokenizer.encode_chat([{"role": "user", "content": prompt}])

    def decode(self, ids: Iterable[int]) -> str:
        return self._tokenizer.decode([operator.index(token) for token in ids])

    def plan(self, tokens: int = 1) -> Plan:
        """That of a step that reads so many tokens at once."""
        if not 1 <= tokens <= CHUNK:
            raise ValueError(f"a step reads 1 to {CHUNK} tokens, not {tokens}")
        return Plan(self._runner.program(tokens))

    def logits(self, ids: Iterable[int]) -> Tensor:
        """For each token, from an empty cache, the logits of the next: [len(ids), vocabulary]."""
        tokens = check_tokens(self._runner, ids.asnumpy() if isinstance(ids, Tensor) else ids)
        self._scheduler.forget(0)
        parts = []
        for first in range(0, len(tokens), CHUNK):
            piece = Piece(0, first, tokens[first : first + CHUNK])
            size = next(size for size in SIZES if size >= len(piece.tokens))
            parts.append(self._runner.all_logits(piece, size)[: len(piece.tokens)])
        return ops.concat(parts) if len(parts) > 1 else parts[0]

    def generate(
        self,
        prompt: str | Sequence[Message],
        max_tokens: int | None = None,
        *,
        temperature: float = TEMPERATURE,
        top_p: float = TOP_P,
        seed: int | None = None,
        stop: str | Sequence[str] = (),
        raw: bool = False,
        ignore_eos: bool = False,
    ) -> Iterator[str]:
        """The pieces of the answer to a text, or to messages with a "role" and a "content".

        `raw` skips the chat template, and temperature 0 is greedy. The answer ends before any of
        the texts `stop`. What the prompt shares with the last one, and its answer, is not read
        again.
        """
        if max_tokens is not None and operator.index(max_tokens) < 1:
            raise ValueError(f"max_tokens is at least 1, not {max_tokens}")
        tokens = check_tokens(self._runner, self.encode(prompt, raw), spare=1)
        request = Request(
            next(self._numbers),
            tokens,
            min(len(tokens) + (max_tokens or self.context), self.context),
            Sampling(temperature, top_p, from_root(new_seed()) if seed is None else seed),
            frozenset() if ignore_eos else self._tokenizer.ends,
        )
        stops = [text for text in ([stop] if isinstance(stop, str) else stop) if text]
        return self._pieces(
            request, TextStream(self._tokenizer.decode, tokens if raw else (), stops)
        )

    def _pieces(self, request: Request, stream: TextStream) -> Iterator[str]:
        answer = self._answers[request.number] = deque[Made]()
        self._scheduler.add(request)
        try:
            while not stream.has_stopped:
                while not answer:
                    for made in self._scheduler.step():
                        self._answers[made.request.number].append(made)
                made = answer.popleft()
                if piece := text_of(made, stream):
                    yield piece
                if made.ending:
                    break
        finally:
            self._scheduler.cancel(request.number)
            del self._answers[request.number]


def load(
    model: str | os.PathLike[str],
    context: int | None = None,
    quantize: str | None = None,
    progress: bool = True,
) -> Model:
    """Loads a .gguf file, a Hugging Face folder or a name on the hub, on the ranks that the context
    has. Each rank reads only its part.

    `context` is the most tokens of a text: by default the model's own, up to 4096. `quantize` is a
    type for a folder's weights, such as "Q8_0". `progress` shows a bar on the standard error.
    """
    runner = Runner(describe(model, quantize), context, slots=1, progress=progress)
    runner.prepare([1])
    return Model(runner)
