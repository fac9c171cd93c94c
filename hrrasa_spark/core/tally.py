"""Sums by key, the one thing that travels from the executors to the driver."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array, find, group_sums, numbered
from hrrasa_spark.core.errors import InputError

_KEYS_AT_ONCE = 150_000  # in a merge, so that its hash table stays in the processor's cache


@dataclass(frozen=True)
class Tally:
    """Named sums for each key, which is a worker's or a word's hash, and totals that have no key.

    A sum is an array of any shape whose first axis follows `keys`.
    """

    keys: Array = field(default_factory=lambda: np.zeros(0, np.uint64))  # sorted and distinct
    sums: dict[str, Array] = field(default_factory=dict)
    totals: Counter[Any] = field(default_factory=Counter)
    ids: pa.Array | None = None  # what each key is the hash of, where the driver has to learn that

    @classmethod
    def by_key(cls, keys: Array, **columns: Array) -> "Tally":
        """Sum these columns over the rows that share a key."""
        distinct, group = numbered(keys)
        return cls(distinct, {name: group_sums(group, each) for name, each in columns.items()})

    def at(self, keys: Array, name: str) -> Array:
        """One sum for each of these keys, and 0 for a key that was never seen."""
        sums = self.sums.get(name, np.zeros(len(self.keys)))
        if np.array_equal(keys, self.keys):
            return sums
        return np.concatenate([sums, np.zeros((1, *sums.shape[1:]))])[find(self.keys, keys)]

    def labelled(self, label: str) -> dict[Any, int]:
        """The totals that are kept under a pair (label, something), by that something."""
        return {key[1]: n for key, n in self.totals.items() if isinstance(key, tuple) and key[0] == label}

    def aligned(self, keys: Array) -> "Tally":
        """The same sums and totals, for exactly these keys."""
        return Tally(keys, {name: self.at(keys, name) for name in self.sums}, self.totals)

    def where(self, kept: Array) -> "Tally":
        """Some of the keys, and all the totals."""
        return Tally(self.keys[kept], {name: each[kept] for name, each in self.sums.items()}, self.totals)

    def negated(self) -> "Tally":
        """To merge with a tally that holds it, and so take it out."""
        totals = Counter({name: -each for name, each in self.totals.items()})
        return Tally(self.keys, {name: -1.0 * each for name, each in self.sums.items()}, totals)

    def __getitem__(self, name: str) -> Array:
        return self.at(self.keys, name)

    @classmethod
    def merge(cls, tallies: Sequence["Tally"]) -> "Tally":
        if len(tallies) < 2:
            return tallies[0] if tallies else Tally()
        pieces = sum(len(tally.keys) for tally in tallies) // max(_KEYS_AT_ONCE, 2_000 * len(tallies))
        if pieces < 2:
            return cls._merged(tallies)
        merged = list(map(cls._merged, zip(*(tally.split(pieces) for tally in tallies), strict=True)))
        return Tally(
            np.concatenate([each.keys for each in merged]),
            {name: np.concatenate([each.sums[name] for each in merged]) for name in merged[0].sums},
            merged[0].totals,
            None if merged[0].ids is None else pa.concat_arrays([each.ids for each in merged]),
        )

    @staticmethod
    def _merged(tallies: Sequence["Tally"]) -> "Tally":
        keys, group = numbered(np.concatenate([tally.keys for tally in tallies]))
        sums = {}
        for name, shape in {
            name: each.shape[1:] for tally in tallies for name, each in tally.sums.items()
        }.items():
            columns = [tally.sums.get(name, np.zeros((len(tally.keys), *shape))) for tally in tallies]
            sums[name] = group_sums(group, np.concatenate(columns), len(keys))
        totals: Counter[Any] = Counter()
        for tally in tallies:
            totals.update(tally.totals)
        ids = None
        if named := [tally.ids for tally in tallies if tally.ids is not None]:
            every, last = pa.concat_arrays(named), np.zeros(len(keys), np.int64)
            last[group] = np.arange(len(group))
            ids = every.take(last)
            if not ids.take(group).equals(every):
                raise InputError("Two worker ids share a 64-bit hash. Add a prefix to every worker id.")
        return Tally(keys, sums, totals, ids)

    def split(self, pieces: int) -> list["Tally"]:
        """Cut by key, for executors to merge side by side. Keys that share 32 high bits stay together."""
        edges = np.arange(pieces, dtype=np.uint64) * np.uint64((2**32 - 1) // pieces << 32)
        cuts = [*np.searchsorted(self.keys, edges), len(self.keys)]
        return [
            Tally(
                self.keys[start:end],
                {name: column[start:end] for name, column in self.sums.items()},
                self.totals if piece == 0 else Counter(),
                None if self.ids is None else self.ids.take(np.arange(start, end)),
            )
            for piece, (start, end) in enumerate(pairwise(cuts))
        ]


class Bundle(dict[Any, Any]):
    """Several things that merge, such as a tally for each field, so that one pass can reduce them all."""

    @classmethod
    def merge(cls, bundles: Sequence["Bundle"]) -> "Bundle":
        found: dict[Any, list[Any]] = {}
        for bundle in bundles:
            for name, value in bundle.items():
                found.setdefault(name, []).append(value)
        return cls({name: values[0].merge(values) for name, values in found.items()})

    def split(self, pieces: int) -> list["Bundle"]:
        bundles = [Bundle() for _ in range(pieces)]
        for name, value in self.items():
            for bundle, piece in zip(bundles, value.split(pieces), strict=False):
                bundle[name] = piece
        return bundles

    def negated(self) -> "Bundle":
        return Bundle({name: value.negated() for name, value in self.items()})

    def __missing__(self, name: Any) -> Tally:
        """What no batch had anything to say about."""
        return Tally()


@dataclass(frozen=True)
class Rows:
    """A few rows from each batch, for the driver. Whoever picks them bounds their number."""

    table: pa.Table

    @classmethod
    def merge(cls, values: Sequence["Rows"]) -> "Rows":
        return cls(pa.concat_tables([each.table for each in values]))

    def split(self, pieces: int) -> list["Rows"]:
        return [self]
