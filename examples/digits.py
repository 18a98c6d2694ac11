"""Trains a small convolutional network on 1,797 handwritten digits. It needs scikit-learn.

    python digits.py                           4 ranks, as threads
    partita launch -n 8 -- python digits.py    8 ranks, as processes

The data is E. Alpaydin and C. Kaynak's, from the UCI Machine Learning Repository.
"""

import numpy as np
import partita as pt
from partita import communication, nn
from sklearn.datasets import load_digits

processes = communication.get_group_size()
pt.set_auto_parallel_context(
    parallel_mode="auto_parallel", device_num=processes if processes > 1 else 4
)

digits = load_digits()
order = np.random.default_rng(0).permutation(len(digits.target))  # The same on every process.
images, labels = digits.images[order, None].astype(np.float32) / 16, digits.target[order]
TRAINED, BATCH, EPOCHS = 1440, 48, 12
batches = [(images[i : i + BATCH], labels[i : i + BATCH]) for i in range(0, TRAINED, BATCH)]

net = nn.SequentialCell(
    nn.Conv2d(1, 16, 3, has_bias=True),
    nn.ReLU(),
    nn.MaxPool2d(2, 2),
    nn.Flatten(),
    nn.Dense(16 * 4 * 4, 64, activation="relu"),
    nn.Dropout(p=0.1),
    nn.Dense(64, 10),
)
optimizer = nn.Adam(net.trainable_params(), nn.CosineDecayLR(0, 0.01, EPOCHS * len(batches)))
model = pt.Model(net, nn.CrossEntropyLoss(), optimizer)
model.train(EPOCHS, batches)

right = model.predict(images[TRAINED:]).asnumpy().argmax(1) == labels[TRAINED:]
if communication.get_rank() == 0:
    print(f"{right.mean():.1%} of {len(right)} held-out images are recognised.")
