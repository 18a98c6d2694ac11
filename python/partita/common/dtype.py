"""An old spelling of partita.dtype."""

from partita.dtype import *  # noqa: F403
