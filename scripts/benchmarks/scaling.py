"""Strong and weak scaling of BERT-base's forward pass, as measured and as predicted."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

from matplotlib.figure import Figure

from benchmarks.command import PARTITA, ROOT, Words, call, print_table, read_json, run_seconds
from benchmarks.models import transformer

BEYOND = 64, 1024  # These are predicted even if there are not so many ranks.
ASSUMED_RANKS_PER_HOST = 16
STRONG_BATCH, WEAK_BATCH_PER_RANK, TOKENS = 16, 2, 128


@dataclass(frozen=True)
class Point:
    ranks: int
    batch: int
    stages: int
    predicted: float
    measured: float | None


def _counts(launch: Words) -> list[int]:
    """Powers of two, and all the ranks that there are."""
    most = len(subprocess.check_output([PARTITA, "launch", *map(str, launch), "echo"]).splitlines())
    return [2**i for i in range((most - 1).bit_length())] + [most]


def _point(model: Path, ranks: int, batch: int, machine: Path, launch: Words | None) -> Point:
    words: Words = [model, "-n", ranks, "--machine", machine, "--pipeline-stages", "auto"]
    words = [*words, "--dim", f"batch={batch}", "--dim", f"tokens={TOKENS}"]
    call(["plan", *words, "--json", model.with_name("plan.json")])
    plan = read_json(model.with_name("plan.json"))
    measured = None
    if launch is not None:
        measured = median(run_seconds(model.parent, [*words, *launch, "--random-inputs"], 3))
    return Point(ranks, batch, len(plan["stages"]), plan["predicted_seconds"], measured)


def _enlarge(machine: Path) -> None:
    """Makes it any number of hosts like the first."""
    fields = read_json(machine)
    listed = fields.pop("hosts", [{}])
    per_host = listed[0].get("ranks") or fields.get("ranks_per_host") or ASSUMED_RANKS_PER_HOST
    machine.write_text(json.dumps(fields | {"ranks_per_host": per_host}))


def _series(folder: Path, launch: Words) -> dict[str, list[Point]]:
    model, machine = transformer(folder / "bert.onnx", 12, filled=True), folder / "machine.json"
    series: dict[str, list[Point]] = {"Strong": [], "Weak": []}

    def add(ranks: int, how: Words | None) -> None:
        for kind, batch in ("Strong", STRONG_BATCH), ("Weak", WEAK_BATCH_PER_RANK * ranks):
            series[kind].append(_point(model, ranks, batch, machine, how))

    counts = _counts(launch)
    for ranks in counts:
        call(["calibrate", "-n", ranks, *launch, "--output", machine])
        add(ranks, launch)
    _enlarge(machine)
    for ranks in BEYOND:
        if ranks > counts[-1]:
            add(ranks, None)
    return series


def _gain(point: Point, seconds: float, first: Point) -> float:
    """Sequences a second, over those that one rank was measured at."""
    return point.batch / seconds / (first.batch / (first.measured or first.predicted))


def _row(kind: str, point: Point, first: Point) -> list[str]:
    cells = [
        kind,
        *map(str, (point.ranks, point.batch, point.stages)),
        f"{point.predicted * 1e3:.0f}",
    ]
    gain = f"{_gain(point, point.measured or point.predicted, first):.2f}"
    if point.measured is None:
        return [*cells, "", "", f"{gain}, predicted"]
    return [
        *cells,
        f"{point.measured * 1e3:.0f}",
        f"{point.predicted / point.measured - 1:+.0%}",
        gain,
    ]


def _plot(series: dict[str, list[Point]], path: Path) -> None:
    figure = Figure(figsize=(9, 4), layout="constrained")
    for place, (kind, points) in enumerate(series.items(), 1):
        axes = figure.add_subplot(1, len(series), place)
        ranks = [point.ranks for point in points]
        measured = {p.ranks: _gain(p, p.measured, points[0]) for p in points if p.measured}
        axes.loglog(ranks, ranks, ":", color="grey", label="ideal", base=2)
        axes.plot(
            ranks, [_gain(p, p.predicted, points[0]) for p in points], "x--", label="predicted"
        )
        axes.plot(list(measured), list(measured.values()), "o-", label="measured")
        axes.set(title=f"{kind} scaling", xlabel="Ranks", ylabel="Speed over one rank's")
        axes.legend()
    figure.savefig(path)


def main(folder: Path, hostfile: Path | None = None, plot: Path | None = None) -> None:
    series = _series(folder, ["--hostfile", hostfile] if hostfile else [])
    header = ["Scaling", "Ranks", "Batch", "Stages", "Predicted, ms", "Measured", "Error", "Speed"]
    print_table(header, (_row(kind, p, own[0]) for kind, own in series.items() for p in own))
    errors = [
        abs(p.predicted / p.measured - 1) for own in series.values() for p in own if p.measured
    ]
    print(
        f"\nPredictions are off by {mean(errors):.0%} in the mean, and {max(errors):.0%} at most."
    )
    plot = plot or ROOT / "build/scaling.svg"
    _plot(series, plot)
    print(f"The plot is in {plot}.")
