"""Chat templates. A template is a program from a file that nobody vouches for, so it runs in Jinja's
sandbox, with limits on its time and on what it makes."""

import json
import re
import sys
import time
from collections.abc import Mapping, Sequence
from types import FrameType
from typing import Any, NoReturn

import jinja2.ext
import jinja2.runtime
import jinja2.sandbox

Message = Mapping[str, str]

_MOST_SECONDS = 2
_MOST_ADDED = 2**20  # Characters besides those of the messages.


class _Sandbox(jinja2.sandbox.ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**"])

    def call_binop(
        self, context: jinja2.runtime.Context, operator: str, left: Any, right: Any
    ) -> Any:
        a, b = (abs(x) if isinstance(x, int | float) else len(x) for x in (left, right))
        if a * b > _MOST_ADDED or (operator == "**" and b > 64):
            raise OverflowError(f"the result of {operator} is too large")
        return super().call_binop(context, operator, left, right)


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def _as_json(value: object, indent: int | None = None, **_: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


class Template:
    """It has the settings and the functions that transformers gives to templates."""

    def __init__(self, source: str, variables: Mapping[str, str]) -> None:
        # The optimiser would work out constant expressions while compiling, outside the limits.
        sandbox = _Sandbox(
            trim_blocks=True,
            lstrip_blocks=True,
            optimized=False,
            extensions=[jinja2.ext.loopcontrols],
        )
        sandbox.filters["tojson"] = _as_json
        functions = {"raise_exception": _refuse, "strftime_now": time.strftime}
        # This tag of transformers only marks the assistant's words for training.
        source = re.sub(r"({%-?\s*(?:end)?)generation(?=\s*-?%})", r"\1with", source)
        try:
            self._template = sandbox.from_string(source, {**variables, **functions})
        except (jinja2.TemplateError, RecursionError, SyntaxError) as error:
            raise ValueError(f"the model's chat template is faulty: {error}") from None

    def render(self, messages: Sequence[Message]) -> str:
        """The conversation, up to where the assistant's next answer begins."""
        deadline = time.thread_time() + _MOST_SECONDS
        room = _MOST_ADDED + sum(2 * len(text) for each in messages for text in each.values())

        def watch(frame: FrameType, event: str, argument: object) -> Any:
            if time.thread_time() > deadline:
                raise TimeoutError(f"it has run for {_MOST_SECONDS} s")
            return watch

        parts, earlier = [], sys.gettrace()
        sys.settrace(watch)
        try:
            for part in self._template.generate(messages=messages, add_generation_prompt=True):
                parts.append(part)
                if (room := room - len(part)) < 0:
                    raise OverflowError("its text is too long")
        except Exception as error:  # A template can raise anything.
            raise ValueError(f"the model's chat template fails: {error}") from None
        finally:
            sys.settrace(earlier)
        return "".join(parts)
