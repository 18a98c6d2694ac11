"""Low-rank adaptation (Hu and others, 2021): a small trained product beside a frozen one."""

import fnmatch
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from partita._initializers import Uniform, Zero
from partita._tensor import Parameter, Tensor
from partita._tracing.trace import ACTIVE
from partita.nn._cell import Cell
from partita.nn._onnx import OnnxModel

if TYPE_CHECKING:
    import onnx

_WIDENINGS = "Cast", "DequantizeLinear", "Identity", "Transpose"


class Adapter:
    """What is added to a product of x is x @ down @ up * scale. It starts as zero."""

    def __init__(self, name: str, inputs: int, outputs: int, rank: int, alpha: float) -> None:
        if not (isinstance(rank, int) and rank >= 1 and alpha > 0):
            raise ValueError(
                f"rank is a whole number from 1 on, and alpha positive, unlike {rank} and {alpha}"
            )
        self.scale = alpha / rank
        first = Tensor(shape=(inputs, rank), dtype=np.float32, init=Uniform(inputs**-0.5))
        self.down = Parameter(first, f"{name}.lora_down")
        self.up = Parameter(
            Tensor(shape=(rank, outputs), dtype=np.float32, init=Zero()), f"{name}.lora_up"
        )


def _products(graph: "onnx.GraphProto") -> Iterator[tuple["onnx.NodeProto", list[str], int, int]]:
    """Each product with a stored matrix: the names that it goes by, and its inputs and outputs."""
    stored = {tensor.name: (tensor.name, tuple(tensor.dims)) for tensor in graph.initializer}
    for node in graph.node:
        given = {attribute.name: attribute.i for attribute in node.attribute}
        if node.op_type in _WIDENINGS and node.input[0] in stored:
            name, shape = stored[node.input[0]]
            stored[node.output[0]] = name, shape[:: -1 if node.op_type == "Transpose" else 1]
        elif node.op_type in ("MatMul", "Gemm", "MatMulNBits") and node.input[1] in stored:
            name, shape = stored[node.input[1]]
            shape = (given["K"], given["N"]) if node.op_type == "MatMulNBits" else shape
            if len(shape) == 2 and not given.get("transA") and node.input[0] not in stored:
                inputs, outputs = shape[:: -1 if given.get("transB") else 1]
                yield node, [node.name or node.output[0], node.output[0], name], inputs, outputs


class LoRA(Cell):
    """An ONNX model whose weights are frozen, and stay as narrow as its file has them. Only an
    adapter beside some of its products is trained. This needs the package `onnx`.

    `targets` are globs over the names of products, of their results or of their weights.
    """

    _cell_is_one_graph = True

    def __init__(
        self, model: OnnxModel, rank: int = 8, alpha: float = 16, targets: str | Sequence[str] = "*"
    ) -> None:
        import onnx

        super().__init__(auto_prefix=False)
        if not isinstance(model, OnnxModel):
            raise TypeError(f"LoRA takes what partita.load_onnx returns, not {model!r}")
        products = list(_products(onnx.load(model._path, load_external_data=False).graph))
        self.adapters: dict[str, Adapter] = {}  # By the results of their products.
        for target in [targets] if isinstance(targets, str) else targets:
            chosen = [each for each in products if fnmatch.filter(each[1], target)]
            if not chosen:
                some = [names[0] for _, names, _, _ in products[:6]]
                raise ValueError(
                    f"no product with a weight matches {target!r}; the first are {some}"
                )
            for node, names, inputs, outputs in chosen:
                self.adapters[node.output[0]] = Adapter(names[0], inputs, outputs, rank, alpha)
        for weight in model.weights.values():
            weight.requires_grad = False
        self.model = model
        self.factors = [x for each in self.adapters.values() for x in (each.down, each.up)]

    def _cell_input_names(self) -> Sequence[str]:
        return self.model.input_names

    def construct(self, /, *args: Any, **kwargs: Any) -> Any:
        trace = ACTIVE.get()
        if trace is None:
            return self(*args, **kwargs)
        factors = {
            result: (trace.value_of(each.down), trace.value_of(each.up * each.scale))
            for result, each in self.adapters.items()
        }
        first = trace.draft.mark()
        outputs = self.model(*args, **kwargs)
        if trace.draft.is_split:
            raise ValueError("LoRA cannot adapt a model in which a shape depends on data")
        for result, (down, up) in factors.items():
            trace.draft.add_low_rank(first, result, down, up)
        trace.note_model(self, {})
        return outputs
