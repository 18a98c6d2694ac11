"""JAX under jit, on one device with both cores or on two. It traces the workload's ONNX file."""

import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from benchmarks.peers.worker import Setting
from benchmarks.peers.workloads import Arrays, Workload


def _xp(*values: Any) -> Any:
    """Shape arithmetic stays in NumPy, where its results are known while tracing."""
    return jnp if any(isinstance(value, jax.Array) for value in values) else np


def _gemm(a: Any, b: Any, c: Any, transB: int = 0, **_: Any) -> Any:
    return a @ (b.T if transB else b) + c


def _conv(x: Any, w: Any, bias: Any, strides: list[int], pads: list[int], **_: Any) -> Any:
    return jax.lax.conv(x, w, strides, [pads[::2], pads[1::2]]) + bias[:, None, None]


def _max_pool(
    x: Any, kernel_shape: list[int], strides: list[int], pads: list[int], **_: Any
) -> Any:
    padding = [(0, 0), (0, 0), tuple(pads[::2]), tuple(pads[1::2])]
    window, steps = (1, 1, *kernel_shape), (1, 1, *strides)
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, steps, padding)


def _layer_norm(x: Any, scale: Any, bias: Any, epsilon: float, **_: Any) -> Any:
    return jax.nn.standardize(x, epsilon=epsilon) * scale + bias


def _slice(x: Any, starts: Any, ends: Any, axes: Any, steps: Any = (1,)) -> Any:
    return x[(slice(None),) * int(axes[0]) + (slice(int(starts[0]), int(ends[0]), int(steps[0])),)]


# What these models use of each operator. The comparison of results guards the rest.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "And": operator.and_,
    "Cast": lambda x, to: x.astype(onnx.helper.tensor_dtype_to_np_dtype(to)),
    "Concat": lambda *parts, axis: _xp(*parts).concatenate(parts, axis),
    "Constant": lambda value: onnx.numpy_helper.to_array(value),
    "Conv": _conv,
    "Div": operator.truediv,
    "Erf": jax.lax.erf,
    "Gather": lambda x, at, axis=0: _xp(x, at).take(x, at, axis),
    "GatherND": lambda x, at, **_: x[tuple(jnp.moveaxis(at, -1, 0))],
    "Gelu": lambda x, approximate: jax.nn.gelu(x, approximate == b"tanh"),
    "Gemm": _gemm,
    "Identity": lambda x: x,
    "IsNaN": jnp.isnan,
    "LayerNormalization": _layer_norm,
    "MatMul": operator.matmul,
    "MaxPool": _max_pool,
    "Mul": operator.mul,
    "Pow": lambda x, power: x ** int(power),
    "ReduceMean": lambda x, axes, keepdims=1, **_: x.mean(tuple(axes), keepdims=bool(keepdims)),
    "ReduceSum": lambda x, axes, keepdims: x.sum(tuple(axes), keepdims=bool(keepdims)),
    "Relu": jax.nn.relu,
    "Reshape": lambda x, shape, **_: x.reshape([n or x.shape[i] for i, n in enumerate(shape)]),
    "Shape": lambda x: np.array(x.shape),
    "Slice": _slice,
    "Softmax": jax.nn.softmax,
    "Split": lambda x, axis, num_outputs: list(jnp.split(x, num_outputs, axis)),
    "Sqrt": jnp.sqrt,
    "Sub": operator.sub,
    "Tanh": jnp.tanh,
    "Transpose": lambda x, perm: x.transpose(perm),
    "Unsqueeze": lambda x, axes: _xp(x).expand_dims(x, tuple(axes)),
    "Where": jnp.where,
}


def _trace(graph: onnx.GraphProto, values: dict[str, Any]) -> Any:
    for node in graph.node:
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        result = _OPERATORS[node.op_type](*(values[name] for name in node.input), **attributes)
        values.update(
            zip(node.output, result if isinstance(result, list) else [result], strict=True)
        )
    return values[graph.output[0].name]


def start(rank: int, folder: Path) -> None:
    jax.config.update("jax_num_cpu_devices", 2)


def settings(workload: Workload) -> dict[str, Setting]:
    graph = onnx.load(workload.model).graph
    constants: Arrays = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    weights = {name: array for name, array in constants.items() if array.size > 16}
    mesh = Mesh(np.array(jax.devices()), ("x",))
    whole, rows, columns = (
        NamedSharding(mesh, PartitionSpec(*axes)) for axes in ((), ("x",), (None, "x"))
    )

    def setting(inputs: Any, place_weight: Callable[[str], Any], output: Any = None) -> Setting:
        arguments = {name: jax.device_put(x, inputs) for name, x in workload.inputs.items()}
        arguments |= {name: jax.device_put(w, place_weight(name)) for name, w in weights.items()}
        run = jax.jit(lambda given: _trace(graph, constants | given), out_shardings=output)
        return Setting(lambda: run(arguments).block_until_ready(), np.asarray)

    if workload.kind == "reshard":
        return {"2 devices": setting(rows, lambda _: whole, columns)}
    found = {"1 device": setting(jax.devices()[0], lambda _: jax.devices()[0])}
    if workload.rows % 2 == 0:
        found["2 devices, rows cut"] = setting(rows, lambda _: whole)
    if workload.kind == "stack":
        found["2 devices, weights cut"] = setting(
            whole, lambda name: columns if name.endswith("up") else rows
        )
    return found
