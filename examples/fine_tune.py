"""Fine-tunes an ONNX model: a digit classifier, exported from PyTorch, learns mirrored digits.
It needs torch and scikit-learn.

    python fine_tune.py                           4 ranks, as threads
    partita launch -n 8 -- python fine_tune.py    8 ranks, as processes

It writes digits.onnx and mirrored.safetensors into the current folder. The data is
E. Alpaydin and C. Kaynak's, from the UCI Machine Learning Repository.
"""

import numpy as np
import partita as pt
import torch
from partita import communication, nn
from sklearn.datasets import load_digits

digits = load_digits()
order = np.random.default_rng(0).permutation(len(digits.target))
images, labels = digits.images[order].astype(np.float32) / 16, digits.target[order]
mirrored = images[:, :, ::-1]
TRAINED, BATCH = 1440, 48


def export_pretrained(path: str) -> None:
    """Stands for the model that you have."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    layers = [torch.nn.Linear(64, 96), torch.nn.LayerNorm(96), torch.nn.GELU()]
    net = torch.nn.Sequential(torch.nn.Flatten(), *layers, torch.nn.Linear(96, 10))
    optimizer = torch.optim.Adam(net.parameters(), 0.01)
    x, y = torch.tensor(images[:TRAINED]), torch.tensor(labels[:TRAINED])
    for _ in range(100):
        optimizer.zero_grad()
        torch.autograd.backward(torch.nn.functional.cross_entropy(net(x), y))
        optimizer.step()
    torch.onnx.export(net.eval(), (x,), path, dynamic_shapes=[{0: "batch"}], verbose=False)


if communication.get_rank() == 0:
    export_pretrained("digits.onnx")

processes = communication.get_group_size()
pt.set_auto_parallel_context(  # In a job, this waits for all processes.
    parallel_mode="auto_parallel", device_num=processes if processes > 1 else 4
)
net = pt.load_onnx("digits.onnx")
model = pt.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), 0.01))


def accuracy() -> float:
    answers = model.predict(mirrored[TRAINED:]).asnumpy().argmax(1)
    return float(np.mean(answers == labels[TRAINED:]))


before = accuracy()
model.train(5, [(mirrored[i:][:BATCH], labels[i:][:BATCH]) for i in range(0, TRAINED, BATCH)])
after = accuracy()
pt.save_checkpoint(net, "mirrored.safetensors")

if communication.get_rank() == 0:
    print(f"Of held-out mirrored digits it recognised {before:.1%}, and now {after:.1%}.")
