"""Operators that draw random numbers. The draws follow `set_seed`, and not an operator's own seeds,
with which every step would repeat them."""

import math
from typing import Any

import numpy as np

from partita import Tensor, ops
from partita.mindspore.ops._define import maker, operator, publish

_PROPOSALS = 8  # Each is accepted with a probability of at least 0.95.


@maker
def UniformReal(shape: Any, *, seed: int = 0, seed2: int = 0) -> Tensor:
    return ops.rand(shape)


@maker
def StandardNormal(shape: Any, *, seed: int = 0, seed2: int = 0) -> Tensor:
    return ops.randn(shape)


@maker
def Gamma(shape: Any, alpha: Tensor, beta: Tensor, *, seed: int = 0, seed2: int = 0) -> Tensor:
    """`beta` is the scale. By Marsaglia and Tsang's rejection method (2000), for alpha + 1, and a
    factor that leads back to alpha."""
    shape = np.broadcast_shapes(tuple(shape), alpha.shape, beta.shape)
    centre = drawn = alpha + 2 / 3
    for _ in range(_PROPOSALS):
        normal = ops.randn(shape)
        cube = (1 + normal * ops.rsqrt(9 * centre)) ** 3
        bound = normal * normal / 2 + centre * (1 - cube + ops.log(cube))  # NaN rejects.
        drawn = ops.select(ops.log(ops.rand(shape)) < bound, centre * cube, drawn)
    return ops.stop_gradient(drawn * (1 - ops.rand(shape)) ** (1 / alpha) * beta)


def _shuffled(wanted: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """So many places of a vector of bools, the true ones first, and whether each is true."""
    keys, places = ops.topk(ops.rand(wanted.shape, dtype=np.float64) + wanted, count)
    return places, keys >= 1


@operator
def RandomChoiceWithMask(
    x: Tensor, *, count: int = 256, seed: int = 0, seed2: int = 0
) -> tuple[Tensor, Tensor]:
    """The coordinates of `count` true elements, and which rows have one. The others are zeros."""
    places, found = _shuffled(ops.pad(x.flatten(), (0, max(count - x.size, 0))), count)
    strides = np.array([math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim)])
    coordinates = ops.select(found, places, 0)[:, None] // strides % np.array(x.shape)
    return coordinates.astype(np.int32), found


@operator
def UniformCandidateSampler(
    true_classes: Tensor,
    *,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int = 0,
    remove_accidental_hits: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """The classes that were drawn, and how often each true one and each of those is expected."""
    if unique and num_sampled > range_max:
        raise ValueError(f"{range_max} classes have no {num_sampled} different ones")
    allowed = ops.fill(np.bool_, (range_max,), True)
    if remove_accidental_hits:
        hits = ops.fill(np.int32, true_classes.shape, 1)
        allowed = ops.unsorted_segment_sum(hits, true_classes, range_max) == 0
    if unique:
        sampled = _shuffled(allowed, num_sampled)[0]
    else:
        sampled = (ops.rand(num_sampled, dtype=np.float64) * allowed.sum()).astype(np.int64)
        if remove_accidental_hits:
            sampled = _shuffled(allowed, range_max)[0][sampled]
    counts = (
        ops.fill(np.float32, x.shape, num_sampled / range_max) for x in (true_classes, sampled)
    )
    return sampled.astype(true_classes.dtype), next(counts), next(counts)


@operator
def DropoutGenMask(shape: Any, keep_prob: Any, *, Seed0: int = 0, Seed1: int = 0) -> Tensor:
    """For DropoutDoMask. It has a byte for each element, where MindSpore's has a bit."""
    return ops.less(ops.rand(shape), keep_prob).astype(np.uint8)


@operator
def DropoutDoMask(x: Tensor, mask: Tensor, keep_prob: Any) -> Tensor:
    return ops.select(mask.reshape(x.shape) != 0, x / keep_prob, 0).astype(x.dtype)


class Dropout(ops.Dropout):
    def __init__(self, keep_prob: float = 0.5, Seed0: int = 0, Seed1: int = 0) -> None:
        super().__init__(keep_prob)


publish(__name__)
