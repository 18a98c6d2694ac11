"""Checks that includes and imports run one way, as docs/architecture.md describes."""

import ast
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What the files of each folder may include besides each other. A name that ends in "/" stands for a
# folder and all below it, and any other for one file or for the files directly in a folder.
_GRAPH = "tensor/ graph graph/define"
_ENGINE = f"{_GRAPH} proto/ collectives"
_BELOW_LAUNCH = "tensor/ graph/ proto/ formats/ collectives/ planner/ engine/"
_PLANNER = (
    "tensor/ graph graph/define graph/passes graph/control proto/ collectives/algorithm.h planner"
)
_RUNTIME = f"{_BELOW_LAUNCH} launch launch/host launch/logs launch/mpirun launch/runtime"
_RUNTIME += " launch/files"
MAY_INCLUDE = {
    "include/partita": "partita/",
    "tensor": "",
    "graph": _GRAPH,
    "graph/define": _GRAPH,
    "graph/ops": _GRAPH,
    "graph/passes": _GRAPH,
    "graph/control": f"{_GRAPH} graph/passes",
    "proto": _GRAPH,
    "formats": "tensor/ proto/ formats/ graph/define/block_formats.h",
    "formats/onnx": "tensor/ graph/ proto/devices.pb.h formats/output_file.h",
    "collectives": "tensor/",
    "collectives/mpi": "tensor/ collectives",
    "planner": f"{_PLANNER} formats planner/",
    "planner/strategy": _PLANNER,
    "planner/cost": _PLANNER,
    "planner/fusion": _PLANNER,
    "planner/prepare": f"{_PLANNER} planner/strategy planner/fusion",
    "planner/lower": f"{_PLANNER} planner/strategy planner/fusion planner/cost",
    "planner/search": f"{_PLANNER} planner/cost planner/lower",
    "planner/show": f"{_PLANNER} planner/strategy planner/cost planner/lower planner/search",
    "planner/pipeline": f"{_PLANNER} planner/",
    "engine": f"{_ENGINE} engine/",
    "engine/kernels": f"{_GRAPH} engine/kernels/ engine/custom/custom.h engine/random.h",
    "engine/kernels/simd": f"{_GRAPH} engine/kernels",
    "engine/custom": "tensor/ graph/ops/custom.h engine/kernels include/",
    "engine/owners": f"{_ENGINE} engine/kernels engine/step_kernel.h",
    "engine/tiles": f"{_GRAPH} proto/ engine/kernels/",
    "engine/pipeline": f"{_ENGINE} engine engine/store",
    "engine/store": f"{_ENGINE} engine/kernels/",
    "launch": "formats launch/host",
    "launch/host": "tensor/ planner/options.h",
    "launch/files": "tensor/ proto/ formats collectives launch/host",
    "launch/logs": "tensor/ formats collectives",
    "launch/mpirun": "tensor/ collectives launch launch/host launch/logs",
    "launch/runtime": _RUNTIME,
    "launch/checkpoint": _RUNTIME,
    "launch/command": _RUNTIME,
    "launch/api": f"{_RUNTIME} partita/",
    "python/bindings": f"{_RUNTIME} launch/checkpoint",
}
SEE_MPI = ("collectives/mpi", "include/partita")

# From the bottom up. A module may import from its own layer and from those before it.
PYTHON_LAYERS = (
    "_core _caller _types _seeds _layout _pin _plan _initializers _writing dtype",
    "_context _revision _profile",
    "_tracing _programs",
    "_tensor _arithmetic _indexing _numpy_calls",
    "ops _files _containers context communication",
    "nn",
    "_checkpoint _export _training train onnx_backend common llm array",
    "__init__",
    "mindspore",
)


def _allows(rule: str, header: str) -> bool:
    if rule.endswith("/"):
        return header.startswith(rule)
    return rule in (header, header.rpartition("/")[0])


def include_faults(root: Path) -> Iterator[str]:
    for top in sorted({folder.split("/")[0] for folder in MAY_INCLUDE}):
        for file in sorted(f for f in (root / top).rglob("*") if f.suffix in (".h", ".cc")):
            name = file.relative_to(root)
            folder, text = str(name.parent), file.read_text()
            if folder not in MAY_INCLUDE:
                yield f"{name}: give its folder a row in scripts/layers.py"
                continue
            for header in re.findall(r'^#include "(.*)"', text, re.MULTILINE):
                if not any(
                    _allows(rule, header) for rule in [folder, *MAY_INCLUDE[folder].split()]
                ):
                    yield f"{name} may not include {header}"
            if "#include <mpi.h>" in text and folder not in SEE_MPI:
                yield f"{name} may not include mpi.h"


def _imported(node: ast.AST, modules: set[str]) -> Iterator[str]:
    """The package's modules that a statement imports."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names if alias.name in modules)
    elif isinstance(node, ast.ImportFrom) and node.module in modules:
        for alias in node.names:
            inner = f"{node.module}.{alias.name}"
            yield inner if inner in modules else str(node.module)


def _layer(module: str) -> int | None:
    part = [*module.split("."), "__init__"][1]
    return next((n for n, layer in enumerate(PYTHON_LAYERS) if part in layer.split()), None)


def import_faults(root: Path) -> Iterator[str]:
    files = {
        ".".join(file.relative_to(root / "python").with_suffix("").parts).removesuffix(
            ".__init__"
        ): file
        for file in sorted((root / "python/partita").rglob("*.py"))
    }
    modules = {*files, "partita._core"}
    imports: dict[str, set[str]] = {}
    for module, file in files.items():
        tree, layer = ast.parse(file.read_text()), _layer(module)
        if layer is None:
            yield f"{module}: give it a layer in scripts/layers.py"
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.level:
                yield f"{module} has a relative import"
            for other in _imported(node, modules):
                imports.setdefault(module, set()).add(other)
                if node not in tree.body:
                    yield f"{module} imports {other} inside a function or a condition"
                if (_layer(other) or 0) > layer:
                    yield f"{module} may not import {other}"
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        yield f"these modules import each other: {', '.join(error.args[1][1:])}"


if __name__ == "__main__":
    faults = [*include_faults(Path()), *import_faults(Path())]
    sys.exit("\n".join(faults) or None)
