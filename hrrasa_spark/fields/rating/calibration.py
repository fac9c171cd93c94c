"""From the crowd's scale to gold's.

The ratings alone cannot show that a whole crowd is too high, or too timid. Gold can, so the known answers are
regressed on the scores that the ratings give the same tasks:

    gold − score = shift + stretch × (score − pivot) + error

Both coefficients are shrunk toward 0, so a few gold tasks, or a crowd that is right, leave the scores alone.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.fields.rating.correlation import Moments
from hrrasa_spark.fields.rating.shrinkage import shrink_effects

_STRETCH_UNIT = 1 / 16  # The widest usual component of the stretch's prior has a standard deviation of 1/4.


@dataclass(frozen=True)
class CalibrationSums(Sums):
    """Sums over the gold tasks, in which x is the score and y is gold − score."""

    moments: Array  # (moments, columns)
    xyy: Array  # (columns,)
    xxyy: Array  # (columns,)

    @classmethod
    def of(cls, scores: Array, gold: Array) -> Self:
        """The arguments are (gold tasks, columns), and NaN where there is no value."""
        terms = Moments.of(scores, gold - scores)
        moments = np.array([term.sum(axis=0) for term in terms], float)
        return cls(moments, (terms.x * terms.yy).sum(axis=0), (terms.xx * terms.yy).sum(axis=0))


class Calibration(NamedTuple):
    """Each array is (columns,), and is standardised. The variances are those of the two coefficients."""

    pivot: Array
    shift: Array
    stretch: Array
    shift_variance: Array
    stretch_variance: Array

    @classmethod
    def identity(cls, columns: int) -> Self:
        return cls(*np.zeros((len(cls._fields), columns)))

    def refitted(self, sums: CalibrationSums, noise: Array) -> Self:
        """Learn from gold. This calibration must have only the uncertainty of the crowd's own scale."""
        moments = Moments(*sums.moments)
        count, mean_score = moments.n, ratio(moments.x, moments.n)
        xx, yy, xy = moments.centred()
        xx = xx * (xx > 1e-9 * moments.xx)
        slope = ratio(xy, xx)
        # The two degrees of freedom that the line takes are given back as errors of a typical rating's size.
        error_variance = (np.maximum(yy - slope * xy, 0) + 2 * noise) / np.maximum(count, 2)
        # The slope rests on the extreme tasks, whose errors may be the largest. This is White's estimator.
        at_extremes = ratio(sums.xxyy - 2 * mean_score * sums.xyy + mean_score**2 * moments.yy, xx)
        shift_precision = count / error_variance
        stretch_precision = xx / np.maximum(error_variance, at_extremes)
        return type(self)(
            pivot=np.where(count > 0.5, mean_score, self.pivot),
            shift=shrink_effects(ratio(moments.y, count)[None], shift_precision[None], noise).mean[0],
            stretch=shrink_effects(slope[None], stretch_precision[None], _STRETCH_UNIT).mean[0],
            shift_variance=self.shift_variance / (1 + self.shift_variance * shift_precision),
            stretch_variance=self.stretch_variance / (1 + self.stretch_variance * stretch_precision),
        )

    def applied(self, scores: Array) -> Array:
        return scores + self.shift + self.stretch * (scores - self.pivot)

    def variance(self, scores: Array) -> Array:
        """Return the variance that the uncertainty of the scale adds to each score."""
        return self.shift_variance + self.stretch_variance * (scores - self.pivot) ** 2
