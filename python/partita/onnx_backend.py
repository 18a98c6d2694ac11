"""Partita as an `onnx.backend`. Models run on the ranks that the context has."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx.backend import base

from partita._tracing.nest import map_tensors
from partita._types import Array
from partita.nn._onnx import load_onnx


class PreparedModel(base.BackendRep):
    def __init__(self, model: onnx.ModelProto) -> None:
        # Ranks read their weights from a file, which is removed with this object.
        self._folder = tempfile.TemporaryDirectory(prefix="partita-")
        path = Path(self._folder.name, "model.onnx")
        path.write_bytes(model.SerializeToString())
        self.cell = load_onnx(path)
        initialized = {tensor.name for tensor in model.graph.initializer}
        self._inputs = [x.name for x in model.graph.input if x.name not in initialized]
        names = [output.name for output in model.graph.output]
        self._outputs = base.namedtupledict("Outputs", names)

    def run(
        self, inputs: Sequence[ArrayLike] | Mapping[str, ArrayLike] | Array, **kwargs: Any
    ) -> tuple[Array, ...]:
        """The outputs can be indexed by position or by name."""
        if not isinstance(inputs, Mapping):
            given = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
            if len(given) > len(self._inputs):
                raise TypeError(f"the model takes the inputs {self._inputs}, but got {len(given)}")
            inputs = dict(zip(self._inputs, given, strict=False))
        results = self.cell(**{name: self._arrays(name, x) for name, x in inputs.items()})
        results = results if isinstance(results, tuple) else (results,)
        return self._outputs(*map_tensors(np.asarray, results))

    def _arrays(self, name: str, given: Any) -> Any:
        if given is None:
            return None
        return list(map(np.asarray, given)) if name in self.cell._sequences else np.asarray(given)


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        if not cls.supports_device(device):
            raise ValueError(f"Partita runs on the CPU, not on {device}")
        return PreparedModel(model)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: object = None,
        **kwargs: Any,
    ) -> tuple[Array, ...]:
        helper = onnx.helper
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        graph = helper.make_graph([node], "node", declared, outputs)
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device).run(arrays)


prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
is_compatible = Backend.is_compatible
