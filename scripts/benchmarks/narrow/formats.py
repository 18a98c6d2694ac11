"""How fast a product of one row reads weights of each format, when no cache holds them."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import gguf
import ml_dtypes
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from benchmarks.command import print_table, run_seconds
from benchmarks.peers.compare import machine_limits

DEPTH = 4096
BLOCK = 32
ROUNDS = 5
Product = tuple[list[onnx.NodeProto], dict[str, NDArray[Any]]]  # From x to y, and its weights.


def _filled(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Every byte is one that makes a modest number, in any type of float."""
    count = math.prod(shape) * np.dtype(dtype).itemsize
    filled: NDArray[Any] = np.full(count, 0x31, np.uint8).view(dtype)
    return filled.reshape(shape)


def _floats(dtype: Any, columns: int) -> Product:
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = [
        helper.make_node("Cast", ["x"], ["a"], to=to),
        helper.make_node("MatMul", ["a", "w"], ["y"]),
    ]
    return nodes, {"w": _filled((DEPTH, columns), dtype)}


def _integers(columns: int) -> Product:
    nodes = [
        helper.make_node("DynamicQuantizeLinear", ["x"], ["a", "scale", "zero"]),
        helper.make_node("MatMulInteger", ["a", "w", "zero"], ["y"]),
    ]
    return nodes, {"w": _filled((DEPTH, columns), np.int8)}


def _dequantised(columns: int) -> Product:
    nodes = [
        helper.make_node("DequantizeLinear", ["w", "s"], ["b"]),
        helper.make_node("MatMul", ["x", "b"], ["y"]),
    ]
    return nodes, {"w": _filled((DEPTH, columns), np.int8), "s": _filled((columns,), np.float32)}


def _n_bits(bits: int, level: int, columns: int) -> Product:
    settings: dict[str, Any] = {"bits": bits, "block_size": BLOCK, "accuracy_level": level}
    node = helper.make_node(
        "MatMulNBits",
        ["x", "w", "s"],
        ["y"],
        domain="com.microsoft",
        K=DEPTH,
        N=columns,
        **settings,
    )
    blocks = (columns, DEPTH // BLOCK)
    return [node], {
        "w": _filled((*blocks, BLOCK * bits // 8), np.uint8),
        "s": _filled(blocks, np.float32),
    }


def _gguf(name: str, columns: int) -> Product:
    weights, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]]
    node = helper.make_node("BlockMatMul", ["x", "w"], ["y"], domain="partita", format=name)
    return [node], {"w": _filled((columns, DEPTH // weights, size), np.uint8)}


FORMATS: dict[str, Callable[[int], Product]] = {
    "float32": partial(_floats, np.float32),
    "float16": partial(_floats, np.float16),
    "bfloat16": partial(_floats, ml_dtypes.bfloat16),
    "int8": _integers,
    "int8, float activations": _dequantised,
    "MatMulNBits 4": partial(_n_bits, 4, 4),
    "MatMulNBits 4, float activations": partial(_n_bits, 4, 0),
    "MatMulNBits 8": partial(_n_bits, 8, 4),
    **{
        name: partial(_gguf, name)
        for name in ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K")
    },
}


def _last_cache_bytes() -> int:
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return 1024 * max(int(size.read_text().strip().removesuffix("K")) for size in sizes)


def _save(product: Callable[[int], Product], path: Path) -> int:
    """Returns the bytes of its weights."""
    unit = sum(array.nbytes for array in product(128)[1].values())
    nodes, weights = product(128 * math.ceil(4 * _last_cache_bytes() / unit))
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (1, DEPTH))
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "product", [x], [onnx.ValueInfoProto(name="y")], tensors)
    onnx.save(helper.make_model(graph), path)
    return sum(array.nbytes for array in weights.values())


def _rows(folder: Path) -> Iterator[list[str]]:
    for name, product in FORMATS.items():
        size, rounds = _save(product, folder / "product.onnx"), []
        for _ in range(ROUNDS):
            times = run_seconds(folder, [folder / "product.onnx", "-n", 2, "--random-inputs"], 15)
            rate, limit = size / min(times), machine_limits()[1]  # That too is the best of 15.
            rounds.append((rate, limit, rate / limit))
        rate, limit, share = map(median, zip(*rounds, strict=True))
        yield [name, f"{rate / 1e9:.1f}", f"{limit / 1e9:.1f}", f"{share:.0%}"]


def main(folder: Path) -> None:
    print_table(["Weights", "GB/s", "The memory's", "Share"], _rows(folder))
