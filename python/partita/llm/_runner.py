"""A model's plans and its cache. A step reads some tokens of each of several texts at once."""

import contextlib
import itertools
import math
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from partita import _core
from partita._context import ranks as _ranks
from partita._context import settings as _settings
from partita._tensor import Tensor
from partita._tracing.trace import Trace
from partita.llm._architectures import logits_of
from partita.llm._files.description import Description
from partita.llm._layers import Layer, Places, Weights
from partita.llm._root import is_root
from partita.llm._sampler import Sampler, Sampling
from partita.llm._step import plan_step

_USUAL_CONTEXT = 4096


class Piece(NamedTuple):
    """Tokens that follow each other in the text of one slot of the cache."""

    slot: int
    position: int
    tokens: Sequence[int]
    sampling: Sampling | None = None  # How the next token is chosen, if it is wanted.


@contextlib.contextmanager
def _progress_bar(ranks: _core.Ranks, shown: bool) -> Iterator[None]:
    done = threading.Event()

    def show() -> None:
        with tqdm(
            desc="loading", total=1, leave=False, bar_format="{l_bar}{bar}| {elapsed}"
        ) as bar:
            while not done.wait(0.1):
                bar.update(ranks.load_progress - bar.n)

    thread = threading.Thread(target=show if shown else None)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


class Runner:
    """Every method is collective. A step's `size` is its number of tokens, and each has a plan."""

    def __init__(self, model: Description, context: int | None, slots: int, progress: bool) -> None:
        self.model, self.slots = model, slots
        self.context = min(model.trained_context, _USUAL_CONTEXT) if context is None else context
        if not 2 <= self.context <= model.trained_context:
            raise ValueError(
                f"the context of {model.path} is from 2 to {model.trained_context} tokens, "
                f"not {context}"
            )
        given = _settings.current.target
        options = {"pipeline_stages": "auto", **dict(given.options)}
        options["parallel_mode"] = "auto_parallel"
        self.ranks = given.ranks
        self._target = _ranks.target(self.ranks, tuple(options.items()))
        self._shows_progress = progress and is_root()
        self.plan_seconds = self.load_seconds = 0.0
        # With so many stripes, each rank can have an equal part of the cache.
        self._stripes = self.ranks.size // math.gcd(self.ranks.size, model.key_heads)
        self._cells = math.ceil(self.context / self._stripes)  # Of one slot in one stripe.
        shape = self._stripes, model.key_heads, slots * self._cells, model.head_size
        zeros = _core.GlobalTensor.filled(shape, np.zeros((), np.float16))
        self._caches = [zeros] * (2 * model.layers)
        self._family = _core.Family()
        self._programs: dict[tuple[int, int], _core.Program] = {}  # By size and rows of logits.
        self._samplers: dict[int, Sampler] = {}  # By rows.

    def prepare(self, sizes: Iterable[int], samples: bool = False) -> None:
        """Plans and loads all that steps of these sizes need."""
        # The smallest step comes first, since it gains most from the way the weights are cut.
        shapes = [(size, min(size, self.slots)) for size in sorted({1, *sizes})]
        self._prepare(shapes)
        for size, rows in shapes if samples else ():
            if rows not in self._samplers:
                self._sampler_for(self._run([], size, [0] * rows)[0])

    def program(self, size: int) -> _core.Program:
        self.prepare([size])
        return self._programs[size, min(size, self.slots)]

    def next_tokens(self, pieces: Sequence[Piece], size: int) -> list[int]:
        """Reads the pieces, and returns a token for each that has a `sampling`."""
        count = min(size, self.slots)
        ends = itertools.accumulate(len(piece.tokens) for piece in pieces)
        lasts = {end - 1: piece for end, piece in zip(ends, pieces, strict=True) if piece.sampling}
        logits, best = self._run(pieces, size, [*lasts, *[0] * (count - len(lasts))])
        rows = lasts if count == size else dict(enumerate(lasts.values()))
        drawn = {
            row: (piece.sampling, piece.position + len(piece.tokens))
            for row, piece in rows.items()
            if piece.sampling and not piece.sampling.is_greedy
        }
        tokens = dict(enumerate(best.read().tolist()))
        if drawn:
            tokens |= self._sampler_for(logits).draw(logits, drawn)
        return [tokens[row] for row in rows]

    def all_logits(self, piece: Piece, size: int) -> Tensor:
        """Reads the piece, and returns `size` rows, of which the first are those of its tokens."""
        return Tensor._of(self._run([piece], size, range(size))[0])

    def _run(
        self, pieces: Sequence[Piece], size: int, rows: Sequence[int]
    ) -> list[_core.GlobalTensor]:
        if (size, len(rows)) not in self._programs:
            self._prepare([(1, 1), (size, len(rows))])
        return self._programs[size, len(rows)].run(
            self._arguments(pieces, size, rows) + self._caches
        )[:2]

    def _arguments(
        self, pieces: Sequence[Piece], size: int, rows: Sequence[int]
    ) -> list[_core.GlobalTensor]:
        tokens: list[int] = []
        positions: list[int] = []
        starts: list[int] = []
        for piece in pieces:
            tokens += piece.tokens
            positions += range(piece.position, piece.position + len(piece.tokens))
            starts += [piece.slot * self._cells] * len(piece.tokens)
        spare = size - len(tokens)
        lists = tokens + [0] * spare, positions + [-1] * spare, starts + [0] * spare, rows
        return [_core.GlobalTensor.of(np.array(numbers, np.int64)) for numbers in lists]

    def _sampler_for(self, logits: _core.GlobalTensor) -> Sampler:
        rows = logits.type.shape[0]
        if rows not in self._samplers:
            self._samplers[rows] = Sampler(self._target, logits)
        return self._samplers[rows]

    def _prepare(self, shapes: Sequence[tuple[int, int]]) -> None:
        is_first, start = not self._programs, time.perf_counter()
        # A plan that cuts some weight finer outdates the earlier ones, which would keep a copy.
        while missing := [shape for shape in shapes if shape not in self._programs]:
            program = self._plan(*missing[0])
            self._programs = {key: x for key, x in self._programs.items() if not x.is_outdated()}
            self._programs[missing[0]] = program
        planned = time.perf_counter()
        with _progress_bar(self.ranks, is_first and self._shows_progress):
            for shape in shapes:
                self._programs[shape].load()
        self.plan_seconds += planned - start
        self.load_seconds += time.perf_counter() - planned

    def _plan(self, size: int, rows: int) -> _core.Program:
        names = "tokens", "positions", "starts", "rows"
        arguments = dict(zip(names, self._arguments([], size, [0] * rows), strict=True))
        kinds = "keys", "values"
        state = {f"blk.{i // 2}.{kinds[i % 2]}": cache for i, cache in enumerate(self._caches)}
        name = self.model.path.name
        program = plan_step(
            name, self._trace, self._target, self._family, arguments, state, batch="positions"
        )
        for i, cache in enumerate(self._caches):
            if cache.unread:  # Ranks that are threads would share the repeats of a shard.
                self._caches[i] = program.place(len(arguments) + i, cache).unshared()
        return program

    def _trace(
        self, trace: Trace, given: list[Tensor], caches: list[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        tokens, positions, starts, rows = given
        used: dict[str, Tensor] = {}
        weights = Weights(self.model, trace, used)
        places = Places(self.model, self._stripes, positions, starts, rows)
        layers = [
            Layer(weights, i, places, caches[2 * i : 2 * i + 2]) for i in range(self.model.layers)
        ]
        try:
            logits = logits_of(weights, layers, tokens)
        except ValueError as error:
            raise ValueError(f"{self.model.path}: {error}") from None
        if unused := sorted(self.model.weights.keys() - used.keys()):
            raise ValueError(
                f"{self.model.path}: {self.model.architecture} has no use for {unused[0]!r:.100}"
            )
        return [logits, logits.argmax(1)], [cache for layer in layers for cache in layer.caches]
