"""Evaluates each line of calls.txt under whichever `mindspore` there is, and pickles the results,
and the signatures of the names that it is given."""

import functools
import inspect
import pickle
import shutil
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops
from mindspore.common import initializer as init
from mindspore.common.api import _cell_graph_executor

IS_PARTITA = ms.__name__ != "mindspore"


def rand(*shape, seed=0):
    return Tensor(np.random.default_rng([seed, *shape]).uniform(-0.9, 0.9, shape), ms.float32)


def ints(*values):
    return Tensor(values, ms.int32)


def plain(value):
    if isinstance(value, Tensor):
        return value.asnumpy()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, tuple | list) else value


def filled(net):
    for seed, weight in enumerate(net.trainable_params()):
        weight.set_data(rand(*weight.shape, seed=seed))
    return net


def mlp():
    return filled(nn.SequentialCell([nn.Dense(6, 5), nn.LayerNorm([5]), nn.Dense(5, 6)]))


def lossy():
    return nn.WithLossCell(mlp(), nn.MSELoss())


def steps(optimizer_for, wrap=nn.TrainOneStepCell, count=3):
    net = lossy()
    step = wrap(net, optimizer_for(net.trainable_params())).set_train()
    return [plain(step(x, y)) for _ in range(count)], net.trainable_params()


def written(operator, *args):
    weight = Parameter(rand(4, 6), "weight")
    operator(weight, *args)
    return weight


def spread(tensor):
    values = tensor.asnumpy().astype(np.float64)
    return tensor.shape, str(tensor.asnumpy().dtype), np.round([values.mean(), values.std()], 1) + 0


def with_scales(*scales):
    losses, weights = steps(nn.SGD, count=len(scales))
    return [
        (a, np.array(False), np.array(b, np.float32)) for a, b in zip(losses, scales, strict=True)
    ], weights


def updated(optimizer_for, count=1):
    """x, after steps whose gradient is y."""
    weight = Parameter(x, "weight")
    optimizer = optimizer_for([weight])
    for _ in range(count):
        optimizer((y,))
    return weight


def first_step_of_ftrl(start, rate, l1):
    root = np.sqrt(start + y.asnumpy() ** 2)
    linear = y.asnumpy() - (root - start**0.5) / rate * x.asnumpy()
    return np.where(abs(linear) > l1, (np.sign(linear) * l1 - linear) * rate / root, 0)


def steps_of_lamb(rate, decay, count):
    """With one gradient throughout, the corrected moments are it and its square."""
    weight, gradient = x.asnumpy(), y.asnumpy()
    for _ in range(count):
        step = gradient / (abs(gradient) + 1e-6) + decay * weight
        weight = weight - rate * np.linalg.norm(weight) / np.linalg.norm(step) * step
    return weight


def batches(size=2):
    columns = x.asnumpy(), np.int32([0, 5, 2, 2])
    if IS_PARTITA:
        return ms.dataset.NumpySlicesDataset(columns, ["data", "label"], shuffle=False).batch(size)
    # MindSpore's own fails under NumPy 2.
    rows = [(row, np.array(label)) for row, label in zip(*columns, strict=True)]
    return ms.dataset.GeneratorDataset(rows, ["data", "label"], shuffle=False).batch(size)


def fitted(scale=1.0, training=(), **settings):
    net, seen = mlp(), []

    class Notes(ms.train.Callback):
        def on_train_epoch_begin(self, run_context):
            seen.append(-run_context.original_args().cur_epoch_num)
            seen.append(run_context.original_args().epoch_num)

        def on_train_step_end(self, run_context):
            seen.append(run_context.original_args().cur_step_num)

    optimizer = nn.Momentum(net.trainable_params(), 0.01, 0.9, loss_scale=scale)
    model = ms.Model(net, nn.CrossEntropyLoss(), optimizer, {"accuracy", "loss"}, **settings)
    model.train(
        2, batches(), [Notes(), ms.train.LossMonitor(), ms.train.TimeMonitor()], **dict(training)
    )
    return seen, {k: round(float(v), 2) for k, v in model.eval(batches()).items()}


class Rows(nn.Metric):
    def clear(self):
        self.count = 0

    def update(self, loss, outputs, labels):
        self.count += len(self._convert_data(labels))

    def eval(self):
        return self.count


def evaluated(metrics, **settings):
    network = nn.WithEvalCell(mlp(), nn.CrossEntropyLoss())
    model = ms.Model(mlp(), metrics=metrics, eval_network=network, **settings)
    return {name: round(float(value), 3) for name, value in model.eval(batches()).items()}


class OwnStep(nn.TrainOneStepCell):
    def construct(self, *inputs):
        loss = self.network(*inputs)
        seed = ops.fill(loss.dtype, loss.shape, 2.0)
        gradients = self.grad_reducer(self.grad(self.network, self.weights)(*inputs, seed))
        return ops.depend(loss, self.optimizer(gradients))


def modes():
    net = mlp()
    model = ms.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params()), {"loss"})
    model.train(1, batches())
    after_training = net.training
    model.eval(batches())
    return after_training, net.training


def watched():
    """What a callback sees that evaluates after each step."""
    net, seen = mlp(), []
    model = ms.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params()), {"accuracy"})

    class Watches(ms.train.LossMonitor):
        def __enter__(self):
            seen.append("entered")
            return self

        def __exit__(self, *error):
            seen.append("left")

        def step_end(self, run_context):
            seen.append(net.training)
            model.eval(batches())

    class Hears(ms.train.Callback):
        def on_eval_end(self, run_context):
            seen.append(list(run_context.original_args().metrics))

    model.train(1, batches(), [Watches()])
    model.fit(1, batches(), batches(), callbacks=[Hears()])
    return seen


def stopped():
    """The number of steps until the accuracy has twice failed to rise."""
    net = mlp()
    optimizer = nn.SGD(net.trainable_params(), 1e-6)
    model = ms.Model(net, nn.CrossEntropyLoss(), optimizer, {"accuracy"})
    model.fit(9, batches(), batches(), callbacks=[ms.train.EarlyStopping("accuracy", patience=2)])
    return int(optimizer.global_step)


def saved_files():
    net = mlp()
    model = ms.Model(
        net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params()), {"a": ms.train.Accuracy()}
    )
    for _ in range(2):
        config = ms.train.CheckpointConfig(3, keep_checkpoint_max=2, append_info=[{"step_num": 5}])
        model.train(4, batches(), ms.train.ModelCheckpoint("net", "saved", config))
    files = sorted(file.name for file in Path("saved").glob("*.ckpt"))
    loaded = ms.train.serialization.load_checkpoint(f"saved/{files[-1]}")
    shutil.rmtree("saved")
    return files, loaded["0.weight"], int(loaded["step_num"]), float(model.eval(batches())["a"])


def with_changing_python():
    """PYNATIVE_MODE sees it."""
    factors, net = [1.0], lossy()

    def forward(data):
        return net(data, y) * factors[-1]

    function = ms.value_and_grad(forward, None, net.trainable_params())
    return [(function(x), factors.append(factors[-1] + 1)) for _ in range(2)]


class Counts(nn.Cell):
    def __init__(self):
        super().__init__()
        self.total = Parameter(ops.zeros((4, 6)), requires_grad=False)

    @ms.jit
    def construct(self, more):
        self.total += more
        return self.total * 1


def scaling():
    graph = ops.MultitypeFuncGraph("scale")
    graph.register("Number", "Tensor")(lambda factor, tensor: tensor * factor)
    return graph


def signature(name):
    named = functools.reduce(getattr, name.split("."), ms)
    if isinstance(named, ops.Primitive):  # A function of MindSpore's that is an operator's object.
        return None
    parameters = list(inspect.signature(named).parameters.values())
    if any(each.kind == each.VAR_POSITIONAL for each in parameters):
        return None
    simple = bool | int | float | str | tuple | None
    return [
        (each.name, each.default if isinstance(each.default, simple) else "...")
        for each in parameters
        if each.kind == each.POSITIONAL_OR_KEYWORD
    ]


def outcome(action, argument):
    try:
        return plain(action(argument))
    except Exception as error:
        return f"{type(error).__name__}: {error}"


x, y, image, cube = rand(4, 6), rand(4, 6, seed=1), rand(2, 4, 6, 5), rand(2, 4, 6)
boxes = Tensor([[0, 0, 4, 6], [2, 1, 9, 5], [7, 7, 8, 9]], ms.float32)
KNOWN = {"Parameter": Parameter, "init": init, "executor": _cell_graph_executor}

if __name__ == "__main__":
    lines = Path(__file__).with_name("calls.txt").read_text().splitlines()
    results = {}
    for line in (line for line in lines if line and not line.startswith("#")):
        ms.reset_auto_parallel_context()
        if IS_PARTITA:
            ms.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=3)
        call, _, reference = line.partition("  # ")
        text = call if IS_PARTITA else reference or call
        results[line] = outcome(lambda text: eval(text, globals() | KNOWN), text)
    signatures = {name: outcome(signature, name) for name in sys.argv[2:]}
    Path(sys.argv[1]).write_bytes(pickle.dumps((results, signatures)))
