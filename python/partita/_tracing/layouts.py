"""Lets layouts follow use.

A plan takes a sharded tensor as it lies, since moving it would cost more than one call saves. But
if the plan would be much better with the tensor elsewhere, the third call that pays for that moves
it. A result that comes back as an argument, as the state of a loop does, is planned for at once:
the function then returns it in the layout in which it takes it. What a pin has laid out stays.
"""

import math
from collections.abc import Hashable, Sequence

from partita import _core, _profile
from partita._context.ranks import Target
from partita._tracing.home import ANYWHERE, PINNED, Home, Maker, Stake
from partita._tracing.operand import Operand, Variable

_CALLS_TO_MOVE = 3
_LEAST_BYTES = 4096  # A smaller tensor is not worth another plan.
_VARIANTS = 16

Places = frozenset[int]  # Of some of a program's inputs.


class Variant:
    """A graph's plan for one way in which its inputs lie."""

    def __init__(self, program: _core.Program, function: object, loops: bool) -> None:
        self.program = program
        self.loops = loops  # It returns results in the layouts of the arguments that they become.
        self.input_homes = [PINNED if pinned else ANYWHERE for pinned in program.pinned_inputs()]
        self.result_homes = [
            Home(pinned, Maker(function, place))
            for place, pinned in enumerate(program.pinned_outputs())
        ]
        self.held: Stake | None = None  # Set once it has moved inputs.
        self.wish: Stake | None = None  # Set if it would be better with the `movers` elsewhere.
        self.movers: Places = frozenset()
        self.if_moved: dict[Places, Variant | None] = {}


def _is_worth_moving(old: _core.Program, new: _core.Program) -> bool:
    return new.predicted_seconds <= 1.01 * old.predicted_seconds and (
        new.predicted_seconds < 0.9 * old.predicted_seconds
        or new.bytes_moved < 0.5 * old.bytes_moved
        or new.peak_memory_bytes < 0.75 * old.peak_memory_bytes
    )


def _values(tensors: Sequence[Operand]) -> list[_core.GlobalTensor]:
    return [tensor._values() for tensor in tensors]


class Layouts:
    """The plans of one graph. Every list of tensors is of all its inputs, the arguments first.

    Nothing here depends on the process, so all processes of a job decide alike.
    """

    def __init__(
        self,
        draft: _core.Draft,
        target: Target,
        tensors: Sequence[Operand],
        arguments: int,
        function: object,
        counts: bool = True,
    ) -> None:
        """`function` stands for all graphs of one function, or is None if it is no loop's body. A
        profile `counts` a split graph's last stage, and not the others."""
        self._target, self._arguments = target, arguments
        self._function = function if target.searches else None
        self._variants: dict[Hashable, Variant] = {}
        self.moves = 0  # How often it has put tensors in other shards.
        self.current = self._planned(draft, tensors, counts)

    def inputs(self, tensors: Sequence[Operand], runs: bool) -> list[_core.GlobalTensor]:
        """Chooses the plan for these tensors, and puts them in its shards. Only a call that `runs`
        counts towards moving them."""
        inputs = _values(tensors)
        misplaced = self.current.program.misplaced(inputs)
        if misplaced:
            self._choose(tensors, misplaced)
        if runs and self.current.held:
            self.current.held.runs += 1
        if runs and (wish := self.current.wish):
            self._pay(tensors, wish)
        elif not misplaced:
            return inputs
        return _values(tensors)

    def _choose(self, tensors: Sequence[Operand], misplaced: Sequence[int]) -> None:
        variant = self._variants.get(self._key(tensors))
        if variant is None and any(self._stays(tensors[place]) for place in misplaced):
            variant = self._planned(self._draft_for(self.current, tensors, frozenset()), tensors)
        if variant is not None:
            self._switch(variant)
        self._put(self.current, tensors)

    def _pay(self, tensors: Sequence[Operand], wish: Stake) -> None:
        variant = self.current
        if not variant.loops and self._fed_back(tensors):
            self._switch(self._planned(self._draft_for(variant, tensors, frozenset()), tensors))
            self._put(self.current, tensors)
            return
        for place in variant.movers:
            tensors[place]._home = tensors[place]._home.after_paying(wish)
        steady = frozenset(
            place
            for place in variant.movers
            if tensors[place]._home.calls_paid(wish) >= _CALLS_TO_MOVE
            and not tensors[place]._home.pinned
        )
        if steady and steady not in variant.if_moved:
            _profile.count_plan()
            variant.if_moved[steady] = self._with_moved(variant, tensors, steady)
        if better := variant.if_moved.get(steady):
            self._move_for(better, tensors, Stake(wish.seconds))

    def _lies_here(self, tensor: Operand) -> bool:
        return tensor._values().ranks is self._target.ranks

    def _stays(self, tensor: Operand) -> bool:
        """A Parameter whose value has been set is put back in its place. Others keep theirs."""
        return self._lies_here(tensor) and (not tensor._is_parameter or bool(tensor._home.holder))

    def _key(self, tensors: Sequence[Operand]) -> Hashable:
        return tuple([data.signature(self._target.ranks) for data in _values(tensors)])

    def _remember(self, variant: Variant, tensors: Sequence[Operand]) -> None:
        self._variants[self._key(tensors)] = variant
        if len(self._variants) > _VARIANTS:
            del self._variants[next(iter(self._variants))]

    def _switch(self, variant: Variant) -> None:
        if variant is not self.current:
            self.current.program.unload()
            self.current = variant

    def _put(self, variant: Variant, tensors: Sequence[Operand]) -> list[int]:
        """Puts the tensors in the plan's shards, and returns the places of those that moved."""
        moved = []
        for place in variant.program.misplaced(_values(tensors)):
            tensor = tensors[place]
            if tensor._home.pinned and self._stays(tensor):
                continue  # It is converted for this run alone.
            tensor._data = variant.program.place(place, tensor._values())
            tensor._home = variant.input_homes[place]
            if isinstance(tensor, Variable):
                tensor._unshared = False  # Ranks that are threads share the repeats of a shard.
            moved.append(place)
        if moved:
            self.moves += 1
            self._remember(variant, tensors)
        return moved

    def _move_for(self, better: Variant, tensors: Sequence[Operand], stake: Stake) -> None:
        self._switch(better)
        better.held = stake
        for place in self._put(better, tensors):
            tensors[place]._home = tensors[place]._home._replace(holder=stake)

    def _fed_back(self, tensors: Sequence[Operand]) -> dict[int, int]:
        """For each result that has come back, its place among the arguments."""
        return {
            home.maker.result: place
            for place, tensor in enumerate(tensors[: self._arguments])
            if (home := tensor._home).maker
            and self._function is not None
            and home.maker.function is self._function
            and not home.pinned
            and self._lies_here(tensor)
        }

    def _draft_for(self, variant: Variant, tensors: Sequence[Operand], free: Places) -> _core.Draft:
        draft = variant.program.copy_draft()
        for place, tensor in enumerate(tensors):
            draft.set_example(place, tensor._values(), place in free)
        draft.clear_feeds()
        return draft

    def _variant_of(
        self, draft: _core.Draft, tensors: Sequence[Operand], on_trial: bool = False
    ) -> Variant:
        feeds = self._fed_back(tensors)
        for result, place in feeds.items():
            draft.feed_back(result, place)
        program = _core.Program(draft, _values(tensors), dict(self._target.options), on_trial)
        return Variant(program, self._function, loops=bool(feeds))

    def _with_moved(
        self, variant: Variant, tensors: Sequence[Operand], free: Places
    ) -> Variant | None:
        """The plan that chooses the layouts of the `free` inputs too, if it is worth a move."""
        try:
            better = self._variant_of(self._draft_for(variant, tensors, free), tensors, True)
        except ValueError:  # It does not fit the memory limit.
            return None
        return better if _is_worth_moving(variant.program, better.program) else None

    def _planned(
        self, draft: _core.Draft, tensors: Sequence[Operand], counts: bool = True
    ) -> Variant:
        if counts:
            _profile.count_plan()
        variant = self._variant_of(draft, tensors)
        self._remember(variant, tensors)
        free = frozenset(
            place
            for place in variant.program.given_inputs()
            if not tensors[place]._home.pinned
            and tensors[place].size * tensors[place].dtype.itemsize >= _LEAST_BYTES
        )
        repeated = any(self._is_repeated(tensors[place]) for place in free)
        if not free or not (variant.program.bytes_moved or repeated):
            return variant
        placed = frozenset(variant.program.misplaced(_values(tensors)))  # They move now anyway.
        if better := self._with_moved(variant, tensors, free | placed):
            variant.movers = free & frozenset(better.program.misplaced(_values(tensors)))
            variant.if_moved[variant.movers] = better
            saved = variant.program.predicted_seconds - better.program.predicted_seconds
            variant.wish = Stake(saved)
        return variant

    def _is_repeated(self, tensor: Operand) -> bool:
        pieces = math.prod(size for axes in tensor._values().cuts() for size, _ in axes)
        return pieces < tensor._values().team()[1]
