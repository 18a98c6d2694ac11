"""Cells around networks: for steps of training, micro-batches and loss scaling."""

from typing import Any

import partita as pt
from partita import Tensor, nn, ops
from partita.mindspore._functions import RunsItsPython
from partita.mindspore._settings import refuse_unless
from partita.mindspore.ops._composite import GradOperation
from partita.mindspore.ops._define import publish


class TrainOneStepCell(RunsItsPython, nn.TrainOneStepCell):
    def __init__(
        self, network: Any, optimizer: Any, sens: float | None = None, return_grad: bool = False
    ) -> None:
        refuse_unless("TrainOneStepCell", return_grad=(return_grad, False))
        super().__init__(network, optimizer, sens)
        self.weights, self.grad_reducer = optimizer.parameters, lambda gradients: gradients
        self.grad = GradOperation(get_by_list=True, sens_param=True)  # For a subclass's construct.
        self.sens = 1.0 if sens is None else sens


class DynamicLossScaleUpdateCell(nn.LossScale):
    def __init__(self, loss_scale_value: float, scale_factor: float, scale_window: int) -> None:
        super().__init__(loss_scale_value, scale_factor, scale_window)

    def get_loss_scale(self) -> float:
        return float(self.scale)


class FixedLossScaleUpdateCell(DynamicLossScaleUpdateCell):
    def __init__(self, loss_scale_value: float) -> None:
        super().__init__(loss_scale_value, 1, 1)


class TrainOneStepWithLossScaleCell(RunsItsPython, nn.TrainOneStepCell):
    """Returns the loss, whether the step has overflowed, and the scale that it had."""

    loss_scale: nn.LossScale

    def __init__(self, network: Any, optimizer: Any, scale_sense: Any) -> None:
        scale = (
            FixedLossScaleUpdateCell(float(scale_sense))
            if isinstance(scale_sense, Tensor)
            else scale_sense
        )
        super().__init__(network, optimizer, loss_scale=scale)

    def construct(self, /, *args: Any, **kwargs: Any) -> Any:
        scale, skipped = ops.identity(self.loss_scale.scale), ops.identity(self.loss_scale.skipped)
        loss = super().construct(*args, **kwargs)
        return loss, self.loss_scale.skipped > skipped, scale


class GradAccumulationCell(nn.Cell):
    """The sum of what the network returns for each of so many equal parts of the batch."""

    def __init__(self, network: nn.Cell, micro_size: int) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.micro_size = network, micro_size

    def construct(self, *inputs: Tensor) -> Tensor:
        if any(len(x) % self.micro_size for x in inputs):
            raise ValueError(
                f"{self.micro_size} parts do not divide the batches {[len(x) for x in inputs]}"
            )
        parts = zip(*(ops.Split(0, self.micro_size)(x) for x in inputs), strict=True)
        return ops.addn([self.network(*part) for part in parts])


class PipelineCell(GradAccumulationCell):
    def __init__(
        self,
        network: nn.Cell,
        micro_size: int,
        stage_config: Any = None,
        segment_config: Any = None,
    ) -> None:
        super().__init__(network, micro_size)
        cells = dict(network.cells_and_names())
        for attribute, config in (
            ("pipeline_stage", stage_config),
            ("pipeline_segment", segment_config),
        ):
            for path, number in (config or {}).items():
                setattr(cells[path.replace("_backbone", "backbone_network")], attribute, number)


class MicroBatchInterleaved(GradAccumulationCell):
    def __init__(self, network: nn.Cell, interleave_num: int = 2) -> None:
        super().__init__(network, interleave_num)


class _VirtualDatasetCell(nn.Cell):
    """It marks a graph's inputs for MindSpore's planner."""

    def __init__(self, backbone: nn.Cell) -> None:
        super().__init__(auto_prefix=False)
        self._backbone = backbone

    def construct(self, *inputs: Any) -> Any:
        return self._backbone(*inputs)


class VirtualDatasetCellTriple(_VirtualDatasetCell):
    pass


class WithEvalCell(nn.Cell):
    def __init__(self, network: nn.Cell, loss_fn: Any, add_cast_fp32: bool = False) -> None:
        super().__init__(auto_prefix=False)
        self._network, self._loss_fn, self.add_cast_fp32 = network, loss_fn, add_cast_fp32

    def construct(self, data: Tensor, label: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        outputs = self._network(data)
        if self.add_cast_fp32:
            outputs = outputs.astype(pt.float32)
            label = label if label.dtype.kind in "biu" else label.astype(pt.float32)
        return self._loss_fn(outputs, label), outputs, label


class DistributedGradReducer(nn.Cell):
    """In a sharded mode a gradient is already that of the whole batch's loss."""

    def __init__(
        self,
        parameters: Any,
        mean: bool | None = None,
        degree: int | None = None,
        fusion_type: int = 1,
        group: str = "hccl_world_group",
    ) -> None:
        super().__init__(auto_prefix=False)
        if pt.communication.get_group_size() > 1:
            mode = pt.get_auto_parallel_context("parallel_mode")
            if mode == "stand_alone":
                raise NotImplementedError(
                    "set a parallel_mode, such as data_parallel, to share gradients"
                )
            averages = pt.get_auto_parallel_context("gradients_mean") if mean is None else mean
            refuse_unless("DistributedGradReducer", mean=(averages, True))

    def construct(self, grads: Any) -> Any:
        return grads


class PipelineGradReducer(nn.Cell):
    def __init__(
        self, parameters: Any, scale_sense: float = 1.0, opt_shard: bool | None = None
    ) -> None:
        super().__init__(auto_prefix=False)
        self.scale_sense = scale_sense

    def construct(self, grads: Any) -> Any:
        return tuple(gradient / self.scale_sense for gradient in grads)


publish(__name__, WithLossCell=nn.WithLossCell)
