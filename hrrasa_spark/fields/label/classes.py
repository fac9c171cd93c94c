"""The classes of a log: which spellings are one class, and which of them a result uses."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import limits
from hrrasa_spark.core.arrays import Array, stable_hash
from hrrasa_spark.core.statistics import Sums

# A label that has passed through a column of another type is spelt differently: 7 as 7.0, or 1 as true.
_TYPE_SPELLINGS = ((r"^(-?\d+)\.0$", r"\1"), ("^true$", "1"), ("^false$", "0"))


@dataclass(frozen=True)
class Classes:
    """The classes, which are numbered in order of hash.

    Attributes:
        names: The commonest spelling of each.
        counts: The number of answers that give each.
    """

    hashes: Array
    names: list[str]
    counts: Array


@dataclass(frozen=True)
class SpellingCounts(Sums):
    """How often each spelling is given. A spelling that only gold has is counted 0 times.

    Attributes:
        batches_over_limit: The batches that had too many spellings to send.
    """

    counts: Counter[str] = field(default_factory=Counter)
    batches_over_limit: int = 0

    @classmethod
    def of(cls, given: pa.Array, in_gold: pa.Array) -> Self:
        counted = pc.value_counts(pc.fill_null(given, ""))
        if len(counted) > limits.CLASSES:
            return cls(batches_over_limit=1)
        spellings, counts = counted.flatten()
        found = dict(zip(spellings.to_pylist(), counts.to_pylist(), strict=True))
        return cls(Counter(dict.fromkeys(in_gold.to_pylist(), 0) | found))

    def classes(self, clean: bool) -> Classes | None:
        """Group the spellings into classes. Return None if there are too many to learn about each."""
        if self.batches_over_limit or len(self.counts) > limits.CLASSES:
            return None
        commonest_first = sorted(self.counts, key=lambda spelling: (-self.counts[spelling], spelling))
        hashes, commonest, class_of_spelling = np.unique(
            class_hashes(pa.array(commonest_first, pa.string()), clean),
            return_index=True,
            return_inverse=True,
        )
        names = [commonest_first[position] for position in commonest]
        counts = np.bincount(class_of_spelling, [self.counts[spelling] for spelling in commonest_first])
        return Classes(hashes, [name.strip() for name in names] if clean else names, counts)


def class_hashes(texts: pa.Array, clean: bool) -> Array:
    """Hash labels so that the spellings of one class agree.

    Clean-up ignores case, spacing and Unicode form. It keeps every mark, so `A+` is not `A`.
    """
    coded = pc.fill_null(texts, "").dictionary_encode()
    distinct = coded.dictionary
    if clean:
        distinct = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(distinct, "NFC")))
        distinct = pc.replace_substring_regex(distinct, r"[\s\pZ]+", " ")
        for pattern, plain in _TYPE_SPELLINGS:
            distinct = pc.replace_substring_regex(distinct, pattern, plain)
    return stable_hash(distinct.to_numpy(zero_copy_only=False))[np.asarray(coded.indices)]
