"""A step of LoRA on SmolLM2-135M beside PyTorch's with peft, each on 2 cores. As a program, it runs
one of the two, and prints its losses and its times."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.command import launch, print_table
from benchmarks.llm.llama_cpp import smol_folder

SHAPES = (1, 128), (4, 128)
ROUNDS, STEPS, RATE = 2, 4, 1e-4
TARGETS = ["q_proj", "k_proj", "v_proj", "o_proj"]


def _ours(folder: str, tokens: np.ndarray) -> Callable[[], float]:
    import partita as pt
    from partita import llm, nn

    pt.set_auto_parallel_context(parallel_mode="auto_parallel")
    net = llm.LoRA(folder, targets=TARGETS)
    step = nn.TrainOneStepCell(net, nn.AdamW(net.trainable_params(), RATE))
    return lambda: float(step(tokens))


def _theirs(folder: str, tokens: np.ndarray) -> Callable[[], float]:
    """In float32, which on a CPU without bfloat16 is its fastest."""
    import peft
    import torch
    import transformers

    torch.set_num_threads(2)
    base = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    net = peft.get_peft_model(base, peft.LoraConfig(r=8, lora_alpha=16, target_modules=TARGETS))
    optimizer = torch.optim.AdamW(
        [x for x in net.parameters() if x.requires_grad], RATE, fused=True
    )

    def step() -> float:
        optimizer.zero_grad()
        loss = net(torch.tensor(tokens), labels=torch.tensor(tokens), use_cache=False).loss
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


def _rows() -> Iterator[list[str]]:
    env = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    for shape in SHAPES:
        words, rounds = [smol_folder(), *shape], []
        for _ in range(ROUNDS):
            peer = [sys.executable, "-m", "benchmarks.training.lora", "theirs", *map(str, words)]
            first_loss, theirs = json.loads(
                subprocess.check_output(peer, stderr=subprocess.DEVNULL, env=env)
            )
            loss, ours = launch("training.lora", "ours", *words)
            np.testing.assert_allclose(loss, first_loss, 1e-4)
            rounds.append((theirs, ours, theirs / ours))
        yield [
            " x ".join(map(str, shape)),
            *(f"{median(x):.2f}" for x in zip(*rounds, strict=True)),
        ]


def main(_folder: Path) -> None:
    print_table(["Texts x tokens", "PyTorch, s", "Partita", "Speed"], _rows())


if __name__ == "__main__":
    from partita import communication

    engine, path, *sizes = sys.argv[1:]
    text = np.random.default_rng(0).integers(0, 40000, tuple(map(int, sizes)))
    run = (_ours if engine == "ours" else _theirs)(path, text)
    first, times = run(), []
    for _ in range(STEPS):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    if communication.get_rank() == 0:
        print(json.dumps([first, median(times)]))
