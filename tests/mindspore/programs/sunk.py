"""Trains with batches that the graph fetches itself, and checks that against passing them."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops
from mindspore.communication import get_group_size, get_rank, init

init()
ms.set_context(mode=ms.GRAPH_MODE)
ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", device_num=3)
random = np.random.default_rng(0)
columns = random.normal(size=(36, 5)).astype("f"), random.normal(size=(36, 2)).astype("f")


def batches(size=12):
    shards = {"num_shards": get_group_size(), "shard_id": get_rank()}
    rows = ms.dataset.NumpySlicesDataset(columns, shuffle=False, **shards)
    return rows.batch(size // get_group_size())


def new_step():
    ms.set_seed(1)
    net = nn.Dense(5, 2)
    return nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params()))


step = new_step()
passed = [float(step(*batch)) for _ in range(2) for batch in batches()]

for mode in ms.PYNATIVE_MODE, ms.GRAPH_MODE:
    ms.set_context(mode=mode)
    helper = ms.DatasetHelper(batches())
    step = ms.connect_network_with_dataset(new_step(), helper)
    step.compile()  # This takes no batch.
    fetched = [float(step(*nothing)) for _ in range(2) for nothing in helper]
    np.testing.assert_allclose(fetched, passed, 1e-5)

helper = ms.DatasetHelper(batches(24))
queue = helper.iter.dataset.__transfer_dataset__.queue_name
get_next = ops.GetNext(*helper.types_shapes(), 2, queue)
np.testing.assert_allclose(get_next()[1].asnumpy().sum(0), columns[1][:24].sum(0), 1e-5)
with pytest.raises(ValueError, match="drop_remainder"):
    get_next()

ms.save_checkpoint(step, "step.ckpt")
with pytest.raises(OSError, match=r"step\.ckpt"):
    ms.save_checkpoint(step, "step.ckpt/below.ckpt")
assert np.isfinite(ms.load_checkpoint("step.ckpt")["weight"].asnumpy()).all()
