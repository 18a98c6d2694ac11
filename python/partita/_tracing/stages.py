"""The graphs that one call of a function runs.

Most functions are one graph. Where a shape depends on data, the graph is split: a Fork computes the
value that decides it, and for each such value there is another rest of the graph. So a function's
plans form a tree, and a call takes one way through it.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from partita import _core, _profile
from partita._caller import warn
from partita._seeds import next_number
from partita._tracing.home import PINNED
from partita._tracing.layouts import Layouts
from partita._tracing.operand import Operand, Variable, tensor_from
from partita._tracing.trace import Source, Trace
from partita._types import Array

_SMALL_BYTES = 2**20  # A plan that needs no more for each rank keeps its memory.


@dataclass
class Call:
    """One call, on its way through the stages."""

    arguments: list[Operand]
    runs: bool  # Or else its last stage is only planned.
    stages: list["Stage"] = field(default_factory=list)  # Those whose inputs it has placed.
    made: dict[int, Operand] = field(default_factory=dict)  # What they give, by the graph's values.
    # What each source has given for this call, by the place of its first tensor.
    fetched: dict[int, Sequence[Operand]] = field(default_factory=dict)
    moved: bool = False  # Some input had to be put in its shards.
    seed: _core.GlobalTensor | None = None

    def inputs(self, captured: list[Operand], sources: dict[int, Source]) -> list[Operand]:
        """Its arguments, and the tensors that the function refers to or fetches."""
        tensors = self.arguments + captured
        for place, source in sources.items() if self.runs else ():
            if place not in self.fetched:
                self.fetched[place] = source()
            first = len(self.arguments) + place
            tensors[first : first + len(self.fetched[place])] = self.fetched[place]
        return tensors


class Stage:
    """One graph, with its plans and what it takes to call them. Its inputs are the call's
    arguments, the tensors that the function refers to, and what earlier stages have `given` it."""

    def __init__(
        self,
        trace: Trace,
        draft: _core.Draft,
        given: Sequence[int],
        call: Call,
        function: object,
        last: bool,
    ) -> None:
        self.validity = trace.validity
        self._captured, self._given = list(trace.captured), given
        self._sources = dict(trace.sources)
        self._moves_parameters = trace.moves_parameters
        self._key_place = trace.key_place
        self._callbacks = trace.callbacks
        tensors = self._tensors(call)
        for place, tensor in enumerate(tensors if draft is not trace.draft else ()):
            # An earlier stage may have placed it since it was traced.
            draft.set_example(place, tensor._values(), trace.may_move(tensor))
        self.layouts = Layouts(draft, trace.target, tensors, len(call.arguments), function, last)
        self.is_large = self.program.peak_memory_bytes > _SMALL_BYTES
        for warning in self.program.warnings():
            warn(warning)

    @property
    def program(self) -> _core.Program:
        return self.layouts.current.program

    def _tensors(self, call: Call) -> list[Operand]:
        return call.inputs(self._captured, self._sources) + [call.made[v] for v in self._given]

    def inputs(self, call: Call) -> list[_core.GlobalTensor]:
        tensors, moves = self._tensors(call), self.layouts.moves
        inputs = self.layouts.inputs(tensors, call.runs)
        call.stages.append(self)
        if self.layouts.moves != moves:
            call.moved = True
            for tensor in tensors if self._moves_parameters else ():
                if isinstance(tensor, Variable) and not tensor._is_held_for(self.validity.target):
                    tensor._holder = self.validity
        return inputs

    def run(self, call: Call, inputs: list[_core.GlobalTensor]) -> list[_core.GlobalTensor]:
        if self._key_place is not None:
            call.seed = call.seed or _core.GlobalTensor.of(np.array(next_number()))
            inputs[self._key_place] = call.seed
        _profile.count_run(self.program)
        return self.program.run(inputs)


class Fork:
    """Finds the value that the rest of a graph depends on: by a stage, unless it is an input."""

    def __init__(self, trace: Trace, wanted: int, live: list[int], call: Call) -> None:
        self.validity = trace.validity
        self.stage: Stage | None = None
        self._where: Hashable = wanted, trace.draft.mark()
        self._wanted, self._captured = wanted, list(trace.captured)
        self._sources, self._place = dict(trace.sources), trace.places.get(wanted)
        if self._place is not None:
            return
        if trace.target.ranks.spans_processes:  # Python may collect garbage differently on each.
            shared = trace.target.ranks.share(np.array(live, np.int64).tobytes(), 0)
            live = np.frombuffer(shared, np.int64).tolist()
        self._live = live
        draft, given, self._results = trace.draft.next_stage(wanted, live)
        self.stage = Stage(trace, draft, given, call, None, last=False)

    def recurs_in(self, trace: Trace, wanted: int) -> bool:
        """Whether a new trace of the function has come to this fork. If so, it is split alike."""
        if self._where != (wanted, trace.draft.mark()):
            return False
        if self.stage is not None:
            trace.draft.next_stage(wanted, self._live)
        return True

    def decide(self, call: Call) -> Array:
        if self.stage is None:
            assert self._place is not None
            return call.inputs(self._captured, self._sources)[self._place]._values().read()
        outputs = self.stage.run(call, self.stage.inputs(call))
        for value, data in zip(self._results, outputs, strict=True):
            call.made[value] = tensor_from(data, home=PINNED)  # It is not worth moving.
        return outputs[0].read()
