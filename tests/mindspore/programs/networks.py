"""Three networks, trained in the styles of MindSpore's versions 1 and 2. The arguments are a file
for the losses, and then any parallel modes, each with its stages, as in auto_parallel:2."""

import json
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import ParameterTuple, Tensor, context, nn, ops
from mindspore.nn.optim.momentum import Momentum
from mindspore.ops import composite as C
from mindspore.ops import functional as F
from mindspore.ops import operations as P


class Residual(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(width, width, 3), nn.BatchNorm2d(width)
        self.conv.conv2d.shard(((2, 1, 1, 1), (2, 1, 1, 1)))
        self.add, self.relu = P.Add(), nn.ReLU()

    def construct(self, x):
        return self.relu(self.add(x, self.norm(self.conv(x))))


class ResNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first = nn.SequentialCell([nn.Conv2d(3, 4, 3), nn.MaxPool2d(2, 2), Residual(4)])
        self.last = nn.SequentialCell(
            [Residual(4), nn.AvgPool2d(2, 2), nn.Flatten(), nn.Dense(16, 5)]
        )

    def construct(self, images):
        return self.last(self.first(images))


class Attention(nn.Cell):
    def __init__(self):
        super().__init__()
        self.norm, self.mix, self.out = nn.LayerNorm([16]), nn.Dense(16, 48), nn.Dense(16, 16)
        self.scores = P.BatchMatMul(transpose_b=True).shard(((2, 2, 1, 1), (2, 2, 1, 1)))
        self.split, self.softmax, self.gelu = P.Split(-1, 3), nn.Softmax(), P.GeLU()

    def heads(self, x):
        return x.view(-1, 6, 2, 8).swapaxes(1, 2)

    def construct(self, x):
        q, k, v = self.split(self.mix(self.norm(x)))
        y = ops.matmul(
            self.softmax(self.scores(self.heads(q), self.heads(k)) * 0.35), self.heads(v)
        )
        return x + self.gelu(self.out(F.reshape(y.transpose(0, 2, 1, 3), F.shape(x))))


class Transformer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first = nn.SequentialCell([nn.Embedding(40, 16), Attention()])
        self.last, self.head = Attention(), nn.Dense(16, 5)

    def construct(self, tokens):
        return self.head(self.last(self.first(tokens)).mean(1))


class Recommender(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first = nn.EmbeddingLookup(
            40, 8, slice_mode=nn.EmbeddingLookup.TABLE_ROW_SLICE, target="DEVICE", sparse=False
        )
        self.last = nn.SequentialCell([nn.Flatten(), nn.Dense(48, 12), nn.PReLU(), nn.Dense(12, 5)])

    def construct(self, items):
        return self.last(self.first(items))


halve = C.MultitypeFuncGraph("halve")


@halve.register("Number", "Tensor")
def _scaled(factor, gradient):
    return gradient * factor


class Step(nn.Cell):
    def __init__(self, network):
        super().__init__(auto_prefix=False)
        self.network, self.weights = network, ParameterTuple(network.trainable_params())
        self.optimizer = Momentum(self.weights, 0.02, 0.9)
        self.grad, self.map = C.GradOperation(get_by_list=True, sens_param=True), C.HyperMap()

    def construct(self, data, label):
        loss = self.network(data, label)
        sens = P.Fill()(P.DType()(loss), P.Shape()(loss), 2.0)
        gradients = self.grad(self.network, self.weights)(data, label, sens)
        return F.depend(loss, self.optimizer(self.map(F.partial(halve, 0.5), gradients)))


def version_1(net):
    context.set_context(mode=context.GRAPH_MODE)
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    return Step(nn.PipelineCell(nn.WithLossCell(net, loss), 2)).set_train()


def version_2(net):
    ms.set_context(mode=ms.PYNATIVE_MODE)
    loss, optimizer = (
        nn.CrossEntropyLoss(),
        nn.Adam(net.set_train().trainable_params(), 0.01, eps=1e-3),
    )

    def forward(data, label):
        return loss(net(data), label)

    gradient = ms.value_and_grad(forward, None, optimizer.parameters)

    @ms.jit
    def step(data, label):
        value, gradients = gradient(data, label)
        optimizer(gradients)
        return value

    return step


def losses(kind, style, staged):
    random, net = np.random.default_rng(0), kind()
    for weight in net.trainable_params():
        weight.set_data(Tensor(random.normal(0, 0.3, weight.shape), ms.float32))
    if staged:
        net.first.pipeline_stage, net.last.pipeline_stage = 0, 1
    images = random.normal(size=(8, 3, 8, 8)).astype(np.float32)
    data = images if kind is ResNet else random.integers(0, 40, (8, 6), np.int32)
    step, labels = style(net), Tensor(random.integers(0, 5, 8, np.int32))
    return [float(step(Tensor(data), labels)) for _ in range(3)]


results = {}
for setting in sys.argv[2:] or [""]:
    mode, _, stages = setting.partition(":")
    if mode:
        ms.set_auto_parallel_context(
            parallel_mode=mode, device_num=8, full_batch=True, pipeline_stages=int(stages)
        )
    for kind in ResNet, Transformer, Recommender:
        for style in version_1, version_2:
            curve = losses(kind, style, stages == "2")
            results.setdefault(f"{kind.__name__}-{style.__name__}", []).append(curve)
Path(sys.argv[1]).write_text(json.dumps(results))
