"""The frequencies of rotary position embeddings, and the ways to stretch them for long texts."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from partita._types import Array

# From the plain frequencies to those that a model uses.
Scaling = Callable[["Rotary", Array], Array]


@dataclass(frozen=True)
class Rotary:
    size: int  # How many of a head's elements are rotated.
    base: float
    interleaved: bool  # A pair is two neighbours, and not one element of each half.
    scaling: Scaling | None = None
    gain: float = 1  # It multiplies the cosines and sines.

    def frequencies(self) -> Array:
        plain = self.base ** (-np.arange(0, self.size, 2) / self.size)
        return (self.scaling(self, plain) if self.scaling else plain).astype(np.float32)

    def is_sound(self) -> bool:
        try:
            with np.errstate(all="ignore"):
                return bool(np.isfinite(self.frequencies()).all())
        except (ValueError, ArithmeticError):
            return False


def divided(divisors: float | Array) -> Scaling:
    return lambda _, plain: plain / divisors


def _blend(plain: Array, factor: float, start: float, end: float, at: Array) -> Array:
    """From `start` to `end`, the frequencies go from plain to divided by the factor."""
    share = np.clip((at - start) / (end - start or 1e-3), 0, 1)
    blended: Array = plain * (1 - share + share / factor)
    return blended


def llama3(factor: float, context: int, few_turns: float, many_turns: float) -> Scaling:
    """Slows the pairs that turn only a few times in the context that the model first had."""
    return lambda _, plain: _blend(plain, factor, many_turns, few_turns, context * plain / math.tau)


def yarn(
    factor: float, context: int, few_turns: float, many_turns: float, rounds: bool = True
) -> Scaling:
    """The same, but blended by the pairs' numbers (Peng and others, 2023)."""

    def scale(rotary: Rotary, plain: Array) -> Array:
        start, end = (
            rotary.size * math.log(context / (turns * math.tau)) / (2 * math.log(rotary.base))
            for turns in (many_turns, few_turns)
        )
        if rounds:
            start, end = math.floor(start), math.ceil(end)
        return _blend(
            plain, factor, max(start, 0), min(end, rotary.size - 1), np.arange(len(plain))
        )

    return scale


def yarn_gain(factor: float, weight: float = 1) -> float:
    return 1 + 0.1 * weight * math.log(max(factor, 1))
