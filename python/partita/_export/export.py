"""The function that users call."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from partita._export.models import outline_of_file
from partita._export.recorder import outline_of_call
from partita._export.writer import write
from partita._files import PathLike
from partita.nn import Cell, LoRA
from partita.nn._function import jit
from partita.nn._onnx import OnnxModel


def export(
    net: Callable[..., Any],
    *inputs: Any,
    file_name: PathLike,
    file_format: str = "ONNX",
    external_data: bool | None = None,
) -> None:
    """Writes what a Cell or a function computes outside training, with its weights as they are now.
    In a sharded mode this is collective, and rank 0 writes. It needs the package `onnx`.

    The model takes the shapes of `inputs`. What `load_onnx` or `nn.LoRA` has made needs none, and
    keeps its own signature. A name without ".onnx" gets it. With `external_data`, the weights go
    into a file beside the model; by default they do from 256 MiB on.
    """
    if file_format.upper() != "ONNX":
        raise ValueError(f'file_format is "ONNX", not {file_format!r}')
    path = Path(file_name)
    path = path if path.suffix == ".onnx" else path.with_name(f"{path.name}.onnx")
    if isinstance(net, OnnxModel | LoRA):
        write(outline_of_file(net), path, external_data)
        return
    write(outline_of_call(net if isinstance(net, Cell) else jit(net), inputs), path, external_data)
