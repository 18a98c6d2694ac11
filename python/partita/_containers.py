"""Files of named arrays, through their own libraries: HDF5 (and so NetCDF-4), Zarr and .npz."""

import copy
import importlib
import math
import re
import shutil
import struct
import threading
import warnings
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from partita._types import Array, DType, Shape
from partita._writing import replacing

Slices = tuple[slice, ...]
Slabs = Iterable[tuple[Slices, Array]]  # In the order of the elements.
_STREAM_BYTES = 2**24


class Stored(NamedTuple):
    name: str
    shape: Shape
    dtype: DType
    read: Callable[[Slices], Array]
    file: Path  # It changes whenever the array does.


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            f"this file needs {name}, which `pip install 'partita[files]'` installs"
        ) from None


def _chosen(path: Path, name: str, names: list[str]) -> str:
    if name in names or (not name and len(names) == 1):
        return name or names[0]
    listed = ", ".join(f'"{each}"' for each in names[:8]) + (", ..." if len(names) > 8 else "")
    problem = f'has no array "{name}"' if name else f"has {len(names)} arrays, so give a name"
    raise ValueError(f"{path} {problem}; it has {listed or 'none'}")


def _refuse_to_drop(path: Path, others: set[str]) -> None:
    """An array without a name is to be its file's only one."""
    if others:
        raise ValueError(f'{path} has other arrays, such as "{min(others)}", so give a name')


def _refuse_to_replace_other_kind(path: Path, is_known: Callable[[Path], bool]) -> None:
    """A .npy file, which any name may have, holds just the one array that a save replaces."""
    if path.is_file() and not is_known(path):
        with path.open("rb") as file:
            if file.read(len(np.lib.format.MAGIC_PREFIX)) not in (b"", np.lib.format.MAGIC_PREFIX):
                raise ValueError(
                    f"cannot write {path}: it is damaged or in another format, so it stays"
                )


def _datasets(file: Any) -> list[str]:
    names: list[str] = []
    file.visit(names.append)
    return [name for name in names if isinstance(file[name], _library("h5py").Dataset)]


def _open_hdf5(path: Path, name: str) -> Stored:
    h5py = _library("h5py")
    with h5py.File(path) as file:
        if not isinstance(file.get(name or "/"), h5py.Dataset):
            name = _chosen(path, name, _datasets(file))
        shape, dtype = file[name].shape, file[name].dtype
    if shape is None:
        raise ValueError(f'"{name}" of {path} has neither a shape nor values')

    def read(slices: Slices) -> Array:
        with h5py.File(path) as file:
            return np.asarray(file[name][slices])

    return Stored(name, shape, dtype, read, path)


def _write_hdf5(path: Path, name: str, shape: Shape, dtype: DType, slabs: Slabs) -> None:
    h5py = _library("h5py")
    _refuse_to_replace_other_kind(path, h5py.is_hdf5)
    if not name and h5py.is_hdf5(path):
        with h5py.File(path) as file:
            _refuse_to_drop(path, {*_datasets(file)} - {"data"})
    with replacing(path) as new:
        if name and path.exists():
            shutil.copyfile(path, new)
        with h5py.File(new, "a") as file:
            if isinstance(old := file.get(name or "data"), h5py.Group):
                raise ValueError(f'"{name}" is a group of {path}, which an array would replace')
            if old is None or (old.shape, old.dtype) != (shape, dtype):
                file.pop(name or "data", None)
            dataset = file.require_dataset(name or "data", shape, dtype)
            for slices, values in slabs:
                dataset[slices] = values


def _open_zarr(path: Path, name: str) -> Stored:
    zarr = _library("zarr")
    array = zarr.open(path, mode="r")
    if isinstance(array, zarr.Group):
        if not name or not isinstance(array.get(name), zarr.Array):
            members = array.members(max_depth=None)
            name = _chosen(
                path, name, sorted(key for key, x in members if isinstance(x, zarr.Array))
            )
        array = array[name]
    elif name:
        raise ValueError(f'{path} is one array, and has no "{name}"')
    stamped = next(
        f for f in (path / name / "zarr.json", path / name / ".zarray", path) if f.exists()
    )
    return Stored(name, array.shape, array.dtype, lambda slices: np.asarray(array[slices]), stamped)


def _labels_kept(zarr: Any, folder: Path, shape: Shape, dtype: DType) -> dict[str, Any]:
    """Those of the array that is there, if it has this shape and dtype."""
    if not folder.exists() or not any(folder.iterdir()):
        return {}
    try:
        old = zarr.open_array(folder, mode="r")
    except (ValueError, FileNotFoundError):
        raise ValueError(f"{folder} is a folder but no Zarr array, so it is not replaced") from None
    names = getattr(old.metadata, "dimension_names", None)  # Version 2 has them as an attribute.
    labels = {"attributes": dict(old.attrs), "dimension_names": names}
    return (
        labels | {"zarr_format": old.metadata.zarr_format}
        if (old.shape, old.dtype) == (shape, dtype)
        else {}
    )


def _write_zarr(path: Path, name: str, shape: Shape, dtype: DType, slabs: Slabs) -> None:
    zarr = _library("zarr")
    folder, options, is_consolidated = path, {}, False
    if name:
        metadata = zarr.open_group(path, mode="a").metadata
        group = zarr.open_group(path, mode="a", use_consolidated=False)
        parent, _, last = zarr.storage.StorePath(group.store, name).path.rpartition("/")
        if parent:
            group.require_group(parent)
        folder, options = path / parent / last, {"zarr_format": metadata.zarr_format}
        is_consolidated = metadata.consolidated_metadata is not None
    options |= _labels_kept(zarr, folder, shape, dtype)
    with replacing(folder) as new:
        array = zarr.create_array(new, shape=shape, dtype=dtype, **options)
        for slices, values in slabs:
            array[slices] = values
        chunks = "c" if (folder / "c").exists() else r"(c\.)?[\d.]+"
        for entry in folder.glob("*"):  # What the user has put beside the old array's own files.
            if not re.fullmatch(rf"zarr\.json|\.zarray|\.zattrs|{chunks}", entry.name):
                (shutil.copytree if entry.is_dir() else shutil.copy2)(entry, new / entry.name)
    # The group has a copy of each array's shape and dtype, which readers trust.
    if is_consolidated:
        with warnings.catch_warnings(action="ignore"):
            zarr.consolidate_metadata(path)


def _header_of(file: IO[bytes]) -> tuple[Shape, bool, DType]:
    formats: Any = np.lib.format
    first = formats.read_magic(file) == (1, 0)
    header: tuple[Shape, bool, DType] = (
        formats.read_array_header_1_0 if first else formats.read_array_header_2_0
    )(file)
    return header


def _streamed(
    path: Path, member: str, start: int, shape: Shape, dtype: DType
) -> Callable[[Slices], Array]:
    """A compressed array can be read only from its start, so each thread goes on where it was."""
    own = threading.local()
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    step = max(_STREAM_BYTES // max(row_bytes, 1), 1)

    def read(slices: Slices) -> Array:
        if not hasattr(own, "file"):
            with zipfile.ZipFile(path) as archive:
                own.file = archive.open(member)
        rows = range(shape[0])[slices[0]]
        own.file.seek(start + rows.start * row_bytes)
        counts = [len(rows[at : at + step]) for at in range(0, len(rows), step)]
        parts = (
            np.frombuffer(own.file.read(n * row_bytes), dtype).reshape(n, *shape[1:])
            for n in counts
        )
        return np.concatenate([x[:, *slices[1:]].copy() for x in parts])

    return read


def _open_npz(path: Path, name: str) -> Stored:
    with zipfile.ZipFile(path) as archive:
        names = [each.removesuffix(".npy") for each in archive.namelist() if each.endswith(".npy")]
        name = _chosen(path, name, names)
        entry = archive.getinfo(f"{name}.npy")
        with archive.open(entry) as file:
            (shape, by_columns, dtype), start = _header_of(file), file.tell()
    stored = (shape[::-1] if by_columns else shape) or (1,)
    read = _streamed(path, entry.filename, start, stored, dtype)
    if entry.compress_type == zipfile.ZIP_STORED:
        # A member follows a header of 30 bytes, its name and an extra field.
        with path.open("rb") as raw:
            raw.seek(entry.header_offset + 26)
            start += entry.header_offset + 30 + sum(struct.unpack("<HH", raw.read(4)))

        def read(slices: Slices) -> Array:
            return np.array(np.memmap(path, dtype, "r", start, stored)[slices])

    def in_order(slices: Slices) -> Array:
        if not slices:
            return read((slice(1),)).reshape(())
        return read(slices[::-1]).T if by_columns else read(slices)

    return Stored(name, shape, dtype, in_order, path)


def _write_npz(path: Path, name: str, shape: Shape, dtype: DType, slabs: Slabs) -> None:
    member, formats = f"{name or 'arr_0'}.npy", np.lib.format
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    _refuse_to_replace_other_kind(path, zipfile.is_zipfile)
    if not name and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as old:
            _refuse_to_drop(path, {x.removesuffix(".npy") for x in old.namelist() if x != member})
    with replacing(path) as new, zipfile.ZipFile(new, "w") as archive:
        if name and path.exists():
            with zipfile.ZipFile(path) as old:
                for entry in (each for each in old.infolist() if each.filename != member):
                    with (
                        old.open(entry) as source,
                        archive.open(copy.copy(entry), "w", force_zip64=True) as target,
                    ):
                        shutil.copyfileobj(source, target)
        with archive.open(member, "w", force_zip64=True) as file:
            formats.write_array_header_2_0(file, header)
            for _, values in slabs:
                file.write(values.tobytes())


class Container(NamedTuple):
    open: Callable[[Path, str], Stored]
    write: Callable[[Path, str, Shape, DType, Slabs], None]


_HDF5 = Container(_open_hdf5, _write_hdf5)
BY_SUFFIX = {
    **dict.fromkeys([".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4"], _HDF5),
    ".zarr": Container(_open_zarr, _write_zarr),
    ".npz": Container(_open_npz, _write_npz),
}
