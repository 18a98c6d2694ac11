"""MindSpore's layers, losses, optimizers and wrappers."""

# ruff: noqa: F403
from partita.mindspore._metrics import *
from partita.mindspore.nn._layers import *
from partita.mindspore.nn._lookups import *
from partita.mindspore.nn._losses import *
from partita.mindspore.nn._optimizers import *
from partita.mindspore.nn._wrappers import *
from partita.mindspore.nn._wrappers import _VirtualDatasetCell as _VirtualDatasetCell
