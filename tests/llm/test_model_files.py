"""Files that are faulty, or that Partita cannot run, are refused with their cause."""

import json
import shutil
import struct

import numpy as np
import pytest
from language_models import make_gguf
from partita import llm


def answer(path, **settings):
    return "".join(llm.load(path, progress=False, **settings).generate("Hi", 4, temperature=0))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"metadata": {"general.architecture": "mamba"}}, "'mamba'; Partita has llama, qwen2"),
        ({"metadata": {"llama.block_count": 2**30}}, "lacks the weight blk.1073741823"),
        ({"metadata": {"llama.block_count": 1}}, "no use for 'blk.1."),
        ({"metadata": {"llama.attention.head_count": 0}}, "head_count is 0, and not a whole"),
        ({"metadata": {"llama.attention.head_count_kv": 3}}, "is not 3 heads of 16"),
        ({"metadata": {"llama.context_length": None}}, "has no llama.context_length"),
        ({"metadata": {"llama.rope.dimension_count": 2**30}}, "cannot rotate"),
        ({"metadata": {"llama.rope.freq_base": 0.0}}, "rotary"),
        ({"metadata": {"llama.rope.scaling.type": "longrope"}}, "'longrope'"),
        ({"metadata": {"tokenizer.ggml.model": "bert"}}, "'bert'; Partita has gpt2, llama"),
        ({"metadata": {"tokenizer.ggml.pre": "falcon"}}, "'falcon'"),
        ({"metadata": {"tokenizer.ggml.merges": ["no such"]}}, "merges tokens that it does not"),
        ({"metadata": {"tokenizer.ggml.tokens": [1, 2]}}, "not a list of str"),
        ({"metadata": {"tokenizer.chat_template": None}}, "no chat template"),
        ({"tensors": {"blk.0.ffn_up.weight": None}}, "lacks the weight blk.0.ffn_up.weight"),
        (
            {"tensors": {"blk.0.ffn_up.weight": np.ones((160, 7), np.float32)}},
            "m.gguf.*blk.0/ffn_up",
        ),
    ],
)
def test_a_gguf_file_that_lies(tmp_path, llama, changes, message):
    with pytest.raises(ValueError, match=message):
        answer(make_gguf(tmp_path / "m.gguf", llama[1], **changes))


def test_a_damaged_gguf_file(tmp_path, llama):
    path = make_gguf(tmp_path / "m.gguf", llama[1])
    whole = path.read_bytes()
    kind = whole.index(b"blk.0.attn_q.weight") + 19 + 4 + 16

    def replaced(at, form, value):
        return whole[:at] + struct.pack(form, value) + whole[at + struct.calcsize(form) :]

    for damaged, message in [
        (b"", "truncated"),
        (whole[:3000], "truncated"),
        (whole[:-100], "truncated: tensor"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (b"<!doctype html>", "not a GGUF file"),
        (replaced(4, "<I", 1), "version is 1"),
        (replaced(4, ">I", 3), "big-endian"),
        (replaced(8, "<Q", 2**60), "claims 1152921504606846976 tensors"),
        (
            replaced(kind, "<I", 11),
            'tensor "blk.0.attn_q.weight": its type is Q3_K; Partita has F32',
        ),
        (replaced(kind, "<I", 12), "rows of 96 are not whole blocks of Q4_K"),
        (replaced(kind + 4, "<Q", 32), "within another"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=f"m.gguf.*{message}"):
            llm.load(path)


def test_a_split_file_needs_all_its_parts_and_the_first(tmp_path, llama):
    first = make_gguf(tmp_path / "m.gguf", llama[1], part=11)
    second = tmp_path / "m-00002-of-00002.gguf"
    with pytest.raises(ValueError, match=r"give the first, whose name must end in -00001-of-00002"):
        llm.load(second)
    second.unlink()
    with pytest.raises(ValueError, match=second.name):
        llm.load(first)


@pytest.fixture
def folder(tmp_path, llama):
    return shutil.copytree(llama[0], tmp_path / "my model é")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "model_type is 'gpt2'; Partita has llama, mistral"),
        ({"hidden_act": "gelu"}, "hidden_act is 'gelu'"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"num_hidden_layers": "2"}, "num_hidden_layers is '2'"),
        ({"rope_parameters": {"rope_type": "longrope"}}, "'longrope'"),
        ({"rope_parameters": {"rope_type": "linear", "factor": 0}}, "rotary"),
    ],
)
def test_a_config_that_cannot_run(folder, changes, message):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    with pytest.raises(ValueError, match=message):
        llm.load(folder)


def test_a_folder_as_an_editor_on_windows_saves_it(folder, llama):
    for file in folder.glob("*.json"):
        file.write_text(file.read_text(), "utf-8-sig", newline="\r\n")
    assert answer(folder) == answer(llama[0])


def test_what_is_missing_or_asked_amiss(tmp_path, folder, llama):
    for settings, message in [
        ({"context": 513}, "from 2 to 512 tokens"),
        ({"quantize": "Q4_K_M"}, "quantises to Q8_0, .* not to 'Q4_K_M'"),
    ]:
        with pytest.raises(ValueError, match=message):
            llm.load(folder, **settings)
    with pytest.raises(ValueError, match="only a folder is quantised"):
        llm.load(make_gguf(tmp_path / "m.gguf", llama[1]), quantize="Q8_0")
    with pytest.raises(FileNotFoundError, match=r"models/none\.gguf"):
        llm.load("models/none.gguf")
    for name in "tokenizer.json", "model.safetensors", "config.json":
        (folder / name).unlink()
        with pytest.raises((ValueError, FileNotFoundError), match=name):
            answer(folder)
