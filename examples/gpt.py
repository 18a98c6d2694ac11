"""A small GPT, and a few steps of training it to continue sequences that count.

python examples/gpt.py                          # 4 ranks, as threads
partita launch -n 8 -- python examples/gpt.py   # 8 ranks, as processes
"""

import numpy as np
import partita as pt
from partita import communication, nn, ops


class Block(nn.Cell):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = (nn.LayerNorm([width], epsilon=1e-5) for _ in range(2))
        self.query, self.key, self.value, self.out = (nn.Dense(width, width) for _ in range(4))
        self.up, self.down = nn.Dense(width, 4 * width), nn.Dense(4 * width, width)
        self.dropout = nn.Dropout(p=dropout)

    def construct(self, x: pt.Tensor) -> pt.Tensor:
        batch, length, _ = x.shape
        normed = self.norm1(x)
        q, k, v = (
            dense(normed).reshape(batch, length, self.heads, -1).transpose(0, 2, 1, 3)
            for dense in (self.query, self.key, self.value)
        )
        mixed = ops.attention(q, k, v, is_causal=True).transpose(0, 2, 1, 3).reshape(x.shape)
        x = x + self.dropout(self.out(mixed))
        y: pt.Tensor = x + self.dropout(self.down(ops.gelu(self.up(self.norm2(x)))))
        return y


class Gpt(nn.Cell):
    """Takes tokens and those that follow them, and returns the loss."""

    def __init__(
        self, words: int, length: int, width: int, heads: int, layers: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.words = nn.Embedding(words, width)
        self.places = nn.Embedding(length, width)
        self.blocks = nn.CellList([Block(width, heads, dropout) for _ in range(layers)])
        self.norm = nn.LayerNorm([width], epsilon=1e-5)
        self.head = ops.MatMul(transpose_b=True)
        self.loss = nn.CrossEntropyLoss()

    def construct(self, tokens: pt.Tensor, following: pt.Tensor) -> pt.Tensor:
        x = self.words(tokens) + self.places(ops.arange(tokens.shape[1]))
        for block in self.blocks:
            x = block(x)
        logits = self.head(self.norm(x).reshape(tokens.size, -1), self.words.embedding_table)
        loss: pt.Tensor = self.loss(logits, following.flatten())
        return loss


if __name__ == "__main__":
    processes = communication.get_group_size()
    pt.set_auto_parallel_context(
        parallel_mode="auto_parallel", device_num=processes if processes > 1 else 4
    )
    net = Gpt(words=64, length=16, width=64, heads=4, layers=2, dropout=0.1)
    optimizer = nn.Adam(net.trainable_params(), nn.CosineDecayLR(1e-4, 3e-3, decay_steps=150))
    starts = np.random.default_rng(0).integers(0, 64, (50, 8, 1))
    batches = [(text[:, :-1], text[:, 1:]) for text in (starts + np.arange(17)) % 64]
    losses = pt.Model(nn.TrainOneStepCell(net, optimizer, clip_norm=1.0)).train(3, batches)
    if communication.get_rank() == 0:
        print(f"The loss fell from {losses[0]:.2f} to {losses[-1]:.2f}.")
