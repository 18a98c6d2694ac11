"""What the tests of the Python package share."""

import numpy as np
import partita as pt
from arrays import distinct
from partita import nn, ops

X, UP, DOWN = distinct((6, 10)), distinct((10, 12), seed=1), distinct((12, 7), seed=2)
Y = np.maximum(X @ UP, 0) @ DOWN


def on_ranks(count, mode="semi_auto_parallel", **settings):
    pt.set_auto_parallel_context(parallel_mode=mode, device_num=count, **settings)


def expect(tensor, array):
    np.testing.assert_allclose(tensor.asnumpy(), array, 1e-5, 1e-5, strict=True)


def strategies(plan):
    return {op["name"]: op["in_strategy"] for op in plan.to_dict()["ops"]}


class Of(nn.Cell):
    """A function as a Cell that counts its traces."""

    def __init__(self, function):
        super().__init__()
        self.function, self.traces = function, 0

    def construct(self, *args, **kwargs):
        self.traces += 1
        return self.function(*args, **kwargs)


class Mlp(nn.Cell):
    def __init__(self, strategy=None):
        super().__init__()
        self.up, self.down = pt.Parameter(UP), pt.Parameter(DOWN)
        self.matmul = ops.MatMul().shard(strategy)
        self.traces = 0

    def construct(self, x):
        self.traces += 1
        return ops.relu(self.matmul(x, self.up)) @ self.down
