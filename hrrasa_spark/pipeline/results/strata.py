"""The tasks that are not gold, summed into strata, so that the driver sees how their errors are spread.

A *stratum* holds the tasks that have nearly the same expected error and, for labels and sets, the same
result.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.statistics import KeyedSums
from hrrasa_spark.fields.error_scales import ErrorScale

_STEPS_IN_UNIT = 8  # A stratum spans an eighth of a unit of the scale's link.
# A key has the result's class in its highest bits, and the step in its lowest.
_CLASS_BITS, _STEP_BITS = 12, 16


@dataclass(frozen=True)
class Strata(KeyedSums):
    """The number of tasks in each stratum, and the sum of their expected errors."""

    tasks: Array  # (strata,)
    expected_sum: Array  # (strata,)

    @classmethod
    def of(cls, expected: Array, result_class: Array, scale: ErrorScale) -> Self:
        """Sum tasks. `expected` is in the terms of the metric, and `result_class` is from `class_numbers`."""
        step = np.rint(scale.link(expected) * _STEPS_IN_UNIT) + 2 ** (_STEP_BITS - 1)
        keys = result_class.astype(np.uint64) << np.uint64(64 - _CLASS_BITS) | step.astype(np.uint64)
        return cls(keys, np.ones(len(keys)), expected).summed()

    @property
    def expected(self) -> Array:
        """The mean expected error in each stratum."""
        return self.expected_sum / self.tasks

    @property
    def result_class(self) -> Array:
        return class_numbers(self.keys)

    @property
    def shares(self) -> Array:
        return self.tasks / self.tasks.sum()

    @property
    def mean(self) -> float:
        """The mean expected error of all the tasks."""
        return float(self.expected_sum.sum() / self.tasks.sum())


def class_numbers(hashes: Array) -> Array:
    """Number classes by a few bits of their hashes. That bounds the strata, and seldom merges two classes."""
    return (hashes >> np.uint64(64 - _CLASS_BITS)).astype(np.int64)
