"""The small GPT of the tests, and the ways in which it is cut."""

import functools

import numpy as np
import partita as pt
from benchmarks.training.ours import network, with_adam
from benchmarks.training.tasks import BY_INPUTS, BY_OUTPUTS, LEARNING_RATE, SMALL_GPT

STEPS = 50
WAYS = ("data", "tensor", "repeated", "automatic")


def pin(net, rows, columns):
    for block in net.blocks:
        for name in BY_OUTPUTS:
            getattr(block, name).matmul.shard(((rows, 1), (columns, 1)))
            getattr(block, name).bias_add.shard(((rows, columns), (columns,)))
        for name in BY_INPUTS:
            getattr(block, name).matmul.shard(((rows, columns), (1, columns)))
    net.words.gather.shard(((columns, 1), (rows, 1)))
    net.head.shard(((rows, 1), (columns, 1)))


def step_of(way, ranks, dropout=0.0, **settings):
    mode = {"data": "data_parallel", "automatic": "auto_parallel"}.get(way, "semi_auto_parallel")
    pt.set_auto_parallel_context(parallel_mode=mode, device_num=ranks, **settings)
    net = network(SMALL_GPT, dropout)
    if way == "tensor":
        pin(net, 1, ranks)
    elif way == "repeated":
        pin(net, *{8: (2, 2), 16: (2, 4)}.get(ranks, (1, 1)))
    return with_adam(net)


def losses(step, first=0, end=STEPS):
    return np.array([float(step(*SMALL_GPT.batch(i))) for i in range(first, end)])


@functools.cache
def pytorch_losses():
    import torch
    from benchmarks.training.torch_networks import network

    net = network(SMALL_GPT)
    optimizer = torch.optim.Adam(net.parameters(), LEARNING_RATE)
    curve = []
    for i in range(STEPS):
        optimizer.zero_grad()
        loss = net(*map(torch.from_numpy, SMALL_GPT.batch(i)))
        loss.backward()
        optimizer.step()
        curve.append(loss.item())
    return np.array(curve)
