"""Random numbers that depend only on the seed, the draw and the place in the array, and so not on
the cut. The methods are named as NumPy's, but the numbers are others."""

import hashlib
import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from partita._seeds import next_number
from partita._tracing.trace import ACTIVE, FRESH_SEED
from partita._types import ONNX_NUMBERS, Ints, Shape, dtype_of, ints_of
from partita.array._apply import (
    FLOAT,
    INT,
    Like,
    apply,
    array_of,
    axis_of,
    cast,
    expanded,
    filled,
    positions,
    reshaped,
)
from partita.array._array import Array
from partita.array._elementwise import cos, exp, floor, log1p, sqrt
from partita.array._indexing import take
from partita.array._sorting import argsort, searchsorted
from partita.array._statistics import cumulative_sum

__all__ = ["Generator", "default_rng"]

Size = Ints | None


def _shape(size: Size, *parameters: Array) -> Shape:
    shape = np.broadcast_shapes(*(x.shape for x in parameters)) if size is None else ints_of(size)
    for x in parameters:
        expanded(x, shape)
    return filled(0, INT, shape).shape


def _scale(given: Like) -> Array:
    if isinstance(given, int | float | np.generic | np.ndarray) and np.any(np.less(given, 0)):
        raise ValueError(f"a scale cannot be negative, as {given} is")
    return array_of(given, FLOAT)


class Generator:
    """What `default_rng` returns. Each process of a job must make the same draws from it."""

    def __init__(self, seed: Any) -> None:
        self._seed = [operator.index(n) for n in (seed if np.iterable(seed) else [seed])]
        self._draws = 0
        self._made_in = trace.recording if (trace := ACTIVE.get()) else None

    def _fractions(self, shape: Shape) -> Array:
        """In [0, 1), in steps of 2^-53."""
        self._draws += 1
        digest = hashlib.sha256(f"{self._seed} {self._draws}".encode()).digest()
        stream = array_of(int.from_bytes(digest[:8], signed=True), INT)
        # A graph runs many times. Only a generator that it has made itself starts again each time.
        if (trace := ACTIVE.get()) and (trace.draws_anew or trace.recording is not self._made_in):
            fresh = apply("RandomUniform", shape=(), dtype=ONNX_NUMBERS[FLOAT], seed=FRESH_SEED)
            stream = stream ^ cast(fresh * 2.0**53, INT)
        places = array_of(0, INT)
        for axis, size in enumerate(shape):
            places = places * size + positions(size, len(shape) - 1 - axis)
        return apply("UniformAt", stream, places)

    def random(self, size: Size = None, dtype: DTypeLike = np.float64) -> Array:
        to = dtype_of(dtype)
        steps = 2.0 ** (np.finfo(to).nmant + 1)  # With more, a fraction could round to 1.
        fractions = self._fractions(_shape(size))
        return fractions if to == FLOAT else cast(floor(fractions * steps) / steps, to)

    def uniform(self, low: Like = 0.0, high: Like = 1.0, size: Size = None) -> Array:
        first, end = array_of(low, FLOAT), array_of(high, FLOAT)
        return first + (end - first) * self._fractions(_shape(size, first, end))

    def standard_normal(self, size: Size = None, dtype: DTypeLike = np.float64) -> Array:
        radius = sqrt(2 * self.standard_exponential(size))  # Box and Muller's method.
        return array_of(radius * cos(2 * math.pi * self._fractions(radius.shape)), dtype)

    def normal(self, loc: Like = 0.0, scale: Like = 1.0, size: Size = None) -> Array:
        centre, spread = array_of(loc, FLOAT), _scale(scale)
        return centre + spread * self.standard_normal(_shape(size, centre, spread))

    def lognormal(self, mean: Like = 0.0, sigma: Like = 1.0, size: Size = None) -> Array:
        return exp(self.normal(mean, sigma, size))

    def standard_exponential(self, size: Size = None, dtype: DTypeLike = np.float64) -> Array:
        return array_of(-log1p(-self._fractions(_shape(size))), dtype)

    def exponential(self, scale: Like = 1.0, size: Size = None) -> Array:
        spread = _scale(scale)
        return spread * self.standard_exponential(_shape(size, spread))

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Size = None,
        dtype: DTypeLike = np.int64,
        endpoint: bool = False,
    ) -> Array:
        first, end = (
            (0, operator.index(low))
            if high is None
            else (operator.index(low), operator.index(high))
        )
        count, to = end + bool(endpoint) - first, dtype_of(dtype)
        least, most = (0, 1) if to.kind == "b" else (np.iinfo(to).min, np.iinfo(to).max)
        if count < 1 or first < least or first + count - 1 > most:
            raise ValueError(f"{to.name} has no numbers to draw from {first} to {end}")
        shape, words = _shape(size), np.dtype(np.uint64)
        if count <= 2**24:  # Then no number is more likely than another by a part in 10^8.
            offsets = cast(self._fractions(shape) * count, words)
        else:
            upper, lower = (cast(self._fractions(shape) * 2.0**32, words) for _ in range(2))
            offsets = upper << 32 | lower
            offsets = offsets % count if count < 2**64 else offsets
        return cast(offsets + first % 2**64, to)

    def permutation(self, x: Like, axis: int = 0) -> Array:
        if isinstance(x, int | np.integer):
            return argsort(self._fractions((int(x),)))
        x = array_of(x)
        return take(x, self.permutation(x.shape[axis_of(axis, x.ndim)]), axis=axis)

    def shuffle(self, x: Array, axis: int = 0) -> None:
        if not isinstance(x, Array):
            raise TypeError(f"shuffle changes an Array in place, not a {type(x).__name__}")
        x[...] = self.permutation(x, axis)

    def choice(
        self, a: Like, size: Size = None, replace: bool = True, p: Like = None, axis: int = 0
    ) -> Array:
        """The weights `p` need not sum to 1."""
        among = None if isinstance(a, int | np.integer) else array_of(a)
        count = int(a) if among is None else among.shape[axis_of(axis, among.ndim)]
        shape, weights = _shape(size), None if p is None else array_of(p, FLOAT)
        wanted = math.prod(shape)
        if count < min(wanted, 1 if replace else wanted) or (
            weights is not None and weights.shape != (count,)
        ):
            raise ValueError(f"{wanted} of {count} cannot be chosen with these settings")
        if not replace:  # The first of those that wait for an exponential time each.
            times = self.exponential(1 if weights is None else 1 / weights, count)
            places = reshaped(argsort(times)[:wanted], shape)
        elif weights is None:
            places = self.integers(max(count, 1), size=shape)
        else:
            totals = cumulative_sum(weights)
            places = searchsorted(totals, self._fractions(shape) * totals[-1], side="right")
        return places if among is None else take(among, places, axis=axis)


def default_rng(seed: Any = None) -> Generator:
    """Without a seed, it takes the next of `partita.set_seed`'s, the same in each process."""
    if isinstance(seed, Generator):
        return seed
    return Generator(next_number() if seed is None else seed)
