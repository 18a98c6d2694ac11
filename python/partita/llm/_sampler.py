"""Draws tokens from logits that stay cut across the ranks.

A draw first picks a block of the vocabulary by its total probability, and then a token within it,
so only a few hundred numbers travel. Top-p needs no sort: a token is in the nucleus if the likelier
ones add up to less than p. If a drawn token is not, the next draw is among those likelier ones.
That rejection sampling gives exactly the nucleus's distribution, mostly at the first attempt.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from partita import _core, ops
from partita._context.ranks import Target
from partita._tensor import Tensor
from partita._tracing.eager import unstaged
from partita._tracing.trace import Trace
from partita.llm._step import plan_step

_BLOCK = 256
_COLDEST = 1e-6  # A lower temperature is greedy.


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_p: float
    seed: int

    def __post_init__(self) -> None:
        if not 0 <= self.temperature <= 100:
            raise ValueError(f"temperature is from 0 to 100, not {self.temperature}")
        if not 0 <= self.top_p <= 1:
            raise ValueError(f"top_p is from 0 to 1, not {self.top_p}")

    @property
    def is_greedy(self) -> bool:
        return self.temperature < _COLDEST or self.top_p == 0


def _pick(weights: Tensor, uniform: Tensor) -> Tensor:
    """For each row, an index that is drawn by its weight."""
    running = weights.cumsum(1)
    beyond = running >= uniform * running.max(1, keepdims=True)
    return (beyond & (weights > 0)).astype(np.float32).argmax(1).reshape(-1, 1)


def _draw(
    trace: Trace, given: list[Tensor], state: list[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    """For each row, a token whose weight is above its floor: its number, its weight, and the
    probability of the tokens that weigh more."""
    logits, coldness, floor, first, second = given
    rows, size = logits.shape
    weights = ops.exp((logits - logits.max(1, keepdims=True)) * coldness)
    if size % _BLOCK:
        weights = ops.pad(weights, (0, -size % _BLOCK))
    allowed = ops.select(weights > floor, weights, 0.0).reshape(rows, -1, _BLOCK)
    block = _pick(allowed.sum(2), first)
    is_picked = ops.arange(0, allowed.shape[1]).reshape(1, -1, 1) == block.reshape(rows, 1, 1)
    inside = ops.select(is_picked, allowed, 0.0).sum(1)
    offset = _pick(inside, second)
    weight = ops.gather_elements(inside, 1, offset)
    likelier = ops.select(weights > weight, weights, 0.0).sum(1) / weights.sum(1)
    return [(block * _BLOCK + offset).reshape(rows), weight.reshape(rows), likelier], []


class Sampler:
    """For logits of one shape."""

    def __init__(self, target: Target, logits: _core.GlobalTensor) -> None:
        self._rows = logits.type.shape[0]
        names = "logits", "coldness", "floor", "first", "second"
        examples = [logits, *self._columns([[0] * self._rows] * 4)]
        self._program = plan_step(
            "draw", _draw, unstaged(target), None, dict(zip(names, examples, strict=True)), {}
        )
        self._program.load()

    @staticmethod
    def _columns(lists: Sequence[Sequence[float]]) -> list[_core.GlobalTensor]:
        return [_core.GlobalTensor.of(np.array(x, np.float32).reshape(-1, 1)) for x in lists]

    def draw(
        self, logits: _core.GlobalTensor, wanted: dict[int, tuple[Sampling, int]]
    ) -> dict[int, int]:
        """Collective. A token for each row that is `wanted`. Its random numbers follow from the
        seed and the token's position alone."""
        dice = {
            row: random.Random(f"{how.seed} {position}") for row, (how, position) in wanted.items()
        }
        coldness, floor, first, second = ([0.0] * self._rows for _ in range(4))
        drawn: dict[int, int] = {}
        while pending := wanted.keys() - drawn.keys():
            for row in pending:
                coldness[row] = 1 / wanted[row][0].temperature
                first[row], second[row] = dice[row].random(), dice[row].random()
            results = self._program.run([logits, *self._columns([coldness, floor, first, second])])
            tokens, floor, likelier = (result.read().tolist() for result in results)
            for row in pending:
                # Logits that are not numbers have no weights, and any token will do.
                if likelier[row] < wanted[row][0].top_p or math.isnan(likelier[row]):
                    drawn[row] = tokens[row]
        return drawn
