"""Tells plans when a Cell, an operator or a value that they were traced from has changed."""

import weakref
from dataclasses import dataclass, field
from typing import Any

from partita._context.ranks import Target


@dataclass(eq=False)
class Validity:
    """Stands for one plan, without keeping it alive."""

    target: Target
    valid: bool = True


@dataclass(eq=False)
class Revision:
    watchers: weakref.WeakSet[Validity] = field(default_factory=weakref.WeakSet)

    def advance(self, spare: Validity | None = None) -> None:
        for watcher in list(self.watchers) if self.watchers else ():
            if watcher is not spare:
                watcher.valid = False
                self.watchers.discard(watcher)

    def __reduce__(self) -> tuple[Any, ...]:
        return Revision, ()  # No plan has been made from a copy.
