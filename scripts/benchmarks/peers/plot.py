"""Draws each peer's speed as a share of Partita's."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7")


def plot(speeds: dict[str, dict[str, float]], path: Path) -> None:
    figure = Figure(figsize=(7, 5.5), layout="constrained")
    axes = figure.subplots()
    engines = list(dict.fromkeys(engine for peers in speeds.values() for engine in peers))
    height = 0.8 / len(engines)
    for place, (engine, colour) in enumerate(zip(engines, COLOURS, strict=False)):
        rows = [row - 0.4 + height * (place + 0.5) for row in range(len(speeds))]
        shares = [peers.get(engine, 0) for peers in speeds.values()]
        axes.barh(rows, shares, height=0.92 * height, color=colour, label=engine)
    axes.axvline(1, color="black", label="Partita")
    axes.set_yticks(range(len(speeds)), list(speeds))
    axes.invert_yaxis()
    axes.set_xlabel("Speed as a share of Partita's, on the same 2 cores")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "partita"}):
        figure.savefig(path, metadata={"Creator": None, "Date": None})
