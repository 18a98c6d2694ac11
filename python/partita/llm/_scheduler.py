"""Continuous batching: which tokens of which requests each step reads.

Every process runs the same scheduler on the same requests, so the steps need no messages.
"""

import itertools
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from partita.llm._runner import Piece, Runner
from partita.llm._sampler import Sampling

CHUNK = 256  # The most tokens in a step.
_CHUNK_WHILE_DECODING = 64  # A long prompt must not hold up the others' answers for long.
_REWRITTEN = 4  # So many tokens at the end of a prompt, a template may change in the next turn.
SIZES = tuple(2**power for power in range(CHUNK.bit_length()))


@dataclass(eq=False)
class Request:
    number: int
    tokens: list[int]  # The prompt, and the answer so far.
    most_tokens: int  # Of both together.
    sampling: Sampling
    ends: frozenset[int]  # The tokens that end an answer.
    reused: int = 0  # How many of the prompt's tokens were in the cache.


class Made(NamedTuple):
    request: Request
    token: int
    ending: str  # "stop" for a token that ends the answer, "length" for the last that fits, or "".


@dataclass(eq=False)
class _Slot:
    number: int
    cached: list[int] = field(default_factory=list)
    request: Request | None = None
    prompt_length: int = 0  # Of its latest request.
    last_use: int = 0


def _common(a: Sequence[int], b: Sequence[int]) -> int:
    return sum(
        1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False))
    )


def size_for(tokens: int, sizes: Sequence[int], least: int = 1) -> int:
    """A step is filled up if that wastes little, and else leaves some tokens to the next."""
    larger = next((size for size in sizes if size >= tokens), sizes[-1])
    smaller = max((size for size in sizes if size <= tokens), default=0)
    return larger if larger - tokens <= max(4, larger // 4) or smaller < least else smaller


class Scheduler:
    def __init__(self, runner: Runner, sizes: Sequence[int] = SIZES) -> None:
        self._runner, self._sizes = runner, sorted(sizes)
        self._slots = [_Slot(number) for number in range(runner.slots)]
        self._waiting: deque[Request] = deque()
        self._steps = 0

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting) or any(slot.request for slot in self._slots)

    def add(self, request: Request) -> None:
        self._waiting.append(request)

    def cancel(self, number: int) -> None:
        self._waiting = deque(request for request in self._waiting if request.number != number)
        for slot in self._slots:
            if slot.request and slot.request.number == number:
                slot.request = None

    def forget(self, slot: int) -> None:
        """Something else has written to this slot, so its request must be read again."""
        self._slots[slot].cached.clear()

    def step(self) -> list[Made]:
        """Collective."""
        self._admit()
        self._steps += 1
        running = [(slot, slot.request) for slot in self._slots if slot.request]
        unread = {slot: len(request.tokens) - len(slot.cached) for slot, request in running}
        running.sort(key=lambda pair: (unread[pair[0]] > 1, pair[1].number))
        decoding = sum(count == 1 for count in unread.values())
        most = max(_CHUNK_WHILE_DECODING, 2 * decoding) if decoding else CHUNK
        room = size = size_for(min(sum(unread.values()), most), self._sizes, max(decoding, 1))
        pieces, answered = [], []
        for slot, request in running:
            if room == 0:
                break
            tokens = request.tokens[len(slot.cached) : len(slot.cached) + room]
            sampling = request.sampling if len(tokens) == unread[slot] else None
            pieces.append(Piece(slot.number, len(slot.cached), tokens, sampling))
            answered += [(slot, request)] if sampling else []
            room -= len(tokens)
        next_tokens = self._runner.next_tokens(pieces, size)
        for piece in pieces:
            self._slots[piece.slot].cached += piece.tokens
            self._slots[piece.slot].last_use = self._steps
        return [
            self._extend(*pair, token) for pair, token in zip(answered, next_tokens, strict=True)
        ]

    @staticmethod
    def _extend(slot: _Slot, request: Request, token: int) -> Made:
        request.tokens.append(token)
        is_full = len(request.tokens) >= request.most_tokens
        ending = "stop" if token in request.ends else "length" if is_full else ""
        if ending:
            slot.request = None
        return Made(request, token, ending)

    def _admit(self) -> None:
        """A request takes the slot whose text it continues, or else the one that has been idle
        longest. A shared system prompt is no reason to overwrite another conversation."""
        while self._waiting and (free := [slot for slot in self._slots if not slot.request]):
            request = self._waiting.popleft()
            # The last token is read even if it is cached, for the sake of its logits.
            shared = {slot: _common(slot.cached, request.tokens[:-1]) for slot in free}
            worth = {
                slot: count if count >= slot.prompt_length - _REWRITTEN else 0
                for slot, count in shared.items()
            }
            slot = max(free, key=lambda slot: (worth[slot], -slot.last_use))
            slot.request, request.reused = request, shared[slot]
            slot.prompt_length = len(request.tokens)
            del slot.cached[request.reused :]
