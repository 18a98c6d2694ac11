"""Checkpoints, as Cells and Parameters see them."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from partita import _core, _seeds
from partita._caller import warn
from partita._context import settings as _settings
from partita._files import PathLike
from partita._tensor import Parameter, Tensor
from partita._types import is_float
from partita.nn import Cell, Optimizer

Saved = Cell | Mapping[str, ArrayLike] | Iterable[Mapping[str, Any] | Parameter | Cell]

_RANDOM_STATE = "random_state"  # Its text, as bytes.
_SHOWN = 5
_OTHER_FORMATS = {
    ".onnx": "an ONNX", ".gguf": "a GGUF", ".h5": "an HDF5", ".npy": "a NumPy", ".npz": "a NumPy",
    ".pt": "a PyTorch", ".pth": "a PyTorch", ".mindir": "a MindIR",
}  # fmt: skip


def _of_cell(cell: Cell) -> Iterator[tuple[str, ArrayLike]]:
    """Several optimizers have state of the same names, which then goes by its paths."""
    optimizers = [inner for _, inner in cell.cells_and_names() if isinstance(inner, Optimizer)]
    state = {id(p) for each in optimizers for p in each.get_parameters()}
    state -= {id(weight) for each in optimizers for weight in each.parameters}
    parameters = list(cell.parameters_and_names())
    if not parameters:
        raise ValueError(
            f"{cell._cell_name()} holds no Parameters; instead of a function that refers to a "
            "network and an optimizer, give the list [network, optimizer]"
        )
    for path, p in parameters:
        yield path if len(optimizers) > 1 and id(p) in state else p.name or path, p
    if optimizers:
        yield _RANDOM_STATE, _seeds.state()


def _entries(saved: Saved | Parameter) -> Iterator[tuple[str | None, ArrayLike]]:
    if isinstance(saved, Cell):
        yield from _of_cell(saved)
    elif isinstance(saved, Parameter):
        yield saved.name, saved
    elif isinstance(saved, Mapping):
        named = set(saved) == {"name", "data"} and isinstance(saved["name"], str)
        yield from [(str(saved["name"]), saved["data"])] if named else saved.items()
    elif isinstance(saved, Tensor | str) or not isinstance(saved, Iterable):
        raise TypeError(f"a checkpoint is of Cells, Parameters or a dict of tensors, not {saved!r}")
    else:
        for item in saved:
            yield from _entries(item)


def _by_name(saved: Saved) -> dict[str, ArrayLike]:
    found: dict[str, ArrayLike] = {}
    for name, value in _entries(saved):
        if not isinstance(name, str):
            raise ValueError(f"a tensor in a checkpoint needs a name, unlike {value!r}")
        earlier = found.setdefault(name, value)
        if earlier is not value and not (isinstance(earlier, str) and earlier == value):
            raise ValueError(
                f'two tensors are named "{name}"; rename one, keep Cells in a CellList rather than '
                "in a list that grows, and make several optimizers attributes of one Cell"
            )
    return found


def _tensor(name: str, value: ArrayLike) -> Tensor:
    if name == _RANDOM_STATE and isinstance(value, str):
        return Tensor(np.frombuffer(value.encode(), np.uint8))
    if isinstance(value, str):
        raise TypeError(f'"{name}" is text, but a checkpoint holds numbers and tensors')
    return value if isinstance(value, Tensor) else Tensor(np.asarray(value))


def save_checkpoint(
    save_obj: Saved,
    ckpt_file_name: PathLike,
    integrated_save: bool = True,
    async_save: bool = False,
    append_dict: Mapping[str, ArrayLike] | None = None,
    *,
    choice_func: Callable[[str], bool] | None = None,
) -> None:
    """Saves a folder that loads on any number of ranks, or one plain file if the name ends in
    ".safetensors". In a sharded mode this is collective.

    `save_obj` is a Cell, a dict of tensors, or a list of Cells, Parameters or {"name", "data"}.
    With an optimizer, the random state is saved too. `append_dict` adds numbers or tensors, and
    `choice_func` chooses by name. `integrated_save` and `async_save` have no effect.
    """
    entries = _by_name([save_obj, append_dict or {}])  # type: ignore[list-item]
    tensors = {
        name: _tensor(name, value)._read_now()
        for name, value in entries.items()
        if choice_func is None or choice_func(name)
    }
    if not tensors:
        raise ValueError("there is no tensor to save")
    path = os.fspath(ckpt_file_name)
    if other := _OTHER_FORMATS.get(Path(path).suffix.lower()):
        warn(
            f"{path} will be a checkpoint's folder, not {other} file; for one plain file of "
            'weights, end the name in ".safetensors"'
        )
    _core.save_checkpoint(path, tensors, _settings.current.target.ranks)


def load_checkpoint(
    ckpt_file_name: PathLike,
    net: Cell | Sequence[Cell] | None = None,
    strict_load: bool = False,
    filter_prefix: str | Sequence[str] | None = None,
    *,
    choice_func: Callable[[str], bool] | None = None,
) -> dict[str, Parameter]:
    """Reads a checkpoint, a plain .safetensors file, or a Hugging Face folder or its index. Each
    rank reads a share, and puts it into `net` if that is given. In a sharded mode this is
    collective.

    Names that start with a `filter_prefix`, or that `choice_func` declines, are left out.
    """
    prefixes = (filter_prefix,) if isinstance(filter_prefix, str) else tuple(filter_prefix or ())

    def wanted(name: str) -> bool:
        return not name.startswith(prefixes) and (choice_func is None or bool(choice_func(name)))

    tensors = _core.load_checkpoint(
        os.fspath(ckpt_file_name), wanted, _settings.current.target.ranks
    )
    loaded = {name: Parameter(Tensor._of(data), name) for name, data in tensors.items()}
    if net is not None:
        load_param_into_net(net, loaded, strict_load)
    return loaded


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_SHOWN]) + (", ..." if len(names) > _SHOWN else "")


def load_param_into_net(
    net: Cell | Sequence[Cell], parameter_dict: Mapping[str, ArrayLike], strict_load: bool = False
) -> tuple[list[str], list[str]]:
    """Sets the Parameters of `net` by name, and the random state if it has an optimizer. Returns
    the names of its Parameters that were not given, and those that were given in vain.

    Floats are converted to each Parameter's precision, unless `strict_load`, under which it is an
    error too if one is not given. After an error nothing has changed.
    """
    entries = _by_name(net)
    parameters = {name: p for name, p in entries.items() if isinstance(p, Parameter)}
    given = {name: _tensor(name, value) for name, value in parameter_dict.items()}
    state = given.pop(_RANDOM_STATE, None) if _RANDOM_STATE not in parameters else None
    missing = [name for name in parameters if name not in given]
    unused = [name for name in given if name not in parameters]
    if missing:
        message = f"the checkpoint lacks {len(missing)} of {len(parameters)} Parameters: "
        message += _some(missing) + (f"; it has others: {_some(unused)}" if unused else "")
        if strict_load or len(missing) == len(parameters):
            raise ValueError(message)
        warn(message)
    pairs = [(name, p, given[name]) for name, p in parameters.items() if name in given]
    for name, old, new in pairs:
        converts = not strict_load and is_float(old.dtype) and is_float(new.dtype)
        if new.shape != old.shape or (new.dtype != old.dtype and not converts):
            raise ValueError(
                f'"{name}" is {old.dtype.name}{list(old.shape)}, but the checkpoint has '
                f"{new.dtype.name}{list(new.shape)}"
            )
    if state is not None and _RANDOM_STATE in entries:
        _seeds.restore(state.asnumpy().tobytes().decode())
    for name, old, new in pairs:
        data = Tensor(new, old.dtype)._values().placed_like(old._values(), f'Parameter "{name}"')
        old.set_data(Tensor._of(data))
    return missing, unused
