"""Calls whose result may surprise keep that result, and warn once with the way out."""

import re
import warnings

import numpy as np
import onnx
import partita as pt
import pytest
import safetensors.numpy
from arrays import distinct
from job import parse
from networks import Mlp, X, expect, on_ranks
from partita import nn, ops

pytestmark = pytest.mark.filterwarnings("error")
IMAGE, (A, B, C) = distinct((2, 3, 4)), distinct((3, 3), seed=1)
ONES = np.ones(3, np.float32)


def warned(call):
    """The call's result and its one warning, which must name a line of this file."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call()
    (warning,) = caught
    assert warning.filename == __file__
    return result, str(warning.message)


def noise(calls, seed=None):
    sampler = pt.jit(lambda x: x + ops.randn((7,), seed=seed))
    return [tuple(sampler(np.zeros(7, np.float32)).tolist()) for _ in range(calls)]


def test_a_graph_repeats_its_draws_and_says_so_unless_that_was_chosen():
    draws, message = warned(lambda: noise(3))
    assert len(set(draws)) == 1 and "set_context(fresh_draws=True)" in message
    assert len(set(noise(3, seed=5))) == 1
    pt.set_context(fresh_draws=False)
    assert len(set(noise(3))) == 1


def test_a_dropout_that_is_off_draws_nothing_and_so_gives_no_warning(tmp_path):
    onnx.save(parse("(float[6,10] x) => (float[] y) { y = Dropout(x) }"), tmp_path / "m.onnx")
    expect(pt.load_onnx(tmp_path / "m.onnx")(X), X)
    expect(pt.jit(lambda x: ops.dropout(x, training=False))(X), X)


def test_fresh_draws_are_new_in_each_call_and_follow_the_seed_but_not_the_cut():
    def run(ranks, seed):
        on_ranks(ranks, "data_parallel")
        pt.set_seed(seed)
        return noise(300)

    pt.set_context(fresh_draws=True)
    draws = run(1, seed=1)
    assert len(set(draws)) == 300 and draws == run(3, seed=1) != run(1, seed=2)
    np.testing.assert_allclose((np.mean(draws), np.var(draws, 0).mean()), (0, 1), atol=0.1)
    assert len(set(noise(3, seed=5))) == 1


def test_an_onnx_models_draws_can_be_fresh_too(tmp_path):
    model = parse("(float[7] x) => (float[7] y) { y = RandomNormalLike(x) }")
    onnx.save(model, tmp_path / "m.onnx")
    net = pt.load_onnx(tmp_path / "m.onnx")
    first, message = warned(lambda: net(X[0, :7]).tolist())
    assert "fresh_draws" in message and net(X[0, :7]).tolist() == first
    pt.set_context(fresh_draws=True)
    assert net(X[0, :7]).tolist() != net(X[0, :7]).tolist()


@pytest.mark.parametrize(
    ("call", "spelled", "advice"),
    [
        (lambda: ops.randn(2, 3), lambda: ops.randn(2, mean=3), "ops.randn(shape=(2, 3))"),
        (lambda: ops.rand(2, 0, 4), lambda: ops.rand(2, low=0, high=4), "shape=(2, 0, 4)"),
        (lambda: ops.LayerNorm(1, 1)(IMAGE[0].T, A, B),
         lambda: ops.LayerNorm(axis=1, epsilon=1)(IMAGE[0].T, A, B), "ops.LayerNorm(axis=1)"),
        (lambda: ops.BatchNorm(True)(IMAGE, A, B, C, ONES),
         lambda: ops.BatchNorm(epsilon=1)(IMAGE, A, B, C, ONES), "is_training"),
        (lambda: ops.bernoulli(ONES / 2, 0.25),
         lambda: warned(lambda: ops.Bernoulli(0.25)(ONES / 2))[0], "ops.fill(None, x.shape, 0.25)"),
        (lambda: ops.batch_norm(IMAGE, A, B, C, ONES),
         lambda: ops.batch_norm(IMAGE, scale=A, bias=B, mean=C, variance=ONES), "scale=..."),
    ],
)  # fmt: skip
def test_a_call_that_mindspore_reads_otherwise_gives_the_keywords(call, spelled, advice):
    pt.set_seed(0)
    result, message = warned(call)
    pt.set_seed(0)
    expect(result, spelled().asnumpy())
    assert advice in message


def test_a_numpy_function_that_gathers_much_names_its_counterpart():
    on_ranks(8, "auto_parallel", memory_limit="1MiB")
    table = distinct((8000, 64))
    x = -pt.Tensor(table)
    for call, expected, ours in [
        (lambda: np.exp(x), np.exp(-table), "ops.exp"),
        (lambda: np.multiply(2, x), -2 * table, "ops.mul"),
        (lambda: np.mean(x), np.mean(-table), "method mean"),
        (lambda: np.concatenate([x, x]), -np.concatenate([table, table]), "ops.concat"),
    ]:
        result, message = warned(call)
        np.testing.assert_array_equal(result, expected, strict=True)
        assert ours in message and "2.05 MB" in message
    np.testing.assert_array_equal(np.asarray(x), x.asnumpy())
    np.testing.assert_array_equal(np.exp(x[:9]), np.exp(-table[:9]))


def test_a_numpy_function_in_a_graph_is_refused_with_its_counterpart():
    with pytest.raises(RuntimeError, match=r"ops\.exp for np\.exp"):
        pt.jit(lambda x: np.exp(x))(X)
    with pytest.raises(RuntimeError, match=r"method sum for np\.sum"):
        pt.jit(lambda x: np.sum(x))(X)


def test_loading_a_files_only_tensor_under_another_name_gives_both(tmp_path):
    path = tmp_path / "one.safetensors"
    safetensors.numpy.save_file({"stored": X}, path)
    tensor, message = warned(lambda: pt.load(path, "asked"))
    expect(tensor, X)
    assert re.search('"asked".*"stored"', message)
    expect(pt.load(path, "stored"), X)
    expect(pt.load(path), X)


def test_a_checkpoint_that_is_named_like_a_model_is_said_to_be_none(tmp_path):
    _, message = warned(lambda: pt.save_checkpoint(Mlp(), tmp_path / "tuned.onnx"))
    assert "not an ONNX file" in message
    assert set(pt.load_checkpoint(tmp_path / "tuned.onnx")) == {"up", "down"}


def test_bools_are_compared_and_divided_as_in_numpy():
    p, q = np.array([False, False, True, True]), np.array([False, True, False, True])
    true = np.ones(4, bool)
    for operation in [
        lambda p: p < q, lambda p: p <= q, lambda p: q > p, lambda p: p >= True, abs,
        lambda p: p // true, lambda p: p % true, lambda p: p**q, lambda p: p << q,
        lambda p: p @ q, lambda p: p.argmax(), lambda p: p.argmin(),
    ]:  # fmt: skip
        np.testing.assert_array_equal(operation(pt.Tensor(p)).asnumpy(), operation(p), strict=True)


def test_a_model_trains_on_an_iterator_that_starts_anew(capsys):
    class Batches:
        def __iter__(self):
            self.left = 2
            return self

        def __next__(self):
            self.left -= 1
            if self.left < 0:
                raise StopIteration
            return X, X[:, :1]

    def losses(batches):
        pt.set_seed(0)
        net = nn.Dense(10, 1)
        return pt.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.01)).train(3, batches)

    assert losses(Batches()) == losses(list(Batches()))
