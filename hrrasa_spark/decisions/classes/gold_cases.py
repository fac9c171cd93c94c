"""What the gold has of each class, and whether that is enough to speak for the class."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import pdtr

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.decisions.classes.posterior import StratumSizes, sums_by_class
from hrrasa_spark.fields.class_counts import Cells
from hrrasa_spark.pipeline.results.class_sums import ClassSums

_LEVEL = 1e-3
_RULE_OF_THREE = 3  # Random gold that should have this many cases has none only one time in 20.
# An audit gives every class over half of its share of the gold, so it is never taken to avoid one.
_AVOIDED_BELOW = 1 / 3


@dataclass(frozen=True)
class GoldCases:
    """The gold tasks by class number. Each counts by its unaided result.

    Attributes:
        tasks: Their number in all.
        share_of_results: The share of the whole batch that was delivered as the class.
        delivered: The gold tasks that were delivered as the class.
        found: Those of them that truly have it.
        missed: Those that truly have it and were not delivered so.
        is_whole_batch: Whether every task that has a result is gold.
    """

    tasks: float
    share_of_results: Array
    delivered: Array
    found: Array
    missed: Array
    is_whole_batch: bool

    @classmethod
    def of(cls, sums: ClassSums) -> Self:
        classes, gold_tasks, open_tasks = len(sums.known), sums.gold.tasks.sum(), sums.expected.tasks.sum()
        delivered, open_delivered = (
            StratumSizes.of(each, classes).delivered.sum(axis=1) for each in (sums.gold, sums.expected)
        )
        errors = Cells.of(sums.gold.errors, classes)
        return cls(
            tasks=float(gold_tasks),
            share_of_results=(delivered + open_delivered) / max(gold_tasks + open_tasks, 1),
            delivered=delivered,
            found=delivered - sums_by_class(errors.delivered, errors.amount, classes),
            missed=sums_by_class(errors.true, errors.amount, classes),
            is_whole_batch=bool(gold_tasks and not open_tasks),
        )

    @property
    def cases(self) -> Array:
        """Those that truly have the class."""
        return self.found + self.missed

    @property
    def is_skewed(self) -> Array:
        """Tell whether the gold avoids each class, or has nothing else.

        The batch's own test of its gold overlooks a rare class, which makes up little of the mix.
        """
        at_random = self.tasks * self.share_of_results
        is_beyond_chance = pdtr(self.delivered, at_random) < _LEVEL / len(at_random)
        has_few_results = is_beyond_chance & (self.delivered < _AVOIDED_BELOW * at_random)
        has_no_case = (self.cases == 0) & (at_random > _RULE_OF_THREE)
        has_no_other = (self.cases == self.tasks) & (self.tasks - at_random > _RULE_OF_THREE)
        return np.asarray(has_few_results | has_no_case | has_no_other)
