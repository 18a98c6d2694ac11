"""Networks."""

from partita.nn._cell import Cell

__all__ = ["Cell"]
