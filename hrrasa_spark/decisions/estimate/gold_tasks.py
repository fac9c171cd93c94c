"""The gold tasks that an estimate rests on: today's, and those that the history has kept."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.pipeline.results.measures import GoldErrors
from hrrasa_spark.storage.manifest import GoldErrorLists

_KEPT_GOLD_TASKS = 1_000  # A manifest keeps this many for later runs.
_CONTRADICTING_STANDARD_ERRORS = 2.5
UNKNOWN_CLASS = -1


@dataclass(frozen=True)
class GoldTasks:
    """Gold tasks, with the errors of their unaided results. The latest come first.

    Attributes:
        expected: The error that the model expected. It is NaN if a model of another release did.
        result_class: The class of the unaided result, as `Strata` numbers it, or `UNKNOWN_CLASS`.
        is_earlier: Whether the task is from an earlier run.
    """

    keys: Array
    expected: Array
    real: Array
    result_class: Array
    is_earlier: Array

    @classmethod
    def none(cls) -> Self:
        return cls.from_json({"keys": [], "expected": [], "real": [], "classes": []})

    @classmethod
    def of_today(cls, gold: GoldErrors) -> Self:
        result_class = gold.result_class.astype(np.int64)
        return cls(gold.keys, gold.expected, gold.real, result_class, np.zeros(len(gold.keys), bool))

    @classmethod
    def from_json(cls, stored: GoldErrorLists) -> Self:
        keys = np.array([int(key, 16) for key in stored["keys"]], np.uint64)
        expected, result_class = np.full(len(keys), np.nan), np.full(len(keys), UNKNOWN_CLASS)
        if stored["classes"] is not None:
            expected, result_class = (
                np.array(stored["expected"], float),
                np.array(stored["classes"], np.int64),
            )
        return cls(keys, expected, np.array(stored["real"], float), result_class, np.ones(len(keys), bool))

    def as_json(self) -> GoldErrorLists:
        kept = self.take(slice(_KEPT_GOLD_TASKS))
        return {
            "keys": [f"{key:x}" for key in kept.keys.tolist()],
            "expected": [float(f"{error:.5g}") for error in kept.expected.tolist()],
            "real": [float(f"{error:.5g}") for error in kept.real.tolist()],
            "classes": kept.result_class.tolist(),
        }

    def take(self, kept: Array | slice) -> Self:
        return type(self)(*(column[kept] for column in vars(self).values()))

    def joined_by(self, earlier: Self, usual_expected: float) -> Self:
        """Add the earlier tasks that are not among these, unless these contradict them.

        An earlier task whose expected error is not known is given `usual_expected`.
        """
        earlier = earlier.take(~np.isin(earlier.keys, self.keys))
        earlier = replace(earlier, expected=np.nan_to_num(earlier.expected, nan=usual_expected))
        if _differ(self.real - self.expected, earlier.real - earlier.expected):
            return self
        return type(self)(*map(np.append, vars(self).values(), vars(earlier).values()))

    def __len__(self) -> int:
        return len(self.keys)


def _differ(now: Array, before: Array) -> bool:
    """Test whether the model misses today's gold by more, or by less, than it missed the earlier gold."""
    if not len(now) or not len(before):
        return False
    pooled_variance = np.var(np.append(now - now.mean(), before - before.mean()))
    standard_error = np.sqrt(pooled_variance / len(now) + pooled_variance / len(before))
    return bool(abs(now.mean() - before.mean()) > _CONTRADICTING_STANDARD_ERRORS * standard_error)
