"""SmolLM2 as it is published, and as llama.cpp's tools quantise it. These build llama.cpp."""

import json
import re

import numpy as np
import pytest
import torch
import transformers
from benchmarks.llm import llama_cpp, speed
from job import ROOT
from language_models import AWKWARD, logits_by
from networks import on_ranks
from partita import llm
from real_models.convert import distance

pytestmark = pytest.mark.long
KINDS = "F16", "Q8_0", "Q4_0", "Q4_K_M", "Q5_K_S"
TEXT = ROOT / "docs/architecture.md"


def file_of(kind):
    return llama_cpp.gguf_file("SmolLM2-135M", kind)


@pytest.mark.parametrize("kind", ["folder", *KINDS])
def test_logits_are_those_of_transformers(kind):
    path = llama_cpp.smol_folder() if kind == "folder" else file_of(kind)
    place = {"gguf_file": path.name} if path.is_file() else {}
    theirs = transformers.AutoModelForCausalLM.from_pretrained(
        path.parent if place else path, dtype=torch.float32, **place
    )
    errors = []
    for ranks in 1, 2, 5, 16:
        on_ranks(ranks, "auto_parallel")
        model = llm.load(path, context=256, progress=False)
        ids = model.encode(TEXT.read_text(), raw=True)[:64]
        errors.append(distance(model.logits(ids).asnumpy(), logits_by(theirs, ids)))
    print(kind, errors)
    assert max(errors) < (0.05 if kind[0] == "Q" else 0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_perplexity_is_that_of_llama_cpp(kind):
    """It scores the second half of each chunk."""
    size, chunks = 512, 4
    printed = llama_cpp.tool(
        "llama-perplexity",
        "-m",
        file_of(kind),
        "-f",
        TEXT,
        "-c",
        size,
        "--chunks",
        chunks,
        "--no-escape",
    )
    theirs = float(re.search(r"PPL = ([\d.]+)", printed)[1])
    on_ranks(2, "auto_parallel")
    model, losses = llm.load(file_of(kind), context=size, progress=False), []
    for ids in np.reshape(
        model.encode(TEXT.read_text(), raw=True)[: size * chunks], (chunks, size)
    ):
        logits = torch.tensor(model.logits(ids).asnumpy()[size // 2 : -1])
        losses.append(torch.nn.functional.cross_entropy(logits, torch.tensor(ids[size // 2 + 1 :])))
    print(kind, theirs, np.exp(np.mean(losses)))
    assert np.exp(np.mean(losses)) == pytest.approx(theirs, rel=0.01)


def test_tokens_are_those_of_llama_cpp(tmp_path):
    text = AWKWARD + TEXT.read_text()
    (tmp_path / "text").write_bytes(text.encode())
    printed = llama_cpp.tool(
        "llama-tokenize", "-m", file_of("Q4_0"), "-f", tmp_path / "text", "--ids", "--no-escape"
    )
    theirs = json.loads(re.search(r"^\[\d+, .*\]$", printed, re.MULTILINE)[0])
    assert llm.load(file_of("Q4_0")).encode(text, raw=True) == theirs


def test_each_of_8_ranks_holds_its_share_of_a_large_file(tmp_path):
    file = llama_cpp.gguf_file("Wide-16", "F16")
    size, cache = file.stat().st_size, 16 * 2 * 4096 * 8 * 64 * 2
    peaks = [
        int(rank["peak_resident_bytes"])
        for rank in speed.report_of(file, 300, tmp_path, ranks=8)["per_rank"]
    ]
    print(size, cache, peaks)
    assert size > 2**30 and max(peaks) < (size + cache) / 7 + 150 * 2**20
