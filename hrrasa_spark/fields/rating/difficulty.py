"""The ease δ of fields/difficulty.py, for one column of ratings.

A rating c_i that is corrected for its rater's bias and slope is taken to be

    c_i ~ Normal(t, 1 / (p_i e^δ_i))

where t is the truth and p_i the precision that the fitted model gives the rating. Under a flat prior, t has
the mean Σ p_i e^δ_i c_i / Σ p_i e^δ_i, and the variance 1 / Σ p_i e^δ_i. With t integrated out, this is the
restricted likelihood (REML) of the δs. A result's expected error changes in proportion to its mean squared
distance from t.
"""

from dataclasses import dataclass

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio, run_heads
from hrrasa_spark.fields.broadcast import BoundBlock
from hrrasa_spark.fields.difficulty import Difficulty, Shifted
from hrrasa_spark.fields.rating.block import RatingBlock, Scores
from hrrasa_spark.fields.rating.linear_raters import LinearRaters

_LEAST_PRECISION = 1e-9  # Every rating has this much, so that a task whose ratings have no weight has a mean.


@dataclass(frozen=True)
class RatingDifficulty(Difficulty):
    """The first two are in standard units, and the last three are in the rating's own.

    Attributes:
        weight: The weight that the defences give the rating.
        unit: The size of one standard unit.
        from_result: The rating as it was given, less the task's result.
        result_error: The result's expected squared error.
    """

    corrected: Array
    precision: Array
    weight: Array
    unit: Array
    from_result: Array
    result_error: Array

    def shifted(self, ease: Array, prevalence: Array) -> Shifted:
        task, precision = self.task, self.precision * np.exp(ease)
        old_mean, old_variance = self._truth(self.precision)
        mean, variance = self._truth(precision)
        squared_residuals = (self.corrected - mean[task]) ** 2 + variance[task]
        scores = (self.weight - precision * squared_residuals) / 2

        first, moved = np.flatnonzero(run_heads(task)), mean - old_mean
        new_variance = self.result_error[first] * variance / old_variance
        answer_errors = (self.from_result - self.unit * moved[task]) ** 2 + new_variance[task]
        result_errors = new_variance + (self.unit[first] * moved) ** 2
        return Shifted(scores, np.zeros(len(first)), answer_errors, result_errors)

    def _truth(self, precision: Array) -> tuple[Array, Array]:
        variance = 1 / np.bincount(self.task, precision)
        return np.bincount(self.task, precision * self.corrected) * variance, variance


def rating_difficulties(bound: BoundBlock[RatingBlock, LinearRaters], scores: Scores) -> list[Difficulty]:
    """Return the terms of each column."""
    block, raters = bound.block, bound.parameters
    posterior = raters.posterior(block, bound.weights)
    ratings = posterior.ratings
    columns = {
        "corrected": ratio(ratings.unbiased, ratings.slope),
        "precision": posterior.weight / posterior.truth.relative_variance[block.task] + _LEAST_PRECISION,
        "weight": ratings.weight * (ratings.slope > 0),
        "unit": np.broadcast_to(raters.crowd.scale[1], ratings.value.shape),
        "from_result": block.ratings - scores.mean[block.task],
        "result_error": scores.variance[block.task],
    }
    return [
        RatingDifficulty(block.task, **{name: matrix[:, number] for name, matrix in columns.items()})
        for number in range(ratings.value.shape[1])
    ]
