"""Times each task on every engine in turn, and checks that all give the same losses."""

import itertools
import time
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.command import launch, print_table
from benchmarks.peers.compare import ROUNDS, best_settings, repeats_for
from benchmarks.peers.worker import Peer
from benchmarks.training.tasks import TASKS, GptTask

ENGINES = {
    "JAX": [("training.on_jax", 1)],
    "PyTorch, 2 processes": [("training.on_torch_distributed", 2)],
    "PyTorch, 1 process": [("training.on_torch", 1)],
}
PLANNED = {
    "64 wide": GptTask(128, 32, 64, 4, 12, 16),
    "768 wide, 12 heads, batch 16 x 256": GptTask(50257, 256, 768, 12, 12, 16),
}


def _planning_row(name: str) -> list[str]:
    import partita as pt
    from partita._context import settings as _settings
    from partita._tracing.programs import Compiled
    from partita._tracing.stages import Call
    from partita._tracing.trace import Trace

    from benchmarks.training.ours import Gpt, with_adam

    task = PLANNED[name]
    pt.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=16, memory_limit="64GiB")
    step = with_adam(Gpt(task.words, task.length, task.width, task.heads, task.layers))
    start = time.perf_counter()
    # As step.compile, which would go on to draw the weights.
    subject, batch = step._cell_subject(), tuple(map(pt.Tensor, task.batch()))
    trace = Trace(subject.name, _settings.current.target, subject.paths, True, family=None)
    compiled = Compiled(subject, trace, batch, {}, Call(list(batch), runs=False), function=None)
    seconds, plan = time.perf_counter() - start, pt.Plan(compiled.stage.program).to_dict()
    return [name, str(len(plan["ops"])), f"{seconds:.1f}", f"{plan['optimality_gap']:.1%}"]


def main(folder: Path) -> None:
    peers = {name: [Peer(*each, folder) for each in groups] for name, groups in ENGINES.items()}

    def row(name: str) -> list[str]:
        first = launch("training.ours", name, 3)
        chosen = list(best_settings(peers, TASKS[name], np.array(first["losses"])))
        repeats = repeats_for(median(first["seconds"]))
        own: list[float] = []
        theirs: dict[str, list[float]] = {engine: [] for engine in ENGINES}
        for _ in range(ROUNDS):
            for engine, peer, setting, runs in chosen:
                theirs[engine].append(peer.seconds(setting, runs))
            own.append(median(launch("training.ours", name, repeats)["seconds"]))
        gain = min(median(np.divide(times, own)) for times in theirs.values())
        cells = [f"{median(theirs[engine]) * 1e3:.3g} ({how})" for engine, _, how, _ in chosen]
        return [name, *cells, f"{median(own) * 1e3:.3g}", f"{gain:.2f}"]

    print_table(["Step, ms", *ENGINES, "Partita", "Speed / fastest peer's"], map(row, TASKS))
    for peer in itertools.chain(*peers.values()):
        peer.close()
    print()
    header = ["GPT of 12 layers on 16 ranks", "Operators", "Seconds to trace and plan", "Gap"]
    print_table(header, map(_planning_row, PLANNED))
