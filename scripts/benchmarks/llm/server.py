"""`partita serve` on loopback, for the tests and the benchmarks."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import openai

from benchmarks.command import PARTITA


class Server(NamedTuple):
    process: subprocess.Popen[str]
    url: str

    def client(self, key: str = "none") -> openai.OpenAI:
        """It goes past any proxy that the environment names, and never tries again."""
        direct = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(
            base_url=self.url, api_key=key, max_retries=0, timeout=120, http_client=direct
        )

    def descendants(self) -> list[int]:
        """mpirun, and then the ranks."""
        found = [self.process.pid]
        for pid in found:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                found += map(int, children.read_text().split())
        return found[1:]


@contextlib.contextmanager
def serving(model: Path, *options: object) -> Iterator[Server]:
    words = [str(word) for word in (PARTITA, "serve", model, "--port", 0, *options)]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout and process.stderr
            if not (line := process.stdout.readline()):
                raise RuntimeError(process.stderr.read())
            yield Server(process, line.split()[-1])
        finally:
            process.terminate()
