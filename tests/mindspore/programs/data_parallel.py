"""What scripts for several devices do: each process has its own rows and first weights, and only
one prints and saves."""

import mindspore as ms
import numpy as np
from mindspore import nn
from mindspore.communication import get_group_size, get_rank, init

init()
rank, processes = get_rank(), get_group_size()
ms.set_auto_parallel_context(parallel_mode="data_parallel", parameter_broadcast=True)
rows = np.random.default_rng(0).normal(size=(4 * processes, 5)).astype("f")
first = np.full((2, 5), 0.1 * (rank + 1), "f")
net = nn.Dense(5, 2, ms.Tensor(first), has_bias=False)
optimizer = nn.SGD(net.trainable_params(), 0.5)
gradient = ms.value_and_grad(lambda x: (net(x) ** 2).mean(), None, optimizer.parameters)

own = rows[rank::processes]
loss, gradients = gradient(ms.Tensor(own))
optimizer(gradients)
results = rows @ np.full((5, 2), 0.1)
trained = 0.1 - 0.5 * results.T @ rows / len(rows)
if rank == 0:
    np.testing.assert_allclose(loss.asnumpy(), (results**2).mean(), 1e-5)
    ms.save_checkpoint(net, "alone.ckpt")
    np.testing.assert_allclose(ms.load_checkpoint("alone.ckpt")["weight"], trained, 1e-4)
for mode in ms.PYNATIVE_MODE, ms.GRAPH_MODE:
    ms.set_context(mode=mode)
    np.testing.assert_allclose(net(ms.Tensor(own)).asnumpy(), own @ trained.T, atol=1e-5)
ms.save_checkpoint(net, f"rank_{rank}/own.ckpt")
np.testing.assert_allclose(ms.load_checkpoint(f"rank_{rank}/own.ckpt")["weight"], trained, 1e-4)

labels = np.int32(np.arange(len(rows)) % 3 == 0)
batch = ms.Tensor(own), ms.Tensor(labels[rank::processes])
net.weight.set_data(np.eye(2, 5))
for model in (
    ms.Model(net, nn.CrossEntropyLoss(), metrics={"acc"}),
    ms.Model(net, None, None, {"acc"}, nn.WithEvalCell(net, nn.CrossEntropyLoss()), [0, 1, 2]),
):
    assert model.eval([batch]) == {"acc": np.mean(rows[:, :2].argmax(1) == labels)}
assert len(ms.jit(lambda x: ms.ops.concat([x, x]))(batch[0])) == 2 * len(rows)
