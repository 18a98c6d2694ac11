"""Tokens a second for prompts and for decoding, in turns with llama.cpp on the same files."""

import math
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
from partita import _core

from benchmarks.command import PARTITA, print_table, read_json
from benchmarks.llm import llama_cpp
from benchmarks.peers.compare import machine_limits

ROUNDS = int(os.environ.get("LLM_ROUNDS", 3))
DEPTHS, ANSWER = (200, 2000), 64
FILES = [("SmolLM2-135M", kind) for kind in ("F16", "Q8_0", "Q4_0")]
FILES += [("Wide-10", kind) for kind in ("Q8_0", "Q4_0", "Q4_K_M")]


def report_of(file: Path, depth: int, folder: Path, ranks: int = 2) -> Any:
    """Of `partita generate`, with a prompt of `depth` tokens."""
    words = ["--raw", "--prompt", " the" * depth, "--temperature", 0, "--ignore-eos"]
    words += ["--max-tokens", ANSWER + 1, "--report", folder / "report.json"]
    command = map(str, [PARTITA, "generate", file, "-n", ranks, *words])
    subprocess.run(list(command), check=True, capture_output=True)
    return read_json(folder / "report.json")


def ours(file: Path, depth: int, folder: Path) -> tuple[float, float]:
    report = report_of(file, depth, folder)
    return len(report["prompt_tokens"]) / report["prompt_seconds"], ANSWER / report[
        "decode_seconds"
    ]


def bytes_of_a_token(file: Path, depth: int) -> float:
    """What decoding must read: the weights, with a tied embedding, and the filled cache."""
    weights = {name: tensor.type for name, (tensor, _) in _core.Gguf(str(file)).tensors().items()}
    keys = sum(each.shape[0] for name, each in weights.items() if ".attn_k." in name)
    sizes = (math.prod(each.shape) * np.dtype(each.dtype).itemsize for each in weights.values())
    return float(sum(sizes) + 2 * 2 * keys * (depth + ANSWER / 2))


def main(folder: Path) -> None:
    files = {name: llama_cpp.gguf_file(*name) for name in FILES}
    gains: list[tuple[float, float]] = []

    def rows() -> Iterator[list[str]]:
        for name, file in files.items():
            for depth in DEPTHS:
                rounds = []
                for _ in range(ROUNDS):
                    both = [
                        llama_cpp.speeds(file, depth, ANSWER, flash, "-t", 2)
                        for flash in ("on", "off")
                    ]
                    theirs, own = (
                        [max(each) for each in zip(*both, strict=True)],
                        ours(file, depth, folder),
                    )
                    share = own[1] * bytes_of_a_token(file, depth) / machine_limits()[1]
                    rounds.append((*theirs, *own, own[0] / theirs[0], own[1] / theirs[1], share))
                *speeds, prompt, decoding, share = map(median, zip(*rounds, strict=True))
                gains.append((prompt, decoding))
                cells = [f"{speeds[i]:.0f} / {speeds[i + 1]:.0f}" for i in (0, 2)]
                yield [
                    " ".join(name),
                    str(depth),
                    *cells,
                    f"{prompt:.2f} / {decoding:.2f}",
                    f"{share:.0%}",
                ]

    header = ["File", "Depth", "llama.cpp, prompt / decoding", "Partita", "Speed"]
    print_table([*header, "Decoding's share of the memory rate"], rows())
    for what, each in zip(["\nPrompts", "Decoding"], zip(*gains, strict=True), strict=True):
        print(f"{what}: geometric mean {geometric_mean(each):.2f}, least {min(each):.2f}.")
