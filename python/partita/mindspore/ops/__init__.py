"""MindSpore's operators and functions."""

# ruff: noqa: F403
from partita.mindspore.ops._collectives import *
from partita.mindspore.ops._collectives import _VirtualDataset as _VirtualDataset
from partita.mindspore.ops._composite import *
from partita.mindspore.ops._elementwise import *
from partita.mindspore.ops._functional import *
from partita.mindspore.ops._images import *
from partita.mindspore.ops._indexing import *
from partita.mindspore.ops._network import *
from partita.mindspore.ops._queue import *
from partita.mindspore.ops._random import *
from partita.mindspore.ops._shapes import *
