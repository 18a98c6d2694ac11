"""Generates text with GPT-2, whose weights and key-value cache are cut over the ranks.

    python examples/generate.py "The best way to learn is"
    partita launch -n 4 -- python examples/generate.py "The best way to learn is"

The cache has a fixed capacity, and the position at which a step writes is a tensor. So one plan
serves every token, and the cache never leaves its shards. It needs the package transformers, for
the download and the tokenizer.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import partita as pt
from partita import communication, nn, ops
from partita.common.initializer import Zero

Cache = tuple[pt.Tensor, pt.Tensor]  # Keys and values: [1, heads, capacity, head size].


class Weights(nn.Cell):
    """One layer's weight and bias. Each rank reads its part of them from the file."""

    def __init__(self, file: Path, name: str) -> None:
        super().__init__()
        self.weight = pt.Parameter(pt.load(file, f"{name}.weight"))
        self.bias = pt.Parameter(pt.load(file, f"{name}.bias"))


class Dense(Weights):
    def construct(self, x: pt.Tensor) -> pt.Tensor:
        return x @ self.weight + self.bias


class Norm(Weights):
    def construct(self, x: pt.Tensor) -> pt.Tensor:
        return ops.layer_norm(x, self.weight, self.bias)


class Block(nn.Cell):
    def __init__(self, file: Path, name: str, ranks: int) -> None:
        super().__init__()
        self.norms = [Norm(file, f"{name}.ln_{n}") for n in (1, 2)]
        self.qkv, self.out = Dense(file, f"{name}.attn.c_attn"), Dense(file, f"{name}.attn.c_proj")
        self.up, self.down = Dense(file, f"{name}.mlp.c_fc"), Dense(file, f"{name}.mlp.c_proj")
        by_heads = (1, ranks, 1, 1)
        self.write = ops.TensorScatter().shard((by_heads, by_heads, (1,)))

    def construct(self, x: pt.Tensor, position: pt.Tensor, cache: Cache) -> tuple[pt.Tensor, Cache]:
        _, heads, capacity, _ = cache[0].shape
        parts = ops.split(self.qkv(self.norms[0](x)), x.shape[1], axis=1)
        query, key, value = (part.reshape(1, heads, 1, -1) for part in parts)
        keys, values = self.write(cache[0], key, position), self.write(cache[1], value, position)
        attended = ops.attention(query, keys, values, ops.arange(capacity) <= position)
        x = x + self.out(attended.reshape(1, -1))
        return x + self.down(ops.gelu(self.up(self.norms[1](x)), "tanh")), (keys, values)


class Gpt2(nn.Cell):
    def __init__(self, file: Path, layers: int, ranks: int) -> None:
        super().__init__()
        self.words = pt.Parameter(pt.load(file, "wte.weight"))
        self.places = pt.Parameter(pt.load(file, "wpe.weight"))
        self.blocks = [Block(file, f"h.{n}", ranks) for n in range(layers)]
        self.norm = Norm(file, "ln_f")

    def construct(
        self, token: pt.Tensor, position: pt.Tensor, caches: list[Cache]
    ) -> tuple[pt.Tensor, list[Cache]]:
        """The likeliest next token, and the caches with this one in them."""
        x = self.words[token] + self.places[position]
        written = []
        for block, cache in zip(self.blocks, caches, strict=True):
            x, cache = block(x, position, cache)
            written.append(cache)
        return ops.argmax(ops.matmul(self.norm(x), self.words, transpose_b=True)), written


def generate(folder: Path, prompt: list[int], count: int, ranks: int) -> list[int]:
    """The prompt, and `count` more tokens."""
    config = json.loads((folder / "config.json").read_text())
    heads, layers = config["n_head"], config["n_layer"]
    pt.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=ranks)
    model = Gpt2(folder / "model.safetensors", layers, ranks)
    shape = (1, heads, len(prompt) + count, config["n_embd"] // heads)
    empty = ops.Identity().shard(((1, ranks, 1, 1),))(pt.Tensor(shape=shape, init=Zero()))
    caches, tokens = [(empty, empty)] * layers, list(prompt)
    for position in range(len(prompt) + count - 1):
        likeliest, caches = model(np.array([tokens[position]]), np.array([position]), caches)
        if position + 1 == len(tokens):
            tokens.append(int(likeliest))
    return tokens


def main() -> None:
    from huggingface_hub import snapshot_download
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description="Generates text with GPT-2.")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=24)
    parser.add_argument("--model", default="openai-community/gpt2")
    arguments = parser.parse_args()
    files = ["config.json", "model.safetensors", "tokenizer.json"]
    folder = Path(snapshot_download(arguments.model, allow_patterns=files))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    processes = communication.get_group_size()
    prompt = tokenizer.encode(arguments.prompt).ids
    tokens = generate(folder, prompt, arguments.tokens, processes if processes > 1 else 4)
    if communication.get_rank() == 0:
        print(tokenizer.decode(tokens, skip_special_tokens=False))


if __name__ == "__main__":
    main()
