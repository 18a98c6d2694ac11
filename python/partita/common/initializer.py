"""First values for Parameters, of which each rank makes only its own shard.

A random value depends on the seed, on how many random tensors were made since it was set, and on
the element's position. So it is the same for every number of ranks and every cut.
"""

import numpy as np
from numpy.typing import DTypeLike

from partita._initializers import (
    Constant,
    HeNormal,
    HeUniform,
    Initializer,
    Normal,
    One,
    Uniform,
    XavierNormal,
    XavierUniform,
    Zero,
    initializer_of,
)
from partita._seeds import set_seed
from partita._tensor import Tensor
from partita._types import Ints

__all__ = [
    "Constant", "HeNormal", "HeUniform", "Initializer", "Normal", "One", "Uniform", "XavierNormal",
    "XavierUniform", "Zero", "initializer", "set_seed",
]  # fmt: skip


def initializer(
    init: Initializer | str | float, shape: Ints, dtype: DTypeLike = np.float32
) -> Tensor:
    """A tensor that is made when a plan needs it. `init` may also be a number, or a name such
    as "zeros", "normal" or "he_uniform"."""
    return Tensor(shape=shape, dtype=dtype, init=initializer_of(init))
