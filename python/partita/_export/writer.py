"""Puts a model and its weights on disk, a weight at a time."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from partita._context import settings as _settings
from partita._export.package import onnx
from partita._tensor import Tensor
from partita._writing import on_rank_zero, replacing

_MOST_BYTES_INSIDE = 256 << 20
_PROTOBUFS_LIMIT = 2**31
_LEAST_EXTERNAL_BYTES = 1024  # Smaller tensors may be shapes, which readers want at hand.
_PAGE = 4096  # Readers can map what starts on a page.


@dataclass
class Outline:
    """A model whose large initializers have no elements yet. Each either is in `weights`, by its
    name, or refers to a file by an absolute path."""

    model: onnx.ModelProto
    weights: dict[str, Tensor] = field(default_factory=dict)
    sources: list[Path] = field(default_factory=list)  # The files that the network still reads.


def placeholder(name: str, tensor: Tensor) -> onnx.TensorProto:
    kind = onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return onnx.TensorProto(name=name, dims=tensor.shape, data_type=kind)


def tensors_in(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.HasField("t"):
            yield attribute.t
        if attribute.HasField("g"):
            yield from tensors_in(attribute.g)


def _most_bytes(tensor: onnx.TensorProto) -> int:
    return math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize


def _fill(tensor: onnx.TensorProto) -> None:
    """Reads in what it refers to in a file."""
    place = {entry.key: entry.value for entry in tensor.external_data}
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        with Path(place["location"]).open("rb") as file:
            file.seek(int(place.get("offset", 0)))
            tensor.raw_data = file.read(int(place.get("length", _most_bytes(tensor))))
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def _move_out(tensor: onnx.TensorProto, data: BinaryIO, name: str) -> None:
    offset = data.seek(-data.tell() % _PAGE, 1)
    place = {"location": name, "offset": offset, "length": data.write(tensor.raw_data)}
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in place.items():
        tensor.external_data.add(key=key, value=str(value))


def _write_here(outline: Outline, path: Path, external: bool, arrays: Iterator[bytes]) -> None:
    data_path = path.with_name(f"{path.name}.data")
    if any(file.resolve() in outline.sources for file in (path, data_path)):
        raise ValueError(f"the network still reads its weights from {path}; choose another name")
    with contextlib.ExitStack() as files:

        def opened(target: Path) -> BinaryIO:
            return files.enter_context(files.enter_context(replacing(target)).open("wb"))

        file, data = opened(path), opened(data_path) if external else None
        for tensor in tensors_in(outline.model.graph):
            # A message frees its memory only when it goes, so the elements pass through a copy.
            whole = onnx.TensorProto()
            whole.CopyFrom(tensor)
            _fill(whole)
            if tensor.name in outline.weights:
                whole.raw_data = next(arrays)
            if data and len(whole.raw_data) >= _LEAST_EXTERNAL_BYTES:
                _move_out(whole, data, data_path.name)
            tensor.CopyFrom(whole)
        file.write(outline.model.SerializeToString())


def write(outline: Outline, path: Path, external: bool | None) -> None:
    """Collective. If it fails, the files are as they were."""
    tensors = list(tensors_in(outline.model.graph))
    size = sum(map(_most_bytes, tensors))
    if external is False and size >= _PROTOBUFS_LIMIT:
        raise ValueError(f"weights of {size} bytes need external data: an .onnx file holds 2 GiB")
    weights = [outline.weights[each.name] for each in tensors if each.name in outline.weights]
    arrays = (onnx.numpy_helper.from_array(weight.asnumpy()).raw_data for weight in weights)
    outside = size >= _MOST_BYTES_INSIDE if external is None else external
    ranks = _settings.current.target.ranks
    on_rank_zero(ranks, lambda: _write_here(outline, path, outside, arrays), arrays)
