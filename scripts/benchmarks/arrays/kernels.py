"""Single float64 operations on one rank and one thread, beside NumPy's. Prints a line of JSON."""

import json
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np
import partita as pt
import partita.array as xp

ROUNDS = 7
_RNG = np.random.default_rng(0)
_VECTOR = 4 * 10**6


def _floats(*shape: int) -> Any:
    return _RNG.random(shape) + 0.1


CASES: dict[str, tuple[Callable[..., Any], list[Any]]] = {
    "product, 1500 x 1500 x 1500": (
        lambda _, a, b: a @ b,
        [_floats(1500, 1500), _floats(1500, 1500)],
    ),
    "product, 200,000 x 40 x 24": (lambda _, a, b: a @ b, [_floats(200_000, 40), _floats(40, 24)]),
    "product, 64 x 100,000 x 64": (
        lambda _, a, b: a.T @ b,
        [_floats(100_000, 64), _floats(100_000, 64)],
    ),
    "product, 3000 x 3000 x 1": (lambda _, a, b: a @ b, [_floats(3000, 3000), _floats(3000)]),
    "tanh": (lambda m, x: m.tanh(x), [_floats(_VECTOR)]),
    "log": (lambda m, x: m.log(x), [_floats(_VECTOR)]),
    "power 1.7": (lambda _, x: x**1.7, [_floats(_VECTOR)]),
    "power 2": (lambda _, x: x**2, [_floats(_VECTOR)]),
    "power 0.5": (lambda _, x: x**0.5, [_floats(_VECTOR)]),
    "gather of elements": (
        lambda _, x, i: x[i],
        [_floats(_VECTOR), _RNG.integers(_VECTOR, size=_VECTOR)],
    ),
    "gather of rows": (
        lambda _, x, i: x[i],
        [_floats(10**5, 32), _RNG.integers(10**5, size=10**5)],
    ),
    "argmax": (lambda m, x: m.argmax(x), [_floats(_VECTOR)]),
    "argmax of rows of 32": (lambda m, x: m.argmax(x, axis=1), [_floats(10**5, 32)]),
    "argmax of rows of 2000": (lambda m, x: m.argmax(x, axis=1), [_floats(2000, 2000)]),
    "argmax of columns": (lambda m, x: m.argmax(x, axis=0), [_floats(2000, 2000)]),
}


def _seconds(call: Callable[[], Any]) -> float:
    call()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _times(function: Callable[..., Any], inputs: list[Any]) -> list[float]:
    """NumPy's, Partita's, and their ratio."""
    own = list(map(xp.asarray, inputs))
    np.testing.assert_allclose(function(xp, *own), function(np, *inputs), 1e-12)
    pairs = [
        (_seconds(lambda: function(np, *inputs)), _seconds(lambda: pt.Tensor(function(xp, *own))))
        for _ in range(ROUNDS)
    ]
    return [*map(median, zip(*pairs, strict=True)), median(theirs / ours for theirs, ours in pairs)]


if __name__ == "__main__":
    print(json.dumps({name: _times(*case) for name, case in CASES.items()}))
