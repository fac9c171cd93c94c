"""Sufficient statistics, which are all that travels from the executors to the driver.

Each batch of tasks reduces its answers to a small dataclass of sums, and the engine adds those of all the
batches. To declare one, extend `Sums` or `KeyedSums`, and list the fields:

    @dataclass(frozen=True)
    class AnswerCounts(KeyedSums):
        answers: Array  # (workers,)
        expected_correct: Array  # (workers,)

The base classes add, subtract and split whatever fields there are.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array, find, group_sums, unique_inverse

T = TypeVar("T")

# A merge works on about this many keys at a time, so that its hash table stays in the processor's cache.
_KEYS_AT_ONCE = 150_000
# It takes at least this many from each of its inputs, or cutting them up would cost more than it saves.
_LEAST_KEYS_FROM_EACH = 2_000


class Mergeable(Protocol):
    """A value that an engine can reduce over all the batches."""

    @classmethod
    def merge(cls, values: Sequence[Self]) -> Self:
        """Combine the values of one or more batches. Their order must not matter."""

    def split(self, pieces: int) -> Sequence[Self]:
        """Return exactly this many values that merge to this one, for executors to merge side by side."""


@dataclass(frozen=True)
class Sums:
    """Statistics that merge field by field.

    Numbers, arrays and `Counter`s add, and `frozenset`s unite. A tuple merges item by item, and a
    `Mergeable` by its own rule. None stands for a batch that has nothing to contribute.
    """

    @classmethod
    def merge(cls, values: Sequence[Self]) -> Self:
        names = [each.name for each in fields(cls)]
        return cls(**{name: _merge([getattr(value, name) for value in values]) for name in names})

    def split(self, pieces: int) -> list[Self]:
        split_fields = {each.name: _split(getattr(self, each.name), pieces) for each in fields(self)}
        return [
            type(self)(**{name: values[piece] for name, values in split_fields.items()})
            for piece in range(pieces)
        ]

    def negated(self) -> Self:
        """Return the statistics that cancel these in a merge. Sets cannot be negated."""
        return type(self)(**{each.name: _negated(getattr(self, each.name)) for each in fields(self)})

    def __add__(self, other: Self) -> Self:
        return self.merge([self, other])

    def __sub__(self, other: Self) -> Self:
        return self.merge([self, other.negated()])


@dataclass(frozen=True)
class KeyedSums(Sums):
    """Sums for each of some 64-bit keys, which are most often the hashes of workers' ids.

    Every field that a subclass adds is an array whose first axis follows `keys`.
    """

    keys: Array  # (keys,), sorted and distinct

    def summed(self) -> Self:
        """Add up the rows that share a key. Call this on an instance that was made with a row per answer."""
        distinct, group = unique_inverse(self.keys)
        return self._with_rows(distinct, lambda rows: group_sums(group, rows, len(distinct)))

    def for_keys(self, keys: Array) -> Self:
        """Return the sums of exactly these keys, with zeros for any key that no batch has met."""
        if np.array_equal(keys, self.keys):
            return self
        positions = find(self.keys, keys)

        def looked_up(rows: Array) -> Array:
            # A key that is not found has the position -1, which picks the appended row of zeros.
            return np.concatenate([rows, np.zeros((1, *rows.shape[1:]))])[positions]

        return self._with_rows(keys, looked_up)

    def plus_rows(self, other: Self) -> Self:
        """Add sums that are known to have the same keys, which is faster than a merge."""
        names = [each.name for each in fields(self) if each.name != "keys"]
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in names})

    def where(self, kept: Array | slice) -> Self:
        """Keep some of the keys, given by a mask, by their positions or by a slice."""
        return self._with_rows(self.keys[kept], lambda rows: rows[kept])

    @classmethod
    def merge(cls, values: Sequence[Self]) -> Self:
        if len(values) == 1:
            return values[0]
        keys_at_once = max(_KEYS_AT_ONCE, _LEAST_KEYS_FROM_EACH * len(values))
        pieces = sum(len(value.keys) for value in values) // keys_at_once
        if pieces < 2:
            return cls.concatenated(values).summed()
        key_ranges = zip(*(value.split(pieces) for value in values), strict=True)
        return cls.concatenated([cls.concatenated(same_range).summed() for same_range in key_ranges])

    def split(self, pieces: int) -> list[Self]:
        return [self.where(rows) for rows in key_ranges(self.keys, pieces)]

    def negated(self) -> Self:
        return self._with_rows(self.keys, lambda rows: -1.0 * rows)

    def _with_rows(self, keys: Array, transform: Callable[[Array], Array]) -> Self:
        names = [each.name for each in fields(self) if each.name != "keys"]
        return replace(self, keys=keys, **{name: transform(getattr(self, name)) for name in names})

    @classmethod
    def concatenated(cls, values: Sequence[Self]) -> Self:
        """Lay the rows of several instances end to end, without adding those that share a key."""
        names = [each.name for each in fields(cls)]
        return cls(**{name: np.concatenate([getattr(value, name) for value in values]) for name in names})


@dataclass(frozen=True)
class KeyCounts(KeyedSums):
    """One count for each key."""

    count: Array  # (keys,)

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, np.uint64), np.zeros(0))


@dataclass(frozen=True)
class Several(Sums, Generic[T]):
    """Several statistics, such as one for each field, that one pass over the batches reduces together.

    An item is None in a batch that has no answers for it.
    """

    items: tuple[T | None, ...]

    def __getitem__(self, position: int) -> T:
        """Return an item that at least one batch is known to have contributed to."""
        item = self.items[position]
        if item is None:
            raise LookupError(f"No batch has statistics for item {position}.")
        return item


@dataclass(frozen=True)
class Rows:
    """A few rows from each batch, for the driver. The code that picks them must bound their number."""

    table: pa.Table

    @classmethod
    def merge(cls, values: Sequence[Self]) -> Self:
        return cls(pa.concat_tables([value.table for value in values]))

    def split(self, pieces: int) -> list[Self]:
        return [self, *[type(self)(self.table.schema.empty_table())] * (pieces - 1)]


def key_ranges(sorted_keys: Array, pieces: int) -> list[slice]:
    """Cut the 64-bit keys into equal ranges. Keys that share their 32 high bits are never separated."""
    range_width = np.uint64((2**32 - 1) // pieces << 32)
    starts = np.searchsorted(sorted_keys, np.arange(pieces, dtype=np.uint64) * range_width)
    return [slice(start, end) for start, end in pairwise([*starts, len(sorted_keys)])]


def _merge(values: Sequence[Any]) -> Any:
    present = [value for value in values if value is not None]
    if not present:
        return None
    first = present[0]
    if isinstance(first, int | float | np.number | np.ndarray):
        return sum(present[1:], first)
    if isinstance(first, Counter):
        total: Counter[Any] = Counter()
        for counter in present:
            total.update(counter)  # Unlike `+`, this keeps counts that are zero or negative.
        return total
    if isinstance(first, frozenset):
        return first.union(*present[1:])
    if isinstance(first, tuple):
        return tuple(map(_merge, zip(*present, strict=True)))
    return first.merge(present)


def _split(value: Any, pieces: int) -> Sequence[Any]:
    """Values without keys go whole into the first piece, and the other pieces get zeros."""
    if value is None:
        return [None] * pieces
    if isinstance(value, int | float | np.number | np.ndarray):
        return [value, *[np.zeros_like(value) if isinstance(value, np.ndarray) else 0] * (pieces - 1)]
    if isinstance(value, Counter | frozenset):
        return [value, *[type(value)()] * (pieces - 1)]
    if isinstance(value, tuple):
        items = [_split(item, pieces) for item in value]
        return [tuple(item[piece] for item in items) for piece in range(pieces)]
    return value.split(pieces)


def _negated(value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, int | float | np.number | np.ndarray):
        return -value
    if isinstance(value, Counter):
        return Counter({key: -count for key, count in value.items()})
    if isinstance(value, tuple):
        return tuple(map(_negated, value))
    return value.negated()
