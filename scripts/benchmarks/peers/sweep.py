"""Float32 models of random kinds and sizes, which no kernel was tuned for.

SWEEP_SEED draws other models. SWEEP_BASELINE names the command of another build, which is timed in
the same rounds.
"""

import itertools
import math
import os
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

from benchmarks.command import print_table
from benchmarks.models import Builder, dense, transformer
from benchmarks.peers.compare import ENGINES, best_settings, repeats_for
from benchmarks.peers.ours import Ours
from benchmarks.peers.worker import Peer
from benchmarks.peers.workloads import Workload

ROUNDS = 3
OF_EACH_KIND = 4


def _between(rng: np.random.Generator, low: int, high: int) -> int:
    """Each order of magnitude is as likely as the others."""
    return round(low * math.pow(high / low, rng.random()))


def _workload(model: Path, rng: np.random.Generator, **shapes: tuple[int, ...]) -> Workload:
    inputs = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    return Workload("sweep", model, inputs)


def _perceptron(rng: np.random.Generator, path: Path) -> tuple[str, Workload]:
    rows, widths = _between(rng, 1, 1000), [_between(rng, 300, 4000) for _ in range(5)]
    b = Builder(path, filled=True)
    x = b.input("x", [rows, widths[0]])
    for i, (fan_in, fan_out) in enumerate(itertools.pairwise(widths)):
        activation = str(rng.choice(["Relu", "Tanh"]))
        x = b.op(activation, f"{i}/active", dense(b, f"{i}", x, fan_in, fan_out))
    name = f"perceptron, {rows} x {'-'.join(map(str, widths))}"
    return name, _workload(b.save(x), rng, x=(rows, widths[0]))


def _encoder(rng: np.random.Generator, path: Path) -> tuple[str, Workload]:
    heads, batch, tokens = _between(rng, 3, 14), _between(rng, 1, 4), _between(rng, 10, 300)
    model = transformer(path, 2, heads, filled=True)
    workload = _workload(model, rng, x=(batch, tokens, 64 * heads), mask=(batch, 1, 1, tokens))
    return f"encoder, {batch} x {tokens}, {heads} heads", workload


def _convolutions(rng: np.random.Generator, path: Path) -> tuple[str, Workload]:
    shape = (_between(rng, 1, 4), _between(rng, 3, 40), *(_between(rng, 40, 160) for _ in "hw"))
    b = Builder(path, filled=True)
    x, channels = b.input("x", shape), shape[1]
    for i in range(6):
        filters, size = _between(rng, 16 * (i + 1), 48 * (i + 1)), int(rng.choice([1, 3, 3, 5]))
        weights = b.weight(f"{i}/w", filters, channels, size, size), b.weight(f"{i}/b", filters)
        stride = int(rng.choice([1, 1, 2]))
        x = b.op("Conv", f"{i}", x, *weights, pads=[size // 2] * 4, strides=[stride] * 2)
        x, channels = b.op("Relu", f"{i}/active", x), filters
    return f"convolutions, {' x '.join(map(str, shape))}", _workload(b.save(x), rng, x=shape)


def main(folder: Path) -> None:
    rng = np.random.default_rng(int(os.environ.get("SWEEP_SEED", "0")))
    baseline = os.environ.get("SWEEP_BASELINE")
    peers = {name: [Peer(*ENGINES[name][0], folder)] for name in ("ONNX Runtime", "JAX")}
    speeds: list[list[float]] = []

    def rows() -> Iterator[list[str]]:
        for draw in [_perceptron, _encoder, _convolutions] * OF_EACH_KIND:
            name, workload = draw(rng, folder / "sweep.onnx")
            ours = Ours(workload, folder)
            chosen = list(best_settings(peers, workload, ours.result()))
            repeats, rounds = repeats_for(ours.seconds(1)), []
            for _ in range(ROUNDS):
                theirs = min(peer.seconds(setting, runs) for _, peer, setting, runs in chosen)
                own = ours.seconds(repeats)
                rounds.append([own, theirs / own, theirs / ours.seconds_from_python(repeats)])
                if baseline:
                    rounds[-1].append(ours.seconds(repeats, command=Path(baseline)) / own)
            own, *ratios = map(median, zip(*rounds, strict=True))
            speeds.append(ratios)
            yield [name, f"{own * 1e3:.3g}", *(f"{ratio:.2f}" for ratio in ratios)]
        for name, summary in (("Geometric mean", geometric_mean), ("Least", min)):
            yield [name, "", *(f"{summary(column):.2f}" for column in zip(*speeds, strict=True))]

    header = ["Model", "Partita, ms", "Speed / fastest peer's", "From Python"]
    print_table([*header, "Speed / baseline's"] if baseline else header, rows())
    for peer in itertools.chain(*peers.values()):
        peer.close()
