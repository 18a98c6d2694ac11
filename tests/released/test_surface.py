"""Whatever a release let a program write still binds, compiles and links. Additions pass."""

import ast
import pkgutil
import subprocess

import partita as pt
import pytest
import surface
from job import BLOCK, ROOT

DEFAULTS = {
    pt.get_context: {
        "mode": 0,
        "device_target": "CPU",
        "enable_graph_kernel": True,
        "graph_kernel_flags": "",
        "julia_path": None,
    },
    pt.get_auto_parallel_context: {
        "parallel_mode": "stand_alone",
        "device_num": 1,
        "global_rank": 0,
        "search_mode": "dynamic_programming",
        "full_batch": True,
        "dataset_strategy": "full_batch",
        "memory_limit": None,
        "machine_file": None,
        "enable_parallel_optimizer": False,
        "gradients_mean": False,
    },
}


class Parameters:
    def __init__(self, text):
        args = ast.parse(f"def f{text}: pass").body[0].args
        self.by_position = [arg.arg for arg in args.posonlyargs + args.args]
        self.by_name = {arg.arg for arg in args.args + args.kwonlyargs}
        self.open_ended = (args.vararg is not None, args.kwarg is not None)
        pairs = [
            *zip(self.by_position[::-1], args.defaults[::-1], strict=False),
            *zip((arg.arg for arg in args.kwonlyargs), args.kw_defaults, strict=True),
        ]
        self.defaults = {name: ast.unparse(value) for name, value in pairs if value is not None}
        self.required = {*self.by_position, *self.by_name} - self.defaults.keys()


def serves(new_text, old_text):
    """Whether every call that bound to the old signature binds to the new one, in the same way."""
    new, old = Parameters(new_text), Parameters(old_text)
    return (
        new.by_position[: len(old.by_position)] == old.by_position
        and new.by_name >= old.by_name
        and new.required <= old.required
        and new.defaults.items() >= old.defaults.items()
        and all(now >= before for now, before in zip(new.open_ended, old.open_ended, strict=True))
        and not (old.open_ended[0] and new.by_position != old.by_position)
    )


def holds(fact):
    path, verb, other = [*fact.split(" ", 2), None][:3]
    try:
        value = pkgutil.resolve_name(path)
    except (AttributeError, ImportError):
        return False
    return {
        "exists": lambda: True,
        "equals": lambda: repr(value) == other,
        "is": lambda: value is pkgutil.resolve_name(other),
        "derives": lambda: issubclass(value, pkgutil.resolve_name(other)),
        "takes": lambda: serves(surface.signature_text(value), other),
    }[verb]()


@pytest.mark.parametrize(
    ("new", "fine"),
    [
        ("(x, axis=-1, *, keep=False)", True),
        ("(x, axis=-1, more=0, keep=False, **others)", True),
        ("(x=None, axis=-1, *, keep=False)", True),
        ("(a, axis=-1, *, keep=False)", False),
        ("(x, /, axis=-1, *, keep=False)", False),
        ("(x, axis=0, *, keep=False)", False),
        ("(x, axis, *, keep=False)", False),
        ("(x, more=0, axis=-1, *, keep=False)", False),
        ("(x, *, axis=-1, keep=False)", False),
        ("(x, axis=-1)", False),
        ("(x, axis=-1, *, keep=False, needed)", False),
    ],
)
def test_the_guard_tells_an_addition_from_a_break(new, fine):
    assert serves(new, "(x, axis=-1, *, keep=False)") == fine


def test_every_released_python_call_binds():
    assert [fact for fact in surface.recorded("python") if not holds(fact)] == []


def test_the_context_has_its_released_keys_and_defaults():
    for get, defaults in DEFAULTS.items():
        assert {key: get(key) for key in defaults} == defaults


def test_the_command_has_every_released_option():
    assert set(surface.recorded("command")) - set(surface.command_facts()) == set()


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (0, ["--version"]),
        (0, ["plan", *BLOCK[:3], "-n", 8]),
        (2, []),
        (2, ["plan", BLOCK[0], "--no-such-option"]),
        (2, ["plan", *BLOCK[:3], "-n", 8, "--memory-limit", "1kB"]),
        (2, ["run", "missing.onnx", "-n", 2]),
        (1, ["run", *BLOCK, "-n", 8, "--check", "--rtol", 0, "--atol", 0]),
        (7, ["launch", "-n", 1, "--", "sh", "-c", "exit 7"]),
    ],
)
def test_the_command_has_its_released_exit_statuses(job, status, words):
    done = job.call(*words, status=status)
    assert ("partita: error: " in done.stderr) == (status != 0)


@pytest.mark.parametrize("words", [("mpicxx", "-std=c++17", "calls.cc"), ("cc", "custom.c")])
def test_the_headers_declare_what_they_released(words):
    options = ["-fsyntax-only", "-DOMPI_SKIP_MPICXX", f"-I{ROOT}/include"]
    subprocess.run([*words, *options], cwd=surface.HERE, check=True)


def test_the_library_has_every_released_symbol():
    assert set(surface.recorded("symbols")) - set(surface.library_facts()) == set()
