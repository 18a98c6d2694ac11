"""MindSpore's layers, losses, optimizers and wrappers."""

# ruff: noqa: F403
from partita.mindspore.nn._layers import *
from partita.mindspore.nn._losses import *
from partita.mindspore.nn._optimizers import *
from partita.mindspore.nn._wrappers import *
