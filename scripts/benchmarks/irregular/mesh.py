"""What a network on a mesh of a million nodes moves and holds, beside its halo and its share."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import partita as pt
from numpy.typing import NDArray
from partita import ops

from benchmarks.command import print_table

FEATURES = 16
Indices = NDArray[np.int64]


def triangles(side: int) -> tuple[Indices, Indices]:
    """The senders and receivers of a square of nodes with six neighbours each, by receiver."""
    row, column = np.divmod(np.arange(side * side)[:, None], side)
    rows, columns = row + np.array([-1, -1, 0, 0, 1, 1]), column + np.array([-1, 0, -1, 1, 0, 1])
    inside = (rows >= 0) & (rows < side) & (columns >= 0) & (columns < side)
    return (rows * side + columns)[inside], np.nonzero(inside)[0]


def halo_bytes(senders: Indices, receivers: Indices, nodes: int, ranks: int) -> int:
    """Of the distinct rows that each rank's nodes need from other ranks."""
    borders = np.arange(1, ranks) * nodes // ranks
    has, wants = (np.searchsorted(borders, ends, "right") for ends in (senders, receivers))
    return np.unique((wants * nodes + senders)[has != wants]).size * FEATURES * 4


def step(x: pt.Tensor, w: pt.Tensor, senders: pt.Tensor, receivers: pt.Tensor) -> pt.Tensor:
    messages = ops.tanh(ops.gather(x, senders) @ w)
    return x + ops.unsorted_segment_sum(messages, receivers, x.shape[0])


class Figures(NamedTuple):
    moved: int  # In a call after the first.
    peak: int  # On the fullest rank.
    results: Any


def measure(function: Any, side: int, ranks: int) -> Figures:
    pt.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=ranks)
    rng = np.random.default_rng(0)
    arrays = (
        rng.standard_normal((side * side, FEATURES), np.float32),
        rng.standard_normal((FEATURES, FEATURES), np.float32) / 4,
        *triangles(side),
    )
    # As from files, so that the plan chooses how they lie and nothing is whole.
    tensors = [pt.Tensor.from_function(a.shape, a.dtype, a.__getitem__) for a in arrays]
    function(*tensors)
    with pt.profile() as profile:
        results = function(*tensors)
    peak = int(function.compile(*tensors).to_dict()["peak_memory_bytes"])
    return Figures(profile.bytes_received, peak, results)


def functions() -> dict[str, Any]:
    gradient = pt.grad(lambda *given: ops.square(step(*given)), (0, 1))
    return {"step": pt.jit(step), "step and gradient": gradient}


def main(_: Path) -> None:
    side = 1000

    def rows() -> Iterator[list[str]]:
        for name in functions():
            alone = measure(functions()[name], side, 1).peak
            for ranks in (8, 16):
                moved, peak, _ = measure(functions()[name], side, ranks)
                halo = halo_bytes(*triangles(side), side * side, ranks)
                yield [
                    name,
                    str(ranks),
                    f"{moved / 1e6:.2f}",
                    f"{moved / halo:.2f}",
                    f"{peak / 2**20:.0f}",
                    f"{peak * ranks / alone:.2f}",
                ]

    print_table(
        ["Program", "Ranks", "Moved, MB", "In halos", "Fullest rank, MiB", "In shares"], rows()
    )
