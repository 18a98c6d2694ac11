"""From one of the library's operators to ONNX's. Most differ only in that the library takes as
attributes what ONNX takes as constant inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from partita import ops
from partita._export.package import onnx
from partita._tensor import Tensor
from partita._tracing.trace import Attributes
from partita._types import Array

OPSET = 23

# The operators that ONNX lacks, in terms of others. Each takes its attributes by name.
COMPOSED: dict[str, Callable[..., Tensor]] = {
    "BiasAdd": lambda x, bias: x + bias.reshape(-1, *[1] * (x.ndim - 2)),
    "Square": lambda x: x * x,
    "Rsqrt": lambda x: 1 / ops.sqrt(x),
    "Erfc": lambda x: 1 - ops.erf(x),
    "Expm1": lambda x: ops.exp(x) - 1,
    "Log1p": lambda x: ops.log(x + 1),
    "StopGradient": ops.identity,
    "NotEqual": lambda x, y: x != y,
    "IsFinite": lambda x: ~(ops.isnan(x) | ops.isinf(x)),
    "FloorMod": lambda x, y: ops.fmod(ops.fmod(x, y) + y, y),
    "FloorDiv": lambda x, y: ops.div(x - x % y, y) if x.dtype.kind in "iu" else ops.floor(x / y),
    "Swish": lambda x: x * ops.sigmoid(x),
    "SwiGLU": lambda gate, x, alpha: gate * ops.sigmoid(gate * alpha) * x,
    "GeGLU": lambda gate, x, approximate: ops.gelu(gate, approximate) * x,
}

_INPUT_NAMES = {"K": "k"}
_INDEXED = {"Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"}
_VECTORS = {"K"}  # Inputs of one dimension, which the library takes as a number.
_ONLY_OURS = {"left_out", "num_outputs", "from_back"}


def _constant(formal: str, value: Any) -> Array:
    if formal == "training_mode":
        return np.array(value, bool)
    array = np.array([value] if formal in _VECTORS else value)
    return array.astype(np.float32 if array.dtype.kind == "f" or formal == "ratio" else np.int64)


def as_onnx_wants(op: str, operands: list[Tensor], attributes: Mapping[str, Any]) -> list[Tensor]:
    """The operands, where the library takes more forms of them than ONNX or its runtime does."""
    ready = list(operands)
    if op == "OneHot":  # To ONNX, a negative index counts from the end.
        ready[0] = ops.select(ready[0] < 0, attributes["depth"], ready[0].astype(np.int64))
    elif op in _INDEXED and ready[1].dtype != np.int64:
        ready[1] = ready[1].astype(np.int64)
    elif op == "Attention" and len(ready) > 3 and 3 not in attributes.get("left_out", ()):
        query, key, _, mask = ready[:4]
        ready[3] = ops.broadcast_to(mask, (*mask.shape[:-2], query.shape[-2], key.shape[-2]))
    return ready


def _takes(schema: onnx.defs.OpSchema, dtype: str) -> bool:
    """Whether its first input can have this dtype."""
    name = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    return f"tensor({name})" in schema.inputs[0].types


def node_for(
    op: str,
    operands: Sequence[str],
    dtypes: Sequence[str],
    results: Sequence[str],
    attributes: Attributes,
    add_constant: Callable[[Array], str],
) -> onnx.NodeProto | None:
    """None if ONNX has no such operator, or not for these dtypes."""
    if not onnx.defs.has(op, OPSET):
        return None
    schema, left = onnx.defs.get_schema(op, OPSET), dict[str, Any](attributes)
    if dtypes and not _takes(schema, dtypes[0]):
        return None
    if op == "GridSample":
        left["mode"] = left["mode"].removeprefix("bi")
    given, inputs = list(operands), []
    for place in left.get("left_out", ()):
        given.insert(place, "")
    if left.get("auto_pad", "NOTSET") != "NOTSET":
        left.pop("pads", None)
    if op == "Split" and "split" not in left:
        inputs = [given.pop(0)]
        return onnx.helper.make_node(
            op, inputs, results, axis=left["axis"], num_outputs=len(results)
        )
    for formal in schema.inputs:
        value = left.pop(_INPUT_NAMES.get(formal.name, formal.name), None)
        if value is None:
            inputs.append(given.pop(0) if given else "")
        else:
            inputs.append(
                add_constant(_constant(formal.name, value))
                if value != () or formal.name == "shape"
                else ""
            )
    inputs += given
    while inputs and not inputs[-1]:
        inputs.pop()
    node = onnx.helper.make_node(op, inputs, results)
    for name in sorted(left.keys() - _ONLY_OURS):
        if name not in schema.attributes:
            return None
        declared: Any = schema.attributes[name].type
        kind: Any = int(declared)
        value = float(left[name]) if kind == onnx.AttributeProto.FLOAT else left[name]
        node.attribute.append(onnx.helper.make_attribute(name, value, attr_type=kind))
    return node
