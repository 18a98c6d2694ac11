"""The requests, answers and errors of OpenAI's API, as JSON."""

import json
import time
import uuid
from dataclasses import dataclass
from typing import Any

from partita.llm._model import new_seed
from partita.llm._sampler import Sampling
from partita.llm._text.template import Message

Json = dict[str, Any]

_MOST_STOPS, _LONGEST_STOP = 16, 256
_ROLES = "system", "developer", "user", "assistant", "tool"
# Fields that would change the answer and that Partita lacks, with the values that ask for nothing.
_LACKING: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "best_of": (1,),
    "echo": (False,),
    "suffix": ("",),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "logit_bias": ({},),
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "repetition_penalty": (1,),
    "repeat_penalty": (1,),
    "top_k": (0, -1),
    "min_p": (0,),
    "tools": ([],),
    "functions": ([],),
    "response_format": ({"type": "text"},),
}


class Refusal(Exception):
    def __init__(
        self, status: int, message: str, param: str | None = None, code: str | None = None
    ) -> None:
        self.status = status
        kind = (
            "server_error"
            if status >= 500
            else "rate_limit_error"
            if status == 429
            else "invalid_request_error"
        )
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}


@dataclass
class Ask:
    is_chat: bool
    prompt: list[Message] | str | list[int]
    max_tokens: int | None
    sampling: Sampling
    stops: list[str]
    streams: bool
    streams_usage: bool
    ignores_eos: bool


def _field(body: Json, key: str, kinds: tuple[type, ...], default: Any) -> Any:
    value = body.get(key)
    if value is not None and type(value) not in kinds:
        raise Refusal(
            400, f"{key} must be of the type {kinds[0].__name__}, not {type(value).__name__}", key
        )
    return default if value is None else value


def _number(body: Json, key: str, most: float) -> float:
    value: float = _field(body, key, (float, int), 1)
    if not 0 <= value <= most:
        raise Refusal(400, f"{key} must be from 0 to {most}", key)
    return value


def _message(given: object) -> Message:
    if not isinstance(given, dict) or given.get("role") not in _ROLES:
        raise Refusal(400, f"each message needs one of the roles {', '.join(_ROLES)}", "messages")
    content = given.get("content")
    if isinstance(content, list):
        texts = [part.get("text") if isinstance(part, dict) else None for part in content]
        content = "\n".join(map(str, texts)) if all(isinstance(x, str) for x in texts) else None
    if not isinstance(content, str):
        raise Refusal(400, "each message needs a content of text", "messages")
    return {"role": "system" if given["role"] == "developer" else given["role"], "content": content}


def _prompt(body: Json, is_chat: bool) -> list[Message] | str | list[int]:
    if is_chat:
        if not (messages := _field(body, "messages", (list,), None)):
            raise Refusal(400, "messages must have at least one message", "messages")
        return [_message(message) for message in messages]
    prompt = body.get("prompt")
    if isinstance(prompt, list) and len(prompt) == 1 and isinstance(prompt[0], str | list):
        prompt = prompt[0]
    if isinstance(prompt, str) or (
        isinstance(prompt, list) and all(type(x) is int for x in prompt)
    ):
        return prompt
    raise Refusal(400, "prompt must be one text, or one list of tokens", "prompt")


def _stops(body: Json) -> list[str]:
    stop = _field(body, "stop", (list, str), [])
    stops = [stop] if isinstance(stop, str) else stop
    if len(stops) > _MOST_STOPS or not all(
        isinstance(x, str) and len(x) <= _LONGEST_STOP for x in stops
    ):
        raise Refusal(
            400, f"stop takes up to {_MOST_STOPS} texts of up to {_LONGEST_STOP} characters", "stop"
        )
    return [text for text in stops if text]


def read_ask(data: bytes, is_chat: bool) -> Ask:
    try:
        body = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"the request is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise Refusal(400, "the request is not a JSON object")
    for key, harmless in _LACKING.items():
        if body.get(key) not in (None, *harmless):
            raise Refusal(400, f"this server does not support {key}", key, "unsupported_parameter")
    limit = "max_tokens" if body.get("max_completion_tokens") is None else "max_completion_tokens"
    max_tokens = _field(body, limit, (int,), None if is_chat else 16)
    if max_tokens is not None and max_tokens < 1:
        raise Refusal(400, f"{limit} must be at least 1", limit)
    seed = _field(body, "seed", (int,), new_seed())
    return Ask(
        is_chat,
        _prompt(body, is_chat),
        max_tokens,
        Sampling(_number(body, "temperature", 2), _number(body, "top_p", 1), seed),
        _stops(body),
        streams=_field(body, "stream", (bool,), False),
        streams_usage=_field(
            _field(body, "stream_options", (dict,), {}), "include_usage", (bool,), False
        ),
        ignores_eos=_field(body, "ignore_eos", (bool,), False),
    )


def usage_of(prompt: int, answer: int, cached: int) -> Json:
    return {
        "prompt_tokens": prompt,
        "completion_tokens": answer,
        "total_tokens": prompt + answer,
        "prompt_tokens_details": {"cached_tokens": cached},
    }


class Reply:
    """Makes the objects of one answer: either the whole, or the chunks of a stream."""

    def __init__(self, ask: Ask, model: str) -> None:
        self._ask, self._is_first = ask, True
        chat = "chat.completion.chunk" if ask.streams else "chat.completion"
        self._head = {
            "id": f"{'chatcmpl' if ask.is_chat else 'cmpl'}-{uuid.uuid4().hex}",
            "object": chat if ask.is_chat else "text_completion",
            "created": int(time.time()),
            "model": model,
        }

    def with_text(self, text: str, ending: str, usage: Json | None = None) -> Json:
        said: Json = {"text": text}
        if self._ask.is_chat:
            role = {"role": "assistant"} if self._is_first else {}
            said = {"delta" if self._ask.streams else "message": {**role, "content": text}}
        self._is_first = False
        choice = {"index": 0, **said, "logprobs": None, "finish_reason": ending or None}
        return {**self._head, "choices": [choice], "usage": usage}

    def with_usage(self, usage: Json) -> Json:
        return {**self._head, "choices": [], "usage": usage}
