"""An ONNX model as a Cell."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from partita import _core
from partita._caller import users_line
from partita._files import PathLike
from partita._tensor import Parameter, Tensor
from partita._tracing.trace import ACTIVE
from partita.nn._cell import Cell


def _absolute(path: PathLike) -> str:
    return str(Path(path).absolute())


class OnnxModel(Cell):
    """Each rank reads its part of the weights from the file, which must stay as it is.

    `input_names` and `output_names` are in the order of its arguments and results. `weights` has
    the weights as Parameters, by name. Until one is trained or set, plans take it as a
    constant, which they can fold and pack.
    """

    _cell_is_one_graph = True

    def __init__(self, path: str, strategy: str, allow_custom: list[str]) -> None:
        super().__init__()
        self._path, self._strategy, self._allow_custom = path, strategy, allow_custom
        stamp = _core.file_stamp(path)
        required, self._optional, outputs, weights, values, files = _core.model_outline(path)
        self._stamps = {file: _core.file_stamp(file) for file in files} | {path: stamp}
        self.input_names, self.output_names = tuple(required), tuple(outputs)
        self.weights: dict[str, Parameter] = {}
        for (name, trained), value in zip(weights, values, strict=True):
            self.weights[name] = Parameter(Tensor._of(value), name, requires_grad=trained)
            self.weights[name]._as_in_model = True

    def _cell_name(self) -> str:
        return Path(self._path).name

    def _cell_input_names(self) -> Sequence[str]:
        return self.input_names

    def construct(self, /, *args: Any, **kwargs: Any) -> Any:
        trace = ACTIVE.get()
        if trace is None:
            return self(*args, **kwargs)
        inputs = dict(zip(self.input_names, args, strict=False)) | kwargs
        if len(inputs) != len(args) + len(kwargs) or (
            inputs.keys() - set(self._optional) != set(self.input_names)
        ):
            raise TypeError(
                f"{self._cell_name()} takes the inputs {list(self.input_names)}, but got "
                f"{len(args)} by position and {list(kwargs)} by name"
            )
        for file, stamp in self._stamps.items():
            _core.check_unchanged(file, stamp)
        tensors = {name: x if isinstance(x, Tensor) else Tensor(x) for name, x in inputs.items()}
        operands = {
            name: trace.value_of(x.astype("float32") if x._weak else x)
            for name, x in tensors.items()
        }
        weights = {}
        for name, weight in self.weights.items():
            if weight._as_in_model and id(weight) not in trace.values:
                trace.depend_on(weight._revision)
            else:
                weights[name] = trace.value_of(weight)
        first_node = trace.draft.mark()
        trace.draft.set_source(users_line() if trace.scope else "")  # Alone, it has no lines.
        values = trace.draft.add_model(
            self._path,
            trace.scope,
            operands,
            weights,
            self._strategy,
            self._allow_custom,
            trace.read_input,
        )
        if trace.draws_anew:
            trace.draw_anew(first_node)
        elif trace.draft.draws(first_node, only_unseeded=True):
            trace.repeats_draws = True
        outputs = tuple(Tensor._of(trace.symbol(value)) for value in values)
        return outputs[0] if len(outputs) == 1 else outputs


def load_onnx(
    path: PathLike,
    *,
    strategy: PathLike | None = None,
    allow_custom: PathLike | Sequence[PathLike] = (),
) -> OnnxModel:
    """A Cell that takes the model's inputs by position or by name, and returns its one output or a
    tuple of several.

    `strategy` is a strategy file. The model may run custom operators' code from under the folders
    `allow_custom`, and from nowhere else.
    """
    folders = [allow_custom] if isinstance(allow_custom, str | os.PathLike) else allow_custom
    strategy_file = "" if strategy is None else str(Path(strategy).resolve(strict=True))
    return OnnxModel(_absolute(path), strategy_file, list(map(_absolute, folders)))
