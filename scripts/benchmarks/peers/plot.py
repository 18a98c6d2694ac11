"""Draws each peer's speed as a share of Partita's."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

COLOURS = {"ONNX Runtime": "#0072b2", "JAX": "#e69f00", "PyTorch": "#009e73"}


def plot(speeds: dict[str, dict[str, float]], path: Path) -> None:
    figure = Figure(figsize=(7, 5.5), layout="constrained")
    axes = figure.subplots()
    for place, (engine, colour) in enumerate(COLOURS.items()):
        rows = [row + 0.27 * (place - 1) for row in range(len(speeds))]
        shares = [peers.get(engine, 0) for peers in speeds.values()]
        axes.barh(rows, shares, height=0.25, color=colour, label=engine)
    axes.axvline(1, color="black", label="Partita")
    axes.set_yticks(range(len(speeds)), list(speeds))
    axes.invert_yaxis()
    axes.set_xlabel("Speed as a share of Partita's, on the same 2 cores")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "partita"}):
        figure.savefig(path, metadata={"Creator": None, "Date": None})
