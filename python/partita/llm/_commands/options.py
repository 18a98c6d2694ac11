"""The commands' options, which launch/command/options.cc has checked."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

from partita import _core, context
from partita.llm._model import TEMPERATURE, TOP_P, describe, new_seed
from partita.llm._root import from_root
from partita.llm._runner import Runner
from partita.llm._sampler import Sampling
from partita.llm._text.template import Message


@dataclass
class Options:
    model: str
    context: int | None = None
    quantize: str | None = None
    # Of generate and chat:
    system: str | None = None
    max_tokens: int | None = None
    temperature: float = TEMPERATURE
    top_p: float = TOP_P
    seed: int | None = None
    # Of generate:
    prompt: str = ""
    raw: bool = False
    ignore_eos: bool = False
    plan: bool = False
    report: str | None = None
    # Of serve:
    host: str = "127.0.0.1"
    port: int = 8080
    api_key: str | None = os.environ.get("PARTITA_API_KEY")
    slots: int = 8
    queue: int = 128

    def runner(self, slots: int = 1) -> Runner:
        """Collective."""
        return Runner(describe(self.model, self.quantize), self.context, slots, progress=True)

    def sampling(self) -> Sampling:
        """Collective."""
        return Sampling(
            self.temperature, self.top_p, from_root(new_seed()) if self.seed is None else self.seed
        )

    def opening(self) -> list[Message]:
        return [{"role": "system", "content": self.system}] if self.system else []


def take_options(words: Sequence[str]) -> Options:
    """From words such as --top-p=0.9. The planner's options go into the context."""
    given = dict(word.split("=", 1) for word in words)
    planning = {x.key: given.pop(x.flag) for x in _core.plan_options() if x.flag in given}
    context.set_auto_parallel_context(parallel_mode="auto_parallel", **planning)
    readers: dict[object, Callable[[str], object]] = {
        bool: _is_true,
        float: float,
        int: int,
        int | None: int,
    }
    options = Options(given["--model"])
    for field in fields(Options):
        text = given.get("--" + field.name.replace("_", "-"))
        if text is not None:
            setattr(options, field.name, readers.get(field.type, str)(text))
    return options


def _is_true(text: str) -> bool:
    return text.lower() not in ("false", "0")
