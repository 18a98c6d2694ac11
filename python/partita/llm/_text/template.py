"""Chat templates. A template is a program from a file that nobody vouches for. Jinja's sandbox
keeps it from the system, and a process of its own limits its time and its memory."""

import contextlib
import json
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path

Message = Mapping[str, str]

_MOST_SECONDS = 2


def _end(process: subprocess.Popen[str]) -> None:
    process.kill()
    with contextlib.suppress(OSError, ValueError):
        process.communicate()


class Template:
    """Threads may use it at once."""

    def __init__(self, source: str, variables: Mapping[str, str]) -> None:
        self._source, self._variables = source, variables
        self._turn = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def render(self, messages: Sequence[Message]) -> str:
        """The conversation, up to where the assistant's next answer begins."""
        variables = {**self._variables, "messages": messages, "add_generation_prompt": True}
        with self._turn:
            line = self._ask(json.dumps([self._source, variables, _MOST_SECONDS]))
        answer = json.loads(line) if line else {"error": f"it has not ended in {_MOST_SECONDS} s"}
        if "error" in answer:
            raise ValueError(f"the model's chat template fails: {answer['error']}")
        return str(answer["text"])

    def _ask(self, line: str) -> str:
        """The process is kept for the next time only if it has answered."""
        process, self._process = self._process or self._start(), None
        assert process.stdin and process.stdout
        print(line, file=process.stdin, flush=True)
        if answer := process.stdout.readline():
            self._process = process
        else:
            _end(process)
        return answer

    def _start(self) -> subprocess.Popen[str]:
        process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("sandbox.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # Ctrl-C is not for it. It ends when its input is closed.
        )
        weakref.finalize(self, _end, process)
        return process
