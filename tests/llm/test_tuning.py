"""LoRA on language models, against transformers and peft."""

import functools

import numpy as np
import partita as pt
import peft
import pytest
import torch
import transformers
from language_models import PROSE, VOCABULARY, make_folder, make_gguf
from networks import on_ranks
from partita import llm, nn

TOKENS = np.random.default_rng(0).integers(0, VOCABULARY, (3, 14))
LABELS = np.where(np.arange(14) < 4, -100, TOKENS)


def tuned(net, steps=3):
    losses = pt.Model(net, optimizer=nn.AdamW(net.trainable_params(), 2e-3)).train(
        steps, [(TOKENS, LABELS)]
    )
    assert losses[-1] < losses[0]
    return losses


def logits_in(model, tokens=TOKENS):
    with torch.no_grad():
        return model(torch.tensor(tokens)).logits.numpy()


@pytest.mark.parametrize(
    ("kind", "settings", "ranks", "stages"),
    [
        ("llama", {"tie_word_embeddings": True}, 3, 1),
        ("qwen2", {}, 1, 1),
        ("qwen3", {"head_dim": 16}, 4, 2),
        ("mistral", {"sliding_window": 5}, 2, 1),
    ],
)
def test_steps_are_those_of_peft(tmp_path, kind, settings, ranks, stages):
    base = make_folder(tmp_path / "base", kind, torch.bfloat16, **settings)
    on_ranks(ranks, "auto_parallel", pipeline_stages=stages)
    net = llm.LoRA(tmp_path / "base", rank=4, targets="all-linear")
    net.save_adapter(tmp_path / "start")
    theirs = peft.PeftModel.from_pretrained(base, tmp_path / "start", is_trainable=True)
    optimizer, losses = (
        torch.optim.AdamW([x for x in theirs.parameters() if x.requires_grad], 2e-3),
        [],
    )
    for _ in range(3):
        optimizer.zero_grad()
        loss = theirs(torch.tensor(TOKENS), labels=torch.tensor(LABELS)).loss
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    np.testing.assert_allclose(tuned(net), losses, 1e-3)


def test_a_merged_folder_gives_the_same_logits_in_transformers_and_here(tmp_path):
    make_folder(tmp_path / "base", shard="200KB")
    on_ranks(3, "auto_parallel")
    net = llm.LoRA(tmp_path / "base")
    tuned(net)
    net.save_merged(tmp_path / "merged")
    logits = net.logits(TOKENS).asnumpy()
    merged = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    np.testing.assert_allclose(logits_in(merged), logits, atol=2e-4)
    served = llm.load(tmp_path / "merged", progress=False).logits(TOKENS[0])
    np.testing.assert_allclose(served.asnumpy(), logits[0], atol=0.03)
    with pytest.raises(ValueError, match="not empty"):
        net.save_merged(tmp_path / "base")


def test_an_adapter_from_a_gguf_file_fits_the_folder(tmp_path):
    base = make_folder(tmp_path / "base")
    make_gguf(tmp_path / "base.gguf", base)
    net = llm.LoRA(tmp_path / "base.gguf", targets=["q_proj", "k_proj", "down_proj"])
    tuned(net)
    net.save_adapter(tmp_path / "adapter")
    adapted = peft.PeftModel.from_pretrained(base, tmp_path / "adapter")
    np.testing.assert_allclose(logits_in(adapted), net.logits(TOKENS).asnumpy(), atol=2e-4)
    with pytest.raises(ValueError, match="use save_adapter"):
        net.save_merged(tmp_path / "merged")


@pytest.mark.parametrize(("quantize", "share"), [(None, 0.5), ("Q4_0", 0.16)])
def test_frozen_weights_stay_narrow(tmp_path, quantize, share):
    sizes = {"num_hidden_layers": 12, "intermediate_size": 640, "tie_word_embeddings": True}
    base = make_folder(tmp_path / "base", dtype=torch.bfloat16, **sizes)
    net = llm.LoRA(tmp_path / "base", rank=1, quantize=quantize)
    step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params()))
    peak = int(step.compile(TOKENS[:1, :2]).to_dict()["peak_memory_bytes"])
    assert peak < (share + 0.12) * 4 * base.num_parameters()
    tuned(net)


def test_refusals(tmp_path):
    make_folder(tmp_path / "base")
    make_folder(tmp_path / "experts", "mixtral", num_local_experts=4)
    with pytest.raises(ValueError, match="mixture of experts"):
        llm.LoRA(tmp_path / "experts")
    with pytest.raises(ValueError, match=r"some of .*q_proj"):
        llm.LoRA(tmp_path / "base", targets="query")
    with pytest.raises(ValueError, match=r"integers \[texts, length\]"):
        llm.LoRA(tmp_path / "base")(TOKENS[0])


def test_a_job_tunes_evaluates_and_saves(job):
    base = make_folder(job.folder / "base")
    np.save(job.folder / "tokens.npy", TOKENS)
    script = """
        import pytest
        from partita import llm, nn, train
        on_ranks(ranks, "auto_parallel")
        net, tokens = llm.LoRA("base"), np.load("tokens.npy")
        model = pt.Model(net, optimizer=nn.AdamW(net.trainable_params(), 2e-3))
        history = model.fit(2, [tokens], [tokens], callbacks=train.ModelCheckpoint("run"))
        assert history[1]["loss"] == pytest.approx(history[0]["eval_loss"], 1e-5)
        net.save_adapter("adapter")
        net.save_merged("merged")
        pt.save("logits.npy", net.logits(tokens))
        dense = nn.Dense(14, 6)
        dense(tokens.astype(np.float32))
        pt.export(dense, tokens.astype(np.float32), file_name="dense")
        with pytest.raises(OSError, match="tokens"):
            pt.export(dense, tokens.astype(np.float32), file_name="tokens.npy/dense")
        expect(pt.load_onnx("dense.onnx").weights["weight"], dense.weight.asnumpy())
    """
    job.python(script, 3)
    merged = transformers.AutoModelForCausalLM.from_pretrained(job.folder / "merged")
    for model in merged, peft.PeftModel.from_pretrained(base, job.folder / "adapter"):
        np.testing.assert_allclose(logits_in(model), np.load(job.folder / "logits.npy"), atol=2e-4)


@pytest.mark.long
def test_smollm2_is_tuned_on_three_processes_and_opens_in_transformers(job):
    from benchmarks.llm.llama_cpp import smol_folder

    folder = smol_folder()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = np.reshape(tokenizer(PROSE).input_ids[:96], (3, 32))
    np.save(job.folder / "tokens.npy", tokens)
    script = f"""
        from partita import llm, nn
        on_ranks(ranks, "auto_parallel")
        net, tokens = llm.LoRA({str(folder)!r}), np.load("tokens.npy")
        losses = pt.Model(net, optimizer=nn.AdamW(net.trainable_params(), 2e-3)).train(8, [tokens])
        assert losses[-1] < 0.8 * losses[0]
        net.save_adapter("adapter")
        net.save_merged("merged")
        pt.save("logits.npy", net.logits(tokens))
    """
    job.python(script, 3)
    load = functools.partial(transformers.AutoModelForCausalLM.from_pretrained, dtype=torch.float32)
    adapted = peft.PeftModel.from_pretrained(load(folder), job.folder / "adapter")
    logits = np.load(job.folder / "logits.npy")
    for model, share in (adapted, 1e-4), (load(job.folder / "merged"), 2e-2):  # That is bfloat16.
        error = np.abs(logits_in(model, tokens) - logits).max() / np.abs(logits).max()
        print(f"The logits differ by {error:.1e} of the largest.")
        assert error < share
