"""The trust that a rater earns on gold, which multiplies the weight of all of their ratings.

The model already weighs an honest rater by their noise. Trust is for accounts that agree with each other and
not with gold. So it falls only if a rater's mean squared error on gold, e, is shown to be worse than that of
giving every task the same rating, and far worse than the better raters':

    trust = min(1, limit / lower)⁴        lower = e / exp(2 √(2 κ / n))

`lower` is two standard errors under e, for n gold tasks and a kurtosis factor κ. `limit` is the variance of
the known answers, or twice the lower quartile of the raters' e if that is more.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio, weighted_quantile
from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.fields.gold import GoldSums

_STANDARD_ERRORS = 2
_TIMES_THE_QUARTILE = 2
_LEAST_RATIO = 0.03  # This keeps a trust above zero, so that every task has some weight.


@dataclass(frozen=True)
class GoldMoments(Sums):
    """The count of the known answers, their sum, and the sum of their squares. Each is (columns,)."""

    count: Array
    total: Array
    squares: Array

    @classmethod
    def of(cls, gold: Array) -> Self:
        return cls((~np.isnan(gold)).sum(axis=0), np.nansum(gold, axis=0), np.nansum(gold**2, axis=0))

    def variance(self, otherwise: Array) -> float:
        """Average over the columns. If all the gold is in the history, `otherwise` stands in for it."""
        deviations = np.maximum(self.squares - ratio(self.total**2, self.count), 0)
        has_variance = self.count > 1
        return float(
            np.mean(ratio(deviations, self.count - 1)[has_variance] if has_variance.any() else otherwise)
        )


def trust_from_errors(gold: GoldSums, gold_variance: float, kurtosis: float) -> Array:
    """`gold.score` has the sums of the squared errors."""
    if not gold.answers.any():
        return np.ones(len(gold.keys))
    error = ratio(gold.score, gold.answers)
    limit = max(
        _TIMES_THE_QUARTILE * weighted_quantile(error, np.minimum(gold.answers, 1), 0.25), gold_variance
    )
    lower = error * np.exp(-_STANDARD_ERRORS * np.sqrt(2 * kurtosis * ratio(np.ones(1), gold.answers)))
    return np.clip(ratio(np.array(limit), lower, 1.0), _LEAST_RATIO, 1) ** 4
