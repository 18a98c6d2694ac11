"""HDF5, Zarr and .npz."""

import h5py
import numpy as np
import partita as pt
import partita.array as xp
import pytest
import zarr
from array_cases import ALL, Dice
from networks import on_ranks
from partita import _files
from sharded_arrays import cut

DICE = Dice("files", 0)
X = DICE.values(np.float64, (40, 9))
SUFFIXES = ["h5", "zarr", "npz"]


def by_its_library(path, name):
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return file[name][...]
    return np.load(path)[name] if path.suffix == ".npz" else zarr.open(path)[name][...]


def same(ours, theirs):
    np.testing.assert_array_equal(np.asarray(ours), theirs, strict=True)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_saved_arrays_open_in_their_library_and_come_back(tmp_path, monkeypatch, suffix):
    on_ranks(3, "auto_parallel")
    monkeypatch.setattr(_files, "_SLAB_BYTES", 64)
    path = tmp_path / f"new folder/data.{suffix}"
    shapes = [(), (0, 3), (7,), (3, 2, 11)]
    arrays = {f"group/{t}": DICE.values(t, shapes[n % 4]) for n, t in enumerate(ALL)}
    for name, values in [("group/bool", X), *arrays.items()]:
        pt.save(path, cut(values), name)
    for name, values in arrays.items():
        same(by_its_library(path, name), values)
        same(xp.asarray(pt.load(path, name)), values)
    assert [file.name for file in path.parent.iterdir()] == [path.name]
    with pytest.raises(ValueError, match=r'13 arrays, so give a name; it has "group/'):
        pt.load(path)
    with pytest.raises(ValueError, match='no array "other"'):
        pt.load(path, "other")


def written_elsewhere(folder):
    with h5py.File(folder / "chunks.NC", "w") as file:
        file.create_dataset("deep/x", data=X.astype(">f8"), chunks=(7, 4), compression="gzip")
    np.savez(folder / "columns.npz", x=np.asfortranarray(X))
    np.savez_compressed(folder / "packed.npz", X)
    np.savez_compressed(folder / "packed columns.npz", np.asfortranarray(X.astype(">f8")))
    zarr.create_array(folder / "old", data=X, chunks=(6, 5), zarr_format=2)
    with (folder / "plain.h5").open("wb") as file:
        np.save(file, X)
    return list(folder.iterdir())


@pytest.mark.parametrize("layout", [(4, 1), (2, 2), (1, "*")])
def test_files_as_others_write_them_load_in_a_layout(tmp_path, layout):
    pt.set_auto_parallel_context(device_num=4)
    for path in written_elsewhere(tmp_path):
        tensor = pt.load(path, layout=layout)
        assert tensor.layout.pieces == tuple(4 if n == "*" else n for n in layout)
        same(tensor, X)


def test_each_rank_reads_only_its_part(tmp_path, monkeypatch):
    on_ranks(4, "auto_parallel")
    pt.save(tmp_path / "x.h5", np.ones((4000, 100)))
    read, sizes = h5py.Dataset.__getitem__, []
    monkeypatch.setattr(
        h5py.Dataset, "__getitem__", lambda *args: sizes.append((x := read(*args)).size) or x
    )
    assert float(xp.sum(xp.asarray(pt.load(tmp_path / "x.h5")))) == 400_000
    assert sizes == [100_000] * 4


@pytest.mark.parametrize("name", ["", "x"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_save_that_fails_leaves_the_old_file_whole(tmp_path, monkeypatch, suffix, name):
    monkeypatch.setattr(_files, "_SLAB_BYTES", 512)
    path = tmp_path / f"data.{suffix}"
    pt.save(path, X, name)
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    def block(slices):
        if slices[0].start > 20:
            raise RuntimeError("the source has dried up")
        return X[slices] + 1

    with pytest.raises(RuntimeError, match="dried up"):
        pt.save(path, pt.Tensor.from_function(X.shape, X.dtype, block), name)
    assert {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()} == before
    pt.save(path, pt.load(path, name) * 2, name)
    same(pt.load(path, name), X * 2)


def test_what_cannot_be_read_or_replaced_is_named(tmp_path):
    for name, start, words in [
        ("a.h5", b"text", "cannot read"),
        ("a.npz", b"PK", "cannot read"),
        ("a.nc", b"CDF\1", "classic"),
    ]:
        (tmp_path / name).write_bytes(start)
        with pytest.raises(ValueError, match=words):
            pt.load(tmp_path / name)
    (tmp_path / "own.zarr/notes").mkdir(parents=True)
    for path, name, words in [
        ("own.zarr", "", "not replaced"),
        ("a.h5", "x", "cannot write"),
        ("a.npy", "x", "without a name"),
    ]:
        with pytest.raises(ValueError, match=words):
            pt.save(tmp_path / path, X, name)
    pt.save(tmp_path / "b.h5", X)
    unread = pt.load(tmp_path / "b.h5")
    pt.save(tmp_path / "b.h5", X[1:])
    with pytest.raises(ValueError, match="changed"):
        unread.asnumpy()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_save_keeps_the_other_arrays_also_those_that_are_open(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    pt.save(path, X, "a")
    pt.save(path, -X, "/b")
    unread = pt.load(path, "/b")
    pt.save(path, X[:3], "a")
    with pytest.raises(ValueError, match=r"give a name|not replaced"):
        pt.save(path, X)
    same(unread, -X)
    same(by_its_library(path, "a"), X[:3])


@pytest.mark.filterwarnings("ignore:Consolidated")
@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_group_stays_consolidated_and_an_array_keeps_its_labels(tmp_path, version):
    path = tmp_path / "a.zarr"
    group = zarr.open_group(path, mode="w", zarr_format=version)
    group.create_array("counts", data=np.zeros(3, np.int64))
    group.create_array("u", data=X * 0, attributes={"units": "K"})
    zarr.consolidate_metadata(path)
    for name in "counts", "u", "inner/new":
        pt.save(path, X, name)
        same(pt.load(path, name), X)
        same(zarr.open_consolidated(path)[name][...], X)
    assert zarr.open(path)["u"].attrs["units"] == "K"


@pytest.mark.parametrize("name", ["classic.nc", "other.npz"])
def test_a_file_in_another_format_is_not_replaced(tmp_path, name):
    (path := tmp_path / name).write_bytes(b"CDF\x01 and two variables")
    with pytest.raises(ValueError, match="another format"):
        pt.save(path, np.ones(3))
    assert path.read_bytes() == b"CDF\x01 and two variables"


def test_the_users_files_in_a_zarr_array_stay(tmp_path):
    pt.save(path := tmp_path / "a.zarr", X)
    (path / "notes.txt").write_text("kept")
    pt.save(path, np.arange(3))
    assert (path / "notes.txt").read_text() == "kept" and pt.load(path).tolist() == [0, 1, 2]


def test_a_name_that_promises_another_format_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match=r"\.npy format"):
        pt.save(tmp_path / "w.csv", np.ones(3))
