"""How a tensor is cut along the named axes of a device matrix."""

import copy
import itertools
import math
from collections.abc import Sequence

from partita._types import Ints, Shape, ints_of

# An axis is the pair of two products of the device matrix's sizes: those before it, and those up to
# and with it. That does not depend on the names, nor on the ranks that are left over to repeat.
_Span = tuple[int, int]


class Layout:
    """`Layout((2, 4), ("dp", "mp"))` names the axes of a device matrix.

    Calling it gives a tensor's layout: `layout("mp", "None")` cuts rows along "mp" and leaves
    columns whole. A tuple of names cuts along several axes, the major one first. Two tensors'
    layouts are equal if they give each rank the same piece.
    """

    def __init__(self, device_matrix: Ints, alias_name: Sequence[str]) -> None:
        self.device_matrix = ints_of(device_matrix)
        self.alias_name = (alias_name,) if isinstance(alias_name, str) else tuple(alias_name)
        self.tensor_map: tuple[tuple[str, ...], ...] | None = None
        names = self.alias_name
        if min(self.device_matrix, default=1) < 1:
            raise ValueError(f"the device matrix {self.device_matrix} has a size below 1")
        if not all(isinstance(name, str) and name != "None" for name in names):
            raise ValueError(f'alias_name must hold strings other than "None", not {names}')
        if not len(self.device_matrix) == len(names) == len(set(names)):
            raise ValueError(f"each axis of {self.device_matrix} needs its own name, not {names}")

    def __call__(self, *tensor_map: str | Sequence[str] | None) -> "Layout":
        given = [dim if isinstance(dim, tuple | list) else (dim,) for dim in tensor_map]
        dims = tuple(tuple(name for name in dim if name not in (None, "None")) for dim in given)
        used = [name for dim in dims for name in dim]
        for name in used:
            if name not in self.alias_name:
                raise ValueError(f'{name!r} is not "None" or one of the axes {self.alias_name}')
            if used.count(name) > 1:
                raise ValueError(f"{tensor_map} cuts along {name!r} twice")
        layout = copy.copy(self)
        layout.tensor_map = dims
        return layout

    @property
    def pieces(self) -> Shape:
        """The number of pieces of each dimension."""
        sizes = dict(zip(self.alias_name, self.device_matrix, strict=True))
        return tuple(math.prod(map(sizes.__getitem__, dim)) for dim in self.tensor_map or ())

    def _meaning(self) -> object:
        if self.tensor_map is None:
            return self.device_matrix, self.alias_name
        dims: list[tuple[_Span, ...]] = []
        for names in self.tensor_map:
            spans: list[_Span] = []
            for axis in map(self.alias_name.index, names):
                start, end = (math.prod(self.device_matrix[:n]) for n in (axis, axis + 1))
                if spans and spans[-1][1] == start:
                    start = spans.pop()[0]
                if start != end:
                    spans.append((start, end))
            dims.append(tuple(spans))
        return tuple(dims)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self._meaning() == other._meaning()

    def __hash__(self) -> int:
        return hash(self._meaning())

    def __repr__(self) -> str:
        text = f"Layout({self.device_matrix}, {self.alias_name})"
        if self.tensor_map is None:
            return text
        dims = [dim[0] if len(dim) == 1 else dim or "None" for dim in self.tensor_map]
        return f"{text}({', '.join(map(repr, dims))})"


def layout_of_cuts(cuts: Sequence[Sequence[tuple[int, int]]], ranks: int) -> Layout:
    """From the size and the stride, over the ranks, of the axes that cut each dimension."""
    dims = [[(ranks // stride // size, ranks // stride) for size, stride in dim] for dim in cuts]
    bounds = sorted({1, ranks}.union(*itertools.chain(*dims)))
    names = {span: f"axis{i}" for i, span in enumerate(itertools.pairwise(bounds))}
    matrix = Layout([end // start for start, end in names], list(names.values()))
    return matrix(*([names[span] for span in dim] for dim in dims))
