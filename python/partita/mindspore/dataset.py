"""Arrays as a dataset."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

import partita as pt
from partita._seeds import next_number
from partita.mindspore._settings import refuse_unless

__all__ = ["NumpySlicesDataset"]


class NumpySlicesDataset:
    """The rows of an array, or of a tuple or a dict of them. By default each epoch shuffles
    them."""

    def __init__(
        self,
        data: Any,
        column_names: list[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: bool | None = None,
        sampler: None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:
        refuse_unless("NumpySlicesDataset", sampler=(sampler, None))
        columns = (
            data.values() if isinstance(data, dict) else data if isinstance(data, tuple) else [data]
        )
        self._columns = [np.asarray(column) for column in columns]
        if len({len(column) for column in self._columns}) != 1:
            raise ValueError(f"the columns have {[len(x) for x in self._columns]} rows")
        names = (
            list(data)
            if isinstance(data, dict)
            else [f"column_{i}" for i in range(len(self._columns))]
        )
        self.column_names = column_names or names
        self._random = None if shuffle is False else np.random.default_rng(abs(next_number()))
        # Shards are equally long: the last ones start again at the first rows.
        shards, rows = num_shards or 1, len(self._columns[0])
        self._places = (np.arange(-(-rows // shards)) * shards + (shard_id or 0))[
            :num_samples
        ] % max(rows, 1)
        self._batch: int | None = None
        self._drops = False

    def batch(self, batch_size: int, drop_remainder: bool = False) -> Self:
        refuse_unless("NumpySlicesDataset", earlier_batch_size=(self._batch, None))
        batched = copy.copy(self)
        batched._batch, batched._drops = batch_size, drop_remainder
        return batched

    def __len__(self) -> int:
        whole, rest = divmod(len(self._places), self._batch or 1)
        return whole + (rest > 0 and not self._drops)

    get_dataset_size = __len__

    def __iter__(self) -> Iterator[list[Any]]:
        return self.create_tuple_iterator()

    def create_tuple_iterator(
        self, columns: None = None, num_epochs: int = -1, output_numpy: bool = False
    ) -> Iterator[list[Any]]:
        refuse_unless("create_tuple_iterator", columns=(columns, None))
        rows = self._places
        if self._random is not None:
            rows = self._random.permutation(len(self._columns[0]))[rows]
        for i in range(len(self)):
            chosen = rows[i] if self._batch is None else rows[i * self._batch :][: self._batch]
            arrays = [np.asarray(column[chosen]) for column in self._columns]
            yield arrays if output_numpy else [pt.Tensor(array) for array in arrays]

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False
    ) -> Iterator[dict[str, Any]]:
        for row in self.create_tuple_iterator(output_numpy=output_numpy):
            yield dict(zip(self.column_names, row, strict=True))
