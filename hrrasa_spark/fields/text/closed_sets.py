"""Whether a log's texts are really labels, where `very poor` is no nearer to `very good` than `fair` is.

They are taken to be if the log has few distinct texts, and most answers give one that recurs across tasks.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.statistics import KeyCounts, Sums
from hrrasa_spark.fields.text.block import TextBlock
from hrrasa_spark.fields.text.similarity import MOST_VARIANTS

_RECURRING_SHARE = 0.8  # At least this share of the answers must give a text that another task has too.


@dataclass(frozen=True)
class TextCounts(Sums):
    """The number of tasks that have each text, and of answers that give it, by the hash of its words.

    Attributes:
        batches_over_limit: The batches that had too many texts for a closed set, and so sent no counts.
    """

    tasks: KeyCounts = field(default_factory=KeyCounts.none)
    answers: KeyCounts = field(default_factory=KeyCounts.none)
    batches_over_limit: int = 0

    @classmethod
    def of(cls, block: TextBlock, variant_hashes: Array) -> Self:
        hashes, text = np.unique(variant_hashes, return_inverse=True)
        if len(hashes) > MOST_VARIANTS:
            return cls(batches_over_limit=1)
        return cls(
            tasks=KeyCounts(hashes, np.bincount(text)),
            answers=KeyCounts(hashes, np.bincount(text[block.variant], minlength=len(hashes))),
        )

    @property
    def is_closed_set(self) -> bool:
        if self.batches_over_limit or len(self.tasks.keys) > MOST_VARIANTS:
            return False
        recurring = self.answers.count[self.tasks.count > 1]
        return len(recurring) > 1 and bool(recurring.sum() >= _RECURRING_SHARE * self.answers.count.sum())
