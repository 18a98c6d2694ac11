"""A model in a GGUF file."""

from dataclasses import replace
from pathlib import Path

from partita import _core
from partita.llm._architectures import ARCHITECTURES
from partita.llm._files import rotary
from partita.llm._files.description import Description, Weight
from partita.llm._files.fields import Fields


def _rotary(fields: Fields, name: str, head_size: int, weights: dict[str, Weight]) -> rotary.Rotary:
    rope = f"{name}.rope"
    size = fields.whole(f"{rope}.dimension_count", head_size)
    # llama.cpp's converter reorders the rows of Llama's queries and keys, so that pairs are
    # neighbours.
    plain = rotary.Rotary(
        size, fields.number(f"{rope}.freq_base", 1e4), interleaved=name == "llama"
    )
    if "rope_freqs.weight" in weights:  # Llama 3's scaling, worked out.
        divisors = weights.pop("rope_freqs.weight").stored
        if (divisors.type.dtype, divisors.type.shape) != ("float32", (size // 2,)):
            raise ValueError(f"{fields.origin}: rope_freqs.weight is not {size // 2} floats")
        return replace(plain, scaling=rotary.divided(divisors.rows(0, size)))
    kind = fields.choice(f"{rope}.scaling.type", ("none", "linear", "yarn"), "linear")
    factor = fields.number(f"{rope}.scaling.factor", fields.number(f"{rope}.scale_linear", 1)) or 1
    if kind != "yarn":
        return replace(plain, scaling=rotary.divided(factor if kind == "linear" else 1))
    scaling = rotary.yarn(
        factor,
        fields.whole(
            f"{rope}.scaling.original_context_length", fields.whole(f"{name}.context_length")
        ),
        fields.number(f"{rope}.scaling.yarn_beta_slow", 1),
        fields.number(f"{rope}.scaling.yarn_beta_fast", 32),
        fields.flag(f"{rope}.scaling.yarn_truncate", True),
    )
    for key, neutral in ("yarn_ext_factor", 1), ("yarn_log_multiplier", 0):
        if fields.get(f"{rope}.scaling.{key}") not in (None, neutral):
            raise ValueError(f"{fields.origin}: Partita cannot run a model with {key}")
    gain = rotary.yarn_gain(factor) * fields.number(f"{rope}.scaling.attn_factor", 1)
    return replace(
        plain, scaling=scaling, gain=fields.number(f"{rope}.scaling.yarn_attn_factor", gain)
    )


def describe(path: Path) -> Description:
    file = _core.Gguf(str(path))
    fields = Fields(path, file.get)
    name = fields.choice("general.architecture", ARCHITECTURES)
    weights = {key: Weight(*tensor) for key, tensor in file.tensors().items()}
    heads = fields.whole(f"{name}.attention.head_count")
    width = fields.whole(f"{name}.embedding_length")
    head_size = fields.whole(f"{name}.attention.key_length", width // heads)
    return Description(
        path,
        name,
        weights,
        layers=fields.whole(f"{name}.block_count"),
        heads=heads,
        key_heads=fields.whole(f"{name}.attention.head_count_kv", heads),
        head_size=head_size,
        epsilon=fields.number(f"{name}.attention.layer_norm_rms_epsilon"),
        trained_context=fields.whole(f"{name}.context_length"),
        rotary=_rotary(fields, name, head_size, weights),
        window=fields.whole(f"{name}.attention.sliding_window", 0, least=0)
        if name == "llama"
        else 0,
        chosen_experts=fields.whole(f"{name}.expert_used_count", 0, least=0),
    )
