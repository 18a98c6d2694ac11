"""Traces and plans a function once for each signature, and runs the plans."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from partita import _core, _profile
from partita._caller import warn
from partita._context import settings as _settings
from partita._context.ranks import Target
from partita._seeds import next_number
from partita._tracing.layouts import Layouts
from partita._tracing.nest import Skeleton, put_together, take_apart
from partita._tracing.operand import Operand, Variable, tensor_from
from partita._tracing.trace import ACTIVE, Trace

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_PLANS = 256  # For each Cell, and for all operators that are called outside one.
_SMALL_BYTES = 2**20  # A plan that needs no more for each rank keeps its memory.


@dataclass
class Subject:
    """What there is to trace."""

    name: str
    function: Callable[[Trace, Args, Kwargs], object]
    argument_names: Sequence[str] = ()
    paths: Mapping[int, str] = field(default_factory=dict)
    moves_parameters: bool = True
    may_loop: bool = True  # A result that comes back as an argument is the state of a loop.


class Compiled:
    """One graph, with its plans and what it takes to call them."""

    def __init__(
        self,
        subject: Subject,
        target: Target,
        args: Args,
        kwargs: Kwargs,
        function: object,
        family: _core.Family | None,
    ) -> None:
        trace = Trace(subject.name, target, subject.paths, subject.moves_parameters, family)
        arguments: list[Operand] = []

        def stand_in(name: str, value: object) -> object:
            tensors: list[Operand] = []
            skeleton = take_apart(value, tensors, lift_floats=True)
            arguments.extend(tensors)
            values = [(trace.add_input(name, t, _core.Role.ARGUMENT), t._weak) for t in tensors]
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

        places = {id(t): at for at, t in enumerate(trace.captured, len(arguments))}
        self._updated: list[tuple[int, Variable]] = []  # With their places among the inputs.
        for key, (parameter, value) in trace.updates.items():
            trace.draft.add_output(value, trace.captured_as[key])
            self._updated.append((places[key], parameter))
        self._key_place = trace.key_place
        self.repeats_draws = trace.repeats_draws and trace.draft.draws(0, only_unseeded=False)
        looping = function if subject.may_loop else None
        tensors = arguments + trace.captured
        self.layouts = Layouts(trace.draft, target, tensors, len(arguments), looping)
        self.is_large = self.program.peak_memory_bytes > _SMALL_BYTES
        self.validity = trace.validity
        self.decided = tuple(trace.decided.items())
        self.weak_results = [result._weak for result in results]
        self._moves_parameters = subject.moves_parameters
        self._captured = trace.captured
        self._callbacks = trace.callbacks
        for warning in self.program.warnings():
            warn(warning)

    @property
    def program(self) -> _core.Program:
        return self.layouts.current.program

    def deciding(self, arguments: list[Operand]) -> tuple[tuple[int, bytes], ...]:
        """What `decided` would be for this call."""
        tensors = arguments + self._captured
        return tuple([(at, tensors[at]._values().read().tobytes()) for at, _ in self.decided])

    def inputs(self, arguments: list[Operand], runs: bool) -> tuple[list[_core.GlobalTensor], bool]:
        """The program's inputs, and whether some had to be put in their shards first."""
        tensors, moves = arguments + self._captured, self.layouts.moves
        inputs = self.layouts.inputs(tensors, runs)
        moved = self.layouts.moves != moves
        for argument in arguments if self._updated else ():
            argument._snapshot()  # It may be a Parameter that is updated too.
        if moved and self._moves_parameters:
            for tensor in tensors:
                if isinstance(tensor, Variable) and not tensor._is_held_for(self.validity.target):
                    tensor._holder = self.validity
        return inputs, moved

    def run(self, inputs: list[_core.GlobalTensor]) -> Any:
        if self._key_place is not None:
            inputs[self._key_place] = _core.GlobalTensor.of(np.array(next_number()))
        for place, parameter in self._updated:
            if not parameter._unshared:
                inputs[place] = inputs[place].unshared()
                parameter._replace(inputs[place], unshared=True)
        variant = self.layouts.current
        _profile.count_run(variant.program)
        outputs = variant.program.run(inputs)
        results = len(self.weak_results)
        for (_, parameter), data in zip(self._updated, outputs[results:], strict=True):
            parameter._replace(data, unshared=True)
        tensors = map(tensor_from, outputs, self.weak_results, variant.result_homes)
        return put_together(self.result, tensors)


class _Recent:
    """The plans that were used last. Only a few of the large ones keep their memory."""

    def __init__(self, loaded: int) -> None:
        self.plans: OrderedDict[Hashable, Compiled] = OrderedDict()
        self._loaded: list[Compiled] = []
        self._most_loaded = loaded

    def find(self, key: Hashable, arguments: list[Operand]) -> Compiled | None:
        compiled = self.plans.get(key)
        if compiled is not None and compiled.decided:
            compiled = self.plans.get((key, compiled.deciding(arguments)))
        return compiled if compiled is not None and compiled.validity.valid else None

    def add(self, key: Hashable, compiled: Compiled) -> None:
        for entry in (key, (key, compiled.decided)) if compiled.decided else (key,):
            self.plans[entry] = compiled
            self.plans.move_to_end(entry)
            if len(self.plans) > _PLANS:
                self.plans.popitem(last=False)

    def drop_outdated(self) -> None:
        """Frees the weights of the plans that hold them otherwise than a later plan does."""
        for compiled in self.plans.values():
            if compiled.validity.valid and compiled.program.is_outdated():
                compiled.validity.valid = False
                compiled.program.unload()

    def note_run(self, compiled: Compiled) -> None:
        others = [other for other in self._loaded if other is not compiled]
        self._loaded = []
        for candidate in [compiled, *others]:
            if candidate.validity.valid and len(self._loaded) < self._most_loaded:
                self._loaded.append(candidate)
            else:
                candidate.program.unload()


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
    ) -> tuple[Compiled, list[_core.GlobalTensor]]:
        ranks = target.ranks
        _profile.follow(ranks)
        recent = self._recent[ranks.spans_processes]
        tensors: list[Operand] = []
        positional = take_apart(args, tensors, lift_floats=True)
        named = take_apart(kwargs, tensors, lift_floats=True) if kwargs else None
        call = (target, static, positional, named)
        key = (call, _signatures(tensors, ranks))
        try:
            compiled = recent.find(key, tensors)
        except TypeError as error:
            raise TypeError(
                f"an argument of {describe().name} can be neither traced nor compared: {error}"
            ) from None
        if compiled is None or not (runs or compiled.program.has_graph):
            subject = describe()
            family = self._families.setdefault(target, _core.Family()) if self._loaded else None
            moves = family.moves if family else 0
            compiled = Compiled(subject, target, args, kwargs, self._identity, family)
            if family and family.moves != moves:
                recent.drop_outdated()
            if runs:
                compiled.program.forget_graph()
            if compiled.repeats_draws:
                self._warn_of_draws(subject.name)
        recent.add(key, compiled)
        inputs, moved = compiled.inputs(tensors, runs)
        if moved:
            recent.add((call, _signatures(tensors, ranks)), compiled)
        return compiled, inputs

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
        compiled, inputs = self.prepare(describe, target, args, kwargs, static, runs=True)
        result = compiled.run(inputs)
        if compiled.is_large:
            self._recent[target.ranks.spans_processes].note_run(compiled)
        return result
