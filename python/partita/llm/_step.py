"""A graph that is traced and planned once. Unlike a Cell's plan, it is never dropped or made again
behind its owner's back, so a call takes no more than its run."""

from collections.abc import Callable, Mapping, Sequence

from partita import _core
from partita._caller import warn
from partita._context.ranks import Target
from partita._tensor import Tensor
from partita._tracing.trace import ACTIVE, Trace

# From the arguments and the state to the results and the new state.
Function = Callable[[Trace, list[Tensor], list[Tensor]], tuple[Sequence[Tensor], Sequence[Tensor]]]


def plan_step(
    name: str,
    function: Function,
    target: Target,
    family: _core.Family | None,
    arguments: Mapping[str, _core.GlobalTensor],
    state: Mapping[str, _core.GlobalTensor],
    batch: str = "",
) -> _core.Program:
    """The program takes the arguments and then the state, which it overwrites. It chooses the
    layout of any state that is not on the ranks yet. Micro-batches are parts of the argument
    `batch`."""
    trace = Trace(name, target, {}, moves_parameters=True, family=family)
    draft = trace.draft
    roles = {key: _core.Role.ARGUMENT if key == batch else _core.Role.CAPTURED for key in arguments}
    given = [draft.add_input(key, x, roles[key], False) for key, x in arguments.items()]
    kept = [draft.add_input(key, x, _core.Role.PARAMETER, x.unread) for key, x in state.items()]

    def tensors(values: list[int]) -> list[Tensor]:
        return [Tensor._of(trace.symbol(value)) for value in values]

    token = ACTIVE.set(trace)
    try:
        results, new_state = function(trace, tensors(given), tensors(kept))
    finally:
        ACTIVE.reset(token)
    for result in results:
        draft.add_output(trace.value_of(result))
    for new, old in zip(new_state, kept, strict=True):
        draft.add_output(trace.value_of(new), old)
    program = _core.Program(draft, [*arguments.values(), *state.values()], dict(target.options))
    for warning in program.warnings():
        warn(warning)
    return program
