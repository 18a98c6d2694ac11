"""Models of any size, for the benchmarks and the tests."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Builder:
    """Writes a model whose weights are external data. Unless `filled`, they are a hole of zeros."""

    def __init__(self, path: Path, filled: bool) -> None:
        self.path = path
        self.data = path.with_suffix(".data")
        self.data.write_bytes(b"")
        self.rng = np.random.default_rng(0) if filled else None
        self.graph = onnx.GraphProto(name="model")
        self.size = 0
        self.opset = 13

    def input(self, name: str, shape: Sequence[int | str]) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def constant(self, name: str, value: Any, dtype: str = "float32") -> str:
        self.graph.initializer.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def weight(self, name: str, *shape: int) -> str:
        tensor = self.graph.initializer.add(name=name, dims=shape, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=self.data.name)
        tensor.external_data.add(key="offset", value=str(self.size))
        tensor.external_data.add(key="length", value=str(4 * math.prod(shape)))
        self.size += 4 * math.prod(shape)
        if self.rng is not None:
            with self.data.open("ab") as file:
                (self.rng.standard_normal(shape, np.float32) / math.sqrt(shape[0])).tofile(file)
        return name

    def op(self, kind: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.graph.node.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def save(self, output: str) -> Path:
        self.graph.output.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, None))
        os.truncate(self.data, self.size)
        model = helper.make_model_gen_version(
            self.graph, opset_imports=[helper.make_opsetid("", self.opset)]
        )
        onnx.save(model, self.path)
        return self.path


def feed_forward(path: Path, blocks: int = 4, width: int = 768, filled: bool = False) -> Path:
    """Blocks of x + relu(x @ up) @ down, on a symbolic number of `rows`."""
    b = Builder(path, filled)
    x = b.input("x", ["rows", width])
    for i in range(blocks):
        h = b.op("MatMul", f"{i}/up", x, b.weight(f"{i}/w_up", width, 4 * width))
        h = b.op("Relu", f"{i}/relu", h)
        h = b.op("MatMul", f"{i}/down", h, b.weight(f"{i}/w_down", 4 * width, width))
        x = b.op("Add", f"{i}/sum", x, h)
    return b.save(x)


def dense(b: Builder, name: str, x: str, fan_in: int, fan_out: int) -> str:
    product = b.op("MatMul", name, x, b.weight(f"{name}/w", fan_in, fan_out))
    return b.op("Add", f"{name}/biased", product, b.weight(f"{name}/b", fan_out))


def layer_norm(b: Builder, name: str, x: str, width: int) -> str:
    x = b.op("Sub", f"{name}/centred", x, b.op("ReduceMean", f"{name}/mean", x, axes=[-1]))
    spread = b.op("ReduceMean", f"{name}/var", b.op("Pow", f"{name}/square", x, "two"), axes=[-1])
    spread = b.op("Sqrt", f"{name}/std", b.op("Add", f"{name}/safe", spread, "epsilon"))
    x = b.op("Div", f"{name}/unit", x, spread)
    x = b.op("Mul", f"{name}/scaled", x, b.weight(f"{name}/gain", width))
    return b.op("Add", name, x, b.weight(f"{name}/shift", width))


def attention(b: Builder, name: str, x: str, width: int) -> str:
    heads = {}
    for part, perm in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])):
        projected = dense(b, f"{name}/{part}", x, width, width)
        split = b.op("Reshape", f"{name}/{part}_split", projected, "by_head")
        heads[part] = b.op("Transpose", f"{name}/{part}_heads", split, perm=perm)
    x = b.op("MatMul", f"{name}/scores", heads["q"], heads["k"])
    x = b.op("Add", f"{name}/masked", b.op("Div", f"{name}/scaled", x, "eight"), "mask_bias")
    x = b.op("MatMul", f"{name}/context", b.op("Softmax", f"{name}/weights", x), heads["v"])
    x = b.op("Transpose", f"{name}/by_token", x, perm=[0, 2, 1, 3])
    return dense(b, f"{name}/out", b.op("Reshape", f"{name}/joined", x, "by_width"), width, width)


def transformer(path: Path, layers: int, heads: int = 12, filled: bool = False) -> Path:
    """BERT as exporters spell it, 51 operators a layer, on a symbolic `batch` and `tokens`."""
    b = Builder(path, filled)
    width = 64 * heads
    for name, value in {"two": 2, "eight": 8, "epsilon": 1e-5, "half": 0.5, "one": 1}.items():
        b.constant(name, value)
    b.constant("by_head", [0, 0, heads, 64], "int64")
    b.constant("by_width", [0, 0, width], "int64")
    x = b.input("x", ["batch", "tokens", width])
    b.op("Sub", "mask_bias", b.input("mask", ["batch", 1, 1, "tokens"]), "one")
    for i in range(layers):
        x = b.op("Add", f"{i}/attended", x, attention(b, f"{i}", x, width))
        x = layer_norm(b, f"{i}/norm1", x, width)
        h = dense(b, f"{i}/up", x, width, 4 * width)
        gate = b.op("Erf", f"{i}/erf", b.op("Div", f"{i}/narrowed", h, "two"))
        h = b.op("Mul", f"{i}/gated", h, b.op("Add", f"{i}/gate", gate, "one"))
        h = dense(b, f"{i}/down", b.op("Mul", f"{i}/gelu", h, "half"), 4 * width, width)
        x = layer_norm(b, f"{i}/norm2", b.op("Add", f"{i}/fed", x, h), width)
    return b.save(x)


def llama(
    path: Path, layers: int = 80, heads: int = 64, hidden: int = 28672, filled: bool = False
) -> Path:
    """A Llama on a symbolic `batch` and `tokens`, by default that of 70 billion parameters. It
    takes the tokens' vectors, and the sines and cosines of their positions."""
    b = Builder(path, filled)
    b.opset = 23
    width, key_heads, words = 128 * heads, max(heads // 8, 1), 32000
    x = b.input("x", ["batch", "tokens", width])
    angles = [b.input(name, ["batch", "tokens", 64]) for name in ("cos", "sin")]

    def linear(name: str, x: str, fan_in: int, fan_out: int) -> str:
        return b.op("MatMul", name, x, b.weight(f"{name}/w", fan_in, fan_out))

    def norm(name: str, x: str) -> str:
        return b.op("RMSNormalization", name, x, b.weight(f"{name}/gain", width))

    for i in range(layers):
        h = norm(f"{i}/norm1", x)
        counts = {"q": heads, "k": key_heads, "v": key_heads}
        q, k, v = (linear(f"{i}/{part}", h, width, 128 * n) for part, n in counts.items())
        q = b.op("RotaryEmbedding", f"{i}/q_turned", q, *angles, num_heads=heads)
        k = b.op("RotaryEmbedding", f"{i}/k_turned", k, *angles, num_heads=key_heads)
        sizes = {"q_num_heads": heads, "kv_num_heads": key_heads}
        h = b.op("Attention", f"{i}/attention", q, k, v, is_causal=1, **sizes)
        x = b.op("Add", f"{i}/attended", x, linear(f"{i}/out", h, width, width))
        h = norm(f"{i}/norm2", x)
        gate, up = (linear(f"{i}/{part}", h, width, hidden) for part in ("gate", "up"))
        gate = b.op("Mul", f"{i}/silu", gate, b.op("Sigmoid", f"{i}/sigmoid", gate))
        h = linear(f"{i}/down", b.op("Mul", f"{i}/gated", gate, up), hidden, width)
        x = b.op("Add", f"{i}/fed", x, h)
    return b.save(linear("logits", norm("norm", x), width, words))
