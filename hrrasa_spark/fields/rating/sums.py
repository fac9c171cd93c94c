"""What the E-step of the default model of ratings makes of a posterior, and sends back to the driver."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.statistics import KeyedSums, Sums
from hrrasa_spark.fields.rating.calibration import CalibrationSums
from hrrasa_spark.fields.rating.crowd import Crowd
from hrrasa_spark.fields.rating.posterior import OUTLIER_WEIGHT, Posterior, Truth
from hrrasa_spark.fields.rating.record import RegressionSums
from hrrasa_spark.fields.rating.shrinkage import column_sums


class Residuals(NamedTuple):
    """Each rating's distance from what the task's other sources predict. Each array is (answers, columns).

    Attributes:
        weight: Its weight in its rater's regression, which is σ² over the residual's variance.
        freedom: Its degrees of freedom, which are the share of that variance that is its rater's noise.
        z2: The squared residual in standard deviations, capped where the rating is an outlier.
    """

    weight: Array
    freedom: Array
    z2: Array

    @classmethod
    def of(cls, posterior: Posterior, compared: Array) -> Self:
        """`compared` is 1 for each rating that has another source or gold to check it, and otherwise 0."""
        ratings, others, inlier = posterior.ratings, posterior.others, posterior.inlier
        variance = ratings.noise * others.relative_variance + ratings.slope**2 * others.variance
        weight = compared * ratings.noise / variance
        # A gross outlier says nothing about the noise of its rater's other ratings.
        freedom = weight * others.relative_variance * np.minimum(inlier / OUTLIER_WEIGHT, 1)
        return cls(weight * inlier, freedom, inlier * ratings.residuals(others) ** 2 / variance)

    def regression_terms(self, posterior: Posterior) -> tuple[Array, ...]:
        """Return each rating's terms of the `RegressionSums`, in the order of their fields."""
        x, t, w = posterior.ratings.value, posterior.others.mean, self.weight
        wt = w * t
        return w, wt, wt * t, w * x, wt * x, self.freedom, self.freedom * self.z2 * posterior.ratings.noise


@dataclass(frozen=True)
class CrowdSums(Sums):
    """Sums that belong to no one rater. An array is (columns,) unless it says otherwise.

    Attributes:
        reliability: The sum of the tasks' reliabilities.
        squared_deviations: The sum over the tasks of (posterior mean − μ)².
        powers: The sums over the tasks of u − μ to the powers 0 to 4.
        z2_by_knot: This and `z4` sum powers of the `Residuals`, each weighted by its degrees of freedom.
    """

    gold: CalibrationSums
    reliability: Array
    squared_deviations: Array
    powers: Array  # (5, columns)
    freedom_by_knot: Array  # (knots, columns)
    z2_by_knot: Array  # (knots, columns)
    z4: Array

    @classmethod
    def of(cls, posterior: Posterior, known: Truth, residuals: Residuals, crowd: Crowd) -> Self:
        """`known` is the truth with gold in it."""
        truth, gold = posterior.truth, posterior.ratings.gold
        is_rated = truth.reliability > 0
        if gold is None:
            calibration = CalibrationSums.of(truth.unshrunk[:0], truth.unshrunk[:0])
        else:
            calibration = CalibrationSums.of(np.where(is_rated, truth.score(crowd), np.nan), gold)
        deviation = (truth.unshrunk - truth.prior_mean) * is_rated
        squared, weighted_z2 = deviation**2, residuals.freedom * residuals.z2
        powers = (1.0 * is_rated, deviation, squared, squared * deviation, squared**2)
        by_knot = crowd.variance_function.sums_by_knot(
            posterior.others.position, residuals.freedom, weighted_z2
        )
        return cls(
            calibration,
            reliability=column_sums(known.reliability),
            squared_deviations=column_sums((known.mean - known.prior_mean) ** 2),
            powers=np.array([column_sums(power) for power in powers]),
            freedom_by_knot=by_knot[0],
            z2_by_knot=by_knot[1],
            z4=column_sums(weighted_z2 * residuals.z2),
        )

    @property
    def kurtosis_factor(self) -> Array:
        """How many times as much a squared error varies as it would if errors were normal."""
        freedom, z2 = self.freedom_by_knot.sum(axis=0), self.z2_by_knot.sum(axis=0)
        return np.maximum((ratio(self.z4 * freedom, z2**2) - 1) / 2, 1)


@dataclass(frozen=True)
class PoolSums(KeyedSums):
    """Sums over each rater's tasks, in which a task counts by how reliably it is known."""

    tasks: Array  # (workers, columns)
    truth: Array  # (workers, columns)


@dataclass(frozen=True)
class RatingSums(Sums):
    """What an E-step sends back."""

    raters: RegressionSums
    pools: PoolSums
    crowd: CrowdSums
