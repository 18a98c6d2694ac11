"""A model in a Hugging Face folder: config.json, and weights in safetensors files."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from partita import _core
from partita.llm._files import rotary
from partita.llm._files.converted import converted
from partita.llm._files.description import Description
from partita.llm._files.fields import Fields

_ARCHITECTURES = {
    "llama": "llama",
    "mistral": "llama",
    "mixtral": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "qwen3_moe": "qwen3moe",
}
# The names of modules, and what GGUF calls them. Each # stands for a number.
_MODULES = {
    "embed_tokens": "token_embd",
    "norm": "output_norm",
    "lm_head": "output",
    "layers.#.input_layernorm": "attn_norm",
    "layers.#.self_attn.q_proj": "attn_q",
    "layers.#.self_attn.k_proj": "attn_k",
    "layers.#.self_attn.v_proj": "attn_v",
    "layers.#.self_attn.o_proj": "attn_output",
    "layers.#.self_attn.q_norm": "attn_q_norm",
    "layers.#.self_attn.k_norm": "attn_k_norm",
    "layers.#.post_attention_layernorm": "ffn_norm",
    "layers.#.mlp.gate_proj": "ffn_gate",
    "layers.#.mlp.up_proj": "ffn_up",
    "layers.#.mlp.down_proj": "ffn_down",
    "layers.#.mlp.gate": "ffn_gate_inp",
    "layers.#.mlp.experts.#.gate_proj": "ffn_gate_exps",
    "layers.#.mlp.experts.#.up_proj": "ffn_up_exps",
    "layers.#.mlp.experts.#.down_proj": "ffn_down_exps",
    "layers.#.block_sparse_moe.gate": "ffn_gate_inp",
    "layers.#.block_sparse_moe.experts.#.w1": "ffn_gate_exps",
    "layers.#.block_sparse_moe.experts.#.w3": "ffn_up_exps",
    "layers.#.block_sparse_moe.experts.#.w2": "ffn_down_exps",
}
_NUMBER = re.compile(r"(?<=\.)\d+(?=\.)")


def module_in_folder(name: str) -> str:
    """From "blk.3.attn_q" to "model.layers.3.self_attn.q_proj"."""
    _, layer, kind = name.split(".")
    module = next(module for module, in_gguf in _MODULES.items() if in_gguf == kind)
    return f"model.{module.replace('#', layer)}"


def weight_files(folder: Path) -> list[Path]:
    index = Fields.of_json(folder / "model.safetensors.index.json", optional=True)
    names = sorted(set(map(str, index.mapping("weight_map").values()))) or ["model.safetensors"]
    for name in names:
        if Path(name).name != name or not _core.path_exists(str(folder / name)):
            raise ValueError(f"{folder} has no {name!r}; Partita reads weights only as safetensors")
    return [folder / name for name in names]


def _weights(folder: Path) -> dict[str, list[_core.Stored]]:
    """Each weight's tensors by its name in GGUF. Experts have one each, and all others just one."""
    found: dict[str, dict[int, _core.Stored]] = defaultdict(dict)
    for file in weight_files(folder):
        for name, stored in _core.list_safetensors(str(file)).items():
            if name.endswith("rotary_emb.inv_freq"):  # Old files hold what follows from the config.
                continue
            module, _, kind = _NUMBER.sub("#", name).removeprefix("model.").rpartition(".")
            if module not in _MODULES or "float" not in stored.type.dtype:
                raise ValueError(f"{file}: Partita does not know {stored.type.dtype} {name!r:.100}")
            layer, expert, *_ = *map(int, _NUMBER.findall(name)), 0, 0
            prefix = f"blk.{layer}." if "#" in module else ""
            found[f"{prefix}{_MODULES[module]}.{kind}"][expert] = stored
    for name, parts in found.items():
        types = {(part.type.dtype, part.type.shape) for part in parts.values()}
        if max(parts) >= len(parts) or len(types) > 1:
            raise ValueError(f"{folder}: some experts of {name} are missing, or unlike the others")
    return {name: [parts[i] for i in range(len(parts))] for name, parts in found.items()}


def _rotary(config: Fields, head_size: int) -> rotary.Rotary:
    given = config.mapping("rope_parameters") or config.mapping("rope_scaling")
    rope = Fields(config.origin, lambda key: given.get(key, config.get(key)))
    size = int(head_size * rope.number("partial_rotary_factor", 1))
    plain = rotary.Rotary(size, rope.number("rope_theta", 1e4), interleaved=False)
    kinds = "default", "dynamic", "linear", "llama3", "yarn"
    kind = rope.choice("rope_type" if "rope_type" in given else "type", kinds, "default")
    if kind in ("default", "dynamic"):  # The second differs only beyond the trained context.
        return plain
    factor = rope.number("factor")
    if kind == "linear":
        return replace(plain, scaling=rotary.divided(factor))
    context = rope.whole(
        "original_max_position_embeddings", config.whole("max_position_embeddings")
    )
    if kind == "llama3":
        turns = rope.number("low_freq_factor"), rope.number("high_freq_factor")
        return replace(plain, scaling=rotary.llama3(factor, context, *turns))
    turns = rope.number("beta_slow", 1), rope.number("beta_fast", 32)
    above, below = rope.number("mscale", 0), rope.number("mscale_all_dim", 0)
    if not (above and below):
        above, below = 1, 0
    gain = rotary.yarn_gain(factor, above) / rotary.yarn_gain(factor, below)
    scaling = rotary.yarn(factor, context, *turns, rope.flag("truncate", True))
    return replace(plain, scaling=scaling, gain=rope.number("attention_factor", gain))


def supported_kind(config: Fields) -> str:
    kind = config.choice("model_type", _ARCHITECTURES)
    config.choice("hidden_act", ("silu",), "silu")
    for key in "quantization_config", "use_sliding_window":
        if config.get(key):
            raise ValueError(f"{config.origin}: Partita cannot run a model with {key}")
    return kind


def describe(folder: Path, quantize: str | None) -> Description:
    """Collective, since the weights may first have to be converted."""
    config = Fields.of_json(folder / "config.json")
    kind = supported_kind(config)
    weights = _weights(folder)
    if config.flag("tie_word_embeddings", False):
        weights.pop("output.weight", None)
    elif "output.weight" not in weights:
        raise ValueError(f"{folder} lacks lm_head.weight, and does not tie its embeddings")
    heads = config.whole("num_attention_heads")
    head_size = config.whole("head_dim", config.whole("hidden_size") // heads)
    return Description(
        folder,
        _ARCHITECTURES[kind],
        layers=config.whole("num_hidden_layers"),
        heads=heads,
        key_heads=config.whole("num_key_value_heads", heads),
        head_size=head_size,
        epsilon=config.number("rms_norm_eps"),
        trained_context=config.whole("max_position_embeddings"),
        rotary=_rotary(config, head_size),
        window=config.whole("sliding_window", 0) if kind in ("mistral", "mixtral") else 0,
        chosen_experts=config.whole("num_experts_per_tok", 0),
        rescales_shares=kind == "mixtral" or config.flag("norm_topk_prob", False),
        weights=converted(weights, quantize),
    )
