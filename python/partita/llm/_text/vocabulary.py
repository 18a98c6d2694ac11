"""Builds the tokenizer that a GGUF file describes."""

import enum
from typing import NamedTuple

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

from partita.llm._files.fields import Fields

_KEY = "tokenizer.ggml"


class _Kind(enum.IntEnum):
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4


class _Words(NamedTuple):
    """How a text is cut into words before their bytes are merged. GGUF gives only a name for it."""

    patterns: tuple[str, ...]
    # A word that is a token is taken as it is, and a text starts with BOS.
    whole_words: bool = False


_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_LETTERS = rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|{_LEAD}\p{{L}}+"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LLAMA3 = _Words((rf"{_LETTERS}|\p{{N}}{{1,3}}|{_SIGNS}[\r\n]*|{_SPACES}",), whole_words=True)
_QWEN2 = _Words((rf"{_LETTERS}|\p{{N}}|{_SIGNS}[\r\n]*|{_SPACES}",))
_CASED = f"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"
_WORDS = {
    "gpt-2": _Words((_GPT2,)),
    "smollm": _Words((r"\p{N}", _GPT2)),
    "llama3": _LLAMA3,
    "llama-v3": _LLAMA3,
    "llama-bpe": _LLAMA3,
    "qwen2": _QWEN2,
    "deepseek-r1-qwen": _QWEN2,
    "tekken": _Words((rf"{_CASED}|\p{{N}}|{_SIGNS}[\r\n/]*|{_SPACES}",), whole_words=True),
}


def _of_bytes(fields: Fields, ids: dict[str, int], words: _Words) -> tokenizers.Tokenizer:
    """GPT-2's byte-level BPE."""
    merges = [merge.partition(" ")[::2] for merge in fields.items(f"{_KEY}.merges", str, [])]
    if any(part not in ids for left, right in merges for part in (left, right, left + right)):
        raise ValueError(f"{fields.origin}: its tokenizer merges tokens that it does not have")
    tokenizer = tokenizers.Tokenizer(models.BPE(ids, merges, ignore_merges=words.whole_words))
    splits = [pre_tokenizers.Split(tokenizers.Regex(each), "isolated") for each in words.patterns]
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _of_pieces(fields: Fields, ids: dict[str, int], count: int) -> tokenizers.Tokenizer:
    """SentencePiece's BPE, which always joins the two neighbours that make the best token."""
    longest = 256  # No real token is longer, and splitting one everywhere takes its length squared.
    scores = fields.items(f"{_KEY}.scores", float)
    if len(scores) != count:
        raise ValueError(f"{fields.origin} has {len(scores)} scores for {count} tokens")
    merges = [
        (token[:at], token[at:])
        for token in sorted(ids, key=lambda token: -scores[ids[token]])
        for at in range(1, min(len(token), longest))
        if token[:at] in ids and token[at:] in ids
    ]
    tokenizer = tokenizers.Tokenizer(models.BPE(ids, merges, byte_fallback=True))
    spaces = int(fields.flag(f"{_KEY}.add_space_prefix", True))
    marks = [normalizers.Prepend("▁")] * spaces + [normalizers.Replace(" ", "▁")]
    tokenizer.normalizer = normalizers.Sequence(marks)
    restoring = decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()
    tokenizer.decoder = decoders.Sequence([*restoring, decoders.Strip(" ", left=spaces)])
    return tokenizer


def special_token(fields: Fields, tokens: list[str], role: str) -> str:
    """The token that has this role, such as "bos", or an empty text."""
    number = fields.whole(f"{_KEY}.{role}_token_id", len(tokens), least=0)
    return tokens[number] if number < len(tokens) else ""


def build(fields: Fields, tokens: list[str]) -> tokenizers.Tokenizer:
    ids = {token: number for number, token in enumerate(tokens)}
    if fields.choice(f"{_KEY}.model", ("gpt2", "llama")) == "gpt2":
        words = _WORDS[fields.choice(f"{_KEY}.pre", _WORDS)]
        tokenizer, starts = _of_bytes(fields, ids, words), words.whole_words
    else:
        tokenizer, starts = _of_pieces(fields, ids, len(tokens)), True
    kinds = zip(tokens, fields.items(f"{_KEY}.token_type", int, []), strict=False)
    added = set(_Kind)
    tokenizer.add_tokens(
        [
            tokenizers.AddedToken(token, special=kind != _Kind.USER_DEFINED, normalized=False)
            for token, kind in kinds
            if kind in added
        ]
    )
    bos = special_token(fields, tokens, "bos")
    if bos and fields.flag(f"{_KEY}.add_bos_token", starts):
        start = {"id": "start", "ids": [ids[bos]], "tokens": [bos]}
        tokenizer.post_processor = processors.TemplateProcessing("start $A", special_tokens=[start])
    return tokenizer
