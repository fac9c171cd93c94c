"""The metric of ratings, in which the distance is the squared difference."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.numbers import numbers
from hrrasa_spark.fields.error_scales import SquaredError
from hrrasa_spark.fields.metric import Metric, ScoreSums
from hrrasa_spark.fields.rating.correlation import Moments
from hrrasa_spark.fields.rating.parser import RatingParser


@dataclass(frozen=True)
class RatingScoreSums(ScoreSums):
    moments: Array  # The six `Moments` of the results and their truths.
    squared_error: float

    def scores(self) -> dict[str, float | None]:
        moments = Moments(*self.moments[:, None])
        r, count = float(moments.pearson().r[0]), float(moments.n[0])
        return {
            "r": None if np.isnan(r) else r,
            "rmse": (self.squared_error / count) ** 0.5 if count else None,
        }


@dataclass(frozen=True)
class RatingMetric(Metric):
    parser: RatingParser

    scale = SquaredError("root mean square error", "RMSE")
    has_intraclass_correlation = True

    def errors(self, given: pa.Array, true: pa.Array) -> Array:
        return (numbers(given) - numbers(true)) ** 2

    def disagreements(self, values: pa.Array, group: Array) -> Array:
        """Use Σ_j (x_i − x_j)² = n (x_i − mean)² + Σ_j (x_j − mean)², which takes linear time."""
        ratings = numbers(values)
        # Ratings are measured from one of their group, so that equal ones are exactly 0 apart.
        origins = np.zeros(group.max(initial=0) + 1)
        origins[group] = ratings
        ratings = ratings - origins[group]
        group_size = np.bincount(group)[group]
        squared_deviations = (ratings - np.bincount(group, ratings)[group] / group_size) ** 2
        return group_size * squared_deviations + np.bincount(group, squared_deviations)[group]

    def passes(self, rows: pa.Table, expected: pa.Table, tolerance: float) -> Array:
        given, wanted = self.parser.matrix(rows), self.parser.matrix(expected)
        is_near = np.abs(given - wanted) <= tolerance + 1e-12 * np.abs(wanted)
        return np.asarray((is_near | np.isnan(wanted)).all(axis=1))

    def score_sums(self, given: pa.Array, true: pa.Array, task: Array) -> RatingScoreSums:
        terms = Moments.of(numbers(given), numbers(true))
        moments = np.array([term.sum() for term in terms], float)
        return RatingScoreSums(moments, float(np.nansum(self.errors(given, true))))
