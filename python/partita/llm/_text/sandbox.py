"""The process that renders a chat template. It reads a line of JSON for each conversation, and
answers with one. It is run as a script, so that it starts without importing Partita."""

import functools
import json
import re
import resource
import signal
import sys
import time
from typing import Any, NoReturn

import jinja2.ext
import jinja2.sandbox

_MOST_BYTES = 2**29
_MOST_ADDED = 2**20  # Characters besides those of the messages.


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def _as_json(value: object, indent: int | None = None, **_: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


@functools.cache
def _compiled(source: str) -> jinja2.Template:
    """With the settings and the functions that transformers gives to templates."""
    sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols]
    )
    sandbox.filters["tojson"] = _as_json
    # This tag of transformers only marks the assistant's words for training.
    source = re.sub(r"({%-?\s*(?:end)?)generation(?=\s*-?%})", r"\1with", source)
    return sandbox.from_string(source, {"raise_exception": _refuse, "strftime_now": time.strftime})


def _answer(line: str) -> dict[str, Any]:
    try:
        source, variables, seconds = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, seconds)  # Its signal ends the process.
        text = _compiled(source).render(variables)
        if len(text) > _MOST_ADDED + len(line):
            return {"error": "its text is too long"}
        return {"text": text}
    except MemoryError:
        return {"error": "it takes too much memory"}
    except Exception as error:  # A template can raise anything.
        return {"error": str(error)[:1000]}


if __name__ == "__main__":
    _, allowed = resource.getrlimit(resource.RLIMIT_AS)
    if not 0 <= allowed < _MOST_BYTES:
        resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, allowed))
    for line in sys.stdin:
        print(json.dumps(_answer(line)), flush=True)
