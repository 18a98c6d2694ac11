"""Operators that make tensors: constants, ranges and random numbers.

Without a `seed`, a random operator takes the next one that follows from `partita.set_seed`.
"""

from numpy.typing import ArrayLike, DTypeLike

from partita._tensor import Tensor
from partita._tracing.arguments import node_of, seed_or_next
from partita._types import Ints, ints_of
from partita.ops._lookalikes import sizes_apart, warn_if_probability, warns_by_position
from partita.ops._operator import Operator, apply, as_tensor, with_settings

__all__ = [
    "Bernoulli", "Dropout", "EyeLike", "Fill", "RandLike", "RandnLike", "Range", "StandardNormal",
    "UniformReal", "arange", "bernoulli", "dropout", "eye_like", "fill", "rand", "rand_like",
    "randn", "randn_like", "zeros_like",
]  # fmt: skip


class Fill(Operator):
    """A tensor of one value. Without a dtype, a float gives float32."""

    def __call__(self, dtype: DTypeLike | None, shape: Ints, value: float) -> Tensor:
        dtype = Tensor(value).dtype if dtype is None else dtype
        return self._result_of(
            node_of("ConstantOfShape", shape=ints_of(shape), value=value, value_dtype=dtype)
        )


def fill(dtype: DTypeLike | None, shape: Ints, value: float) -> Tensor:
    """A tensor of one value. Without a dtype, a float gives float32."""
    return Fill()(dtype, shape, value)


def zeros_like(x: ArrayLike) -> Tensor:
    """Zeros of the shape and the dtype of x."""
    x = as_tensor(x)
    return fill(x.dtype, x.shape, 0)


class Range(Operator):
    """The numbers of Python's range, which may be floats here. Those give float32."""

    def __call__(self, start: float, limit: float | None = None, delta: float = 1) -> Tensor:
        start, limit = (0, start) if limit is None else (start, limit)
        start, limit, delta = (
            int(x) if isinstance(x, Tensor) and x.dtype.kind in "iu" else x
            for x in (start, limit, delta)
        )
        dtype = Tensor((start, limit, delta)).dtype
        return self._result_of(
            node_of("Range", start=start, limit=limit, delta=delta, start_dtype=dtype)
        )


def arange(start: float, limit: float | None = None, delta: float = 1) -> Tensor:
    """The numbers of Python's range, which may be floats here. Those give float32."""
    return Range()(start, limit, delta)


@with_settings
class EyeLike(Operator):
    """A matrix of the shape of x, with ones on the given diagonal and zeros elsewhere."""

    diagonal: int = 0
    dtype: DTypeLike | None = None

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(node_of("EyeLike", x, k=self.diagonal, dtype=self.dtype))


def eye_like(x: ArrayLike, diagonal: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """A matrix of the shape of x, with ones on the given diagonal and zeros elsewhere."""
    return EyeLike(diagonal, dtype)(x)


@with_settings
class UniformReal(Operator):
    """Random numbers, uniform from `low` to below `high`."""

    seed: int | None = None
    dtype: DTypeLike | None = None

    def __call__(self, shape: Ints, low: float = 0.0, high: float = 1.0) -> Tensor:
        return self._result_of(
            node_of(
                "RandomUniform",
                shape=shape,
                low=low,
                high=high,
                seed=seed_or_next(self.seed),
                dtype=self.dtype,
            )
        )


@warns_by_position(sizes_apart("rand", "low", "high", "seed"))
def rand(
    shape: Ints,
    low: float = 0.0,
    high: float = 1.0,
    seed: int | None = None,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Random numbers, uniform from `low` to below `high`."""
    return UniformReal(seed, dtype)(shape, low, high)


@with_settings
class StandardNormal(Operator):
    """Random numbers from a normal distribution."""

    seed: int | None = None
    dtype: DTypeLike | None = None

    def __call__(self, shape: Ints, mean: float = 0.0, stddev: float = 1.0) -> Tensor:
        return self._result_of(
            node_of(
                "RandomNormal",
                shape=shape,
                mean=mean,
                scale=stddev,
                seed=seed_or_next(self.seed),
                dtype=self.dtype,
            )
        )


@warns_by_position(sizes_apart("randn", "mean", "stddev", "seed"))
def randn(
    shape: Ints,
    mean: float = 0.0,
    stddev: float = 1.0,
    seed: int | None = None,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Random numbers from a normal distribution."""
    return StandardNormal(seed, dtype)(shape, mean, stddev)


@with_settings
class RandLike(Operator):
    """Random numbers in the shape of x, uniform from 0 to below 1."""

    seed: int | None = None
    dtype: DTypeLike | None = None

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(
            node_of("RandomUniformLike", x, seed=seed_or_next(self.seed), dtype=self.dtype)
        )


def rand_like(x: ArrayLike, seed: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Random numbers in the shape of x, uniform from 0 to below 1."""
    return RandLike(seed, dtype)(x)


@with_settings
class RandnLike(Operator):
    """Random numbers in the shape of x, from the standard normal distribution."""

    seed: int | None = None
    dtype: DTypeLike | None = None

    def __call__(self, x: ArrayLike) -> Tensor:
        return self._result_of(
            node_of("RandomNormalLike", x, seed=seed_or_next(self.seed), dtype=self.dtype)
        )


def randn_like(x: ArrayLike, seed: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Random numbers in the shape of x, from the standard normal distribution."""
    return RandnLike(seed, dtype)(x)


@with_settings
class Bernoulli(Operator):
    """For each element of p, 1 with that probability and otherwise 0."""

    seed: int | None = None
    dtype: DTypeLike | None = None

    def __call__(self, p: ArrayLike) -> Tensor:
        warn_if_probability(self.seed)
        return self._result_of(
            node_of("Bernoulli", p, seed=seed_or_next(self.seed), dtype=self.dtype)
        )


def bernoulli(p: ArrayLike, seed: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """For each element of p, 1 with that probability and otherwise 0."""
    return Bernoulli(seed, dtype)(p)


@with_settings
class Dropout(Operator):
    """Keeps each element with the probability `keep_prob`, divided by that, and zeroes the
    others. Returns the result, and a mask of the elements that were kept."""

    keep_prob: float = 0.5
    seed: int | None = None

    def __call__(self, x: ArrayLike) -> tuple[Tensor, ...]:
        return self._results_of(
            node_of(
                "Dropout",
                x,
                ratio=1 - self.keep_prob,
                training_mode=1,
                seed=seed_or_next(self.seed),
            )
        )


def dropout(x: ArrayLike, p: float = 0.5, training: bool = True, seed: int | None = None) -> Tensor:
    """Zeroes each element with the probability p, and scales the others by 1 / (1 - p)."""
    seed = seed_or_next(seed, draws=training)
    node = node_of("Dropout", x, ratio=p, training_mode=training, seed=seed, num_outputs=1)
    return apply("Dropout", node)
