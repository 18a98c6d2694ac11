"""What is done with settings that Partita has no use for."""

import functools
from typing import Any

from partita._caller import warn

kept: dict[str, Any] = {}  # Those of the contexts, for their getters.


@functools.cache
def has_no_effect(name: str) -> None:
    """For one that only tunes another kind of device. It warns once."""
    warn(f"{name} has no effect in Partita")


def refuse_unless(owner: str, **given_and_supported: tuple[object, object]) -> None:
    """For those that would change the numbers."""
    for name, (given, supported) in given_and_supported.items():
        if given != supported:
            raise NotImplementedError(
                f"Partita's {owner} has only {name}={supported!r}, not {given!r}"
            )
