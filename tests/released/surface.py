"""Lists what users' programs can depend on: Python's names, the command's options, the symbols.

At a release, this adds the release's surface to the files beside it:

    build/venv/bin/python tests/released/surface.py
"""

import enum
import importlib
import inspect
import pkgutil
import re
import subprocess
from pathlib import Path

import partita

HERE = Path(__file__).parent
BUILD = Path(partita.__file__).parents[2]
COMMANDS = ("run", "plan", "calibrate", "launch", "logs", "ops")
OLD_SPELLINGS = {"_executor", "_cell_graph_executor"}  # They only look private.


def is_ours(value):
    name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "partita")
    return name.partition(".")[0] == "partita"


def public_names(module):
    def is_public(name, value):
        imported = (inspect.ismodule(value) or callable(value)) and not is_ours(value)
        return name in OLD_SPELLINGS or not (name.startswith("_") or imported)

    return getattr(module, "__all__", [n for n, v in vars(module).items() if is_public(n, v)])


def signature_text(function):
    """As in "(x, axis=-1)". Types are left out, and so is `self`."""
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return re.sub(r"<class '([\w.]+)'>", r"\1", str(inspect.Signature(bare)))


def fact_about(value):
    is_class = inspect.isclass(value) and not issubclass(value, Exception | enum.Enum)
    if is_class or inspect.isroutine(value):
        return "takes " + signature_text(value)
    return f"equals {value!r}" if type(value) is int else "exists"


def facts_about_class(path, kind, paths):
    bases = [b for b in kind.__mro__[1:-1] if id(b) in paths or b.__module__ == "builtins"]
    for base in bases:
        yield f"{path} derives {paths.get(id(base), f'builtins.{base.__name__}')}"
    own = [c for c in kind.__mro__ if is_ours(c) and not any(issubclass(b, c) for b in bases)]
    for name in {name for c in own for name in vars(c)} - {"__init__", "__new__"}:
        member = getattr(kind, name, None)
        if name == "__call__" or not name.startswith("_"):
            yield f"{path}.{name} {fact_about(member)}"
        elif inspect.isfunction(member) and (name.startswith("__") or name == "_repr_html_"):
            yield f"{path}.{name} exists"


def python_facts():
    """Lines of a dotted name, a verb and perhaps its object."""
    found = [module.name for module in pkgutil.walk_packages(partita.__path__, "partita.")]
    modules = [importlib.import_module(name) for name in ["partita", *found] if "._" not in name]
    named = {f"{m.__name__}.{n}": getattr(m, n) for m in modules for n in public_names(m)}
    paths = {}  # The first name of each class and function, by its id.
    for path, value in named.items():
        if callable(value):
            paths.setdefault(id(value), path)
    yield from (f"{module.__name__} exists" for module in modules)
    for path, value in named.items():
        if paths.get(id(value), path) != path:
            yield f"{path} is {paths[id(value)]}"
            continue
        yield f"{path} {fact_about(value)}"
        if inspect.isclass(value):
            yield from facts_about_class(path, value, paths)


def command_facts():
    """Lines such as "run --mode VALUE", and "run --mode=auto_parallel" for each of the choices."""
    for command in COMMANDS:
        text = subprocess.check_output([BUILD / "bin/partita", command, "--help"], text=True)
        for names, value in re.findall(r"^  (-[\w,-]+)( \S+)?", text, re.MULTILINE):
            choices = re.search(r"\{(.*)\}", value)
            for name in names.split(","):
                yield f"{command} {name}{' VALUE' if value else ''}"
                for choice in choices[1].split(",") if choices else ():
                    yield f"{command} {name}={choice}"


def library_facts():
    """The symbols that a program which is already linked looks for."""
    (library,) = BUILD.glob("launch/*/libpartita.so")
    words = ["nm", "--dynamic", "--defined-only", "--demangle", library]
    return re.findall(r" T (partita::.*)", subprocess.check_output(words, text=True))


def recorded(name):
    return (HERE / f"{name}.txt").read_text().splitlines()


if __name__ == "__main__":
    files = {"python": python_facts, "command": command_facts, "symbols": library_facts}
    for name, facts in files.items():
        lines = sorted({*recorded(name), *facts()})
        (HERE / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))
