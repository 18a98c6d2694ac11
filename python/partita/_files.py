"""Tensors in files, which no rank needs to hold whole."""

import math
import os
import socket
import weakref
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from partita import _core
from partita._caller import users_line, warn
from partita._containers import BY_SUFFIX, Container, Slices
from partita._context import ranks as _ranks
from partita._context import settings as _settings
from partita._pin import Entry, Pin, is_entry
from partita._tensor import Tensor
from partita._tracing.arguments import node_of
from partita._tracing.eager import target_of_call
from partita._tracing.node import run_node
from partita._tracing.programs import Programs, Subject
from partita._types import Array, Shape
from partita._writing import on_rank_zero

PathLike = str | os.PathLike[str]
_SLAB_BYTES = 2**23
_OTHER_SUFFIXES = ".csv", ".mat", ".onnx", ".pb", ".pt", ".safetensors", ".txt"


def _container_in(path: Path) -> Container | None:
    """A .npy file is one under any name."""
    container = BY_SUFFIX.get(".zarr" if path.is_dir() else path.suffix.lower())
    if container is None or path.is_dir():
        is_zarr = any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))
        return container if is_zarr else None
    try:
        with path.open("rb") as file:
            start = file.read(len(np.lib.format.MAGIC_PREFIX))
    except OSError as error:
        if _ranks.PROCESSES > 1:
            raise ValueError(
                f"cannot read {path} on {socket.gethostname()}: {error.strerror}; every host needs "
                "a file of this format"
            ) from None
        return None  # The library's reader says why.
    if start.startswith(b"CDF"):
        raise ValueError(f"{path} is in NetCDF's classic format; convert it with `nccopy -k nc4`")
    return None if start == np.lib.format.MAGIC_PREFIX else container


class _Reader:
    """Reads one array of a file, for as long as that array is what it was."""

    def __init__(self, container: Container, path: Path, name: str) -> None:
        self._container, self.path = container, path
        self.open(name)
        _READERS.add(self)

    def open(self, name: str) -> None:
        self.stored = self._container.open(self.path, name)
        self._stamp = _core.file_stamp(str(self.stored.file))

    def is_current(self) -> bool:
        file = self.stored.file
        return file.is_file() and _core.file_stamp(str(file)) == self._stamp

    def __call__(self, slices: Slices) -> Array:
        _core.check_unchanged(str(self.stored.file), self._stamp)
        return self.stored.read(slices)


_READERS: weakref.WeakSet[_Reader] = weakref.WeakSet()


def _opened(path: Path, name: str) -> Tensor:
    if container := _container_in(path):
        try:
            reader = _Reader(container, path.resolve(), name.strip("/"))
        except (OSError, zipfile.BadZipFile) as error:
            raise ValueError(f"cannot read {path}: {error}") from error
        return Tensor.from_function(reader.stored.shape, reader.stored.dtype, reader)
    if name and (stored_name := _core.stored_name(str(path), name)) not in ("", name):
        warn(
            f'{path} has no tensor "{name}", so its only one, "{stored_name}", is loaded; '
            "give that name, or none"
        )
    return Tensor._of(_core.GlobalTensor.from_file(str(path), name))


def load(path: PathLike, name: str = "", layout: Entry | None = None) -> Tensor:
    """Reads the header of a .npy, .npz, .safetensors, .pb, HDF5 or NetCDF-4 file, or of a Zarr
    folder; `name` chooses among several tensors. Each rank reads its shard when the tensor is first
    planned for, and the file must not change until then.

    With a `layout`, such as `(4, 1)`, the ranks read it now, and keep it cut so.
    """
    tensor = _opened(Path(path), name)
    if layout is not None:
        if not is_entry(layout):
            raise TypeError(
                f"layout is a count of pieces for each dimension, or a Layout's, not {layout!r}"
            )
        pin = Pin.of((layout,), (), users_line())
        subject = Subject(
            "load", lambda trace, args, _: run_node(node_of("Identity", *args), "load", pin, trace)
        )
        Programs(loaded=0).prepare(lambda: subject, _settings.current.array_target, (tensor,), {})
    return tensor


def _boxes(shape: Shape, most: int) -> Iterator[Slices]:
    """Of at most so many consecutive elements, or of one."""
    if math.prod(shape) <= most:
        yield from [tuple(slice(0, size) for size in shape)] * bool(math.prod(shape))
        return
    step = max(most // math.prod(shape[1:]), 1)
    for start in range(0, shape[0], step):
        yield from (
            (slice(start, min(start + step, shape[0])), *box) for box in _boxes(shape[1:], most)
        )


def _save_in(
    container: Container, path: Path, name: str, data: _core.GlobalTensor, ranks: _core.Ranks
) -> None:
    shape, dtype = data.type.shape, np.dtype(data.type.dtype)
    if dtype.kind == "V":
        raise ValueError(f"{path.suffix} files have no {dtype.name}; convert to float32")

    def read(box: Slices) -> tuple[Slices, Array]:
        return box, data.read_box([s.start for s in box], [s.stop - s.start for s in box])

    slabs = map(read, _boxes(shape, _SLAB_BYTES // dtype.itemsize))
    target = path.resolve()
    # The arrays that have been opened but not yet read can still be read from the new file.
    others = [
        r
        for r in _READERS
        if name and r.path == target and r.stored.name != name and r.is_current()
    ]
    if ranks.spans_processes:
        ranks.any([False], "saves a file", 0)  # All must have looked before it is replaced.

    def write() -> None:
        try:
            container.write(target, name, shape, dtype, slabs)
        except (OSError, TypeError, zipfile.BadZipFile) as error:
            raise ValueError(f"cannot write {path}: {error}") from error

    on_rank_zero(ranks, write, slabs)
    for reader in others:
        reader.open(reader.stored.name)


def save(path: PathLike, tensor: Tensor | ArrayLike, name: str = "") -> None:
    """Writes a few megabytes at a time: HDF5, Zarr or .npz if the path ends so, and else .npy. The
    file's other arrays stay, and if it has any, this one needs a `name`. If it fails, the file is
    as it was. In a sharded mode this is collective, and rank 0 writes."""
    data = Tensor(tensor)._read_now()
    ranks = (
        data.ranks
        if data.ranks and data.ranks.spans_processes
        else target_of_call((tensor,), {}).ranks
    )
    if container := BY_SUFFIX.get(Path(path).suffix.lower()):
        _save_in(container, Path(path), name.strip("/"), data, ranks)
    elif name:
        raise ValueError(
            f"a .npy file holds one array without a name; {', '.join(BY_SUFFIX)} have names"
        )
    else:
        if Path(path).suffix.lower() in _OTHER_SUFFIXES:
            warn(f"{path} will be in NumPy's .npy format, whatever its name says")
        data.save(os.fspath(path), ranks)
