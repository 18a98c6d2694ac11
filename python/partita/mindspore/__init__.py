"""MindSpore's own spelling. `python -m partita.mindspore script.py` runs a script that imports it
as `mindspore`. Importing this adds MindSpore's members to Partita's tensors, Cells and
operators."""

# ruff: noqa: F401, F403
import partita as _partita
from partita.dtype import *
from partita.mindspore import (
    _members,
    _paths,
    amp,
    common,
    communication,
    context,
    dataset,
    nn,
    ops,
    parallel,
    train,
)
from partita.mindspore._callbacks import *
from partita.mindspore._checkpoint import *
from partita.mindspore._functions import *
from partita.mindspore._sink import *
from partita.mindspore._tensors import *
from partita.mindspore.amp import DynamicLossScaleManager as DynamicLossScaleManager
from partita.mindspore.amp import FixedLossScaleManager as FixedLossScaleManager
from partita.mindspore.context import *
from partita.mindspore.parallel import reshard as reshard
from partita.mindspore.train import Model as Model

__version__ = "2.10.0"  # The one whose names and results these are.
Layout, set_seed, shard = _partita.Layout, _partita.set_seed, _partita.shard

_members.add_all()
_paths.add_other_paths()
_partita.set_context(fresh_draws=True)
