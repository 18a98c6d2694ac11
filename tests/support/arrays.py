"""Test data. The ranks of many jobs import this, so it imports little."""

import numpy as np


def distinct(shape, dtype=np.float32, seed=0):
    """Values of mixed sign that differ in every position."""
    count = int(np.prod(shape))
    values = np.random.default_rng(seed).permutation(count).reshape(shape) - count // 2
    return (values / max(count / 4, 1) if np.dtype(dtype).kind == "f" else values).astype(dtype)
