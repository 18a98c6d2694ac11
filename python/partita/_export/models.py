"""A model that came from an ONNX file, as it is after training."""

from __future__ import annotations

from pathlib import Path

from partita._export.package import onnx
from partita._export.writer import Outline, placeholder, tensors_in
from partita._tensor import Tensor
from partita._types import DType
from partita.nn import LoRA
from partita.nn._lora import Adapter
from partita.nn._onnx import OnnxModel


def _add_weight(outline: Outline, name: str, weight: Tensor) -> str:
    outline.model.graph.initializer.append(placeholder(name, weight))
    outline.weights[name] = weight
    return name


def _dtype_of(
    product: onnx.NodeProto, kinds: dict[str, int], makers: dict[str, onnx.NodeProto]
) -> DType:
    """A product has the dtype of its weight, of what that is cast to, or of its scales."""
    like = product.input[2 if product.op_type == "MatMulNBits" else 1]
    while like not in kinds and makers[like].op_type != "Cast":
        like = makers[like].input[makers[like].op_type == "DequantizeLinear"]
    kind = kinds[like] if like in kinds else onnx.helper.get_node_attr_value(makers[like], "to")
    return onnx.helper.tensor_dtype_to_np_dtype(kind)


def _adapted(
    outline: Outline, product: onnx.NodeProto, adapter: Adapter, dtype: DType
) -> list[onnx.NodeProto]:
    """The nodes that follow a product, and give its result."""
    result = product.output[0]
    frozen = product.output[0] = f"{result}/frozen"
    nodes, x = [], product.input[0]
    for part, factor in ("down", adapter.down), ("up", adapter.up * adapter.scale):
        weight = _add_weight(outline, f"{result}/lora_{part}.weight", Tensor(factor, dtype))
        nodes.append(onnx.helper.make_node("MatMul", [x, weight], [x := f"{result}/lora_{part}"]))
    return [*nodes, onnx.helper.make_node("Add", [frozen, x], [result])]


def outline_of_file(net: OnnxModel | LoRA) -> Outline:
    loaded = net.model if isinstance(net, LoRA) else net
    loaded._check_files()
    model = onnx.load(loaded._path, load_external_data=False)
    outline = Outline(model, sources=[Path(file).resolve() for file in loaded._stamps])
    for entry in (entry for tensor in tensors_in(model.graph) for entry in tensor.external_data):
        if entry.key == "location":
            entry.value = str(Path(loaded._path).parent / entry.value)
    for tensor in model.graph.initializer:
        weight = loaded.weights.get(tensor.name)
        if weight is not None and not weight._as_in_model:
            tensor.CopyFrom(placeholder(tensor.name, weight))
            outline.weights[tensor.name] = weight
    if isinstance(net, LoRA):
        kinds = {tensor.name: tensor.data_type for tensor in model.graph.initializer}
        makers = {node.output[0]: node for node in model.graph.node}
        for place, node in reversed(list(enumerate(model.graph.node))):
            if adapter := net.adapters.get(node.output[0]):
                dtype = _dtype_of(node, kinds, makers)
                for added in reversed(_adapted(outline, node, adapter, dtype)):
                    model.graph.node.insert(place + 1, added)
    return outline
