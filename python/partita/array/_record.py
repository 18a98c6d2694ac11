"""Records operations, and computes them together when a value is needed.

What is recorded is a graph of Steps, each of which refers to its operands. To get a value, the
steps that it needs are planned as one program. That plan is kept by the steps' forms, so the next
turn of a Python loop finds it again. Numbers are inputs of the plan, and may change in each turn.
"""

import contextvars
import functools
import math
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from partita import _core, _profile
from partita._caller import users_frame
from partita._context import ranks as _ranks
from partita._context import settings as _settings
from partita._tracing.operand import Operand, tensor_from, tensor_from_array
from partita._tracing.programs import Args, Programs, Subject
from partita._tracing.trace import ACTIVE, Attribute, Trace
from partita._types import DTYPES, Array, DType, Shape

Type = tuple[DType, Shape]

# What is recorded is computed unasked once it is this deep, has this many steps, or keeps this many
# large tensors alive. The limits double at a line at which that has not happened before.
_DEEPEST, _MOST_STEPS, _MOST_LARGE = 48, 512, 6
_LARGE_BYTES = 2**22
_VIEWS = frozenset(["Expand", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"])


class Form:
    """An operator, its attributes, and the types that it takes and gives."""

    __slots__ = ("_hash", "_key", "attributes", "is_large", "is_view", "op", "results")

    def __init__(
        self, op: str, attributes: tuple[tuple[str, Attribute], ...], types: tuple[Type, ...]
    ) -> None:
        """Raises ValueError if the operator does not take these."""
        self._key = op, attributes, types
        self._hash = hash(self._key)
        self.op, self.attributes, self.is_view = op, dict(attributes), op in _VIEWS
        draft = _core.Draft(op, _ranks.on_threads(1), None)
        operands = [draft.add_placeholder("", _core.TensorType(t.name, s)) for t, s in types]
        made = map(draft.type, draft.add_node(op, op, operands, self.attributes))
        self.results: list[Type] = [(DTYPES[t.dtype], t.shape) for t in made]
        self.is_large = any(t.itemsize * math.prod(s) >= _LARGE_BYTES for t, s in types)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Form) and self._key == other._key


form_of = functools.lru_cache(4096)(Form)


class Step:
    __slots__ = ("__weakref__", "depth", "form", "heavy", "line", "operands", "results", "steps")

    def __init__(self, form: Form, operands: Sequence["Value"], line: tuple[str, int]) -> None:
        self.form, self.operands, self.line = form, operands, line
        self.results: list[Operand] | None = None  # Once it has been computed.
        self.depth = self.steps = 1  # Bounds for what it needs. A shared step counts several times.
        self.heavy = form.is_large
        for x in operands:
            if type(x) is Pending and x.step.results is None:
                self.depth = max(self.depth, x.step.depth + 1)
                self.steps += x.step.steps
                self.heavy |= x.step.heavy


class Pending(NamedTuple):
    step: Step
    place: int  # Among its results.


Value = Operand | Pending | Array  # A NumPy array here is one number.


class _Row(NamedTuple):
    form: Form
    line: tuple[str, int]
    # Each is an earlier row and the place of its result, or -1 and the place of an input.
    operands: tuple[tuple[int, int], ...]


@functools.lru_cache(256)
def _number(dtype: DType, bits: bytes) -> Operand:
    return tensor_from_array(np.frombuffer(bits, dtype).reshape(()))


class _Needs:
    """The steps that some steps need, in an order in which they can run."""

    def __init__(self, wanted: Sequence[Step]) -> None:
        self.steps: dict[Step, int] = {}  # With their places.
        todo = [(step, False) for step in reversed(wanted)]
        while todo:
            step, ready = todo.pop()
            if step in self.steps or step.results is not None:
                continue
            if ready:
                self.steps[step] = len(self.steps)
                continue
            todo.append((step, True))
            todo += [(x.step, False) for x in reversed(step.operands) if type(x) is Pending]

    def large_inputs(self) -> int:
        values = (_known(x) for step in self.steps if step.form.is_large for x in step.operands)
        tensors = {id(x): x for x in values if isinstance(x, Operand)}
        return sum(x.size * x.dtype.itemsize >= _LARGE_BYTES for x in tensors.values())

    def rows(self) -> tuple[tuple[_Row, ...], list[Operand]]:
        """The graph, and its inputs. Equal numbers are one input."""
        places: dict[object, int] = {}
        inputs: list[Operand] = []

        def reference(value: Value) -> tuple[int, int]:
            value = _known(value)
            if isinstance(value, Pending):
                return self.steps[value.step], value.place
            key = id(value) if isinstance(value, Operand) else (value.dtype, value.tobytes())
            if key not in places:
                places[key] = len(inputs)
                inputs.append(
                    value if isinstance(value, Operand) else _number(value.dtype, value.tobytes())
                )
            return -1, places[key]

        rows = [_Row(s.form, s.line, tuple(map(reference, s.operands))) for s in self.steps]
        return tuple(rows), inputs


def _known(value: Value) -> Value:
    if type(value) is Pending and value.step.results is not None:
        return value.step.results[value.place]
    return value


_PROGRAMS = Programs(loaded=4)
_LOCK = threading.RLock()


@functools.lru_cache(256)
def _identity(_graph: object) -> object:
    return object()


def _run(rows: Sequence[_Row], kept: Sequence[int], inputs: list[Operand]) -> list[list[Operand]]:
    """The results of the rows that are to be `kept`. A node is named after its line."""

    def add(trace: Trace, given: Args, _: object) -> list[list[Operand]]:
        values: list[list[int]] = [[] for _ in rows] + [list(map(trace.value_of, given))]
        for place, (form, (file, line), operands) in enumerate(rows):
            trace.draft.set_source(f"{file}:{line}")
            name = f"{form.op} at {Path(file).name}:{line}"
            found = [values[row][at] for row, at in operands]
            values[place] = trace.draft.add_node(form.op, name, found, form.attributes)
        return [[tensor_from(trace.symbol(value)) for value in values[row]] for row in kept]

    graph = rows, kept
    results: list[list[Operand]] = _PROGRAMS.call(
        lambda: Subject("arrays", add, identity=_identity(graph)),
        _settings.current.array_target,
        tuple(inputs),
        {},
        graph,
    )
    return results


def _in_any_process(flags: list[bool]) -> list[bool]:
    """Python collects garbage at other times in each process, but all must make the same plan."""
    ranks = _settings.current.array_target.ranks
    return ranks.any(flags, "computes an array", 0) if ranks.spans_processes else flags


def _compute(wanted: Sequence[Step]) -> None:
    """Also keeps the results on the way that something else refers to. Those are the steps that
    stay alive when the links between them are cut. A view is cheaper to take again."""
    needs = _Needs(wanted)
    rows, inputs = needs.rows()
    places = {needs.steps[step] for step in wanted if step in needs.steps}
    references = [weakref.ref(step) for step in needs.steps]
    for step in needs.steps:
        step.operands = step.operands if step.form.is_view else ()
    del needs, step
    alive = [reference() for reference in references]
    try:
        flags = [
            at in places or not (step is None or step.form.is_view) for at, step in enumerate(alive)
        ]
        kept = tuple([at for at, flag in enumerate(_in_any_process(flags)) if flag])
        results = _run(rows, kept, inputs)
    except BaseException:
        _link_again(rows, inputs, alive)
        raise
    for at, tensors in zip(kept, results, strict=True):
        if (done := alive[at]) is not None:
            done.results, done.operands = tensors, ()


def _link_again(rows: Sequence[_Row], inputs: list[Operand], alive: list[Step | None]) -> None:
    steps: list[Step] = []
    for (form, line, operands), old in zip(rows, alive, strict=True):
        steps.append(old or Step(form, (), line))
        steps[-1].operands = [
            inputs[at] if row < 0 else Pending(steps[row], at) for row, at in operands
        ]


def compute(wanted: Sequence[Step]) -> None:
    """Collective."""

    def outside_any_graph() -> None:
        ACTIVE.set(None)
        if missing := [step for step in wanted if step.results is None]:
            _compute(missing)

    with _LOCK:
        contextvars.copy_context().run(outside_any_graph)


def tensor_of(value: Value) -> Operand:
    if isinstance(value, Pending):
        compute([value.step])
        assert value.step.results is not None
        return value.step.results[value.place]
    return value if isinstance(value, Operand) else tensor_from_array(value)


_bounded_at: set[tuple[str, int]] = set()


def _keep_bounded(step: Step) -> None:
    """Cutting a loop at the same line each time gives the same graph each time."""
    with _LOCK:
        needs = _Needs([step])
        step.steps = len(needs.steps)
        large = needs.large_inputs() if step.heavy else 0
        del needs
    load = max(step.depth / _DEEPEST, step.steps / _MOST_STEPS, large / _MOST_LARGE)
    if load > (1 if step.line in _bounded_at else 2):
        _bounded_at.add(step.line)
        compute([step])


_profiled: list[weakref.ref[Step]] = []


def _compute_profiled() -> None:
    steps = [reference() for reference in _profiled]
    _profiled.clear()
    wanted = [s is not None and s.results is None and not s.form.is_view for s in steps]
    if not wanted:
        return
    agreed = [not flag for flag in _in_any_process([not flag for flag in wanted])]
    found = [step for step, flag in zip(steps, agreed, strict=True) if flag and step]
    inner = {x.step for step in found for x in step.operands if type(x) is Pending}
    last = [step for step in found if step not in inner]
    del steps, found, inner
    compute(last)


_profile.BEFORE_THE_END.append(_compute_profiled)


def record(form: Form, operands: Sequence[Value]) -> list[Pending]:
    """Returns the step's results."""
    frame = users_frame()
    step = Step(form, operands, (frame.f_code.co_filename, frame.f_lineno))
    if _profile.is_running():
        _profiled.append(weakref.ref(step))
    if not form.is_view and (
        (step.heavy and step.depth % 4 == 0)  # Counting at every step would take too long.
        or step.steps > 8 * _MOST_STEPS
        or step.depth > (1 if step.line in _bounded_at else 2) * _DEEPEST
    ):
        _keep_bounded(step)
    return [Pending(step, place) for place in range(len(form.results))]
