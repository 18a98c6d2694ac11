"""The element types, which are NumPy's."""

from partita.dtype import *  # noqa: F403
