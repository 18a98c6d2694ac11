"""Runs the published models on several numbers of ranks, and compares them with ONNX Runtime."""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import transformers
from numpy.typing import NDArray

from real_models.dynamic import DYNAMIC
from real_models.export import EXPORTERS, FAMILIES, Arrays, export, load

ROOT = Path(__file__).resolve().parents[2]
RANKS = (1, 3, 8, 16)
TOLERANCE = 1e-4  # Of the largest error, as a share of the largest output.
# Sound is a sum of sines, whose phases gather every rounding error before them.
DYNAMIC_TOLERANCES = {
    "piper": 5e-3,
    "kokoro-in-halves": 5e-3,
    "whisper": 0,
    "whisper-growing": 0,
    "detr": TOLERANCE,
}


def _error(got: NDArray[Any], expected: NDArray[Any]) -> float:
    same = got.shape == expected.shape
    return float(np.abs(got - expected).max() / np.abs(expected).max()) if same else math.inf


def run(model: Path, inputs: Arrays, ranks: int, *options: str) -> tuple[float, int]:
    """The largest error of any output, and the bytes of tensors on the fullest rank."""
    session = onnxruntime.InferenceSession(model)
    expected = zip(session.get_outputs(), session.run(None, inputs), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        words = [ROOT / "build/bin/partita", "run", model, "-n", str(ranks), *options]
        for name, array in inputs.items():
            np.save(Path(folder, name), array)
            words += ["--input", f"{name}={name}.npy"]
        words += ["--output", ".", "--report", "report.json"]
        subprocess.run(list(map(str, words)), cwd=folder, check=True, stdout=subprocess.DEVNULL)
        errors = [_error(np.load(Path(folder, f"{y.name}.npy")), value) for y, value in expected]
        report = json.loads(Path(folder, "report.json").read_text())
    peak = max(int(rank["peak_memory_bytes"]) for rank in report["per_rank"])
    return float(np.max(errors)), peak


def check_dynamic(name: str) -> list[bool]:
    model, inputs = DYNAMIC[name](ROOT / "build/models")
    errors = [run(model, inputs, ranks)[0] for ranks in (1, 3, 8)]
    print(f"{name}:", *(f"{error:.1e}" for error in errors))
    return [error <= DYNAMIC_TOLERANCES[name] for error in errors]


def fits_a_fifth_of_its_weights(model: Path, inputs: Arrays) -> bool:
    """Weights count once, even if the exporter stores tied ones twice."""
    weights = sum(p.numel() * 4 for p in load("gpt2", small=False).parameters())
    error, peak = run(model, inputs, 8, "--memory-limit", str(weights // 5))
    print(f"  8 ranks within {weights // 5 >> 20} MiB: peak {peak >> 20} MiB, error {error:.1e}")
    return error <= TOLERANCE and peak <= weights // 5


def generates_as_transformers_does() -> bool:
    name, prompt, count = FAMILIES["gpt2"].published, "The best way to learn is", 24
    words = [sys.executable, str(ROOT / "examples/generate.py"), prompt, "--tokens", str(count)]
    text = subprocess.check_output(words, text=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer(prompt, return_tensors="pt")
    expected = load("gpt2", small=False).generate(**ids, max_new_tokens=count, do_sample=False)
    print(f"examples/generate.py: {text!r}")
    return text == f"{tokenizer.decode(expected[0])}\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/check-models", description=__doc__)
    names = [*FAMILIES, *DYNAMIC_TOLERANCES]
    parser.add_argument("families", nargs="*", help=f"of {', '.join(names)}; by default all")
    results = []
    for name in parser.parse_args().families or names:
        if name in DYNAMIC_TOLERANCES:
            results += check_dynamic(name)
            continue
        if name not in FAMILIES:
            parser.error(f"there is no family {name}")
        for exporter in EXPORTERS:
            model, inputs = export(name, exporter, ROOT / "build/models", small=False)
            errors = [run(model, inputs, ranks)[0] for ranks in RANKS]
            print(f"{FAMILIES[name].published}, {exporter}:", *(f"{error:.1e}" for error in errors))
            results += [error <= TOLERANCE for error in errors]
            if name == "gpt2":
                results.append(fits_a_fifth_of_its_weights(model, inputs))
        if name == "gpt2":
            results.append(generates_as_transformers_does())
    print(f"{sum(results)} of {len(results)} checks passed")
    sys.exit(0 if all(results) else 1)


main()
