"""Tensors in files, which no rank needs to hold whole."""

import os

from numpy.typing import ArrayLike

from partita import _core
from partita._caller import warn
from partita._context import settings as _settings
from partita._tensor import Tensor

PathLike = str | os.PathLike[str]


def load(path: PathLike, name: str = "") -> Tensor:
    """Reads the header of a .npy, .safetensors or .pb file now; `name` chooses among several
    tensors. Each rank reads its shard when the tensor is first planned for, and the file must not
    change until then."""
    file = os.fspath(path)
    if name and (stored := _core.stored_name(file, name)) not in ("", name):
        warn(
            f'{file} has no tensor "{name}", so its only one, "{stored}", is loaded; give that '
            "name, or none"
        )
    return Tensor._of(_core.GlobalTensor.from_file(file, name))


def save(path: PathLike, tensor: Tensor | ArrayLike) -> None:
    """Writes a .npy file, a few megabytes at a time. In a sharded mode this is collective, and rank
    0 writes."""
    Tensor(tensor)._read_now().save(os.fspath(path), _settings.current.target.ranks)
