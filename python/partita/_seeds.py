"""The sequence from which random tensors and operators take their seeds."""

import itertools
import operator

_seed, _draws = 0, itertools.count()


def set_seed(seed: int) -> None:
    """Starts the random numbers anew. Until it is called the seed is 0, on every process."""
    global _seed, _draws
    _seed, _draws = operator.index(seed), itertools.count()


def next_seed() -> str:
    return f"{_seed} {next(_draws)}"
