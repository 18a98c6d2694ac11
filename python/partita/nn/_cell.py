"""Cells, of which networks are made."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, Self

from numpy.typing import DTypeLike

from partita._context import settings as _settings
from partita._plan import Plan
from partita._revision import Revision
from partita._tensor import Parameter, Tensor
from partita._tracing import eager as _eager
from partita._tracing.nest import map_tensors
from partita._tracing.precision import NARROW, WIDE
from partita._tracing.programs import Args, Kwargs, Programs, Subject
from partita._tracing.trace import ACTIVE, Trace
from partita._types import DType, dtype_of
from partita.nn._boundary import Boundary, ParameterPlan, Strategy
from partita.ops import Primitive

_LOADED_PLANS = 4  # For each Cell, so many of its large plans keep their memory between calls.
_CACHES = ("_cell_programs", "_cell_revision")


def members(
    value: object, path: str, seen: set[int], to_name: bool = False
) -> Iterator[tuple[str, object]]:
    """The Cells, operators and tensors in `value`, each once, with its path of attributes. Those
    `to_name` are not inside a Cell that leaves names as they are."""
    if not isinstance(value, Cell | Primitive | Tensor | list | tuple | dict) or id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, Cell | Primitive | Tensor):
        yield path, value
    if isinstance(value, Cell):
        value = vars(value) if value._cell_auto_prefix or not to_name else {}
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from members(item, f"{path}.{key}" if path else str(key), seen, to_name)


def positional_names(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD]


def _widened(tensor: Any) -> Any:
    return tensor.astype(WIDE) if tensor.dtype in NARROW else tensor


class Cell:
    """A network, or a part of one. A subclass defines `construct`, and is then called.

    In GRAPH_MODE, `construct` is traced and planned once for each signature, and again after an
    attribute of the Cell, or of a Cell inside it, has been set.
    """

    pipeline_stage: int | None = None  # Pins its operators, unless a Cell inside pins them.
    _cell_boundary: Boundary | None = None
    _cell_is_one_graph = False  # Even in PYNATIVE_MODE.
    _cell_auto_prefix = True
    _cell_prefix = ""  # Of its Parameters' names.
    _cell_recomputes = False
    _cell_precision: DType | None = None
    _cell_stays_wide = False  # In mixed precision, it computes in float32.
    _cell_programs: Programs
    _cell_revision: Revision

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        cell = super().__new__(cls)
        vars(cell).update(_cell_programs=Programs(_LOADED_PLANS), _cell_revision=Revision())
        return cell

    def __init__(self, auto_prefix: bool = True) -> None:
        """Without `auto_prefix`, the Parameters in this Cell keep the names that they have."""
        vars(self)["_cell_auto_prefix"] = auto_prefix

    @property
    def training(self) -> bool:
        trace = ACTIVE.get()
        return False if trace and trace.evaluating else vars(self).get("training", False)

    @training.setter
    def training(self, mode: bool) -> None:
        vars(self)["training"] = mode

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define construct")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if trace := ACTIVE.get():
            return self._cell_trace(trace, args, kwargs)
        settings = _settings.current
        if settings.own_rows:
            args, kwargs = _eager.join_rows(args, kwargs)
        if settings.graph_mode or self._cell_is_one_graph:
            target = _eager.target_of_call(args, kwargs)
            return self._cell_programs.call(self._cell_subject, target, args, kwargs)
        if not _eager.INSIDE_CELL.get():
            args, kwargs = map_tensors(lambda tensor: tensor, (args, kwargs))  # Arrays too.
        token = _eager.INSIDE_CELL.set(True)
        try:
            return self.construct(*args, **kwargs)
        finally:
            _eager.INSIDE_CELL.reset(token)

    def compile(self, /, *args: Any, **kwargs: Any) -> Plan:
        """Plans a call with these arguments and shards the Parameters. It computes nothing but what
        decides a shape."""
        args, kwargs = _eager.join_rows(args, kwargs)
        target = _eager.target_of_call(args, kwargs)
        _, call, _ = self._cell_programs.prepare(self._cell_subject, target, args, kwargs)
        *earlier, last = (stage.program for stage in call.stages)
        return Plan(last, earlier)

    def shard(
        self,
        in_strategy: Strategy,
        out_strategy: Strategy | None = None,
        parameter_plan: ParameterPlan | None = None,
    ) -> Self:
        """Pins how the inputs, the outputs and some Parameters are cut. None leaves one open."""
        self._cell_boundary = Boundary(in_strategy, out_strategy, parameter_plan)
        self._cell_is_one_graph = True
        return self

    def recompute(self, mode: bool = True) -> Self:
        """Computes this Cell again for its gradients, instead of keeping its activations."""
        self._cell_recomputes = mode
        return self

    def to_float(self, dst_type: DTypeLike) -> Self:
        """Mixed precision: its products and activations are bfloat16 or float16, while Parameters,
        losses and its own results stay float32. float32 exempts a Cell inside such a one."""
        dtype = dtype_of(dst_type)
        if dtype not in (WIDE, *NARROW):
            raise ValueError(f"to_float takes bfloat16, float16 or float32, not {dtype.name}")
        self._cell_precision, self._cell_is_one_graph = dtype, True
        return self

    def set_grad(self, requires_grad: bool = True) -> Self:
        """Has no effect: any Cell can be differentiated."""
        return self

    def set_auto_parallel(self) -> None:
        """Has no effect: every Cell follows the context's parallel_mode."""

    def set_train(self, mode: bool = True) -> Self:
        """Sets `training` in this Cell and in all inside it."""
        for _, cell in self.cells_and_names():
            cell.training = mode
        return self

    def cells_and_names(self) -> Iterator[tuple[str, "Cell"]]:
        """This Cell, named "", and all inside it, named by their attributes: "blocks.0.dense"."""
        return ((path, x) for path, x in members(self, "", set()) if isinstance(x, Cell))

    def parameters_and_names(self) -> Iterator[tuple[str, Parameter]]:
        """The Parameters of this Cell and of all inside it, named by their attributes."""
        return ((path, x) for path, x in members(self, "", set()) if isinstance(x, Parameter))

    def get_parameters(self) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.parameters_and_names())

    def trainable_params(self) -> list[Parameter]:
        return [parameter for parameter in self.get_parameters() if parameter.requires_grad]

    def __setattr__(self, name: str, value: Any) -> None:
        old = getattr(self, "__dict__", {}).get(name)
        if isinstance(old, Parameter) and type(value) is Tensor:
            old.set_data(value)
            return
        super().__setattr__(name, value)
        renames = self._cell_auto_prefix
        for path, member in members(value, self._cell_prefix + name, {id(self)}, to_name=True):
            if isinstance(member, Cell) and renames:
                vars(member)["_cell_prefix"] = f"{path}."
            elif isinstance(member, Parameter) and not member._has_own_name:
                member.name = path if renames else member.name or path
        # What construct itself sets, such as a count of its calls, is no reason to trace again.
        unchanged = old is value and isinstance(value, int | str)
        trace = ACTIVE.get()
        if not unchanged and not (trace and id(self) in trace.running):
            self._cell_revision.advance(spare=trace.validity if trace else None)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._cell_revision.advance()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _CACHES}

    def _cell_name(self) -> str:
        return type(self).__name__

    def _cell_input_names(self) -> Sequence[str]:
        return positional_names(self.construct)

    def _cell_subject(self) -> Subject:
        paths = {id(member): path for path, member in members(self, "", set())}
        return Subject(self._cell_name(), self._cell_trace, self._cell_input_names(), paths)

    def _cell_trace(self, trace: Trace, args: Args, kwargs: Kwargs) -> Any:
        # A Cell inside counts even if only its methods or attributes are used.
        for _, cell in self.cells_and_names():
            trace.depend_on(cell._cell_revision)
        outer = trace.scope, trace.running, trace.draws_anew
        first_node = trace.draft.mark()
        trace.draws_anew = trace.draws_anew or self.training
        trace.running = trace.running | {id(self)}
        trace.scope = trace.paths.get(id(self), trace.name_in_scope(self._cell_name()))
        around = trace.precision
        if self._cell_precision is not None:
            trace.precision = self._cell_precision
        elif around is not None and self._cell_stays_wide:
            trace.precision = WIDE
        try:
            result = self._cell_construct(trace, args, kwargs)
            is_outermost = around is None and self._cell_precision is not None
            return map_tensors(_widened, result) if is_outermost else result
        finally:
            trace.precision = around
            trace.scope, trace.running, trace.draws_anew = outer
            if self._cell_recomputes:
                trace.draft.recompute(first_node)
            if self.pipeline_stage is not None and _settings.current.values["stages_are_set"]:
                trace.draft.pin_to_stage(first_node, self._cell_stage())

    def _cell_construct(self, trace: Trace, args: Args, kwargs: Kwargs) -> Any:
        if self._cell_boundary is None:
            return self.construct(*args, **kwargs)
        # A strategy counts inputs by their place, however they were passed.
        named, ordered = dict(kwargs), list(args)
        for name in self._cell_input_names()[len(args) :]:
            if name not in named:
                break
            ordered.append(named.pop(name))
        construct = functools.partial(self.construct, **named)
        parameters = dict(self.parameters_and_names())
        return self._cell_boundary.apply(trace, construct, ordered, parameters)

    def _cell_stage(self) -> int:
        stage = self.pipeline_stage
        if not isinstance(stage, Integral) or not 0 <= stage < 2**31:
            raise ValueError(f"pipeline_stage is a whole number from 0 on, not {stage!r}")
        return int(stage)
