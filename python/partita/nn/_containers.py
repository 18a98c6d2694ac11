"""Cells that hold other Cells in order."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, overload

from partita.nn._cell import Cell


class CellList(Cell):
    """A list whose Cells are named by their places."""

    def __init__(self, cells: Iterable[Cell] = ()) -> None:
        super().__init__()
        self._names: tuple[str, ...] = ()
        self.extend(cells)

    def _put(self, name: str, cell: Cell) -> None:
        if not isinstance(cell, Cell):
            raise TypeError(f"{type(self).__name__} holds Cells, not {cell!r}")
        setattr(self, name, cell)

    def append(self, cell: Cell) -> None:
        self._put(str(len(self)), cell)
        self._names += (str(len(self)),)

    def extend(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            self.append(cell)

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[Cell]:
        return (getattr(self, name) for name in self._names)

    @overload
    def __getitem__(self, index: int) -> Cell: ...
    @overload
    def __getitem__(self, index: slice) -> list[Cell]: ...
    def __getitem__(self, index: int | slice) -> Cell | list[Cell]:
        return list(self)[index]

    def __setitem__(self, index: int, cell: Cell) -> None:
        self._put(self._names[index], cell)


class SequentialCell(CellList):
    """Passes its input through Cells, given one by one, as a list, or as a dict that names them."""

    def __init__(self, *cells: Cell | Iterable[Cell] | Mapping[str, Cell]) -> None:
        super().__init__()
        for given in cells:
            if isinstance(given, Mapping):
                for name, cell in given.items():
                    self._put(name, cell)
                    self._names += (name,)
            elif isinstance(given, Iterable) and not isinstance(given, Cell):
                self.extend(given)
            else:
                self.append(given)

    def construct(self, x: Any) -> Any:
        for cell in self:
            x = cell(x)
        return x
