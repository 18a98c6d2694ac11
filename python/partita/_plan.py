"""A plan, to be read."""

import html
import json
from collections.abc import Sequence
from typing import Any

from partita import _core


class Plan:
    """What `Cell.compile` returns. It prints as a table, and draws itself in a notebook.

    If the graph is split where a shape depends on data, the table shows all of it, and the methods
    speak of the last stage. `earlier` has the plans of the others.
    """

    def __init__(self, program: _core.Program, earlier: Sequence[_core.Program] = ()) -> None:
        self._program = program
        self.earlier = tuple(map(Plan, earlier))

    def to_dict(self) -> dict[str, Any]:
        """What `partita plan --json` writes, where 64-bit numbers are strings."""
        plan: dict[str, Any] = json.loads(self._program.json())
        return plan

    def to_html(self) -> str:
        """The page that `partita plan --html` writes."""
        return self._program.page()

    def explain(self, name: str) -> str:
        """Why the operator of this name has its strategy, and not the next best."""
        return self._program.explain(name)

    def __repr__(self) -> str:
        return "\n\n".join([*map(repr, self.earlier), self._program.table().rstrip("\n")])

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="Plan" sandbox="allow-scripts" srcdoc="{html.escape(self.to_html())}" '
            'style="width: 100%; height: 40em; border: 0"></iframe>'
        )
