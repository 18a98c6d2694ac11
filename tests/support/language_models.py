"""Small language models with random weights, as Hugging Face folders and as GGUF files."""

import functools
import json

import gguf
import numpy as np
import tokenizers
import torch
import transformers

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CONTROLS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
VOCABULARY = 601  # No number of ranks divides it.
AWKWARD = (
    "Crème brûlée, naïve 😀👩‍👩‍👧 东京\tdef f(x):\n    return  x**2024 \r\n\n     it's   done "
)
# What tokenizers learn from. Their tokens decide each test's numbers, so it must stay as it is.
PROSE = """A rank is one process of a job, and a shard is the part of a tensor that it holds.
The planner reads the whole graph, prices every way to cut each operator, and keeps the cheapest.
Where two layouts differ, collectives move the missing elements between neighbouring workers.
Weights are stored once, in narrow formats, while activations come and go inside a shared arena.
Language models answer questions token after token, remembering earlier keys and values in caches.
Scientists prefer solvers, samplers, Fourier transforms, sparse matrices and irregular meshes.
Whatever happens, messages should name their cause, files must survive, and results repeat exactly.
Slow networks punish chatty programs; fast sockets reward careful packing, fusion and balance.
Quick brown foxes jump over lazy dogs during twelve bright winter mornings, just before breakfast.
"""
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


@functools.cache
def tokenizer():
    """GPT-2's kind."""
    made = tokenizers.ByteLevelBPETokenizer()
    text = [PROSE * 2, AWKWARD * 9]
    made.train_from_iterator(text, VOCABULARY, special_tokens=CONTROLS, show_progress=False)
    return made


def make_folder(folder, kind="llama", dtype=torch.float32, shard="1GB", **settings):
    """Returns the model, in float32."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | settings)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.normal_(1 if "norm" in name else 0, 0.15)
            weight.copy_(weight.to(dtype))
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    tokenizer().save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": TEMPLATE, "eos_token": "<|im_end|>"})
    )
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def logits_by(model, ids):
    with torch.no_grad():
        return model(torch.tensor([list(ids)])).logits[0].numpy()


def greedy(model, ids, count):
    """The tokens that follow, up to the first whose lead is so small that rounding may decide."""
    tokens = list(ids)
    for _ in range(count):
        logits = logits_by(model, tokens)[-1]
        if np.diff(np.sort(logits)[-2:])[0] < 0.02:
            break
        tokens.append(int(logits.argmax()))
    return tokens[len(ids) :]


def _named_as_in_gguf(model, architecture):
    config = model.config
    number = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(number, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        array, block = (
            weight.detach().numpy(),
            f"blk.{name.split('.')[2]}" if "layers" in name else "",
        )
        if name.endswith("experts.gate_up_proj"):
            yield from zip(
                [f"{block}.ffn_{x}_exps.weight" for x in ("gate", "up")],
                np.split(array, 2, 1),
                strict=True,
            )
        elif name.endswith("experts.down_proj"):
            yield f"{block}.ffn_down_exps.weight", array
        else:
            yield names.get_name(name, (".weight", ".bias")), array


def make_gguf(path, model, architecture="llama", kind="F32", metadata=(), tensors=(), part=0):
    """Rounds the model's own weights to what the file holds. A value of None removes an entry, and
    `part` is the most tensors in one file."""
    config, kind = model.config, gguf.GGMLQuantizationType[kind]
    size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    described = json.loads(tokenizer().to_str())["model"]
    sizes = {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": size,
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        "rope.freq_base": float(config.rope_parameters["rope_theta"]),
        "expert_used_count": getattr(config, "num_experts_per_tok", None),
    }
    fields = {f"{architecture}.{key}": value for key, value in sizes.items()} | {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": sorted(described["vocab"], key=described["vocab"].get),
        "tokenizer.ggml.merges": [" ".join(pair) for pair in described["merges"]],
        "tokenizer.ggml.token_type": [3] * 3 + [1] * (VOCABULARY - 3),
        "tokenizer.ggml.eos_token_id": 2,
        "tokenizer.chat_template": TEMPLATE,
    }
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=part)
    for key, value in (fields | dict(metadata)).items():
        if value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, array in (dict(_named_as_in_gguf(model, architecture)) | dict(tensors)).items():
        if array is None:
            continue
        own = kind if array.ndim > 1 and "gate_inp" not in name else gguf.GGMLQuantizationType.F32
        data = gguf.quantize(np.array(array), own)
        array[...] = gguf.dequantize(data, own)
        if architecture == "llama" and name.split(".")[-2] in ("attn_q", "attn_k"):
            data = (
                data.reshape(-1, 2, size // 2, *data.shape[1:]).swapaxes(1, 2).reshape(data.shape)
            )
        writer.add_tensor(name, data, raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return min(path.parent.glob(f"{path.stem}*.gguf"))
