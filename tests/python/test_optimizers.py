import copy
import math

import numpy as np
import partita as pt
import pytest
import torch
from arrays import distinct
from networks import DOWN, UP, Mlp, X, expect, on_ranks
from partita import nn, ops
from torch import optim

TARGET = distinct((6, 7), seed=5)


def train(net, optimizer, steps=4, **settings):
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer, **settings)
    return [float(step(X, TARGET)) for _ in range(steps)]


def expect_as_in_pytorch(net, make, rates=(None,) * 4, clip_norm=math.inf):
    weights = [torch.tensor(w, requires_grad=True) for w in (UP, DOWN)]
    optimizer = make(weights)
    for rate in rates:
        optimizer.zero_grad()
        y = (torch.tensor(X) @ weights[0]).relu() @ weights[1]
        (y - torch.tensor(TARGET)).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(weights, clip_norm)
        if rate is not None:
            optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
    for ours, theirs in zip(net.trainable_params(), weights, strict=True):
        expect(ours, theirs.detach().numpy())


PAIRS = [
    (lambda w: nn.SGD(w, 0.01, weight_decay=0.1), lambda w: optim.SGD(w, 0.01, weight_decay=0.1)),
    (lambda w: nn.SGD(w, 0.01, 0.9, 0.3), lambda w: optim.SGD(w, 0.01, 0.9, 0.3)),
    (
        lambda w: nn.Momentum(w, 0.01, 0.8, use_nesterov=True),
        lambda w: optim.SGD(w, 0.01, 0.8, nesterov=True),
    ),
    (
        lambda w: nn.Adam(w, 0.01, 0.8, 0.9, 0.1, weight_decay=0.2),
        lambda w: optim.Adam(w, 0.01, (0.8, 0.9), 0.1, 0.2),
    ),
    (
        lambda w: nn.Adam([{"params": w[:1], "lr": 0.1}, {"params": w[1:], "weight_decay": 1.0}]),
        lambda w: optim.Adam([{"params": w[:1], "lr": 0.1}, {"params": w[1:], "weight_decay": 1}]),
    ),
]


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
@pytest.mark.parametrize("parallel", [False, True])
def test_an_optimizer_is_pytorchs(ours, theirs, parallel):
    on_ranks(8, enable_parallel_optimizer=parallel)
    net = Mlp(((2, 1), (1, 2)))
    train(net, ours(net.trainable_params()))
    expect_as_in_pytorch(net, theirs)
    assert net.traces == 1 and net.up.layout.pieces == (1, 2)


def test_adam_weight_decay_and_nesterovs_adam_follow_their_formulas():
    first, second = pt.Parameter(X, "a"), pt.Parameter(X, "b")
    nn.AdamWeightDecay([first], 0.1, 0.5, 0.75, 0.25, weight_decay=0.5)([X * 2])
    expect(first, X - 0.1 * (X / (abs(X) + 0.25) + 0.5 * X))
    nn.Adam([second], 0.1, 0.5, 0.75, 0.25, use_nesterov=True, loss_scale=4.0)([X * 4])
    expect(second, X - 0.1 * 1.5 * X / (abs(X) + 0.25))


@pytest.mark.parametrize("mode", ["data_parallel", "auto_parallel"])
def test_gradients_and_update_may_be_two_calls_or_one_function(mode):
    on_ranks(3, mode, enable_parallel_optimizer=True)
    for wrap in (lambda function: function, pt.jit):
        net = Mlp()
        optimizer = nn.Adam(net.trainable_params(), 0.01)
        with_loss = nn.WithLossCell(net, nn.MSELoss())
        gradient = pt.grad(with_loss, None, optimizer.parameters)
        step = wrap(lambda x, y, o=optimizer, g=gradient: o(ops.clip_by_global_norm(g(x, y), 0.5)))
        for _ in range(4):
            step(X, TARGET)
        expect_as_in_pytorch(net, lambda w: optim.Adam(w, 0.01), clip_norm=0.5)
        assert math.prod(optimizer.moment1[0].layout.pieces) == 3


@pytest.mark.parametrize("clip_norm", [0.5, 1e6])
def test_clipping_is_by_the_global_norm(clip_norm):
    on_ranks(8)
    net = Mlp(((2, 1), (1, 2)))
    train(net, nn.SGD(net.trainable_params(), 0.01), clip_norm=clip_norm)
    expect_as_in_pytorch(net, lambda w: optim.SGD(w, 0.01), clip_norm=clip_norm)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ([0.03, 0.01, 0.02], [0.03, 0.01, 0.02, 0.02]),
        (nn.WarmUpLR(0.02, 2), [0, 0.01, 0.02, 0.02]),
        (nn.CosineDecayLR(0.01, 0.03, 2), [0.03, 0.02, 0.01, 0.01]),
        (nn.ExponentialDecayLR(0.04, 0.25, 2), [0.04, 0.02, 0.01, 0.005]),
        (nn.ExponentialDecayLR(0.04, 0.25, 2, is_stair=True), [0.04, 0.04, 0.01, 0.01]),
    ],
)
def test_a_schedule_needs_no_new_plan(schedule, rates):
    net = Mlp()
    optimizer = nn.SGD(net.trainable_params(), schedule)
    assert float(optimizer.get_lr()) == pytest.approx(rates[0])
    train(net, optimizer)
    expect_as_in_pytorch(net, optim.SGD, rates)
    assert net.traces == 1


def test_nor_does_setting_the_rate():
    net, rates = Mlp(), [0.01, 0.0, 0.02]
    optimizer = nn.SGD(net.trainable_params())
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer)
    for rate in rates:
        optimizer.learning_rate = rate
        step(X, TARGET)
    expect_as_in_pytorch(net, optim.SGD, rates)
    assert net.traces == 1


@pytest.mark.parametrize("ranks", [1, 4])
def test_updates_are_in_place_and_change_nothing_that_the_user_holds(ranks):
    on_ranks(ranks, "data_parallel")
    start, net = pt.Tensor(UP), Mlp()
    net.up = pt.Parameter(start)
    step = nn.TrainOneStepCell(net, nn.Adam(net.trainable_params()))
    step(X)
    before = net.up.asnumpy()
    held = [pt.Tensor(net.up), copy.deepcopy(net).up, pt.jit(lambda: net.up)()]
    step(X)
    expect(start, UP)
    for tensor in held:
        expect(tensor, before)
    assert np.abs(net.up.asnumpy() - before).max() > 5e-4
    plan = step.compile(X).to_dict()
    assert [t["storage"] for t in plan["tensors"]].count("overwrite") == 7
    assert "copy" not in [step["kind"] for step in plan["steps"]]


def test_a_step_with_a_bad_label_changes_nothing():
    on_ranks(3, "data_parallel")
    net = Mlp()
    optimizer = nn.Adam(net.trainable_params())
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.CrossEntropyLoss()), optimizer)
    step(X, np.arange(6))
    before = [p.asnumpy() for p in step.get_parameters()]
    with pytest.raises(ValueError, match="index 7 is out of range"):
        step(X, np.arange(6) + 2)
    for parameter, array in zip(step.get_parameters(), before, strict=True):
        np.testing.assert_array_equal(parameter.asnumpy(), array)
    step(X, np.arange(6))
    assert int(optimizer.global_step) == 2


def test_16_bit_weights_have_float32_state():
    weight = pt.Parameter(X.astype(np.float16), "w")
    optimizer = nn.Adam([weight], 0.125)
    optimizer([np.full(X.shape, 1e-4, np.float16)])
    assert (weight.dtype, optimizer.moment2[0].dtype) == (np.float16, np.float32)
    np.testing.assert_allclose(weight.asnumpy(), X - 0.125, atol=2e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: nn.Adam([]), "at least one Parameter"),
        (lambda w: nn.Adam(w + w), "none twice"),
        (lambda w: nn.Adam(w, -1), "learning_rate is a number of at least 0"),
        (lambda w: nn.Adam(w, beta2=1), "beta2 is a number from 0 to below 1"),
        (lambda w: nn.Adam([{"params": w, "rate": 1}]), "a group has the keys"),
        (lambda w: nn.Adam(w)([UP]), "a tuple of 2 gradients"),
        (lambda w: nn.Adam(w)([DOWN, UP]), r'gradient 0 has the shape \(12, 7\), but "up"'),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(Mlp().trainable_params())


def test_a_model_trains_on_any_iterable_and_shows_its_loss(capsys):
    on_ranks(3, "auto_parallel")
    net = Mlp()
    model = pt.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.01))
    data = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(TARGET))
    losses = model.train(2, torch.utils.data.DataLoader(data, 6))
    losses += model.train(1, ({"x": X, "y": TARGET} for _ in range(2)))
    expect_as_in_pytorch(net, lambda w: optim.SGD(w, 0.01))
    assert losses == sorted(losses, reverse=True)
    shown = capsys.readouterr().err
    assert "epoch 2/2: 100%" in shown and f"loss {losses[2]:.4g}" in shown
    with pytest.raises(TypeError, match="spent after the first epoch"):
        model.train(2, iter([(X, TARGET)]))
    with pytest.raises(ValueError, match="no batches"):
        model.train(1, [])
    with pytest.raises(ValueError, match="no optimizer"):
        pt.Model(net, nn.MSELoss()).train(1, [(X, TARGET)])


def test_nor_does_one_that_assigns_before_the_label_is_read_or_fails_after_the_update():
    net, count = Mlp(), pt.Parameter(np.float32(0))
    with_loss = nn.WithLossCell(net, nn.CrossEntropyLoss())
    optimizer = nn.SGD(net.trainable_params(), [0.1, 0.2])

    def counting(x, labels):
        ops.assign_add(count, 1)
        return with_loss(x, labels)

    step, gradient = (
        nn.TrainOneStepCell(counting, optimizer),
        pt.grad(counting, None, [net.up, net.down]),
    )
    for call in (
        lambda: step(X, np.arange(6) + 2),
        lambda: pt.jit(lambda x, labels: optimizer(gradient(x, labels)))(X, np.arange(6) + 2),
        lambda: pt.jit(lambda i: (step(X, np.arange(6)), net.up[i]))(np.array([10])),
    ):
        with pytest.raises(ValueError, match="out of range"):
            call()
        expect(net.up, UP)
        expect(net.down, DOWN)
        assert float(count) == int(optimizer.global_step) == 0


def test_a_frozen_weight_stays_and_does_not_count_in_the_norm():
    net = Mlp()
    step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), 1.0), clip_norm=0.5)
    step.compile(X)
    net.up.requires_grad = False
    whole = net.down[:]
    step(X)
    expect(net.up, UP)
    expect(whole, DOWN)
    assert np.linalg.norm(net.down.asnumpy() - DOWN) == pytest.approx(0.5, 1e-4)


def test_the_rate_may_become_another_kind_and_is_checked():
    optimizer = nn.SGD([pt.Parameter(X)], nn.WarmUpLR(1.0, 5))
    rates = []
    for rate in (0.5, 0.25, [0.125]):
        optimizer.learning_rate = rate
        rates.append(optimizer.get_lr())
    assert list(map(float, rates)) == [0.5, 0.25, 0.125]
    with pytest.raises(ValueError, match="at least 0"):
        optimizer.learning_rate = -1


def test_gradients_accumulate_in_parameters():
    net = Mlp()
    optimizer, sums = nn.SGD([net.down], 1.0), net.down.clone("zeros")
    gradient = pt.grad(net, None, net.down)
    accumulate = pt.jit(lambda x: ops.assign_add(sums, gradient(x)))
    accumulate(X[:2])
    accumulate(X[2:])
    pt.jit(lambda: (optimizer([sums]), ops.assign(sums, ops.zeros_like(sums))))()
    expect(net.down, DOWN - np.maximum(X @ UP, 0).sum(0)[:, None])
    expect(sums, np.zeros_like(DOWN))
