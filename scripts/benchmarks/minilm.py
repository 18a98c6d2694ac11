"""all-MiniLM-L6-v2 on 8 x 128 tokens: 2 ranks beside ONNX Runtime on 2 threads."""

import time
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime

from benchmarks.command import ROOT, Words, fetch_minilm, print_table, run_seconds

ROUNDS = 5
REPEATS = 5
PLANS: dict[str, Words] = {
    "data parallel": ["--mode", "data_parallel"],
    "feed-forward weights cut": [
        "--mode",
        "semi_auto_parallel",
        "--strategy",
        ROOT / "examples/minilm.strategy.json",
    ],
}


def main(folder: Path) -> None:
    model = fetch_minilm()
    rng = np.random.default_rng(0)
    inputs = {
        "input_ids": rng.integers(0, 30522, (8, 128)),
        "attention_mask": np.ones((8, 128), np.int64),
        "token_type_ids": rng.integers(0, 2, (8, 128)),
    }
    words = [model, "-n", "2", "--output", str(folder)]
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
        words += ["--input", f"{name}={folder / name}.npy"]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    session = onnxruntime.InferenceSession(model, options)

    peer: list[float] = []
    ours: dict[str, list[float]] = {plan: [] for plan in PLANS}
    errors: dict[str, float] = {}
    for _ in range(ROUNDS):
        expected = session.run(None, inputs)[0]
        for _ in range(REPEATS):
            start = time.perf_counter()
            session.run(None, inputs)
            peer.append(time.perf_counter() - start)
        for plan, flags in PLANS.items():
            ours[plan] += run_seconds(folder, [*words, *flags], REPEATS)
            errors[plan] = float(np.abs(np.load(folder / "last_hidden_state.npy") - expected).max())

    rows = [[f"ONNX Runtime {onnxruntime.__version__}", f"{median(peer) * 1e3:.0f}", "1.00", ""]]
    for plan, times in ours.items():
        ratio = median(times) / median(peer)
        rows.append(
            [
                f"Partita, {plan}",
                f"{median(times) * 1e3:.0f}",
                f"{ratio:.2f}",
                f"{errors[plan]:.1e}",
            ]
        )
    print_table(["Engine", "ms", "Time against ONNX Runtime", "Largest difference"], rows)
