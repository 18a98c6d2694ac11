"""BatchNorm, AdamW, and a Model's evaluation and callbacks."""

import numpy as np
import partita as pt
import pytest
import torch
from arrays import distinct
from networks import expect, on_ranks
from partita import nn, train

IMAGES, LABELS = distinct((7, 2, 5, 5)), np.array([0, 2, 1, 1, 0, 2, 2])
ROWS = np.random.default_rng(0).standard_normal((50, 6), np.float32)
BATCHES = [(rows, rows[:, :3].argmax(1)) for rows in np.split(ROWS, [20, 40])]


def twins():
    torch.manual_seed(0)
    layers = torch.nn
    theirs = layers.Sequential(
        *(
            layers.Conv2d(2, 4, 3, bias=False),
            layers.BatchNorm2d(4),
            layers.ReLU(),
            layers.Flatten(),
        ),
        *(
            layers.Linear(36, 5, bias=False),
            layers.BatchNorm1d(5, momentum=0.3),
            layers.Linear(5, 3),
        ),
    )
    ours = nn.SequentialCell(
        *(nn.Conv2d(2, 4, 3, pad_mode="valid"), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten()),
        *(nn.Dense(36, 5, has_bias=False), nn.BatchNorm1d(5, momentum=0.7), nn.Dense(5, 3)),
    )
    for weight, value in zip(ours.trainable_params(), theirs.parameters(), strict=True):
        weight.set_data(value.detach().numpy())
    return ours, theirs


@pytest.mark.parametrize(
    ("ranks", "mode", "stages"),
    [
        (1, "stand_alone", 1),
        (4, "data_parallel", 1),
        (8, "auto_parallel", 1),
        (4, "auto_parallel", 2),
    ],
)
def test_batch_norm_and_adamw_give_pytorchs_numbers(ranks, mode, stages):
    on_ranks(ranks, mode, pipeline_stages=stages)
    ours, theirs = twins()
    model = pt.Model(
        ours, nn.CrossEntropyLoss(), nn.AdamW(ours.trainable_params(), 0.02, weight_decay=0.5)
    )
    optimizer, losses = torch.optim.AdamW(theirs.parameters(), 0.02, weight_decay=0.5), []
    for _ in range(4):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(theirs(torch.tensor(IMAGES)), torch.tensor(LABELS))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    np.testing.assert_allclose(model.train(4, [(IMAGES, LABELS)]), losses, 1e-3)
    expected = theirs.eval()(torch.tensor(IMAGES)).detach().numpy()
    np.testing.assert_allclose(model.predict(IMAGES).asnumpy(), expected, atol=2e-3)


def test_batch_norm_refuses_micro_batches_and_bad_shapes():
    norm = nn.BatchNorm1d(6).set_train()
    with pytest.raises(ValueError, match="too small to have a variance"):
        norm(ROWS[:1])
    with pytest.raises(ValueError, match="takes 2 or 3 dimensions"):
        norm(IMAGES)
    on_ranks(2, "auto_parallel", micro_batches=2)
    with pytest.raises(pt.StrategyError, match="mixes the rows"):
        nn.SequentialCell(nn.Dense(6, 6), norm)(ROWS)


def classifier(rate=0.05, metrics=("accuracy",)):
    pt.set_seed(0)
    net = nn.SequentialCell(nn.Dense(6, 8), nn.Dropout(p=0.2), nn.Dense(8, 3))
    return pt.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), rate), metrics)


@pytest.mark.parametrize("ranks", [1, 3])
def test_evaluation_weighs_every_row_alike_and_drops_nothing(ranks):
    on_ranks(ranks, "auto_parallel")
    model = classifier(metrics={"best": train.Accuracy(), "two": train.Accuracy(2)})
    model.train(1, BATCHES)
    results, labels = model.eval(BATCHES), ROWS[:, :3].argmax(1)
    logits = model.predict(ROWS).asnumpy()
    loss = torch.nn.functional.cross_entropy(torch.tensor(logits), torch.tensor(labels)).item()
    shares = {
        "best": np.mean(logits.argmax(1) == labels),
        "two": np.mean(logits.argmin(1) != labels),
    }
    assert results == pytest.approx({"loss": loss, **shares}, 1e-5)


def test_a_whole_step_is_evaluated_without_training():
    net = nn.Dense(6, 1)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params()))
    errors = net(ROWS).asnumpy() - ROWS[:, :1]
    results = pt.Model(step, metrics={"mae", "mse"}).eval([(ROWS, ROWS[:, :1])] * 2)
    squared = np.mean(errors**2)
    assert results == pytest.approx({"loss": squared, "mse": squared, "mae": np.abs(errors).mean()})


def test_evaluating_in_between_leaves_training_as_it_is_and_plans_no_more():
    on_ranks(2, "auto_parallel")
    losses, model = classifier().train(4, BATCHES), classifier()
    history = model.fit(4, BATCHES, BATCHES, valid_frequency=2)
    assert [each["loss"] for each in history] == pytest.approx(losses)
    assert ["eval_accuracy" in each for each in history] == [False, True] * 2
    with pt.profile() as profile:
        model.fit(2, BATCHES, BATCHES)
    assert profile.plans_made == 0


def test_early_stopping_restores_the_best_weights_which_a_checkpoint_has_too(tmp_path):
    on_ranks(3, "auto_parallel")
    model, contrary = classifier(), [(rows, rows[:, :3].argmin(1)) for rows, _ in BATCHES]
    stopping = train.EarlyStopping(patience=2, restore_best_weights=True)
    best = train.ModelCheckpoint(tmp_path / "best", monitor="eval_loss")
    history = model.fit(50, BATCHES, contrary, callbacks=[stopping, best])
    assert len(history) == 3 and model.eval(contrary)["loss"] == pytest.approx(
        history[0]["eval_loss"]
    )
    saved = pt.load_checkpoint(tmp_path / "best")
    assert (int(saved["epoch"]), int(saved["step"])) == (1, 3)
    expect(saved["0.weight"], model.network[0].weight.asnumpy())


def test_a_callback_stops_within_an_epoch_and_training_resumes_from_a_step(tmp_path):
    class Enough(train.Callback):
        def on_train_step_end(self, progress):
            if progress.step == 7:
                progress.request_stop()

    losses = classifier().train(
        9, BATCHES, [train.ModelCheckpoint(tmp_path / "at{step}", steps=3), Enough()]
    )
    assert len(losses) == 3 and sorted(path.name for path in tmp_path.iterdir()) == ["at3", "at6"]
    resumed = classifier()
    pt.load_checkpoint(tmp_path / "at3", resumed.train_network)
    assert resumed.train(1, BATCHES) == pytest.approx(losses[1:2])


def test_what_cannot_be_measured_is_named():
    with pytest.raises(ValueError, match="metrics are some of"):
        classifier(metrics={"f2"})
    with pytest.raises(ValueError, match=r"'eval_loss' is not among the results \['loss'\]"):
        classifier().train(1, BATCHES, train.EarlyStopping())
    with pytest.raises(ValueError, match="no batches"):
        classifier().eval([])
