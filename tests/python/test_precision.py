"""Mixed precision and loss scaling."""

import gpt
import numpy as np
import partita as pt
import pytest
from arrays import distinct
from benchmarks.training.ours import network, with_adam
from benchmarks.training.precision import activation_bytes, curve
from benchmarks.training.tasks import SMALL_GPT
from networks import Of, on_ranks
from partita import nn, ops

X = distinct((6, 8))


def mlp():
    pt.set_seed(0)
    return nn.SequentialCell(nn.Dense(8, 16, activation="gelu"), nn.Dense(16, 8))


@pytest.mark.parametrize(("dtype", "ranks"), [(pt.bfloat16, 3), (pt.float16, 2)])
def test_the_gpt_follows_its_loss_in_float32(dtype, ranks):
    on_ranks(ranks, "auto_parallel")
    np.testing.assert_allclose(curve(SMALL_GPT, dtype, 50), gpt.pytorch_losses(), 0.02)


@pytest.mark.parametrize("dtype", [pt.bfloat16, pt.float16])
def test_activations_take_less_memory(dtype):
    assert activation_bytes(SMALL_GPT, dtype) <= 0.65 * activation_bytes(SMALL_GPT, None)


@pytest.mark.parametrize(
    "settings", [{"pipeline_stages": 2, "micro_batches": 3}, {"memory_limit": "2MiB"}]
)
def test_in_stages_and_under_a_limit(settings):
    on_ranks(4, "auto_parallel", **settings)
    np.testing.assert_allclose(curve(SMALL_GPT, pt.float16, 4), gpt.pytorch_losses()[:4], 2e-3)


def test_pins_hold():
    on_ranks(4)
    net = network(SMALL_GPT).to_float(pt.bfloat16)
    gpt.pin(net, 2, 2)
    np.testing.assert_allclose(gpt.losses(with_adam(net), end=3), gpt.pytorch_losses()[:3], 5e-3)


def test_products_are_narrow_and_weights_losses_and_exempt_cells_are_not():
    seen = {}

    def noting(name, function):
        return Of(lambda x: seen.setdefault(name, function(x)))

    first, exempt, loss = mlp(), mlp().to_float(pt.float32), nn.MSELoss()
    inner = nn.SequentialCell(noting("first", first), noting("exempt", exempt))
    net = Of(lambda x: (y := inner(x), noting("loss", lambda z: loss(first(z), x))(y), first(y)))
    assert {y.dtype for y in net.to_float(pt.bfloat16)(X)} == {pt.float32}
    assert [y.dtype for y in seen.values()] == [pt.bfloat16, pt.float32, pt.float32]
    assert {weight.dtype for weight in first.get_parameters()} == {pt.float32}
    with pytest.raises(ValueError, match="not int32"):
        net.to_float(pt.int32)


def test_an_update_below_16_bits_is_kept():
    dense = nn.Dense(8, 1, "ones", has_bias=False).to_float(pt.bfloat16)
    nn.TrainOneStepCell(dense, nn.SGD(dense.trainable_params(), 1e-5))(np.ones((1, 8), np.float32))
    np.testing.assert_array_equal(dense.weight.asnumpy(), np.float32(1 - 1e-5))


def test_a_scale_saves_gradients_that_float16_would_lose():
    def change(dtype, scale):
        net = mlp().to_float(dtype)
        before = net[0].weight.asnumpy()
        optimizer = nn.SGD(net.trainable_params(), 1e8)
        nn.TrainOneStepCell(Of(lambda x: net(x).sum() * 1e-9), optimizer, loss_scale=scale)(X)
        return net[0].weight.asnumpy() - before

    assert not change(pt.float16, None).any()
    np.testing.assert_allclose(
        change(pt.float16, nn.LossScale(2**28)), change(pt.float32, None), atol=1e-3
    )


@pytest.mark.parametrize("ranks", [1, 3])
def test_an_overflow_skips_the_step_and_the_scale_adapts_and_resumes(ranks, tmp_path):
    def new():
        net, scale = mlp().to_float(pt.float16), nn.LossScale(2**18, factor=4, window=2)
        optimizer = nn.Adam(net.trainable_params())
        loss = Of(lambda x: ops.square(net(x) - 9).mean() * 4)
        return [net, nn.TrainOneStepCell(loss, optimizer, loss_scale=scale, clip_norm=1)], scale

    on_ranks(ranks, "auto_parallel")
    (net, step), scale = new()
    kept = [x.asnumpy() for x in step.optimizer.get_parameters()]
    step(X)
    for parameter, before in zip(step.optimizer.get_parameters(), kept, strict=True):
        np.testing.assert_array_equal(parameter.asnumpy(), before)
    scales = [(step(X), float(scale.scale))[1] for _ in range(5)]
    assert scales == [2**14, 2**12, 2**12, 2**14, 2**12]
    assert (int(scale.skipped), int(step.optimizer.global_step)) == (4, 2)
    pt.save_checkpoint([net, step], tmp_path)
    cells, resumed = new()
    pt.load_checkpoint(tmp_path, cells)
    assert float(resumed.scale) == 2**12
