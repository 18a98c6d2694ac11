"""An old spelling of partita.ops."""

from partita.ops import *  # noqa: F403
