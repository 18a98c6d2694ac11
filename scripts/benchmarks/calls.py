"""What a call from Python costs on one rank, beside ONNX Runtime and NumPy."""

import timeit
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import onnx
import onnxruntime
import partita as pt
from partita import nn, ops

from benchmarks.command import print_table

ROUNDS = 15
CALLS = 2000
WIDTH = 16


class Layer(nn.Cell):
    def __init__(self, weight: pt.Tensor, bias: pt.Tensor) -> None:
        super().__init__()
        self.weight, self.bias = pt.Parameter(weight), pt.Parameter(bias)

    def construct(self, x: pt.Tensor) -> pt.Tensor:
        return ops.relu(x @ self.weight + self.bias)


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    x, weight, bias = (
        rng.random(s, np.float32) - 0.5 for s in [(4, WIDTH), (WIDTH, WIDTH), (WIDTH,)]
    )
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 18]>
        layer (float[4,{WIDTH}] x) => (float[4,{WIDTH}] y)
        {{ product = MatMul(x, weight)  sum = Add(product, bias)  y = Relu(sum) }}"""
    )
    for name, array in {"weight": weight, "bias": bias}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    layer, tensor = Layer(pt.Tensor(weight), pt.Tensor(bias)), pt.Tensor(x)
    np.testing.assert_allclose(layer(x).asnumpy(), session.run(None, {"x": x})[0], atol=1e-6)

    calls: dict[str, Callable[[], object]] = {
        f"ONNX Runtime {onnxruntime.__version__}": lambda: session.run(None, {"x": x}),
        "NumPy": lambda: np.maximum(x @ weight + bias, 0),
        "Cell, Tensor to Tensor": lambda: layer(tensor),
        "Cell, array to array": lambda: layer(x).asnumpy(),
        "The 3 operators, one by one": lambda: layer.construct(tensor),
    }
    rounds = [
        [timeit.timeit(f, number=CALLS) / CALLS for f in calls.values()] for _ in range(ROUNDS)
    ]
    times = [median(column) for column in zip(*rounds, strict=True)]
    print_table(
        ["Call", "Microseconds", "Against ONNX Runtime"],
        [[n, f"{t * 1e6:.1f}", f"{t / times[0]:.2f}"] for n, t in zip(calls, times, strict=True)],
    )
