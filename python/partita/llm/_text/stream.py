"""Turns an answer's tokens into text as they come."""

from collections.abc import Callable, Sequence

_LEAD = 4  # A token's text can depend on a few before it, as a leading space does.
_MOST_UNFINISHED = 8  # A character has at most 4 bytes, so more tokens will not finish it.


class TextStream:
    """It holds back half a character, and what may be the beginning of one of the `stops`. The text
    ends before the first of those."""

    def __init__(
        self,
        decode: Callable[[Sequence[int]], str],
        before: Sequence[int] = (),
        stops: Sequence[str] = (),
    ) -> None:
        """`before` is the text that the answer continues."""
        self._decode, self._stops = decode, stops
        leads = (list(before[-count:]) for count in range(_LEAD, _LEAD + 4))
        self._told = min(leads, key=lambda lead: "\ufffd" in decode(lead))  # Not half a character.
        self._untold: list[int] = []
        self._held = ""
        self.has_stopped = False

    def add(self, token: int | None, is_last: bool) -> str:
        """The text that can now be shown."""
        if token is not None:
            self._untold.append(token)
        known, text = self._decode(self._told), self._decode(self._told + self._untold)
        if text.endswith("\ufffd") and len(self._untold) < _MOST_UNFINISHED and not is_last:
            return ""
        # A decoder may spoil a whole run of bytes for one that is invalid, or cut off at its start.
        new = text[len(known) :] if text.startswith(known) else self._decode(self._untold)
        if new:
            self._told = self._untold
        self._untold = []
        return self._before_stops(self._held + new, is_last)

    def _before_stops(self, text: str, is_last: bool) -> str:
        if found := [text.index(stop) for stop in self._stops if stop in text]:
            self.has_stopped = True
            return text[: min(found)]
        beginnings = (
            at for at in range(len(text)) if any(x.startswith(text[at:]) for x in self._stops)
        )
        end = len(text) if is_last else next(beginnings, len(text))
        self._held = text[end:]
        return text[:end]
