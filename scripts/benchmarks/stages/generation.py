"""`partita generate` on two hosts, in turns with llama.cpp's RPC on the same links."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.command import print_table, read_json
from benchmarks.hosts import Hosts
from benchmarks.llm import llama_cpp

ROUNDS, DEPTH, ANSWER = 3, 200, 64
FILES = ("SmolLM2-135M", "Q8_0"), ("Wide-10", "Q4_K_M")


def _ours(on: Hosts, file: Path, machine: Path, stages: object) -> tuple[float, float]:
    words = "--raw", "--prompt", " the" * DEPTH, "--temperature", 0, "--ignore-eos"
    sizes = "--max-tokens", ANSWER + 1, "--context", 512
    limit = "--memory-limit", int(0.9 * file.stat().st_size)
    planning = "--machine", machine, "--pipeline-stages", stages, *limit
    path = machine.with_name("report.json")
    on.call("generate", file, *words, *sizes, *planning, "--report", path)
    report = read_json(path)
    return len(report["prompt_tokens"]) / report["prompt_seconds"], ANSWER / report[
        "decode_seconds"
    ]


def _theirs(on: Hosts, file: Path, layers: int) -> tuple[float, float]:
    """Half of the layers are on the second host."""
    remote = "--rpc", f"{on.address(1)}:50052", "-ngl", layers // 2
    both = [
        llama_cpp.speeds(file, DEPTH, ANSWER, flash, "-t", 1, *remote, under=on.under)
        for flash in ("on", "off")
    ]
    prompt, decoding = map(max, zip(*both, strict=True))
    return prompt, decoding


def _rows(on: Hosts, machine: Path) -> Iterator[list[str]]:
    for name in FILES:
        file = llama_cpp.gguf_file(*name)
        rounds = []
        for _ in range(ROUNDS):
            own = _ours(on, file, machine, "auto")
            rivals = *_ours(on, file, machine, 1), *_theirs(on, file, llama_cpp.layers_of(file))
            rounds.append((*own, *(own[i % 2] / speed for i, speed in enumerate(rivals))))
        figures = [median(column) for column in zip(*rounds, strict=True)]
        ratios = (f"{figures[i]:.2f} / {figures[i + 1]:.2f}" for i in (2, 4))
        yield [" ".join(name), f"{figures[0]:.0f} / {figures[1]:.0f}", *ratios]


def compare(on: Hosts, machine: Path, second_cpu: int) -> None:
    there = "ip", "netns", "exec", on.names[1], "taskset", "-c", second_cpu
    server = *there, llama_cpp.built("ggml-rpc-server"), "--threads", 1, "--host", on.address(1)
    quiet = subprocess.DEVNULL
    with subprocess.Popen(list(map(str, server)), stdout=quiet, stderr=quiet) as serving:
        try:
            header = ["File", "Tokens a second, prompt / decoding", "Over one stage"]
            print_table([*header, "Over llama.cpp's RPC"], _rows(on, machine))
        finally:
            serving.kill()
