"""Records a graph while the user's Python runs on tensors that have no values yet."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar

import numpy as np

from partita import _core
from partita._caller import users_line
from partita._context.ranks import Target
from partita._pin import Pin
from partita._revision import Revision, Validity
from partita._tracing.operand import Operand, Recording, Symbol, Variable, tensor_from_array
from partita._types import Array

Attribute = int | float | str | tuple[int, ...] | tuple[float, ...]
Attributes = Mapping[str, Attribute]

FRESH_SEED = -(2**62)  # As a node's seed, it means: draw other numbers in each run.


class Trace:
    def __init__(
        self,
        name: str,
        target: Target,
        paths: Mapping[int, str],
        moves_parameters: bool,
        family: _core.Family | None,
    ) -> None:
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
        # The values of the inputs that decide a shape, by their places among the inputs.
        self.decided: dict[int, bytes] = {}
        self.arguments: set[int] = set()  # The ids of the tensors that were passed.
        self.differentiating = False
        self.draws_anew = target.fresh_draws  # Always in training, and for a gradient.
        self.repeats_draws = False  # An operator without a seed draws the same in each run.
        self.key_place: int | None = None  # Which input takes the seed that is new in each run.
        # For each Parameter that has been assigned to, by its id: it, and its latest value.
        self.updates: dict[int, tuple[Variable, int]] = {}
        self.captured_as: dict[int, int] = {}  # Each captured tensor's input, by its id.
        self._inputs: dict[int, tuple[int, Operand]] = {}  # Each one's place and tensor.
        self._key = 0

    def depend_on(self, revision: Revision) -> None:
        revision.watchers.add(self.validity)

    def symbol(self, value: int) -> Symbol:
        return Symbol(self.recording, value, self.draft.type(value))

    def name_in_scope(self, name: str) -> str:
        return f"{self.scope}/{name}" if self.scope else name

    def add_input(self, name: str, tensor: Operand, role: _core.Role) -> int:
        movable = False
        if role == _core.Role.ARGUMENT:
            self.arguments.add(id(tensor))
        if tensor._is_parameter:
            role = _core.Role.PARAMETER
            movable = self.moves_parameters and not tensor._is_held_for(self.target)
        value = self.draft.add_input(name, tensor._values(), role, movable)
        self._inputs[value] = len(self._inputs), tensor
        return value

    def read_input(self, value: int) -> Array:
        """The plan then holds for these values alone."""
        place, tensor = self._inputs[value]
        array = tensor._values().read()
        self.decided[place] = array.tobytes()
        return array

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

    def assign(self, parameter: Variable, value: int) -> None:
        """Later nodes read the new value, and so do later runs."""
        self.value_of(parameter)
        # Without a node of its own, a gradient by this Parameter would also count the other uses
        # of the value.
        (value,) = self.draft.add_node("Identity", self.name_in_scope("assign"), [value], {})
        self.values[id(parameter)] = value
        self.updates[id(parameter)] = parameter, value

    def draw_anew(self, first_node: int) -> None:
        """Gives each run its own random numbers, in the nodes from that one on that lack a seed."""
        if not self.draft.draws(first_node, only_unseeded=True):
            return
        if self.key_place is None:
            self.key_place = len(self._inputs)
            self._key = self._capture(
                "the seed of set_seed", tensor_from_array(np.array(0, np.int64))
            )
        self.draft.draw_from(self._key, first_node)

    def add_node(
        self, op: str, name: str, operands: Sequence[int], attributes: Attributes, pin: Pin | None
    ) -> list[Symbol]:
        self.draft.set_source(users_line())
        values = self.draft.add_node(op, name, operands, attributes)
        if attributes.get("seed") == FRESH_SEED:
            self.draw_anew(self.draft.mark() - 1)
        if pin is not None:
            self.draft.pin_last(
                pin.inputs, pin.outputs, pin.device_matrix, pin.alias_name, pin.origin
            )
        return [self.symbol(value) for value in values]


ACTIVE: ContextVar[Trace | None] = ContextVar("trace", default=None)
