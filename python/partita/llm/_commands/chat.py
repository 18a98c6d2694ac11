"""`partita chat`."""

import sys

from partita.llm._commands.answer import Console
from partita.llm._commands.options import Options
from partita.llm._model import check_tokens
from partita.llm._root import on_root
from partita.llm._scheduler import Scheduler
from partita.llm._text.template import Message

# Few sizes, so that the first question need not wait for many plans.
_SIZES = 1, 16, 128


class _Conversation:
    """Rank 0 keeps it."""

    def __init__(self, console: Console, options: Options) -> None:
        self._console, self._opening = console, options.opening()
        self._room = min(options.max_tokens or sys.maxsize, console.runner.context // 4) or 1
        self.turns: list[Message] = []

    def check_template(self) -> None:
        self._encode([{"role": "user", "content": "Hello"}])

    def next_prompt(self) -> list[int] | None:
        """Reads lines until one can be answered. Returns None at the end of the input."""
        while True:
            print("> ", end="", flush=True)
            if not (line := sys.stdin.buffer.readline()):
                print()
                return None
            try:
                if question := line.decode("utf-8-sig").strip():
                    return self._prompt_for(question)
            except ValueError as error:
                print(f"partita: that line is left out: {error}", file=sys.stderr)

    def _prompt_for(self, question: str) -> list[int]:
        """The oldest turns go if the answer would have too little room."""
        turns = [*self.turns, {"role": "user", "content": question}]
        runner = self._console.runner
        while len(prompt := self._encode(turns)) + self._room > runner.context and len(turns) > 1:
            del turns[:2]
        check_tokens(runner, prompt, spare=1)
        if len(turns) <= len(self.turns):
            print(
                "partita: the context is full, so the oldest turns are forgotten", file=sys.stderr
            )
        self.turns = turns
        return prompt

    def _encode(self, turns: list[Message]) -> list[int]:
        return self._console.tokenizer.encode_chat(self._opening + turns)


def main(options: Options) -> None:
    console = Console(options)
    conversation = _Conversation(console, options)
    on_root(conversation.check_template)
    console.runner.prepare(_SIZES, samples=not console.sampling.is_greedy)
    scheduler = Scheduler(console.runner, _SIZES)
    while prompt := on_root(conversation.next_prompt):
        conversation.turns.append(
            {"role": "assistant", "content": console.answer(scheduler, prompt).text}
        )
