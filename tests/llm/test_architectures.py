"""Logits against those of transformers, for each architecture and each kind of file."""

import gguf
import numpy as np
import pytest
import torch
from language_models import VOCABULARY, logits_by, make_folder, make_gguf
from networks import on_ranks
from partita import llm
from real_models.convert import distance

IDS = np.random.default_rng(0).integers(0, VOCABULARY, 270).tolist()  # More than one chunk.
EXPERTS = {"num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
STRETCHED = {"factor": 8.0, "original_max_position_embeddings": 64, "rope_theta": 500.0}
LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **STRETCHED}


def errors(path, model, ranks, **settings):
    """That of each token's logits."""
    on_ranks(ranks, "auto_parallel", **settings)
    logits = llm.load(path, progress=False).logits(IDS).asnumpy()
    return np.array(list(map(distance, logits, logits_by(model, IDS))))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", {"tie_word_embeddings": True, "dtype": torch.bfloat16}),
        ("llama", {"attention_bias": True, "mlp_bias": True, "shard": "200KB"}),
        ("llama", {"rope_parameters": LLAMA3, "num_key_value_heads": 6}),
        ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 1e4}}),
        ("mistral", {"sliding_window": 21, "dtype": torch.float16, "num_key_value_heads": 1}),
        ("qwen2", {"rope_parameters": {"rope_type": "yarn", **STRETCHED}}),
        ("qwen3", {"head_dim": 32}),
        ("qwen3_moe", {"head_dim": 16, **EXPERTS}),
        ("mixtral", {"num_local_experts": 12, "dtype": torch.bfloat16}),
    ],
)
def test_a_folder(tmp_path, kind, settings):
    model = make_folder(tmp_path, kind, **settings)
    for ranks in 1, 2, 5:
        # The cache rounds to float16, which for a few tokens changes the choice of experts.
        assert (
            np.quantile(
                errors(tmp_path, model, ranks), 0.97 if kind.endswith(("moe", "xtral")) else 1
            )
            < 5e-3
        )


@pytest.mark.parametrize(
    ("kind", "architecture", "format", "settings"),
    [
        ("llama", "llama", "F16", {}),
        ("llama", "llama", "Q5_0", {"tie_word_embeddings": True}),
        ("llama", "llama", "Q5_1", {"tie_word_embeddings": True}),
        ("qwen2", "qwen2", "Q8_0", {"tie_word_embeddings": True}),
        ("qwen3", "qwen3", "Q4_0", {"head_dim": 32}),
        ("qwen3_moe", "qwen3moe", "Q4_1", {"head_dim": 16, "norm_topk_prob": True, **EXPERTS}),
        ("mixtral", "llama", "BF16", {"num_local_experts": 3}),
    ],
)
def test_a_gguf_file(tmp_path, kind, architecture, format, settings):
    model = make_folder(tmp_path, kind, **settings)
    path = make_gguf(tmp_path / "m.gguf", model, architecture, format)
    for ranks in 1, 3:
        assert np.median(errors(path, model, ranks)) < (0.04 if format[0] == "Q" else 2e-3)


def test_a_split_file_on_many_ranks_with_little_memory(tmp_path):
    model = make_folder(tmp_path, tie_word_embeddings=True)
    path = make_gguf(tmp_path / "m.gguf", model, part=7)
    assert path.name == "m-00001-of-00003.gguf"
    assert errors(path, model, 16, memory_limit="600KiB").max() < 5e-3


@pytest.mark.parametrize(
    ("kind", "tuned"), [("llama3", False), ("yarn", False), ("yarn", True), ("linear", False)]
)
def test_the_rotary_scalings_of_gguf(tmp_path, kind, tuned):
    rope = LLAMA3 if kind == "llama3" else {"rope_type": kind, **STRETCHED}
    if tuned:
        rope |= {"attention_factor": 1.1, "truncate": False}
    model = make_folder(tmp_path, rope_parameters=rope)
    plain = 500.0 ** (-np.arange(0, 16, 2, dtype=np.float32) / 16)
    divisors = {"rope_freqs.weight": plain / model.model.rotary_emb.inv_freq.numpy()}
    scaling = {"type": kind, "factor": 8.0, "original_context_length": 64}
    if tuned:
        scaling |= {"yarn_attn_factor": 1.1, "yarn_truncate": False}
    metadata = {f"llama.rope.scaling.{key}": value for key, value in scaling.items()}
    given = {"tensors": divisors} if kind == "llama3" else {"metadata": metadata}
    assert errors(make_gguf(tmp_path / "m.gguf", model, **given), model, 1).max() < 5e-3


def test_a_folder_is_quantised_once(tmp_path):
    model = make_folder(tmp_path, "qwen3_moe", head_dim=16, **EXPERTS)
    on_ranks(2, "auto_parallel")
    logits = llm.load(tmp_path, quantize="q4_0").logits(IDS).asnumpy()
    (cached,) = (tmp_path / "cache/partita/weights").iterdir()
    cached.rename(cached.with_suffix(".unfinished"))  # As an interrupted attempt leaves it.
    llm.load(tmp_path, quantize="Q4_0")
    assert list(cached.parent.iterdir()) == [cached]
    written = cached.stat().st_mtime_ns
    assert (llm.load(tmp_path, quantize="Q4_0").logits(IDS).asnumpy() == logits).all()
    assert cached.stat().st_mtime_ns == written
    for name, weight in model.named_parameters():
        if weight.ndim > 1 and ".gate.weight" not in name:
            kind = gguf.GGMLQuantizationType["Q4_0" if "layers" in name else "Q8_0"]
            array = weight.detach().numpy()
            array[...] = gguf.dequantize(gguf.quantize(array, kind), kind)
    assert np.median(list(map(distance, logits, logits_by(model, IDS)))) < 0.04


@pytest.mark.parametrize("ranks", [2, 3, 8])
def test_each_rank_has_an_equal_part_of_the_cache_and_writes_it_in_place(tmp_path, ranks):
    make_folder(tmp_path, max_position_embeddings=24_000, tie_word_embeddings=True)
    on_ranks(ranks, "auto_parallel")
    model = llm.load(tmp_path, context=24_000)
    cache, weights = 2 * 2 * 24_000 * 32 * 2, (tmp_path / "model.safetensors").stat().st_size
    for tokens in 1, 16:
        plan = model.plan(tokens).to_dict()
        assert int(plan["peak_memory_bytes"]) < cache / ranks + weights + 50_000
        assert int(plan["arena_bytes"]) < 100_000
        assert (
            sum(
                tensor["name"] == "token_embd.weight" and tensor["storage"] == "constant"
                for tensor in plan["tensors"]
            )
            == 1
        )
