"""Datasets of rows that Python has."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import partita as pt
from partita import _seeds
from partita._types import Array
from partita.mindspore._settings import refuse_unless

__all__ = ["Dataset", "GeneratorDataset", "NumpySlicesDataset"]

_Row = list[Array]


def _row_of(given: Any) -> _Row:
    """A copy, which a function in `map` may change."""
    return [np.array(x) for x in (given if isinstance(given, tuple | list) else [given])]


def _random() -> np.random.Generator:
    """It follows `set_seed` without drawing from that, so all processes shuffle alike."""
    return np.random.default_rng(abs(_seeds.last_set()))


def _names(given: Any) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


class Dataset:
    """`epoch` yields its `count` rows, each an array for each column. A method gives a new one."""

    def __init__(
        self, epoch: Callable[[], Iterator[_Row]], count: int, names: list[str], batch: int = 1
    ) -> None:
        self._epoch, self._count, self.column_names, self._batch = epoch, count, names, batch

    def batch(
        self, batch_size: int, drop_remainder: bool = False, num_parallel_workers: Any = None
    ) -> "Dataset":
        count = self._count // batch_size if drop_remainder else -(-self._count // batch_size)

        def epoch() -> Iterator[_Row]:
            rows = self._epoch()
            while some := list(itertools.islice(rows, batch_size)):
                if len(some) == batch_size or not drop_remainder:
                    yield [np.stack(column) for column in zip(*some, strict=True)]

        return Dataset(epoch, count, self.column_names, batch_size)

    def map(
        self,
        operations: Any,
        input_columns: Any = None,
        output_columns: Any = None,
        num_parallel_workers: Any = None,
    ) -> "Dataset":
        """Applies functions of arrays, one after another, by default to the first column."""
        inputs = _names(input_columns) or self.column_names[:1]
        places = [self.column_names.index(name) for name in inputs]

        def replaced(row: Sequence[Any], new: Sequence[Any]) -> list[Any]:
            if len(new) != len(places):  # Then the new columns come first.
                return [*new, *(x for place, x in enumerate(row) if place not in places)]
            return [new[places.index(i)] if i in places else x for i, x in enumerate(row)]

        def epoch() -> Iterator[_Row]:
            for row in self._epoch():
                values = [row[place] for place in places]
                for function in operations if isinstance(operations, list) else [operations]:
                    values = _row_of(function(*values))
                yield replaced(row, values)

        names = replaced(self.column_names, _names(output_columns) or inputs)
        return Dataset(epoch, self._count, names, self._batch)

    def shuffle(self, buffer_size: int) -> "Dataset":
        """Each row is drawn from among the next `buffer_size`."""
        random = _random()

        def epoch() -> Iterator[_Row]:
            rows = self._epoch()
            buffer = list(itertools.islice(rows, buffer_size))
            while buffer:
                place = random.integers(len(buffer))
                buffer[place], buffer[-1] = buffer[-1], buffer[place]
                yield buffer.pop()
                buffer.extend(itertools.islice(rows, 1))

        return Dataset(epoch, self._count, self.column_names, self._batch)

    def repeat(self, count: int) -> "Dataset":
        if count < 1:
            raise NotImplementedError("Partita's datasets end, so repeat needs a count from 1 on")

        def epoch() -> Iterator[_Row]:
            return (row for _ in range(count) for row in self._epoch())

        return Dataset(epoch, self._count * count, self.column_names, self._batch)

    def get_batch_size(self) -> int:
        return self._batch

    def __len__(self) -> int:
        return self._count

    get_dataset_size = __len__

    def __iter__(self) -> Iterator[list[Any]]:
        return self.create_tuple_iterator()

    def create_tuple_iterator(
        self, *, num_epochs: int = -1, output_numpy: bool = False
    ) -> Iterator[list[Any]]:
        return (row if output_numpy else [pt.Tensor(x) for x in row] for row in self._epoch())

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False
    ) -> Iterator[dict[str, Any]]:
        for row in self.create_tuple_iterator(output_numpy=output_numpy):
            yield dict(zip(self.column_names, row, strict=True))


class GeneratorDataset(Dataset):
    """The rows of a sequence, which by default each epoch shuffles. Those of a generator, or of a
    function that returns one, keep their order, and are all read at an epoch's start."""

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
        is_sequence = hasattr(source, "__getitem__")
        random = _random() if is_sequence and shuffle is not False else None
        shards, first = num_shards or 1, shard_id or 0

        def read() -> Any:
            if is_sequence:
                return source
            rows = source() if callable(source) else source
            most = None if num_samples is None else num_samples * shards
            return [_row_of(row) for row in itertools.islice(rows, most)]

        def places(count: int) -> Array:
            """Shards are equally long: the last ones start again at the first rows."""
            return (np.arange(-(-count // shards)) * shards + first)[:num_samples]

        rows, epochs = read(), itertools.count()

        def epoch() -> Iterator[_Row]:
            now = read() if next(epochs) and not isinstance(source, Iterator) else rows
            order = np.arange(len(now)) if random is None else random.permutation(len(now))
            return (_row_of(now[i]) for i in order.take(places(len(now)), mode="wrap").tolist())

        super().__init__(epoch, len(places(len(rows))), _names(column_names))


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
