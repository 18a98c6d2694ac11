"""A network with the loop that runs it."""

from typing import Any

from partita.nn import Cell

__all__ = ["Model"]


class Model:
    def __init__(self, network: Cell) -> None:
        self.network = network

    def predict(self, *predict_data: Any) -> Any:
        """Calls the network with `training` off, where it stays."""
        return self.network.set_train(False)(*predict_data)
