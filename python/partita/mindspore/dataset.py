"""Datasets of rows that Python has."""

import copy
import itertools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

import partita as pt
from partita._seeds import next_number
from partita.mindspore._settings import refuse_unless

__all__ = ["GeneratorDataset", "NumpySlicesDataset"]


class GeneratorDataset:
    """The rows of a sequence, which by default each epoch shuffles. Those of a generator, or of a
    function that returns one, are all read at the start, and keep their order."""

    def __init__(
        self,
        source: Any,
        column_names: Any = None,
        *,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: bool | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:
        if not hasattr(source, "__getitem__"):
            given = source() if callable(source) else source
            source, shuffle = list(itertools.islice(given, num_samples)), False
        self._rows = source
        self.column_names = [column_names] if isinstance(column_names, str) else column_names
        self._random = None if shuffle is False else np.random.default_rng(abs(next_number()))
        # Shards are equally long: the last ones start again at the first rows.
        shards, count = num_shards or 1, len(source)
        places = np.arange(-(-count // shards)) * shards + (shard_id or 0)
        self._places = places[:num_samples] % max(count, 1)
        self._batch: int | None = None
        self._drops = False

    def batch(self, batch_size: int, drop_remainder: bool = False) -> Self:
        refuse_unless("dataset", earlier_batch_size=(self._batch, None))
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
        self, *, num_epochs: int = -1, output_numpy: bool = False
    ) -> Iterator[list[Any]]:
        places, size = self._places, self._batch or 1
        if self._random is not None:
            places = self._random.permutation(len(self._rows))[places]
        for first in range(0, len(self) * size, size):
            rows = [self._rows[place] for place in places[first : first + size].tolist()]
            columns = zip(
                *(row if isinstance(row, tuple | list) else [row] for row in rows), strict=True
            )
            arrays = [np.stack(x) if self._batch else np.asarray(x[0]) for x in columns]
            yield arrays if output_numpy else [pt.Tensor(array) for array in arrays]

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False
    ) -> Iterator[dict[str, Any]]:
        for row in self.create_tuple_iterator(output_numpy=output_numpy):
            yield dict(zip(self.column_names, row, strict=True))


class NumpySlicesDataset(GeneratorDataset):
    """The rows of an array, or of a tuple or a dict of them."""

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
        names = (
            list(data) if isinstance(data, dict) else [f"column_{i}" for i in range(len(columns))]
        )
        rows = list(zip(*map(np.asarray, columns), strict=True))
        super().__init__(
            rows,
            column_names or names,
            num_samples=num_samples,
            shuffle=shuffle,
            num_shards=num_shards,
            shard_id=shard_id,
        )
