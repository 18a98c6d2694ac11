"""The sequence from which random tensors and operators take their seeds."""

import hashlib
import operator

_seed, _draws = 0, 0


def set_seed(seed: int) -> None:
    """Starts the random numbers anew. Until it is called the seed is 0, on every process."""
    global _seed, _draws
    _seed, _draws = operator.index(seed), 0


def last_set() -> int:
    return _seed


def state() -> str:
    return f"{_seed} {_draws}"


def restore(saved: str) -> None:
    global _seed, _draws
    _seed, _draws = map(int, saved.split())


def next_seed() -> str:
    global _draws
    seed = state()
    _draws += 1
    return seed


def next_number() -> int:
    return int.from_bytes(hashlib.sha256(next_seed().encode()).digest()[:6])
