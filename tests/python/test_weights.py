"""A Cell's plans share its weights, its cuts and its caches."""

import copy
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import partita as pt
import pytest
from arrays import distinct
from benchmarks.models import feed_forward, transformer
from networks import Of, expect, on_ranks
from partita import nn, ops
from single_nodes import by_runtime, normal


def loaded(plan, storage):
    return {
        t["name"]: (t["layout"], t["packing"])
        for t in plan.to_dict()["tensors"]
        if t["storage"] == storage
    }


@pytest.mark.parametrize("rows", [(1, 4096, 32), (4096, 1, 32)])
def test_all_shapes_end_with_one_cut_of_each_weight(tmp_path, rows):
    on_ranks(2, "auto_parallel")
    path = feed_forward(tmp_path / "stack.onnx", blocks=2, width=256, filled=True)
    net = pt.load_onnx(path)
    for count in rows:
        x = normal(count, 256)
        np.testing.assert_allclose(net(x).asnumpy(), by_runtime(path, {"x": x})[0], atol=1e-4)
    first, *others = [loaded(net.compile(normal(count, 256)), "constant") for count in rows]
    assert others == [first] * 2
    assert all(any(cut["axes"] for cut in layout["dims"]) for layout, _ in first.values())


def test_a_similar_length_is_cut_like_an_earlier_one_and_a_far_one_is_searched(tmp_path):
    on_ranks(3, "auto_parallel")
    path = transformer(tmp_path / "model.onnx", 2, filled=True)
    net, follows = pt.load_onnx(path), []
    for length in 20, 23, 17, 400:
        x = {"x": normal(1, length, 768), "mask": normal(1, 1, 1, length)}
        np.testing.assert_allclose(net(**x).asnumpy(), by_runtime(path, x)[0], atol=1e-3)
        follows.append("cut as for a similar shape" in str(net.compile(**x)))
    assert follows == [False, True, True, False]


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize("ranks", [1, 3])
def test_a_packed_parameter_can_still_be_read_set_saved_and_copied(tmp_path, ranks, dtype):
    on_ranks(ranks)
    w, x = np.round(4 * distinct((100, 9))).astype(dtype), np.round(distinct((5, 9))).astype(dtype)
    net = nn.Dense(9, 100, weight_init=pt.Tensor(w), has_bias=False, dtype=dtype)
    net.matmul.shard(((1, 1), (ranks, 1)))
    assert loaded(net.compile(x), "input")["weight"][1] == "turned panels"
    y = (x.astype(float) @ w.astype(float).T).astype(dtype)
    assert (net(x).asnumpy() == y).all() and (net.weight.asnumpy() == w).all()
    assert ((net.weight + net.weight).asnumpy() == w + w).all() and (net(x).asnumpy() == y).all()
    assert (copy.deepcopy(net)(x).asnumpy() == y).all()
    pt.save_checkpoint(net, tmp_path / "saved")
    net.weight.set_data(pt.Tensor(-w))
    assert (net(x).asnumpy() == -y).all()
    pt.load_checkpoint(tmp_path / "saved", net)
    assert (net(x).asnumpy() == y).all()


def test_training_and_inference_take_turns_on_one_parameter():
    on_ranks(2, "data_parallel")
    w, x = distinct((32, 9)), distinct((4, 9), seed=1)
    net = nn.Dense(9, 32, weight_init=pt.Tensor(w), has_bias=False)
    loss = Of(lambda x: net(x).sum())
    step = nn.TrainOneStepCell(loss, nn.SGD(net.trainable_params(), 0.5))
    for _ in range(3):
        expect(net(x), x @ w.T)
        step(x)
        w = w - 0.5 * x.sum(0)


class Decoder(nn.Cell):
    """Two layers of attention to caches that it keeps."""

    def __init__(self, capacity):
        super().__init__()
        self.caches = [
            pt.Parameter(np.full((1, 3, capacity, 8), np.nan, np.float32), f"cache{i}")
            for i in range(2)
        ]

    def construct(self, x, position):
        for cache in self.caches:
            written = ops.tensor_scatter(cache, x, position)
            ops.assign(cache, written)
            x = ops.attention(x, written, written, filled=position + 1)
        return x


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_cache_is_written_in_place_and_read_only_as_far_as_it_is_filled(ranks):
    on_ranks(ranks, "auto_parallel")
    net, tokens = Decoder(4096), normal(5, 1, 3, 1, 8)
    assert int(net.compile(tokens[0], np.int64([0])).to_dict()["arena_bytes"]) < 4096
    seen = [np.zeros((1, 3, 0, 8), np.float32)] * 2
    for position, x in enumerate(tokens):
        y = net(x, np.int64([position]))
        for layer in range(2):
            keys = seen[layer] = np.concatenate([seen[layer], x], 2)
            weights = np.exp(x @ keys.mT / np.float32(np.sqrt(8)))
            x = weights / weights.sum(-1, keepdims=True) @ keys
        expect(y, x)
    with pytest.raises(ValueError, match="index 4096 is out of range"):
        net(tokens[0], np.int64([4096]))
    expect(net.caches[1][:, :, :5], seen[1])


def test_a_product_sees_one_version_of_a_parameter_that_another_thread_updates():
    on_ranks(3, "auto_parallel")
    weight, x = pt.Parameter(np.ones((200, 300), np.float32)), np.ones((4, 200), np.float32)
    multiply, flip = pt.jit(lambda x: x @ weight), pt.jit(lambda: ops.assign(weight, -weight))
    multiply(x), flip()
    with ThreadPoolExecutor(1) as pool:
        flips = pool.submit(lambda: [flip() is None for _ in range(300)])
        seen = {tuple(np.unique(multiply(x).asnumpy())) for _ in range(300)}
        flips.result()
    assert seen <= {(200,), (-200,)}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("ranks", [1, 3])
def test_a_tied_embedding_is_held_once_and_packed(tmp_path, ranks, dtype):
    on_ranks(ranks, "auto_parallel")
    table, ids = np.round(2 * normal(20_001, 40)).astype(dtype), np.int64([7, 20_000, 0, -2, 333])
    name = onnx.helper.tensor_dtype_to_string(onnx.helper.np_dtype_to_tensor_dtype(table.dtype))
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 18]>
        g (int64[5] ids) => ({name.split(".")[1].lower()}[5, 20001] y) {{
          x = Gather(table, ids)  turned = Transpose(table)  y = MatMul(x, turned) }}"""
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(model, tmp_path / "tied.onnx")
    weight = pt.Parameter(table, "table")
    for net, storage in [
        (pt.load_onnx(tmp_path / "tied.onnx"), "constant"),
        (Of(lambda ids: ops.gather(weight, ids, 0) @ weight.T), "input"),
    ]:
        tensors = [t for t in net.compile(ids).to_dict()["tensors"] if t["storage"] == storage]
        assert [t["packing"] for t in tensors if t["name"] == "table"] == ["turned panels"]
        assert (net(ids).asnumpy() == (table[ids].astype(float) @ table.T).astype(dtype)).all()


def test_16_bit_values_are_not_rounded_on_their_way_through_views():
    on_ranks(2, "auto_parallel")
    x = np.float16([[1, 2, 3], [4, 5, 6]])

    def through(x):
        big = ops.concat([(x + 4096).T, (x + 4096).T], 1)
        return big.reshape(-1) - 4096

    assert (pt.jit(through)(x).asnumpy() == np.concatenate([x.T, x.T], 1).ravel()).all()


def test_weights_that_share_huge_pages_are_freed_one_by_one(tmp_path):
    path = feed_forward(tmp_path / "stack.onnx", blocks=4, width=250, filled=True)
    on_ranks(2, "auto_parallel")
    net = pt.load_onnx(path)
    for rows in 4096, 1, 4096:  # The second plan cuts the weights finer, and frees the first's.
        x = normal(rows, 250)
        np.testing.assert_allclose(net(x).asnumpy(), by_runtime(path, {"x": x})[0], atol=1e-3)
