"""Calls a model from Python, on the ranks of a job, and prints the median time of a call."""

import sys
import time
from statistics import median

import numpy as np
import partita as pt
from partita import communication


def _seconds(model: str, inputs: str, repeats: str, strategy: str | None = None) -> float:
    pt.set_auto_parallel_context(parallel_mode="auto_parallel")
    net = pt.load_onnx(model, strategy=strategy)
    tensors = {name: pt.Tensor(array) for name, array in np.load(inputs).items()}
    times = []
    for _ in range(int(repeats) + 1):
        start = time.perf_counter()
        net(**tensors)
        times.append(time.perf_counter() - start)
    return median(times[1:])


if __name__ == "__main__":
    seconds = _seconds(*sys.argv[1:])
    if communication.get_rank() == 0:
        print(seconds)
