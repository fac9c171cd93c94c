"""Whether a field's empty cells are mere skips, and so no votes for "empty".

Where a field is truly empty, the task's workers leave it empty together. Skips fall in tasks at random. So
the test is on Fleiss's κ for being empty, over the pairs of answers to one task. EM alone would
not do, since where workers are poor it can take skips for the truth, and every value for an invention.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.fields.exact.block import EMPTY, ValueBlock

_LEAST_KAPPA = 0.15  # The empty cells are skips if κ is two standard errors under this.
_MOST_SKIPPED = 0.6  # A field that is left empty more often is taken to be often empty, whatever its κ.


@dataclass(frozen=True)
class EmptyPairs(Sums):
    """The ordered pairs of answers to one task: all, those whose first is empty, and those both empty."""

    pairs: float = 0.0
    first: float = 0.0
    both: float = 0.0

    @classmethod
    def of(cls, block: ValueBlock) -> Self:
        empty, others = np.bincount(block.task, (block.hashes == EMPTY)[block.value]), block.overlap - 1.0
        return cls(float(block.overlap @ others), float(empty @ others), float(empty @ (empty - 1)))

    @property
    def are_skips(self) -> bool:
        if not 0 < self.first < _MOST_SKIPPED * self.pairs:
            return False
        share = self.first / self.pairs
        kappa = (self.both / self.first - share) / (1 - share)
        return kappa + 2 / (self.pairs / 2) ** 0.5 < _LEAST_KAPPA
