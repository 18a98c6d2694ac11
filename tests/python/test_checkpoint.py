import json
import resource

import ml_dtypes
import numpy as np
import partita as pt
import pytest
import safetensors.numpy
from arrays import distinct
from networks import DOWN, UP, Mlp, X, Y, expect, on_ranks
from partita import nn, ops

INDEX = "partita.index.json"
LARGE = distinct((300, 70))


def cut(array, *pieces):
    return ops.Identity().shard((pieces,))(array)


@pytest.fixture
def saved(tmp_path):
    on_ranks(8)
    pt.save_checkpoint({"a": cut(LARGE, 2, 2), "b": cut(X, 1, 2)}, tmp_path / "saved")
    return tmp_path / "saved"


def piece_of(folder, name):
    tensors = json.loads((folder / INDEX).read_text())["tensors"]
    return folder / next(t for t in tensors if t["name"] == name)["pieces"][-1]["file"]


@pytest.mark.parametrize("ranks", [4, 3, 1])
def test_tensors_of_every_kind_come_back_on_any_ranks(tmp_path, ranks):
    arrays = {
        "three": np.arange(3, dtype=np.float32),
        'a/../"näme"\n': LARGE.astype(ml_dtypes.bfloat16),
        "empty": np.zeros((0, 3), np.int8),
        "scalar": np.array(True),
        "unread": LARGE,
    }
    on_ranks(4)
    tensors = {name: pt.Tensor(array) for name, array in arrays.items()}
    tensors["three"] = cut(arrays["three"], 4)
    tensors["unread"] = pt.Tensor.from_function(LARGE.shape, LARGE.dtype, LARGE.__getitem__)
    for name in ("folder", "one.safetensors"):
        on_ranks(4)
        pt.save_checkpoint(tensors, tmp_path / name, append_dict={"epoch": 3, "rate": 0.1})
        on_ranks(ranks)
        loaded = pt.load_checkpoint(tmp_path / name)
        assert (int(loaded.pop("epoch")), float(loaded.pop("rate"))) == (3, 0.1)
        assert loaded.keys() == arrays.keys()
        for key, array in arrays.items():
            np.testing.assert_array_equal(loaded[key].asnumpy(), array, strict=True)


def test_each_shard_is_written_once_into_files_that_others_can_read(saved):
    files = [safetensors.numpy.load_file(path) for path in saved.glob("*.safetensors")]
    assert sum(x.size for file in files for x in file.values()) == LARGE.size + X.size
    np.testing.assert_array_equal(
        safetensors.numpy.load_file(piece_of(saved, "a"))["a"], LARGE[150:, 35:]
    )


def test_plain_files_load_by_name_and_are_exported(tmp_path):
    on_ranks(4)
    path, net = tmp_path / "weights.safetensors", Mlp(((1, 1), (1, 4)))
    net(X)
    safetensors.numpy.save_file({"up": 2 * UP.astype(np.float64), "down": DOWN, "other": X}, path)
    assert pt.load_param_into_net(net, pt.load_checkpoint(path)) == ([], ["other"])
    assert net.up.layout.pieces == (1, 4)
    np.testing.assert_allclose(net(X).asnumpy(), 2 * Y, 1e-4, 1e-4)
    assert net.traces == 1
    pt.save_checkpoint(net, path)
    np.testing.assert_equal(safetensors.numpy.load_file(path), {"up": 2 * UP, "down": DOWN})
    assert list(pt.load_checkpoint(path, filter_prefix="d")) == ["up"]


def test_what_does_not_fit_is_named_and_changes_nothing():
    net = Mlp()
    for given, strict, message in [
        ({"up": 0 * UP, "down": UP}, False, r'"down" is float32\[12, 7\], but .* float32\[10, 12'),
        ({"net.up": UP}, False, r"lacks 2 of 2 Parameters: up, down; it has others: net\.up"),
        ({"up": 0 * UP}, True, "lacks 1 of 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            pt.load_param_into_net(net, given, strict)
        expect(net.up, UP)
    with pytest.warns(UserWarning, match="lacks 1 of 2 Parameters: down"):
        assert pt.load_param_into_net(net, {"up": UP}) == (["down"], [])


def test_two_tensors_of_one_name_are_refused(tmp_path):
    with pytest.raises(ValueError, match='two tensors are named "weight"'):
        pt.save_checkpoint([nn.Dense(2, 2), nn.Dense(2, 2)], tmp_path / "both")


def flip_last_byte(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (flip_last_byte, r'piece of "a" at \[150,35\] does not match its checksum'),
    ],
)
def test_a_missing_or_damaged_piece_is_named(saved, damage, message):
    piece = piece_of(saved, "a")
    damage(piece)
    with pytest.raises(ValueError, match=message) as error:
        pt.load_checkpoint(saved)
    assert piece.name in str(error.value)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda index, _: index.update(version=2), "version"),
        (lambda _, pieces: pieces.pop(), "pieces for 15750 of its 21000 elements"),
        (lambda _, pieces: pieces[1].update(offset=[0, 1]), "checksum"),
        (lambda _, pieces: pieces[1].update(offset=[2**63 - 1, 0]), "does not fit the index"),
        (lambda _, pieces: pieces.__setitem__(1, pieces[0]), "twice"),
        (lambda _, pieces: pieces[0].update(file="../saved/" + pieces[0]["file"]), "not in that"),
    ],
)
def test_so_is_a_damaged_index(saved, edit, message):
    index = json.loads((saved / INDEX).read_text())
    edit(index, index["tensors"][0]["pieces"])
    (saved / INDEX).write_text(json.dumps(index))
    with pytest.raises(ValueError, match=message):
        pt.load_checkpoint(saved)


def test_a_full_disk_leaves_the_previous_checkpoint_and_nothing_else(saved):
    before, limits = set(saved.iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(RuntimeError, match=r"cannot write .* File too large"):
            pt.save_checkpoint({"a": cut(-LARGE, 2, 1), "b": cut(-X, 1, 8)}, saved)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert set(saved.iterdir()) == before
    expect(pt.load_checkpoint(saved)["b"], X)


def test_saving_again_replaces_the_checkpoint_and_spares_other_files(saved):
    (saved / "save-my-rank-notes.txt").write_text("mine")
    loaded = pt.load_checkpoint(saved)
    on_ranks(1)
    pt.save_checkpoint({"c": X}, saved)
    assert len(list(saved.iterdir())) == 3 and list(pt.load_checkpoint(saved)) == ["c"]
    expect(loaded["a"], LARGE)


def test_a_path_that_is_no_checkpoint_is_named(tmp_path):
    with pytest.raises(ValueError, match=f"no checkpoint: it has no {INDEX}"):
        pt.load_checkpoint(tmp_path)
    (tmp_path / "file").write_text("mine")
    with pytest.raises(ValueError, match="Not a directory"):
        pt.save_checkpoint(Mlp(), tmp_path / "file")


def test_a_function_holds_nothing_to_save_and_a_list_of_its_cells_does(saved):
    net = Mlp()
    with pytest.raises(ValueError, match=r"holds no Parameters; .*\[network, optimizer\]"):
        pt.save_checkpoint(pt.jit(lambda x: net(x)), saved)
    assert list(pt.load_checkpoint(saved)) == ["a", "b"]
    optimizer = nn.Adam(net.trainable_params())
    pt.save_checkpoint([net, optimizer], saved)
    optimizer([UP, DOWN])
    pt.load_checkpoint(saved, [net, optimizer], strict_load=True)
    expect(net.up, UP)
    expect(optimizer.moment1[0], 0 * UP)


def test_a_cell_may_have_several_optimizers(tmp_path):
    def make():
        both, nets = nn.Cell(), [Mlp(), Mlp()]
        both.optimizers = [nn.Adam(net.trainable_params()) for net in nets]
        both.nets = nets
        return both

    first, second = make(), make()
    first.optimizers[1]([UP, DOWN])
    pt.save_checkpoint(first, tmp_path / "both")
    pt.load_checkpoint(tmp_path / "both", second, strict_load=True)
    assert [int(each.global_step) for each in second.optimizers] == [0, 1]
    expect(second.optimizers[1].moment1[0], UP / 10)


def test_a_hugging_face_folder_or_its_index_loads(tmp_path):
    parts = {"up": "model-00001-of-00002.safetensors", "down": "model-00002-of-00002.safetensors"}
    safetensors.numpy.save_file({"up": -UP}, tmp_path / parts["up"])
    safetensors.numpy.save_file({"down": DOWN}, tmp_path / parts["down"])
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {"total_size": 816}, "weight_map": parts}))
    (tmp_path / "small").mkdir()
    safetensors.numpy.save_file({"up": -UP, "down": DOWN}, tmp_path / "small/model.safetensors")
    on_ranks(3)
    for path in tmp_path, index, tmp_path / "small":
        net = Mlp()
        pt.load_checkpoint(path, net)
        expect(net(X), np.maximum(X @ -UP, 0) @ DOWN)
    (tmp_path / parts["down"]).unlink()
    with pytest.raises(ValueError, match=parts["down"]):
        pt.load_checkpoint(tmp_path)


@pytest.mark.parametrize("load", [pt.load_checkpoint, pt.load, pt.load_onnx])
def test_a_git_lfs_pointer_is_called_that(tmp_path, load):
    path = tmp_path / ("model.onnx" if load is pt.load_onnx else "model.safetensors")
    path.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n")
    with pytest.raises(ValueError, match=r"Git LFS pointer.*git lfs pull"):
        load(path)
