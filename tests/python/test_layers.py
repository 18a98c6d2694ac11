"""Layers and losses against PyTorch's, with their gradients."""

import numpy as np
import partita as pt
import pytest
import torch
from arrays import distinct
from networks import on_ranks
from partita import nn
from partita.common.initializer import HeUniform, XavierNormal, initializer
from torch.nn import functional as f

IMAGES, ROWS, IDS = distinct((3, 4, 7, 6)), distinct((5, 2, 6)), np.array([[0, 2, 2], [4, 1, 2]])
LAYERS = {
    "Dense": (lambda: nn.Dense(6, 4, activation="tanh"), ROWS, lambda *a: f.linear(*a).tanh()),
    "vector": (lambda: nn.Dense(6, 4, has_bias=False), ROWS[0, 0], f.linear),
    "Embedding": (lambda: nn.Embedding(5, 3), IDS, f.embedding),
    "padding": (lambda: nn.Embedding(5, 3, padding_idx=2), IDS, lambda i, w: f.embedding(i, w, 2)),
    "LayerNorm": (
        lambda: nn.LayerNorm((2, 6), 1, 1, "uniform", "normal"),
        ROWS,
        lambda x, *a: f.layer_norm(x, (2, 6), *a, eps=1e-7),
    ),
    "Conv2d": (lambda: nn.Conv2d(4, 5, 3), IMAGES, lambda x, w: f.conv2d(x, w, padding="same")),
    "strided": (
        lambda: nn.Conv2d(4, 6, (3, 2), 2, "pad", 1, group=2, has_bias=True),
        IMAGES,
        lambda x, w, b: f.conv2d(x, w, b, 2, 1, groups=2),
    ),
    "SequentialCell": (
        lambda: nn.SequentialCell(
            [nn.MaxPool2d(3, 2), nn.Flatten(), nn.Dense(24, 2), nn.GELU(), nn.Sigmoid(), nn.ReLU()]
        ),
        IMAGES,
        lambda x, *a: (
            f.gelu(f.linear(f.max_pool2d(x, 3, 2).flatten(1), *a), approximate="tanh")
            .sigmoid()
            .relu()
        ),
    ),
}


def compare(cell, theirs, *arrays):
    weights = cell.trainable_params()
    tensors = [torch.tensor(x) for x in [*arrays, *(w.asnumpy() for w in weights)]]
    floats = [x.requires_grad_() for x in tensors if x.is_floating_point()]
    expected = theirs(*tensors)
    mix = np.asarray(distinct(expected.shape) + 1, np.float32)
    gradients = torch.autograd.grad(expected, floats, torch.tensor(mix))

    def loss(*args):
        y = cell(*args)
        return y * mix, y

    places = [i for i, x in enumerate(arrays) if x.dtype.kind == "f"] or None
    (_, y), found = pt.value_and_grad(loss, places, weights, has_aux=True)(*arrays)
    if places:
        found = (*found[0], *found[1]) if len(places) > 1 else (found[0], *found[1])
    for ours, reference in zip([y, *found], [expected.detach(), *gradients], strict=True):
        np.testing.assert_allclose(ours.asnumpy(), reference.numpy(), 1e-4, 1e-4, strict=True)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("mode", ["stand_alone", "data_parallel", "auto_parallel"])
def test_a_layer_is_pytorchs(name, mode):
    on_ranks(4, mode)
    make, x, theirs = LAYERS[name]
    compare(make(), theirs, x)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_the_losses_are_pytorchs(reduction):
    on_ranks(4, "data_parallel")
    logits, labels = distinct((6, 5)), np.array([1, 4, -100, 0, 4, 2])
    odds, weight = (
        torch.tensor(distinct((6, 5), seed=1)).softmax(1).numpy(),
        np.float32([1, 2, 3, 4, 5]),
    )
    for target in (labels, odds):
        for w, smoothing in [(None, 0.0), (weight, 0.0), (None, 0.1), (weight, 0.2)]:
            theirs = torch.nn.CrossEntropyLoss(
                w if w is None else torch.tensor(w), reduction=reduction, label_smoothing=smoothing
            )
            compare(nn.CrossEntropyLoss(w, -100, reduction, smoothing), theirs, logits, target)
    theirs = torch.nn.CrossEntropyLoss(reduction=reduction)
    compare(nn.SoftmaxCrossEntropyWithLogits(True, reduction), theirs, logits, abs(labels) % 5)
    compare(nn.SoftmaxCrossEntropyWithLogits(False, reduction), theirs, logits, odds)
    compare(nn.MSELoss(reduction), torch.nn.MSELoss(reduction=reduction), logits, odds)


def test_parameters_are_named_by_their_paths_whatever_wraps_them():
    net = nn.Cell()
    net.layers = nn.CellList([nn.Dense(2, 2, has_bias=False)])
    net.layers.append(nn.SequentialCell({"norm": nn.LayerNorm([2])}))
    names = ["layers.0.weight", "layers.1.norm.gamma", "layers.1.norm.beta"]
    net.gradient = pt.grad(net.layers[0], None, net.trainable_params())
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.Adam(net.trainable_params()))
    assert [p.name for p in step.trainable_params()] == names
    assert [m.name for m in step.optimizer.moment1] == [f"moment1.{name}" for name in names]


def test_initializers_have_their_spread():
    assert initializer(HeUniform(), (300, 20, 5)).asnumpy().std() == pytest.approx(0.1414, 0.02)
    assert initializer(XavierNormal(2), (300, 500)).asnumpy().std() == pytest.approx(0.1, 0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Dense(3, 2)(ROWS), r"rows of 3, not the shape \(5, 2, 6\)"),
        (lambda: nn.Dense(3, 2, np.ones((3, 2))), r"shape \(2, 3\), not \(3, 2\)"),
        (lambda: nn.Dropout(p=1), "from 0 to below 1"),
        (lambda: nn.MSELoss("average"), "reduction is"),
        (lambda: nn.CrossEntropyLoss()(ROWS[:, 0], ROWS[0, 0]), "the logits' shape"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
