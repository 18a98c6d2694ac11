"""Why a sharded tensor lies as it does, and which plans would have it lie otherwise."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple


@dataclass(eq=False)
class Stake:
    """One plan's interest in moving its inputs, or in their staying where it has moved them."""

    seconds: float  # What the better layouts save in each call.
    runs: int = 0  # The calls since it has moved them.


class Maker(NamedTuple):
    """One result of one function."""

    function: object
    result: int


class Home(NamedTuple):
    pinned: bool = False  # A strategy has chosen the layout.
    maker: Maker | None = None
    holder: Stake | None = None  # It has been moved for that plan's sake.
    # For each plan that has paid for the layout: how often, and the holder's runs at the last time.
    payers: Mapping[Stake, tuple[int, int]] = MappingProxyType({})

    def after_paying(self, payer: Stake) -> "Home":
        """The count starts again if a plan with more at stake has used the tensor meanwhile. So two
        plans that take turns do not move it back and forth."""
        calls, seen = self.payers.get(payer, (0, 0))
        runs = self.holder.runs if self.holder else 0
        if self.holder and self.holder.seconds >= payer.seconds and runs != seen:
            calls = 0
        return self._replace(payers={**self.payers, payer: (calls + 1, runs)})

    def calls_paid(self, payer: Stake) -> int:
        return self.payers.get(payer, (0, 0))[0]


ANYWHERE, PINNED = Home(), Home(pinned=True)
