"""Runs the named benchmarks, or all of them, and prints a Markdown table for each."""

import argparse
import functools
import multiprocessing
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import automatic, calls, cluster, planning, scaling, variants
from benchmarks.arrays import compare as arrays
from benchmarks.irregular import loops, mesh
from benchmarks.irregular import models as dynamic
from benchmarks.llm import serving, speed
from benchmarks.narrow import formats, lengths, models
from benchmarks.peers import compare, sweep
from benchmarks.plans import compare as plans
from benchmarks.stages import compare as stages
from benchmarks.training import compare as training
from benchmarks.training import lora, precision

BENCHMARKS: dict[str, Callable[[Path], None]] = {
    "peers": compare.main,
    "sweep": sweep.main,
    "narrow": models.main,
    "formats": formats.main,
    "lengths": lengths.main,
    "llm": speed.main,
    "serving": serving.main,
    "training": training.main,
    "precision": precision.main,
    "lora": lora.main,
    "arrays": arrays.main,
    "loops": loops.main,
    "mesh": mesh.main,
    "dynamic": dynamic.main,
    "cluster": cluster.main,
    "stages": stages.main,
    "scaling": scaling.main,
    "variants": variants.main,
    "automatic": automatic.main,
    "plans": plans.main,
    "planning": planning.main,
    "calls": calls.main,
}

parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
parser.add_argument("--hostfile", type=Path, help="for scaling: the hosts, in Open MPI's format")
parser.add_argument("--plot", type=Path, help="for scaling: an image file (build/scaling.svg)")
arguments = parser.parse_args()
BENCHMARKS["scaling"] = functools.partial(
    scaling.main, hostfile=arguments.hostfile, plot=arguments.plot
)
names = arguments.names or list(BENCHMARKS)
if unknown := [name for name in names if name not in BENCHMARKS]:
    parser.error(f"there is no benchmark {', '.join(unknown)}")
for name in names:
    print(f"\n## {name}\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, or its memory would count in the next one's figures.
        process = multiprocessing.get_context("fork").Process(
            target=BENCHMARKS[name], args=(Path(folder),)
        )
        process.start()
        process.join()
    if process.exitcode != 0:
        raise SystemExit(1)
