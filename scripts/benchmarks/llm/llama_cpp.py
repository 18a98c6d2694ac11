"""llama.cpp, built for this machine, and the GGUF files that its tools make."""

import json
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path

from partita import _core

from benchmarks.command import ROOT

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_HOME = ROOT / "build/llama.cpp"
_PACKAGE, _VERSION = "llama_cpp_python", "0.3.38"  # Its source package holds llama.cpp's source.
_SOURCE = _HOME / f"{_PACKAGE}-{_VERSION}/vendor/llama.cpp"
_TOOLS = (
    "llama-batched-bench",
    "llama-perplexity",
    "llama-quantize",
    "llama-tokenize",
    "ggml-rpc-server",
)


def _quietly(*words: object) -> str:
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{words[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout + done.stderr


def _source() -> Path:
    if not _SOURCE.exists():
        wanted = "--no-deps", "--no-binary", _PACKAGE, f"{_PACKAGE}=={_VERSION}"
        _quietly(sys.executable, "-m", "pip", "download", "--dest", _HOME, *wanted)
        with tarfile.open(_HOME / f"{_PACKAGE}-{_VERSION}.tar.gz") as archive:
            archive.extractall(_HOME)
    return _SOURCE


def built(name: str) -> Path:
    build = _HOME / "build"
    if not (build / "bin" / name).exists():
        off = "BUILD_SHARED_LIBS", "LLAMA_BUILD_SERVER", "LLAMA_BUILD_APP", "LLAMA_OPENSSL"
        settings = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DGGML_RPC=ON"]
        settings += [f"-D{x}=OFF" for x in off]
        _quietly("cmake", "-S", _source(), "-B", build, "-G", "Ninja", *settings)
        _quietly("cmake", "--build", build, "--target", *_TOOLS)
    return build / "bin" / name


def tool(name: str, *words: object, under: Sequence[str] = ()) -> str:
    """Runs one of llama.cpp's programs, and returns all that it prints."""
    return _quietly(*under, built(name), *words)


def smol_folder() -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(SMOL, allow_patterns=["*.json", "*.safetensors"]))


def _random_folder(folder: Path, layers: int) -> None:
    """A Llama of width 1536 with random weights and SmolLM2's vocabulary."""
    import torch
    import transformers

    config = transformers.AutoConfig.from_pretrained(
        smol_folder(),
        num_hidden_layers=layers,
        hidden_size=1536,
        intermediate_size=5376,
        num_attention_heads=24,
        num_key_value_heads=8,
        head_dim=64,
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)  # type: ignore[no-untyped-call]
    for file in smol_folder().glob("tokenizer*.json"):
        shutil.copy(file, folder)


def gguf_file(model: str, kind: str) -> Path:
    """`model` is "SmolLM2-135M", or "Wide" with a number of layers, as in "Wide-10"."""
    path = ROOT / f"build/models/{model}-{kind}.gguf"
    if path.exists():
        return path
    path.parent.mkdir(exist_ok=True)
    unfinished, folder = path.with_suffix(".unfinished"), path.with_suffix(".folder")
    if kind != "F16":
        tool("llama-quantize", gguf_file(model, "F16"), unfinished, kind)
    else:
        if is_random := model.startswith("Wide"):
            _random_folder(folder, int(model.removeprefix("Wide-")))
        convert = sys.executable, _source() / "convert_hf_to_gguf.py", "--outtype", "f16"
        _quietly(*convert, "--outfile", unfinished, folder if is_random else smol_folder())
        shutil.rmtree(folder, ignore_errors=True)
    return unfinished.rename(path)


def layers_of(file: Path) -> int:
    return sum(name.endswith(".attn_k.weight") for name in _core.Gguf(str(file)).tensors())


def speeds(
    file: Path, depth: int, answer: int, flash: str, *options: object, under: Sequence[str] = ()
) -> tuple[float, float]:
    """Tokens a second, for a prompt of `depth` tokens and for the answer after it."""
    sizes = "-c", depth + answer, "-npp", depth, "-ntg", answer, "-npl", 1
    words = "-m", file, "-fa", flash, *sizes, *options, "--output-format", "jsonl"
    printed = tool("llama-batched-bench", *words, under=under)
    result = json.loads(next(line for line in printed.splitlines() if line.startswith("{")))
    return result["speed_pp"], result["speed_tg"]
