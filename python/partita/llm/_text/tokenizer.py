"""A model's tokenizer, with its chat template and the tokens that end its answers."""

import copy
import functools
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import tokenizers

from partita import _core
from partita.llm._files.fields import Fields
from partita.llm._text import vocabulary
from partita.llm._text.template import Message, Template

# Many files name only one token as the end, though their models also end a turn with one of these.
_ENDS = "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|endoftext|>"


class Tokenizer:
    """Threads may use it at once."""

    def __init__(
        self, inner: tokenizers.Tokenizer, template: str, bos: str, ends: Iterable[str]
    ) -> None:
        """`ends` begins with the token that a template knows as eos_token."""
        eos, *others = ends
        self._inner = inner
        self._template = (
            Template(template, {"bos_token": bos, "eos_token": eos}) if template else None
        )
        added = inner.get_added_tokens_decoder().values()
        controls = sorted(
            (token.content for token in added if token.special), key=len, reverse=True
        )
        self._controls = re.compile("|".join(map(re.escape, controls)) or "(?!)")
        numbers = map(inner.token_to_id, [eos, *others, *(set(_ENDS) & set(controls))])
        self.ends = frozenset(number for number in numbers if number is not None)

    def encode(self, text: str) -> list[int]:
        """Of a raw prompt, in which control tokens count as such."""
        return _ids(self._inner, text, adds_bos=True)

    def encode_chat(self, messages: Sequence[Message]) -> list[int]:
        """What looks like a control token in a message stays text, and so cannot end its turn."""
        if not self._template:
            raise ValueError("the model has no chat template, so it can only continue a raw prompt")
        if not all(
            isinstance(x, Mapping) and set(map(type, x.values())) == {str} for x in messages
        ):
            raise TypeError(
                'a prompt is a text, or messages such as [{"role": "user", "content": "Hi"}]'
            )
        hidden: dict[str, str] = {}

        def hide(found: re.Match[str]) -> str:
            hidden[stand_in := f"\ue000{secrets.token_hex(8)}\ue001"] = found[0]
            return stand_in

        safe = [
            {key: self._controls.sub(hide, text) for key, text in each.items()} for each in messages
        ]
        text = self._template.render(safe)
        if not hidden:
            return _ids(self._inner, text)
        ids: list[int] = []
        for number, part in enumerate(re.split(f"({self._controls.pattern})", text)):
            part = re.sub("\ue000.{16}\ue001", lambda found: hidden.get(found[0], found[0]), part)
            ids += _ids(self._inner if number % 2 else self._without_controls, part)
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        """Without the control tokens."""
        return str(self._inner.decode(list(ids)))

    @functools.cached_property
    def _without_controls(self) -> tokenizers.Tokenizer:
        plain = copy.deepcopy(self._inner)
        plain.encode_special_tokens = True
        return plain


def _ids(inner: tokenizers.Tokenizer, text: str, adds_bos: bool = False) -> list[int]:
    try:
        text.encode()
    except UnicodeError:
        raise ValueError("the text is not valid Unicode") from None
    # Unlike `encode`, this lets other threads run meanwhile.
    return list(inner.encode_batch_fast([text], add_special_tokens=adds_bos)[0].ids)


def _of_gguf(path: Path) -> Tokenizer:
    fields = Fields(path, _core.Gguf(str(path)).get)
    tokens = fields.items("tokenizer.ggml.tokens", str)
    bos, *ends = (vocabulary.special_token(fields, tokens, x) for x in ("bos", "eos", "eot", "eom"))
    return Tokenizer(
        vocabulary.build(fields, tokens), fields.text("tokenizer.chat_template", ""), bos, ends
    )


def _of_folder(folder: Path) -> Tokenizer:
    path = folder / "tokenizer.json"
    if not path.exists():
        raise ValueError(
            f"{folder} has no tokenizer.json, the only tokenizer that Partita reads there"
        )
    try:
        inner = tokenizers.Tokenizer.from_str(path.read_text("utf-8-sig"))
    except Exception as error:  # The library raises nothing more specific.
        raise ValueError(f"{path} is not a tokenizer: {error}") from None
    inner.no_truncation()
    inner.no_padding()
    config = Fields.of_json(folder / "tokenizer_config.json", optional=True)

    def token(key: str) -> str:
        is_object = isinstance(config.get(key), dict)
        return str(config.mapping(key).get("content", "")) if is_object else config.text(key, "")

    ends = [token("eos_token")]
    for name in "config.json", "generation_config.json":
        given = Fields.of_json(folder / name, optional=True).get("eos_token_id")
        for number in given if isinstance(given, list) else [given]:
            if isinstance(number, int) and 0 <= number < inner.get_vocab_size():
                ends.append(inner.id_to_token(number) or "")
    if (file := folder / "chat_template.jinja").exists():
        template = file.read_text("utf-8-sig")
    elif isinstance(config.get("chat_template"), list):
        named = {str(x.get("name")): x.get("template") for x in config.items("chat_template", dict)}
        template = Fields(config.origin, named.get).text("default", "")
    else:
        template = config.text("chat_template", "")
    return Tokenizer(inner, template, token("bos_token"), ends)


def read_tokenizer(path: Path) -> Tokenizer:
    return _of_folder(path) if path.is_dir() else _of_gguf(path)
