"""What a server gains from several clients, and how soon a command gives its first token."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import openai

from benchmarks.command import PARTITA, print_table
from benchmarks.llm import llama_cpp
from benchmarks.llm.server import serving
from benchmarks.llm.speed import FILES, ROUNDS

ANSWER = 96


def _tokens_a_second(client: openai.OpenAI, clients: int) -> float:
    """Each client streams the continuation of a short prompt of its own."""

    def ask(number: int) -> None:
        prompt = f"{number}. Once upon a time"
        extra = {"ignore_eos": True}
        list(
            client.completions.create(
                model="", prompt=prompt, max_tokens=ANSWER, stream=True, extra_body=extra
            )
        )

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(ask, range(clients)))
    return clients * ANSWER / (time.perf_counter() - start)


def _clients(name: tuple[str, str]) -> list[str]:
    with serving(llama_cpp.gguf_file(*name), "-n", 2, "--context", 512) as server:
        client = server.client()
        rounds = [(_tokens_a_second(client, 1), _tokens_a_second(client, 8)) for _ in range(ROUNDS)]
    one, eight = map(median, zip(*rounds, strict=True))
    return [" ".join(name), f"{one:.0f}", f"{eight:.0f}", f"{median(b / a for a, b in rounds):.2f}"]


def _first_token(model: str | Path, ranks: int) -> float:
    words = [PARTITA, "generate", model, "-n", ranks, "--prompt", "What is the capital of France?"]
    command, start = [*map(str, words), "--max-tokens", "2", "--seed", "0"], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout and process.stdout.read(1)
        seconds = time.perf_counter() - start
        process.communicate()
    return seconds


def main(folder: Path) -> None:
    print_table(["Tokens a second", "1 client", "8 clients", "Gain"], map(_clients, FILES))
    llama_cpp.smol_folder()
    models: dict[str, str | Path] = {
        "By its name on the hub": llama_cpp.SMOL,
        "Q4_0": llama_cpp.gguf_file("SmolLM2-135M", "Q4_0"),
    }
    print()
    print_table(
        ["SmolLM2-135M, seconds to the first token", "2 ranks", "3 ranks"],
        (
            [
                name,
                *(
                    f"{median(_first_token(model, ranks) for _ in range(3)):.1f}"
                    for ranks in (2, 3)
                ),
            ]
            for name, model in models.items()
        ),
    )
