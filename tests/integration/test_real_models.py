"""Small versions of well-known models. scripts/check-models runs the published ones."""

import runpy

import numpy as np
import onnxruntime
import partita as pt
import pytest
import torch
from job import ROOT
from real_models.convert import CONVERSIONS, convert, distance
from real_models.export import EXPORTERS, FAMILIES, export, load


def is_slow(family, exporter):
    """An export by dynamo takes several times as long as all the runs, so scripts/test has one."""
    return exporter == "dynamo" and family != "gpt2"


@pytest.mark.parametrize(
    ("family", "exporter"),
    [
        pytest.param(f, e, marks=[pytest.mark.long] * is_slow(f, e))
        for f in FAMILIES
        for e in EXPORTERS
    ],
)
def test_matches_onnx_runtime(job, family, exporter):
    model, inputs = export(family, exporter, job.folder, small=True)
    expected = onnxruntime.InferenceSession(model).run(None, inputs)[0]
    # So small a model is best left whole, unless memory is short.
    limit = ["--memory-limit", int(job.plan(model, 1, inputs)["peak_memory_bytes"]) // 2]
    for ranks, options in (1, []), (3, []), (3, limit), (8, limit), (16, limit):
        result = job.run(model, ranks, inputs, options=options)
        np.testing.assert_allclose(result.outputs["y"], expected, atol=1e-5 * abs(expected).max())


def test_the_generation_example_plans_once_and_gives_the_tokens_of_transformers(tmp_path):
    model, prompt = load("gpt2", small=True), [5, 9, 200]
    with torch.no_grad():
        model.transformer.wpe.weight *= 4  # Or it would repeat one token.
    model.transformer.save_pretrained(tmp_path)
    expected = model.generate(torch.tensor([prompt]), max_new_tokens=12, do_sample=False)[0]
    assert len(set(expected.tolist())) > 8
    example = runpy.run_path(ROOT / "examples/generate.py")
    construct, traced = example["Gpt2"].construct, []
    example["Gpt2"].construct = lambda *args: traced.append(1) or construct(*args)
    try:
        assert example["generate"](tmp_path, prompt, 12, ranks=4) == expected.tolist()
    finally:
        pt.reset_auto_parallel_context()
    assert traced == [1]


NARROW = [
    # ONNX Runtime cannot load the QLinear file that it makes of this one.
    *(("bert", how) for how in CONVERSIONS if how != "int8 QLinear"),
    *(("gpt2", how) for how in ("int8", "4-bit", "float16", "optimised")),
    *(("resnet", how) for how in ("int8", "int8 QDQ", "int8 QLinear", "float16", "optimised")),
]


@pytest.mark.parametrize(("family", "how"), NARROW)
def test_a_converted_model_is_as_near_to_float32_as_in_onnx_runtime(job, family, how):
    source, inputs = export(family, "torchscript", job.folder, small=True)
    model = convert(source, how, inputs)
    exact, theirs = (onnxruntime.InferenceSession(m).run(None, inputs)[0] for m in (source, model))
    allowed = (3 if how == "float16" else 1.5) * distance(theirs, exact) + 1e-5
    limit = ["--memory-limit", int(job.plan(model, 1, inputs)["peak_memory_bytes"]) // 2]
    saved = job.folder / "saved.json"
    for ranks, options in (
        (1, []),
        (7, [*limit, "--save-strategy", saved]),
        (7, ["--strategy", saved]),
    ):
        assert (
            distance(job.run(model, ranks, inputs, options=options).outputs["y"], exact) <= allowed
        )
