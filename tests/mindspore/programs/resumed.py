"""With each optimizer: "save" trains two steps and saves them in a folder, and "load" resumes
from there. Both write the losses of the steps that follow."""

import json
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import nn

OPTIMIZERS = {
    "SGD": {"momentum": 0.9, "dampening": 0.5},
    "Momentum": {"momentum": 0.9},
    "Adam": {},
    "LazyAdam": {},
    "AdamWeightDecay": {},
    "FTRL": {},
}
x = ms.Tensor(np.random.default_rng(0).normal(size=(5, 3)), ms.float32)
action, folder, losses = sys.argv[1], Path(sys.argv[2]), {}
folder.mkdir(exist_ok=True)
for name, settings in OPTIMIZERS.items():
    net = nn.Dense(3, 3)
    optimizer = getattr(nn, name)(net.trainable_params(), learning_rate=0.1, **settings)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer)
    if action == "save":
        step(x, x), step(x, x)
        ms.save_checkpoint(step, f"{folder}/{name}.ckpt")
    else:
        ms.load_checkpoint(f"{folder}/{name}.ckpt", step)
    losses[name] = [float(step(x, x)) for _ in range(3)]
(folder / f"{action}.json").write_text(json.dumps(losses))
