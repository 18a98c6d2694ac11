"""Quantised, float16 and optimised files beside ONNX Runtime on the same file."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean, median

from real_models.convert import convert, distance

from benchmarks.command import fetch_minilm, print_table
from benchmarks.peers.compare import repeats_for
from benchmarks.peers.ours import Ours
from benchmarks.peers.worker import Peer
from benchmarks.peers.workloads import WORKLOADS, Workload, published, random_images, random_tokens

ROUNDS = 3
OF_TEXT = ("int8", "4-bit", "4-bit, 8-bit activations", "float16", "optimised")
OF_IMAGES = ("int8", "int8 QDQ", "int8 QLinear", "float16", "optimised")


def _files(folder: Path) -> Iterator[tuple[str, Workload, tuple[str, ...]]]:
    yield "MiniLM, 8 x 128", WORKLOADS["MiniLM, 8 x 128"](folder), OF_TEXT
    yield "SmolLM2-135M, 1 x 32", published("llama", random_tokens(1, 32), "torchscript"), OF_TEXT
    yield "resnet-50, batch 1", published("resnet", random_images(1), "torchscript"), OF_IMAGES


def _converted(original: Workload, how: str) -> Workload:
    if (original.kind, how) == ("minilm", "int8"):
        return replace(original, model=Path(fetch_minilm("model_quantized")))
    return replace(original, model=convert(original.model, how, original.inputs))


def _speeds(peer: Peer, setting: str, ours: Ours) -> tuple[float, float, float, float]:
    """Both times, and our speed over the peer's from the command and from Python."""
    repeats = repeats_for(peer.seconds(setting, 1))
    rounds = []
    for _ in range(ROUNDS):
        command, theirs = ours.seconds(repeats), peer.seconds(setting, repeats)
        rounds.append(
            (theirs, command, theirs / command, theirs / ours.seconds_from_python(repeats))
        )
    theirs, command, speed, from_python = map(median, zip(*rounds, strict=True))
    return theirs, command, speed, from_python


def main(folder: Path) -> None:
    peer, gains = Peer("peers.on_onnxruntime", 1, folder), []

    def rows() -> Iterator[list[str]]:
        for name, original, conversions in _files(folder):
            (exact,) = peer.load(original).values()
            for how in conversions:
                workload = _converted(original, how)
                ((setting, result),) = peer.load(workload).items()
                ours = Ours(workload, folder)
                errors = [distance(ours.result(ranks), exact) for ranks in (1, 2, 7, 16)]
                theirs, command, speed, from_python = _speeds(peer, setting, ours)
                gains.append(speed)
                times = [f"{seconds * 1e3:.3g}" for seconds in (theirs, command)]
                distances = [f"{distance(result, exact):.1e}", f"{max(errors):.1e}"]
                yield [name, how, *times, f"{speed:.2f}", f"{from_python:.2f}", *distances]

    header = ["Model", "File", "ONNX Runtime, ms", "Partita, ms", "Speed", "From Python"]
    print_table([*header, "Its error", "Partita's"], rows())
    peer.close()
    print(f"\nGeometric mean {geometric_mean(gains):.2f}, least {min(gains):.2f}.")
