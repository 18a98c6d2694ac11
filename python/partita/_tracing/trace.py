"""Records a graph while the user's Python runs on tensors that have no values yet."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar

import numpy as np

from partita import _core
from partita._caller import users_line, warn
from partita._context.ranks import Target
from partita._pin import Pin
from partita._revision import Revision, Validity
from partita._tracing.operand import Operand, Recording, Symbol, Variable, tensor_from_array
from partita._types import Array, DType

Attribute = int | float | str | tuple[int, ...] | tuple[float, ...] | _core.Body
Attributes = Mapping[str, Attribute]

Source = Callable[[], Sequence[Operand]]  # Gives other tensors of the same types each time.

FRESH_SEED = -(2**62)  # As a node's seed, it means: draw other numbers in each run.


class Trace:
    def __init__(
        self,
        name: str,
        target: Target,
        paths: Mapping[int, str],
        moves_parameters: bool,
        family: _core.Family | None,
        decide: "Callable[[Trace, int, list[int]], Array] | None" = None,
    ) -> None:
        """`decide` computes a value now, given those that are still needed besides."""
        self.name = name
        self.recording = Recording(name)
        self.target = target
        self.draft = _core.Draft(name, target.ranks, family)
        self.validity = Validity(target)
        self.paths = paths  # Of the network's Cells, operators and tensors, by their ids.
        self.scope = ""  # The path of the Cell whose construct is running.
        self.moves_parameters = moves_parameters
        self.captured: list[Operand] = []  # The graph's inputs after its arguments.
        self.values: dict[int, int] = {}  # Of the captured tensors, by their ids.
        self.callbacks: list[object] = []  # The library refers to them weakly.
        self.running: set[int] = set()  # The ids of the Cells whose construct is running.
        self.bodies: list[object] = []  # One for each loop, branch or vmap that is being traced.
        self.batching = False  # One of them is a vmap.
        self.arguments: set[int] = set()  # The ids of the tensors that were passed.
        self.differentiating = False
        self.evaluating = False  # Every Cell is taken to be outside training.
        self.precision: DType | None = None  # Of the Cell whose construct is running.
        self.draws_anew = target.fresh_draws  # Always in training, and for a gradient.
        self.repeats_draws = False  # An operator without a seed draws the same in each run.
        self.key_place: int | None = None  # Which input takes the seed that is new in each run.
        self.sources: dict[int, Source] = {}  # By the place of their first tensor in `captured`.
        # For each Parameter that has been assigned to, by its id: it, and its latest value.
        self.updates: dict[int, tuple[Variable, int]] = {}
        self.captured_as: dict[int, int] = {}  # Each captured tensor's input, by its id.
        self.places: dict[int, int] = {}  # Of the inputs, by their values.
        self.fresh_draws = 0  # How often nodes have been made to draw anew.
        self._key = 0
        self._decide = decide
        self._decided: dict[int, Array] = {}
        self._symbols: weakref.WeakSet[Symbol] = weakref.WeakSet()

    def depend_on(self, revision: Revision) -> None:
        revision.watchers.add(self.validity)

    def symbol(self, value: int) -> Symbol:
        symbol = Symbol(self.recording, value, self.draft.type(value))
        self._symbols.add(symbol)
        return symbol

    def name_in_scope(self, name: str) -> str:
        return f"{self.scope}/{name}" if self.scope else name

    def may_move(self, tensor: Operand) -> bool:
        """Whether it is a Parameter whose layout this graph's plan is free to choose."""
        return (
            tensor._is_parameter and self.moves_parameters and not tensor._is_held_for(self.target)
        )

    def add_input(self, name: str, tensor: Operand, role: _core.Role) -> int:
        if role == _core.Role.ARGUMENT:
            self.arguments.add(id(tensor))
        if tensor._is_parameter:
            role = _core.Role.PARAMETER
        value = self.draft.add_input(name, tensor._values(), role, self.may_move(tensor))
        self.places[value] = len(self.places)
        return value

    def value_now(self, value: int, needed: Sequence[int] = ()) -> Array:
        """What is traced from here on holds for this value alone. Besides the tensors that Python
        still has, later nodes may read those `needed`."""
        if value not in self._decided:
            known = self.draft.constant_value(value)
            if known is None:
                if self._decide is None:
                    raise self.symbol(value).has_no_value()
                live = {*needed, *self.values.values(), *(s.value for s in self._symbols)}
                known = self._decide(self, value, sorted(live))
            self._decided[value] = known
        return self._decided[value]

    def value_of(self, operand: Operand | Array) -> int:
        if isinstance(operand, np.ndarray):
            return self.draft.add_constant(operand)
        if isinstance(operand._data, Symbol) and operand._data.recording is self.recording:
            return operand._data.value
        if id(operand) not in self.values:
            name = getattr(operand, "name", None) or self.paths.get(id(operand), "tensor")
            self._capture(name, operand)
        return self.values[id(operand)]

    def _capture(self, name: str, tensor: Operand) -> int:
        value = self.add_input(name, tensor, _core.Role.CAPTURED)
        self.values[id(tensor)] = self.captured_as[id(tensor)] = value
        self.captured.append(tensor)
        return value

    def fetch(self, name: str, source: Source, examples: Sequence[Operand]) -> list[Symbol]:
        """Inputs that each run takes from `source`. A plan that is not run has the `examples`."""
        if self.bodies:
            raise ValueError(f"{name} gives one batch for each run, so not in a loop or a branch")
        self.sources[len(self.captured)] = source
        return [self.symbol(self._capture(name, example)) for example in examples]

    def assign(self, parameter: Variable, value: int) -> None:
        """Later nodes read the new value, and so do later runs."""
        if self.bodies:
            raise ValueError(
                "a Parameter cannot be assigned to inside a loop, a branch or vmap; carry its "
                "value as state, and assign the result"
            )
        self.value_of(parameter)
        # Without a node of its own, a gradient by this Parameter would also count the other uses
        # of the value.
        (value,) = self.draft.add_node("Identity", self.name_in_scope("assign"), [value], {})
        self.values[id(parameter)] = value
        self.updates[id(parameter)] = parameter, value

    def draw_anew(self, first_node: int, only_in_bodies: bool = False) -> None:
        """Gives each run its own random numbers, in the nodes from that one on that lack a seed."""
        if not self.draft.draws(first_node, only_unseeded=True, only_in_bodies=only_in_bodies):
            return
        self.fresh_draws += 1
        if self.key_place is None:
            self.key_place = len(self.places)
            self._key = self._capture(
                "the seed of set_seed", tensor_from_array(np.array(0, np.int64))
            )
        self.draft.draw_from(self._key, first_node, only_in_bodies)

    def note_model(self, model: object, values: Mapping[str, int]) -> None:
        """An ONNX model has joined the graph, with these inputs and outputs."""

    def add_node(
        self, op: str, name: str, operands: Sequence[int], attributes: Attributes, pin: Pin | None
    ) -> list[Symbol]:
        self.draft.set_source(users_line())
        values = self.draft.add_node(op, name, operands, attributes)
        if attributes.get("seed") == FRESH_SEED:
            self.draw_anew(self.draft.mark() - 1)
        if pin is not None and self.batching:
            warn(f"inside vmap, the strategy of {pin.origin} is ignored; pin vmap's own arguments")
        elif pin is not None:
            self.draft.pin_last(
                pin.inputs, pin.outputs, pin.device_matrix, pin.alias_name, pin.origin
            )
        return [self.symbol(value) for value in values]


ACTIVE: ContextVar[Trace | None] = ContextVar("trace", default=None)
