"""An ONNX model as a Cell."""

import itertools
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from partita import _core
from partita._caller import users_line
from partita._files import PathLike
from partita._tensor import Parameter, Tensor
from partita._tracing.precision import NARROW
from partita._tracing.trace import ACTIVE
from partita._types import Array
from partita.nn._cell import Cell


def _absolute(path: PathLike) -> str:
    return str(Path(path).absolute())


class OnnxModel(Cell):
    """Each rank reads its part of the weights from the file, which must stay as it is.

    `input_names` and `output_names` are in the order of its arguments and results. `weights` has
    the weights as Parameters, by name. Until one is trained or set, plans take it as a
    constant, which they can fold and pack. A sequence is a list, and an empty optional is None.
    """

    _cell_is_one_graph = True
    _sequences: Collection[str] = ()  # The names of the inputs and outputs that are such.

    def __init__(self, path: str, strategy: str, allow_custom: list[str]) -> None:
        super().__init__()
        self._path, self._strategy, self._allow_custom = path, strategy, allow_custom
        stamp = _core.file_stamp(path)
        required, self._optional, outputs, weights, values, files, lists = _core.model_outline(path)
        self._sequences = set(lists)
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

    def _check_files(self) -> None:
        """Refuses a model whose files have changed since it was loaded."""
        for file, stamp in self._stamps.items():
            _core.check_unchanged(file, stamp)

    def construct(self, /, *args: Any, **kwargs: Any) -> Any:
        trace = ACTIVE.get()
        if trace is None:
            return self(*args, **kwargs)
        if trace.precision in NARROW:
            raise ValueError(
                f"{self._cell_name()} computes in the dtypes of its file; give it "
                "to_float(float32), or leave it out of the Cell in mixed precision"
            )
        inputs = dict(zip(self.input_names, args, strict=False)) | kwargs
        if len(inputs) != len(args) + len(kwargs) or (
            inputs.keys() - set(self._optional) != set(self.input_names)
        ):
            raise TypeError(
                f"{self._cell_name()} takes the inputs {list(self.input_names)}, but got "
                f"{len(args)} by position and {list(kwargs)} by name"
            )
        self._check_files()
        operands = {}
        for name, given in self._tensors_of(inputs):
            x = given if isinstance(given, Tensor) and not given._weak else Tensor(given)
            operands[name] = trace.value_of(x)
        weights = {}
        for name, weight in self.weights.items():
            if weight._as_in_model and id(weight) not in trace.values:
                trace.depend_on(weight._revision)
            else:
                weights[name] = trace.value_of(weight)
        first_node = trace.draft.mark()
        trace.draft.set_source(users_line() if trace.scope else "")  # Alone, it has no lines.

        def value_now(value: int, needed: list[int]) -> Array:
            trace.draw_anew(first_node, only_in_bodies=not trace.draws_anew)
            return trace.value_now(value, needed)

        named = trace.draft.add_model(
            self._path,
            trace.scope,
            operands,
            weights,
            self._strategy,
            self._allow_custom,
            value_now,
        )
        trace.draw_anew(first_node, only_in_bodies=not trace.draws_anew)
        if trace.draft.draws(first_node, only_unseeded=True):
            trace.repeats_draws = True
        trace.note_model(self, operands | dict(named))
        outputs = self._outputs_of({name: Tensor._of(trace.symbol(value)) for name, value in named})
        return outputs[0] if len(outputs) == 1 else outputs

    def _tensors_of(self, inputs: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        """The tensors of a sequence "x" are called "x[0]", "x[1]" and so on."""
        for name, given in inputs.items():
            if name in self._sequences and given is not None:
                yield from ((f"{name}[{place}]", x) for place, x in enumerate(given))
            elif given is not None:
                yield name, given

    def _outputs_of(self, tensors: Mapping[str, Tensor]) -> tuple[Any, ...]:
        def output(name: str) -> Any:
            places = (f"{name}[{place}]" for place in itertools.count())
            items = [tensors[at] for at in itertools.takewhile(tensors.__contains__, places)]
            return tensors.get(name, items if items or name in self._sequences else None)

        return tuple(map(output, self.output_names))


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
    strategy_file = ""
    if strategy is not None:  # Another host may have it.
        strategy_file = str(Path(strategy).resolve(strict=not _core.path_exists(str(strategy))))
    return OnnxModel(_absolute(path), strategy_file, list(map(_absolute, folders)))
