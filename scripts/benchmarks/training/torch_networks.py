"""The tasks' networks in PyTorch, each of which returns its loss."""

import torch
from torch import nn
from torch.nn import functional

from benchmarks.training.tasks import GptTask, StackTask, Task


class _Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.head_width = width // heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normed = self.norm1(x)
        q, k, v = (
            dense(normed).unflatten(2, (-1, self.head_width)).transpose(1, 2)
            for dense in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        y: torch.Tensor = x + self.down(functional.gelu(self.up(self.norm2(x))))
        return y


class _Gpt(nn.Module):
    def __init__(self, task: GptTask) -> None:
        super().__init__()
        self.words = nn.Embedding(task.words, task.width)
        self.places = nn.Embedding(task.length, task.width)
        self.blocks = nn.ModuleList(_Block(task.width, task.heads) for _ in range(task.layers))
        self.norm = nn.LayerNorm(task.width)

    def forward(self, tokens: torch.Tensor, following: torch.Tensor) -> torch.Tensor:
        x = self.words(tokens) + self.places.weight
        for block in self.blocks:
            x = block(x)
        logits = functional.linear(self.norm(x), self.words.weight)
        return functional.cross_entropy(logits.flatten(0, 1), following.flatten())


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(width, 4 * width, False), nn.Linear(4 * width, width, False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        change: torch.Tensor = self.down(self.up(x).relu())
        return x + change


class _Stack(nn.Module):
    def __init__(self, task: StackTask) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(_Residual(task.width) for _ in range(task.layers)))

    def forward(self, x: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        return functional.mse_loss(self.blocks(x), target)


def network(task: Task) -> _Gpt | _Stack:
    net = _Gpt(task) if isinstance(task, GptTask) else _Stack(task)
    words = {"embedding_table": "weight", "gamma": "weight", "beta": "bias"}
    weights = {}
    for name, array in task.weights().items():
        path, _, last = name.rpartition(".")
        weights[f"{path}.{words.get(last, last)}"] = torch.from_numpy(array)
    net.load_state_dict(weights)
    return net
