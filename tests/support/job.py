"""Runs the built command in a folder of its own."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).resolve().parents[2]
PARTITA = ROOT / "build/bin/partita"
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
# Comes before a script's end: mpirun may not name a rank that dies while it is being started.
ONCE_STARTED = "sleep 1; "

BLOCK = [
    ROOT / "examples/transformer_block.onnxtxt",
    "--strategy",
    ROOT / "examples/transformer_block.strategy.json",
    "--random-inputs",
]

BITS = """(int16[16,16] x) => (float[16,16] y) {
    inverted = BitwiseNot(x)  ones = partita.PopulationCount(inverted)
    floats = Cast <to = 1> (ones)  y = Relu(floats) }"""

PRELUDE = f"""import sys
sys.path += [{str(ROOT / "tests/support")!r}, {str(ROOT / "scripts")!r}]
import numpy as np
import partita as pt
from partita import communication, ops
from networks import *
rank, ranks = communication.get_rank(), communication.get_group_size()
"""


def squeeze_model(axes):
    squeeze = "Squeeze(x, axes)" if axes else "Squeeze(x)"
    return f"""(float[64,1,32,1] x, float[64,32] b) => (float[64,32] y)
        <int64[2] axes = {{1, 3}}> {{
        s = {squeeze}  y = Mul(s, b) }}"""


def mpirun(ranks):
    return ["mpirun", "--oversubscribe", "--mca", "plm_rsh_agent", "false", "-n", str(ranks)]


def parse(text, opset=18):
    header = f'<ir_version: 8, opset_import: ["" : {opset}, "partita" : 1]> graph '
    return onnx.parser.parse_model(header + text)


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    return False


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@dataclass
class Result:
    outputs: dict
    report: dict
    stdout: str

    @property
    def received(self):
        return [int(rank["bytes_received"]) for rank in self.report["per_rank"]]


class Job:
    def __init__(self, folder):
        self.folder = folder

    def call(self, *words, under=(), env=None, status=0, stdin=None):
        done = subprocess.run(
            [*map(str, under), PARTITA, *map(str, words)],
            cwd=self.folder,
            env={**os.environ, **(AS_ROOT if "mpirun" in under else {}), **(env or {})},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def arguments(self, model, inputs=None, pins=None):
        """Saves a model (text, a ModelProto or a path), arrays and {match: in_strategy}."""
        if isinstance(model, str):
            model = parse(model)
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, self.folder / "model.onnx")
            model = "model.onnx"
        words = [model]
        for number, (name, array) in enumerate((inputs or {}).items()):
            np.save(self.folder / f"input{number}.npy", array)
            words += ["--input", f"{name}=input{number}.npy"]
        if pins:
            ops = [{"match": match, "in_strategy": cuts} for match, cuts in pins.items()]
            (self.folder / "strategy.json").write_text(json.dumps({"ops": ops}))
            words += ["--strategy", "strategy.json"]
        return words

    def run(self, model, ranks, inputs=None, pins=None, options=(), **how):
        words = self.arguments(model, inputs, pins)
        files = ["--output", "out", "--report", "report.json"]
        done = self.call("run", *words, "-n", ranks, *files, *options, **how)
        outputs = {path.stem: np.load(path) for path in (self.folder / "out").iterdir()}
        return Result(outputs, self.read_json("report.json"), done.stdout)

    def plan(self, model, ranks, inputs=None, pins=None, options=()):
        words = self.arguments(model, inputs, pins)
        self.call("plan", *words, "-n", ranks, "--json", "plan.json", *options)
        return self.read_json("plan.json")

    def python(self, script, ranks, options=(), path="script.py", **how):
        """Runs a script, in which `rank` is the process's number, under `partita launch`."""
        (self.folder / path).write_text(PRELUDE + textwrap.dedent(script))
        return self.call("launch", "-n", ranks, *options, "--", sys.executable, path, **how)

    def read_json(self, name):
        return json.loads((self.folder / name).read_text())

    def refusal(self, *words, **how):
        """The one message of a command that must fail with status 2 and leave nothing behind."""
        before = set(self.folder.rglob("*"))
        lines = self.call(*words, status=2, **how).stderr.splitlines()
        assert set(self.folder.rglob("*")) == before
        assert len(lines) == 1 and lines[0].startswith("partita: error: "), lines
        return lines[0]
