"""Strategies as users write them. The planner checks them against their operators."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Literal

from partita import _core
from partita._layout import Layout
from partita._types import Shape

# One operand's strategy. "*" is as many pieces as the other cuts leave ranks for.
Entry = tuple[int | Literal["*"], ...] | Layout
_Cuts = tuple[int | tuple[str, ...], ...]
_REST = 0


def is_entry(entry: object) -> bool:
    if isinstance(entry, Layout):
        return entry.tensor_map is not None
    return isinstance(entry, tuple) and all(
        count == "*" if isinstance(count, str) else isinstance(count, Integral) for count in entry
    )


def pieces_of(entry: Entry) -> Shape:
    """The least number of pieces of each dimension."""
    if isinstance(entry, Layout):
        return entry.pieces
    return tuple(1 if count == "*" else int(count) for count in entry)


def _cuts_of(entry: Entry, origin: str) -> _Cuts:
    if isinstance(entry, Layout):
        return entry.tensor_map or ()
    if not all(1 <= count < 2**31 for count in pieces_of(entry)):
        raise _core.StrategyError(f"{origin}: {entry} has a count below 1 or past all ranks")
    return tuple(_REST if count == "*" else int(count) for count in entry)


@dataclass(frozen=True)
class Pin:
    inputs: tuple[_Cuts, ...]
    outputs: tuple[_Cuts, ...]
    device_matrix: Shape
    alias_name: tuple[str, ...]
    origin: str  # The user's file and line.

    def widened(self, place: int, ndim: int, before: int, after: int) -> "Pin":
        """For an operator that gives its operand, of `ndim` dimensions, more of size 1."""
        if place >= len(self.inputs) or len(self.inputs[place]) != ndim:
            return self
        cuts = (*[1] * before, *self.inputs[place], *[1] * after)
        return replace(self, inputs=(*self.inputs[:place], cuts, *self.inputs[place + 1 :]))

    @staticmethod
    def of(inputs: tuple[Entry, ...], outputs: tuple[Entry, ...], origin: str) -> "Pin":
        layouts = [entry for entry in inputs + outputs if isinstance(entry, Layout)]
        matrices = {(layout.device_matrix, layout.alias_name) for layout in layouts}
        if len(matrices) > 1:
            raise _core.StrategyError(
                f"{origin}: an operator's layouts must come from one Layout, unlike {layouts}"
            )
        return Pin(
            tuple(_cuts_of(entry, origin) for entry in inputs),
            tuple(_cuts_of(entry, origin) for entry in outputs),
            *(matrices.pop() if matrices else ((), ())),
            origin,
        )
