"""The operators. Each has a function, and a class whose objects can be pinned with `shard`.

A class takes its settings when it is made, and tensors when it is called:
`ReduceSum(keep_dims=True)(x, 0)` is `reduce_sum(x, 0, keep_dims=True)`.
"""

# ruff: noqa: F403
from partita.ops._activation import *
from partita.ops._arithmetic import *
from partita.ops._conv import *
from partita.ops._custom import Custom as Custom
from partita.ops._generate import *
from partita.ops._index import *
from partita.ops._logic import *
from partita.ops._math import *
from partita.ops._matmul import *
from partita.ops._normalize import *
from partita.ops._operator import Primitive as Primitive
from partita.ops._order import *
from partita.ops._pieces import *
from partita.ops._quantize import *
from partita.ops._reduce import *
from partita.ops._sample import *
from partita.ops._select import *
from partita.ops._shape import *
from partita.ops._sparse import *
from partita.ops._training import *

# So that help() lists them here, and that pickles name no private module.
for _name, _value in list(globals().items()):
    if not _name.startswith("_") and _name not in ("Custom", "Primitive"):
        _value.__module__ = __name__
