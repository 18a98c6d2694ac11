"""The built command, as the benchmarks call it."""

import json
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PARTITA = ROOT / "build/bin/partita"

Words = Sequence[str | int | Path]


def call(words: Words, command: Path = PARTITA) -> None:
    subprocess.run([command, *map(str, words)], check=True, stdout=subprocess.DEVNULL)


def launch(module: str, *arguments: object) -> Any:
    """What a module of the benchmarks prints, as JSON, when it runs as a job of 2 ranks."""
    job = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
    return json.loads(subprocess.check_output([PARTITA, "launch", "-n", "2", "--", *job]))


def read_json(path: Path) -> Any:
    return json.loads(path.read_text())


def run_seconds(folder: Path, words: Words, repeats: int, command: Path = PARTITA) -> list[float]:
    """The times of `repeats` runs that follow one to warm up."""
    call(["run", *words, "--repeat", repeats + 1, "--report", folder / "report.json"], command)
    return list(read_json(folder / "report.json")["run_seconds"][1:])


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print("| " + " | ".join(header) + " |")
    print("|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def fetch_minilm(variant: str = "model") -> str:
    return subprocess.check_output([ROOT / "scripts/fetch-minilm", variant], text=True).strip()
