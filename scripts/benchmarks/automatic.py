"""On 2 ranks: the automatic plan beside hand-written ones, and beside its own prediction."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.command import Words, call, fetch_minilm, print_table, read_json, run_seconds
from benchmarks.models import feed_forward

ROUNDS = 9

Pins = dict[str, list[list[int]]]

# Megatron's plan: columns, then rows, then one all-reduce. All else runs whole on each rank.
FEED_FORWARD_PINS: Pins = {"*/up": [[1, 1], [1, 2]], "*/relu": [[1, 2]], "*/down": [[1, 2], [2, 1]]}
MINILM_PINS: Pins = {
    "*/self/[qkv]*/MatMul": [[1, 1, 1], [1, 2]],
    "*/self/[qkv]*/Add": [[2], [1, 1, 2]],
    "*/self/Reshape_3": [[1, 1, 2, 1]],
    "*/self/Reshape": [[1, 1, 2]],
    "*/self/Reshape_[12]": [[1, 1, 2]],
    "*/self/Transpose_3": [[1, 2, 1, 1]],
    "*/self/Transpose*": [[1, 1, 2, 1]],
    "*/self/MatMul*": [[1, 2, 1, 1], [1, 2, 1, 1]],
    "*/self/Div": [[1, 2, 1, 1], []],
    "*/self/Add": [[1, 2, 1, 1], [1, 1, 1, 1]],
    "*/self/Softmax": [[1, 2, 1, 1]],
    "*/intermediate/dense/MatMul": [[1, 1, 1], [1, 2]],
    "*/intermediate/dense/Add": [[2], [1, 1, 2]],
    "*/intermediate_act_fn/Erf": [[1, 1, 2]],
    "*/intermediate_act_fn/Mul": [[1, 1, 2], [1, 1, 2]],
    "*/intermediate_act_fn/*": [[1, 1, 2], []],
    "*/output/dense/MatMul": [[1, 1, 2], [2, 1]],
}


@dataclass
class Workload:
    name: str
    words: Words
    pins: Pins
    repeats: int


def workloads(folder: Path) -> Iterator[Workload]:
    stack = feed_forward(folder / "stack.onnx", filled=True)
    for count, repeats in ((1, 150), (32, 30), (512, 4)):
        words: Words = [stack, "--dim", f"rows={count}"]
        yield Workload(f"feed-forward, {count} x 768", words, FEED_FORWARD_PINS, repeats)
    for batch, tokens, repeats in ((1, 32, 30), (8, 128, 3)):
        words = [
            fetch_minilm(),
            "--dim",
            f"batch_size={batch}",
            "--dim",
            f"sequence_length={tokens}",
        ]
        yield Workload(f"MiniLM, {batch} x {tokens}", words, MINILM_PINS, repeats)


def plan_of(folder: Path, words: Words) -> Any:
    call(["plan", *words, "--json", folder / "plan.json"])
    return read_json(folder / "plan.json")


def tensor_parallel(folder: Path, words: Words, pins: Pins) -> Words:
    whole = folder / "whole.json"
    call(["plan", *words, "--mode", "stand_alone", "--save-strategy", whole])
    ops = [{"match": match, "in_strategy": cuts} for match, cuts in pins.items()]
    (folder / "tensor.json").write_text(json.dumps({"ops": ops + read_json(whole)["ops"]}))
    return ["--mode", "semi_auto_parallel", "--strategy", folder / "tensor.json"]


def measure(folder: Path, workload: Workload) -> list[str]:
    """Ratios are taken within a round, since the machine's speed drifts between rounds."""
    words = [*workload.words, "-n", 2]
    machine = folder / "machine.json"
    plans: list[Words] = [
        ["--mode", "data_parallel"],
        tensor_parallel(folder, words, workload.pins),
        ["--machine", machine],
    ]
    times: list[list[float]] = [[], [], []]
    predicted = []
    for turn in range(ROUNDS):
        call(["calibrate", "-n", 2, "--output", machine])
        predicted.append(plan_of(folder, [*words, *plans[2]])["predicted_seconds"])
        for p in ((turn + i) % 3 for i in range(3)):
            run = [*words, *plans[p], "--random-inputs"]
            times[p].append(median(run_seconds(folder, run, workload.repeats)))
    automatic = times[2]
    against = max(median(a / b for a, b in zip(automatic, hand, strict=True)) for hand in times[:2])
    error = median(p / a for p, a in zip(predicted, automatic, strict=True))
    return [
        workload.name,
        *(f"{median(t) * 1e3:.3g}" for t in times),
        f"{against:.2f}",
        f"{error:.2f}",
    ]


def main(folder: Path) -> None:
    header = ["Workload", "Data parallel, ms", "Tensor parallel, ms", "Automatic, ms"]
    header += ["Automatic / the better", "Predicted / measured"]
    print_table(header, (measure(folder, workload) for workload in workloads(folder)))
