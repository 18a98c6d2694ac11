"""The architectures. Each is one layer, from the tokens' vectors [tokens, width] to new ones."""

from collections.abc import Callable

from partita import ops
from partita._tensor import Tensor
from partita.llm._layers import Layer, Weights


def _feed_forward(x: Tensor, layer: Layer) -> Tensor:
    """SwiGLU (Shazeer, 2020)."""
    return layer.linear(
        "ffn_down", ops.silu(layer.linear("ffn_gate", x)) * layer.linear("ffn_up", x)
    )


def _mixture(x: Tensor, layer: Layer) -> Tensor:
    """Each token goes through the few experts that a router prefers (Jiang and others, 2024)."""
    shares, chosen = ops.topk(
        ops.softmax(layer.linear("ffn_gate_inp", x)), layer.model.chosen_experts
    )
    if layer.model.rescales_shares:
        shares = shares / shares.sum(-1, keepdims=True)
    x = ops.expand_dims(x, 1)
    gate, up = (layer.experts(name, x, chosen) for name in ("ffn_gate_exps", "ffn_up_exps"))
    y = layer.experts("ffn_down_exps", ops.silu(gate) * up, chosen)
    return (y * ops.expand_dims(shares, 2)).sum(1)


def _attention_and_then_feed_forward(
    x: Tensor, layer: Layer, q: Tensor, k: Tensor, v: Tensor
) -> Tensor:
    attended = layer.attend(layer.rotate(q), layer.rotate(k), v)
    x = layer.still_wanted(x) + layer.linear("attn_output", layer.still_wanted(attended))
    block = _mixture if layer.has("ffn_gate_inp.weight") else _feed_forward
    return x + block(layer.norm("ffn_norm", x), layer)


def llama(x: Tensor, layer: Layer) -> Tensor:
    """Touvron and others, 2023. Qwen2 adds biases to q, k and v, and Mixtral experts."""
    normed = layer.norm("attn_norm", x)
    q, k, v = (layer.heads(name, normed) for name in ("attn_q", "attn_k", "attn_v"))
    return _attention_and_then_feed_forward(x, layer, q, k, v)


def qwen3(x: Tensor, layer: Layer) -> Tensor:
    """Yang and others, 2025. It normalises each head of the queries and the keys."""
    normed = layer.norm("attn_norm", x)
    q, k, v = (layer.heads(name, normed) for name in ("attn_q", "attn_k", "attn_v"))
    q, k = layer.norm("attn_q_norm", q), layer.norm("attn_k_norm", k)
    return _attention_and_then_feed_forward(x, layer, q, k, v)


ARCHITECTURES: dict[str, Callable[[Tensor, Layer], Tensor]] = {
    "llama": llama,
    "qwen2": llama,
    "qwen3": qwen3,
    "qwen3moe": qwen3,
}


def logits_of(weights: Weights, layers: list[Layer], tokens: Tensor) -> Tensor:
    """What follows each of the tokens whose logits are wanted."""
    x = weights.embed("token_embd", tokens)
    for layer in layers:
        with layer.scope():
            x = ARCHITECTURES[weights.model.architecture](x, layer)
    x = weights.norm("output_norm", x)
    return weights.linear("output" if weights.has("output.weight") else "token_embd", x)
