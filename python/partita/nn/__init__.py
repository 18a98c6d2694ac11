"""Networks, losses and optimizers."""

from partita.nn._adaptive import FTRL, LARS, AdaFactor, Lamb
from partita.nn._batch_norm import BatchNorm1d, BatchNorm2d
from partita.nn._cell import Cell
from partita.nn._containers import CellList, SequentialCell
from partita.nn._layers import (
    GELU,
    Conv2d,
    Dense,
    Dropout,
    Embedding,
    Flatten,
    LayerNorm,
    MaxPool2d,
    ReLU,
    Sigmoid,
    Tanh,
)
from partita.nn._lora import LoRA
from partita.nn._loss_scale import LossScale
from partita.nn._losses import CrossEntropyLoss, MSELoss, SoftmaxCrossEntropyWithLogits
from partita.nn._optimizer import Optimizer
from partita.nn._optimizers import SGD, Adam, AdamW, AdamWeightDecay, Momentum
from partita.nn._schedules import CosineDecayLR, ExponentialDecayLR, LearningRateSchedule, WarmUpLR
from partita.nn._wrappers import TrainOneStepCell, WithLossCell

__all__ = [
    "FTRL", "GELU", "LARS", "SGD", "AdaFactor", "Adam", "AdamW", "AdamWeightDecay", "BatchNorm1d",
    "BatchNorm2d", "Cell", "CellList", "Conv2d", "CosineDecayLR", "CrossEntropyLoss", "Dense",
    "Dropout", "Embedding", "ExponentialDecayLR", "Flatten", "Lamb", "LayerNorm",
    "LearningRateSchedule", "LoRA", "LossScale", "MSELoss", "MaxPool2d", "Momentum", "Optimizer",
    "ReLU", "SequentialCell", "Sigmoid", "SoftmaxCrossEntropyWithLogits", "Tanh",
    "TrainOneStepCell", "WarmUpLR", "WithLossCell",
]  # fmt: skip
