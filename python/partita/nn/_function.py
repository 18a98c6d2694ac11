"""Functions as Cells."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from partita._tensor import Parameter
from partita.nn._boundary import ParameterPlan, Strategy
from partita.nn._cell import Cell, members, positional_names


class Function(Cell):
    def __init__(self, fn: Callable[..., Any]) -> None:
        super().__init__()
        self.fn = fn

    def construct(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)

    def cells_and_names(self) -> Iterator[tuple[str, Cell]]:
        inside = members({"fn": getattr(self.fn, "__self__", self.fn)}, "", set())
        return iter([("", self), *((path, x) for path, x in inside if isinstance(x, Cell))])

    def parameters_and_names(self) -> Iterator[tuple[str, Parameter]]:
        owner = getattr(self.fn, "__self__", self.fn)
        return owner.parameters_and_names() if isinstance(owner, Cell) else iter(())

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value  # A wrapped Cell's Parameters keep their names.
        self._cell_revision.advance()

    def _cell_name(self) -> str:
        return getattr(self.fn, "__name__", type(self.fn).__name__)

    def _cell_input_names(self) -> Sequence[str]:
        fn = self.fn
        return fn._cell_input_names() if isinstance(fn, Cell) else positional_names(fn)


def shard(
    fn: Callable[..., Any],
    in_strategy: Strategy,
    out_strategy: Strategy | None = None,
    parameter_plan: ParameterPlan | None = None,
) -> Cell:
    """`Cell.shard` for a function, or for a Cell that is itself to stay as it is."""
    if not callable(fn):
        raise TypeError(f"shard takes a Cell or a function, not {fn!r}")
    return Function(fn).shard(in_strategy, out_strategy, parameter_plan)


def jit(fn: Callable[..., Any]) -> Cell:
    """A function that is traced and planned as one graph, as a Cell's construct is."""
    if not callable(fn):
        raise TypeError(f"jit takes a Cell or a function, not {fn!r}")
    function = Function(fn)
    function._cell_is_one_graph = True
    return function
