"""Traces a network, and notes each of its operators as ONNX's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from partita import _core
from partita._context import settings as _settings
from partita._export.models import outline_of_file
from partita._export.nodes import COMPOSED, OPSET, as_onnx_wants, node_for
from partita._export.package import onnx
from partita._export.writer import Outline, placeholder
from partita._pin import Pin
from partita._tensor import Tensor
from partita._tracing.nest import put_together, take_apart
from partita._tracing.operand import Operand, Symbol
from partita._tracing.trace import ACTIVE, Attributes, Trace
from partita._types import DTYPES, Array
from partita.nn import Cell, LoRA
from partita.nn._onnx import OnnxModel


def _in_our_opset(outline: Outline) -> onnx.ModelProto:
    """The converter gets the large weights as inputs, since it would read them."""
    model = outline.model
    if all(each.version == OPSET for each in model.opset_import if not each.domain):
        return model
    small = onnx.ModelProto()
    small.CopyFrom(model)
    large = [t for t in model.graph.initializer if t.name in outline.weights or t.external_data]
    names, inputs = {t.name for t in large}, {each.name for each in model.graph.input}
    del small.graph.initializer[:]
    small.graph.initializer.extend(t for t in model.graph.initializer if t.name not in names)
    small.graph.input.extend(
        onnx.helper.make_tensor_value_info(t.name, t.data_type, t.dims)
        for t in large
        if t.name not in inputs
    )
    converted = onnx.version_converter.convert_version(small, OPSET)
    converted.graph.initializer.extend(large)
    return converted


class _Recorder(Trace):
    def __init__(self, name: str, paths: Mapping[int, str]) -> None:
        super().__init__(name, _settings.current.target, paths, False, None)
        self.evaluating = True
        opsets = [onnx.helper.make_opsetid("", OPSET)]
        self.outline = Outline(
            onnx.helper.make_model_gen_version(
                onnx.GraphProto(name=name), opset_imports=opsets, producer_name="partita"
            )
        )
        self.graph = self.outline.model.graph
        self._names: dict[int, str] = {}  # Of the graph's values.
        self._taken: set[str] = set()
        self._models: list[
            tuple[OnnxModel | LoRA, dict[str, str], int]
        ] = []  # With links and places.

    def new_name(self, wish: str, value: int | None = None) -> str:
        name = wish if wish not in self._taken else f"{wish}#{len(self._taken)}"
        self._taken.add(name)
        if value is not None:
            self._names[value] = name
        return name

    def name_of(self, value: int) -> str:
        if value not in self._names:
            raise ValueError(f"{self.name} cannot be exported: it has a gradient, a loop or vmap")
        return self._names[value]

    def described(self, name: str, value: int) -> onnx.ValueInfoProto:
        kind = self.draft.type(value)
        return onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(DTYPES[kind.dtype]), kind.shape
        )

    def _add_constant(self, array: Array, value: int | None = None) -> str:
        name = self.new_name("constant", value)
        self.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return name

    def add_input(self, name: str, tensor: Operand, role: _core.Role) -> int:
        value = super().add_input(name, tensor, role)
        name = self.new_name(name, value)
        assert isinstance(tensor, Tensor)
        if role == _core.Role.ARGUMENT:
            self.graph.input.append(self.described(name, value))
        else:
            self.graph.initializer.append(placeholder(name, tensor))
            self.outline.weights[name] = tensor
        return value

    def value_of(self, operand: Operand | Array) -> int:
        value = super().value_of(operand)
        if not isinstance(operand, Operand):
            self._add_constant(operand, value)
        return value

    def assign(self, parameter: object, value: int) -> None:
        raise ValueError(f"{self.name} cannot be exported: it assigns to a Parameter")

    def add_node(
        self, op: str, name: str, operands: Sequence[int], attributes: Attributes, pin: Pin | None
    ) -> list[Symbol]:
        tensors = [Tensor._of(self.symbol(value)) for value in operands]
        if op in COMPOSED:
            return [self.symbol(self.value_of(COMPOSED[op](*tensors, **attributes)))]
        operands = list(map(self.value_of, as_onnx_wants(op, tensors, attributes)))
        results = super().add_node(op, name, operands, attributes, None)
        if (
            op in ("Range", "ConstantOfShape")
            and (known := self.draft.constant_value(results[0].value)) is not None
        ):
            self._add_constant(known, results[0].value)
            return results
        inputs = list(map(self.name_of, operands))
        outputs = [self.new_name(name, result.value) for result in results]
        dtypes = [self.draft.type(value).dtype for value in operands]
        node = node_for(op, inputs, dtypes, outputs, attributes, self._add_constant)
        if node is None:
            raise ValueError(
                f'{self.name} cannot be exported: ONNX has no operator for {op} "{name}" '
                f"of {dtypes}"
            )
        node.name = outputs[0]
        self.graph.node.append(node)
        return results

    def note_model(self, model: object, values: Mapping[str, int]) -> None:
        if isinstance(model, LoRA):  # It stands for the model that it has just called.
            self._models[-1] = (model, *self._models[-1][1:])
        elif isinstance(model, OnnxModel):
            links = {
                name: self.new_name(name, value)
                if name in model.output_names
                else self.name_of(value)
                for name, value in values.items()
            }
            self._models.append((model, links, len(self.graph.node)))

    def insert_models(self) -> None:
        for number, (net, links, place) in reversed(list(enumerate(self._models))):
            inner, prefix = outline_of_file(net), f"model{number}:"
            if inner.model.functions:
                raise ValueError("a model with local functions can only be exported by itself")
            model = _in_our_opset(inner)
            outputs = {each.name for each in model.graph.output}
            graph = onnx.compose.add_prefix_graph(model.graph, prefix)
            nodes = list(graph.node)
            for name, outer in links.items():
                ends = ([prefix + name], [outer]) if name in outputs else ([outer], [prefix + name])
                nodes.insert(
                    len(nodes) if name in outputs else 0, onnx.helper.make_node("Identity", *ends)
                )
            for node in reversed(nodes):
                self.graph.node.insert(place, node)
            self.graph.initializer.extend(
                t for t in graph.initializer if t.name.removeprefix(prefix) not in links
            )
            self.outline.weights |= {prefix + name: x for name, x in inner.weights.items()}
            self.outline.sources += inner.sources
            opsets = self.outline.model.opset_import
            opsets.extend(
                [x for x in model.opset_import if all(x.domain != y.domain for y in opsets)]
            )


def _drop_unread(outline: Outline) -> None:
    """Such as the weights that a model inside has brought along again."""
    graph = outline.model.graph
    if any(attribute.HasField("g") for node in graph.node for attribute in node.attribute):
        return  # A branch or a loop may read any name.
    read = {each.name for each in graph.output}
    for place in reversed(range(len(graph.node))):
        if read.isdisjoint(graph.node[place].output):
            del graph.node[place]
        else:
            read.update(graph.node[place].input)
    for place in reversed(range(len(graph.initializer))):
        if graph.initializer[place].name not in read:
            del graph.initializer[place]


def outline_of_call(cell: Cell, inputs: Sequence[Any]) -> Outline:
    subject = cell._cell_subject()
    trace = _Recorder(subject.name, subject.paths)
    arguments = []
    for name, given in zip(
        [*subject.argument_names, *["input"] * len(inputs)], inputs, strict=False
    ):
        tensors: list[Operand] = []
        skeleton = take_apart(given, tensors)
        values = [trace.add_input(name, tensor, _core.Role.ARGUMENT) for tensor in tensors]
        arguments.append(put_together(skeleton, (Tensor._of(trace.symbol(v)) for v in values)))
    results: list[Operand] = []
    token = ACTIVE.set(trace)
    try:
        take_apart(subject.function(trace, tuple(arguments), {}), results)
    finally:
        ACTIVE.reset(token)
        trace.recording.is_open = False
    if not results:
        raise ValueError(f"{subject.name} cannot be exported: it returns no tensor")
    for number, value in enumerate(map(trace.value_of, results)):
        name = trace.new_name("output" if len(results) == 1 else f"output_{number}")
        trace.graph.node.append(onnx.helper.make_node("Identity", [trace.name_of(value)], [name]))
        trace.graph.output.append(trace.described(name, value))
    trace.insert_models()
    _drop_unread(trace.outline)
    return trace.outline
