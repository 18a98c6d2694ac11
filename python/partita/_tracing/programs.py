"""Traces and plans a function once for each signature, and runs the plans."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from partita import _core, _profile
from partita._caller import warn
from partita._context import settings as _settings
from partita._context.ranks import Target
from partita._tracing.nest import Skeleton, put_together, take_apart
from partita._tracing.operand import Operand, Variable, tensor_from
from partita._tracing.stages import Call, Fork, Stage
from partita._tracing.trace import ACTIVE, Trace
from partita._types import Array

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_PLANS = 256  # For each Cell, and for all operators that are called outside one.


@dataclass
class Subject:
    """What there is to trace."""

    name: str
    function: Callable[[Trace, Args, Kwargs], object]
    argument_names: Sequence[str] = ()
    paths: Mapping[int, str] = field(default_factory=dict)
    moves_parameters: bool = True
    may_loop: bool = True  # A result that comes back as an argument is the state of a loop.
    identity: object = None  # Stands for the function, if one Programs serves several.


class Compiled:
    """A function's graph or, if that is split, its last stage."""

    def __init__(
        self,
        subject: Subject,
        trace: Trace,
        args: Args,
        kwargs: Kwargs,
        call: Call,
        function: object,
    ) -> None:
        arguments = iter(call.arguments)

        def stand_in(name: str, value: object) -> object:
            tensors: list[Operand] = []
            skeleton = take_apart(value, tensors, lift_floats=True)
            given = [next(arguments) for _ in tensors]
            values = [(trace.add_input(name, t, _core.Role.ARGUMENT), t._weak) for t in given]
            return put_together(
                skeleton, (tensor_from(trace.symbol(v), weak) for v, weak in values)
            )

        names = [*subject.argument_names, *["input"] * len(args)]
        args = tuple(map(stand_in, names, args))
        kwargs = {name: stand_in(name, value) for name, value in kwargs.items()}
        results: list[Operand] = []
        token = ACTIVE.set(trace)
        try:
            self.result: Skeleton = take_apart(subject.function(trace, args, kwargs), results)
        finally:
            ACTIVE.reset(token)
            trace.recording.is_open = False
        for result in results:
            trace.draft.add_output(trace.value_of(result))
        self._updated: list[tuple[int, Variable]] = []  # With their places among the inputs.
        for key, (parameter, value) in trace.updates.items():
            trace.draft.add_output(value, trace.captured_as[key])
            self._updated.append((trace.places[trace.captured_as[key]], parameter))
        self.repeats_draws = trace.repeats_draws and trace.draft.draws(0, only_unseeded=False)
        draft, given = trace.draft.last_stage()[:2] if trace.draft.is_split else (trace.draft, [])
        looping = function if subject.may_loop and draft is trace.draft else None
        self.stage = Stage(trace, draft, given, call, looping, last=True)
        self.validity = trace.validity
        self.weak_results = [result._weak for result in results]

    def run(self, call: Call, inputs: list[_core.GlobalTensor]) -> Any:
        for argument in call.arguments if self._updated else ():
            argument._snapshot()  # It may be a Parameter that is updated too.
        for place, parameter in self._updated:
            if not parameter._unshared:
                inputs[place] = inputs[place].unshared()
                parameter._replace(inputs[place], unshared=True)
        outputs = self.stage.run(call, inputs)
        results = len(self.weak_results)
        for (_, parameter), data in zip(self._updated, outputs[results:], strict=True):
            parameter._replace(data, unshared=True)
        homes = self.stage.layouts.current.result_homes
        return put_together(self.result, map(tensor_from, outputs, self.weak_results, homes))


class _Recent:
    """The plans that were used last. Of the large ones, only a few calls' keep their memory."""

    def __init__(self, loaded: int) -> None:
        self.plans: OrderedDict[Hashable, Compiled | Fork] = OrderedDict()
        self._loaded: list[list[Stage]] = []
        self._most_loaded = loaded

    def find(self, key: Hashable) -> Compiled | Fork | None:
        entry = self.plans.get(key)
        return entry if entry is not None and entry.validity.valid else None

    def add(self, key: Hashable, entry: Compiled | Fork) -> None:
        self.plans[key] = entry
        self.plans.move_to_end(key)
        if len(self.plans) > _PLANS:
            self.plans.popitem(last=False)

    def drop_outdated(self) -> None:
        """Frees the weights of the plans that hold them otherwise than a later plan does."""
        for entry in self.plans.values():
            if entry.stage and entry.validity.valid and entry.stage.program.is_outdated():
                entry.validity.valid = False
                entry.stage.program.unload()

    def note_run(self, stages: list[Stage]) -> None:
        calls = [stages, *(other for other in self._loaded if other != stages)]
        valid = [call for call in calls if all(stage.validity.valid for stage in call)]
        self._loaded = valid[: self._most_loaded]
        if len(self._loaded) == len(calls):
            return
        kept = {stage for call in self._loaded for stage in call}
        for stage in dict.fromkeys(stage for call in calls for stage in call if stage not in kept):
            stage.program.unload()


class _Way:
    """A call's way through the forks that a function has so far, and through new ones."""

    def __init__(self, recent: _Recent, key: Hashable, call: Call) -> None:
        self._recent, self._call = recent, call
        self._keys = [key]  # Of each fork that was taken, and of what follows the last.
        self._taken: list[tuple[Fork, Array]] = []
        self._retraced = 0

    def follow(self) -> Compiled | None:
        while isinstance(entry := self._recent.find(self._keys[-1]), Fork):
            self._take(entry)
        return entry

    def _take(self, fork: Fork) -> None:
        self._recent.add(self._keys[-1], fork)
        value = fork.decide(self._call)
        self._taken.append((fork, value))
        self._keys.append((fork, value.tobytes()))

    def decide(self, trace: Trace, wanted: int, live: list[int]) -> Array:
        """For a trace of the function, which meets the forks that have been taken already first."""
        at = self._retraced
        self._retraced += 1
        if at == len(self._taken) or not self._taken[at][0].recurs_in(trace, wanted):
            del self._taken[at:], self._keys[at + 1 :]
            self._take(Fork(trace, wanted, live, self._call))
        return self._taken[at][1]

    def end_at(self, compiled: Compiled, traced: bool) -> Compiled | Fork:
        """Returns the way's first entry."""
        if traced:
            del self._taken[self._retraced :], self._keys[self._retraced + 1 :]
        self._recent.add(self._keys[-1], compiled)
        return self._taken[0][0] if self._taken else compiled


def _signatures(tensors: list[Operand], ranks: _core.Ranks) -> tuple[Hashable, ...]:
    return tuple([(t._values().signature(ranks), t._weak, t._is_parameter) for t in tensors])


class Programs:
    """The plans of one function, by the signature of their arguments. A caller whose graph depends
    on more than that passes it as `static`."""

    def __init__(self, loaded: int) -> None:
        # There are two caches: for plans of this process alone, and for those of the whole job.
        # All processes must load and drop the latter together, so nothing local may push them out.
        self._recent = (_Recent(loaded), _Recent(loaded))
        self._loaded = loaded
        self._identity = object()  # Results refer to this, and so keep no plan alive.
        self._warned_of_draws = False
        self._families: dict[Target, _core.Family] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Programs, (self._loaded,)

    def prepare(
        self,
        describe: Callable[[], Subject],
        target: Target,
        args: Args,
        kwargs: Kwargs,
        static: Hashable = None,
        runs: bool = False,
    ) -> tuple[Compiled, Call, list[_core.GlobalTensor]]:
        """Runs all stages but the last, and returns that with its inputs."""
        ranks = target.ranks
        _profile.follow(ranks)
        recent = self._recent[ranks.spans_processes]
        tensors: list[Operand] = []
        positional = take_apart(args, tensors, lift_floats=True)
        named = take_apart(kwargs, tensors, lift_floats=True) if kwargs else None
        form = (target, static, positional, named)
        key = (form, _signatures(tensors, ranks))
        try:
            hash(form)
        except TypeError as error:
            raise TypeError(
                f"an argument of {describe().name} can be neither traced nor compared: {error}"
            ) from None
        call = Call(tensors, runs)
        way = _Way(recent, key, call)
        compiled = found = way.follow()
        if compiled is None or not (runs or compiled.stage.program.has_graph):
            subject = describe()
            family = self._families.setdefault(target, _core.Family()) if self._loaded else None
            moves = family.moves if family else 0
            trace = Trace(
                subject.name, target, subject.paths, subject.moves_parameters, family, way.decide
            )
            compiled = Compiled(
                subject, trace, args, kwargs, call, subject.identity or self._identity
            )
            if family and family.moves != moves:
                recent.drop_outdated()
            if runs:
                compiled.stage.program.forget_graph()
            if compiled.repeats_draws:
                self._warn_of_draws(subject.name)
        first = way.end_at(compiled, traced=compiled is not found)
        inputs = compiled.stage.inputs(call)
        if call.moved:
            recent.add((form, _signatures(tensors, ranks)), first)
        return compiled, call, inputs

    def _warn_of_draws(self, name: str) -> None:
        if self._warned_of_draws or _settings.current.values["fresh_draws"] is not None:
            return
        self._warned_of_draws = True
        warn(
            f"{name} draws the same random numbers in every call; set_context(fresh_draws=True) "
            "gives it new ones, and fresh_draws=False keeps them without this warning"
        )

    def call(
        self,
        describe: Callable[[], Subject],
        target: Target,
        args: Args,
        kwargs: Kwargs,
        static: Hashable = None,
    ) -> Any:
        compiled, call, inputs = self.prepare(describe, target, args, kwargs, static, runs=True)
        result = compiled.run(call, inputs)
        if large := [stage for stage in call.stages if stage.is_large]:
            self._recent[target.ranks.spans_processes].note_run(large)
        return result
