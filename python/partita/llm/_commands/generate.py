"""`partita generate`."""

import json
import math
import os
import resource
import socket
from pathlib import Path
from typing import Any

from partita import _core, communication
from partita.llm._commands.answer import Answer, Console
from partita.llm._commands.options import Options
from partita.llm._model import check_tokens
from partita.llm._root import is_root, on_root
from partita.llm._runner import Runner
from partita.llm._scheduler import CHUNK, Scheduler


def _report(
    runner: Runner, sizes: list[int], prompt: list[int], answer: Answer, received: int
) -> Any:
    """Collective. As in the report of `partita run`, 64-bit counts are strings."""
    own: dict[str, Any] = {
        "rank": communication.get_rank(),
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "bytes_received": str(received),
        "peak_memory_bytes": str(max(runner.program(size).peak_memory_bytes for size in sizes)),
        "peak_resident_bytes": str(1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss),
        "load_seconds": runner.load_seconds,
        "run_seconds": answer.times[-1:],
    }
    per_rank = [communication.broadcast(own, root) for root in range(runner.ranks.size)]
    return {
        "ranks": runner.ranks.size,
        "prompt_tokens": prompt,
        "tokens": answer.tokens,
        "text": answer.text,
        "load_seconds": max(rank["load_seconds"] for rank in per_rank),
        "plan_seconds": runner.plan_seconds,
        "prompt_seconds": answer.times[0],
        "decode_seconds": answer.times[-1] - answer.times[0],
        "per_rank": per_rank,
    }


def main(options: Options) -> None:
    console = Console(options)
    runner = console.runner

    def read_prompt() -> list[int]:
        if options.report:
            _core.check_writable(options.report)
        if options.raw and options.system:
            raise ValueError("--system needs the chat template, which --raw skips")
        if options.raw:
            return console.tokenizer.encode(options.prompt)
        return console.tokenizer.encode_chat(
            [*options.opening(), {"role": "user", "content": options.prompt}]
        )

    prompt = check_tokens(runner, on_root(read_prompt), spare=1)
    # The prompt is read in equal chunks, so that two plans are enough.
    sizes = [1, math.ceil(len(prompt) / math.ceil(len(prompt) / CHUNK))]
    runner.prepare(sizes, samples=not console.sampling.is_greedy)
    table = runner.program(1).table() if options.plan else ""
    if is_root():
        print(table, end="", flush=True)
    communication.barrier()
    before = runner.ranks.bytes_received
    answer = console.answer(Scheduler(runner, sizes), prompt)
    if path := options.report:
        report = _report(runner, sizes, prompt, answer, runner.ranks.bytes_received - before)
        on_root(lambda: Path(path).parent.mkdir(parents=True, exist_ok=True))
        on_root(lambda: Path(path).write_text(json.dumps(report) + "\n"))
