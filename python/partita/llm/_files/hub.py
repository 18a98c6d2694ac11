"""Finds a model's files, here or on the Hugging Face hub."""

import contextlib
import os
import re
from pathlib import Path

from partita import _core
from partita.llm._files.fields import Fields
from partita.llm._files.folder import supported_kind
from partita.llm._root import on_root

_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")
_WANTED = ["*config.json", "tokenizer.json", "chat_template.jinja", "model*.safetensors*"]


def _is_complete(folder: Path) -> bool:
    """Whether an earlier download, perhaps by another program, has all that Partita reads."""
    weights = [file.name for file in folder.glob("model*.safetensors")]
    parts = re.search(r"-of-(\d+)\.", weights[0]) if weights else None
    others = ["config.json", "tokenizer.json", "tokenizer_config.json"]
    return len(weights) == (int(parts[1]) if parts else 1) and all(
        (folder / name).exists() for name in others
    )


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    with contextlib.suppress(ValueError):  # A malformed name is reported below.
        config = try_to_load_from_cache(name, "config.json")
        if isinstance(config, str) and _is_complete(Path(config).parent):
            return Path(config).parent

    def fetch(patterns: list[str]) -> Path:
        try:
            return Path(snapshot_download(name, allow_patterns=patterns))
        except Exception as error:  # The client's errors share no class.
            cause = " ".join(str(error).split())
            raise ValueError(f"{name} is no file or folder, and the hub says: {cause}") from None

    if (settings := fetch(["config.json"]) / "config.json").exists():
        supported_kind(Fields.of_json(settings))  # A refusal should not wait for the weights.
    return fetch(_WANTED)


def locate(model: str | os.PathLike[str]) -> Path:
    """Collective."""
    path = Path(model).expanduser()
    if _core.path_exists(str(path)):
        return path.absolute()
    if not isinstance(model, str) or not _NAME.fullmatch(model) or path.suffix.lower() == ".gguf":
        raise FileNotFoundError(f"there is no file or folder {path}")
    return on_root(lambda: _download(model))
