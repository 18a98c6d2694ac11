"""What the tests of partita.array share."""

import numpy as np
import partita as pt
import partita.array as xp
from networks import on_ranks


def spreading_on(ranks):
    """Cuts then spread from the inputs, however small these are."""
    on_ranks(ranks, "auto_parallel", search_mode="sharding_propagation")


def cut(values, axis=0):
    """An array that is cut over all ranks along this axis."""
    x = xp.asarray(values)
    if not x.ndim or pt.get_auto_parallel_context("device_num") == 1:
        return x
    pieces = tuple("*" if d == axis % x.ndim else 1 for d in range(x.ndim))
    return pt.shard(lambda given: given, (pieces,), (pieces,))(x)


def expect(array, values, tolerance=1e-12):
    """The error is measured against the largest of the values."""
    assert isinstance(array, xp.Array)
    values = np.asarray(values)
    scale = np.abs(values[np.isfinite(values)]).max(initial=1) if values.dtype.kind in "fc" else 0
    np.testing.assert_allclose(np.asarray(array), values, 0, tolerance * scale, strict=True)


def moved_by(function, *arrays):
    """The function's result, and the bytes that the ranks receive for it."""
    with pt.profile() as profile:
        result = function(*arrays)
    return result, profile.bytes_received
