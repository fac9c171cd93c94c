"""The parameters of the default model of ratings that belong to no one rater."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.fields.rating.calibration import Calibration
from hrrasa_spark.fields.rating.scale import Scale
from hrrasa_spark.fields.rating.task_sample import ColumnProfile
from hrrasa_spark.fields.rating.variance_function import VarianceFunction

LEAST_FREEDOM = 3.0  # These are the fewest whole degrees of freedom with which Student's t has a variance.


@dataclass(frozen=True)
class Crowd:
    """Each array is (columns,), and is standardised.

    Attributes:
        within_pool_variance: The variance of the truth among one rater's tasks, which is s².
        unimodality: From 0, where the tasks fall into two groups, to 1, where they cluster about their mean.
        noise: The noise variance of a typical rater.
        degrees_of_freedom: Those on which `noise` rests.
    """

    scale: Scale
    truth_mean: Array
    within_pool_variance: Array
    unimodality: Array
    noise: Array
    degrees_of_freedom: Array
    variance_function: VarianceFunction
    calibration: Calibration

    @classmethod
    def at_first(cls, scale: Scale, profiles: Sequence[ColumnProfile]) -> Self:
        """Guess the parameters from a sample of the tasks."""
        noise = np.array([profile.noise for profile in profiles])
        return cls(
            scale,
            truth_mean=np.array([profile.medians.mean() for profile in profiles]),
            within_pool_variance=np.array([profile.medians.var() for profile in profiles]) + noise,
            unimodality=np.ones(len(profiles)),
            noise=noise,
            degrees_of_freedom=np.full(len(profiles), LEAST_FREEDOM),
            variance_function=VarianceFunction.flat(profiles),
            calibration=Calibration.identity(len(profiles)),
        )

    @property
    def rating_variance(self) -> Array:
        """The variance of a typical rater's ratings."""
        return self.within_pool_variance + self.noise


def shape_of_truth(power_sums: Array) -> tuple[Array, Array]:
    """Return the unimodality and the kurtosis factor, given the sums of the powers 0 to 4: (5, columns).

    The first is (kurtosis − skewness² − 1) / 2, at most 1. That is 0 for values that lie at two points and
    for no others (Pearson's inequality), and 1 for a normal distribution. Between two groups of tasks the
    mean is an unlikely truth, so scores are not shrunk to it. The second is (kurtosis − 1) / 2, at least 1.
    """
    _, m1, m2, m3, m4 = ratio(power_sums, power_sums[0])
    variance = m2 - m1**2
    variance = variance * (variance > 1e-6 * m2)
    third, fourth = m3 - 3 * m1 * m2 + 2 * m1**3, m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
    kurtosis, squared_skewness = ratio(fourth, variance**2), ratio(third**2, variance**3)
    return np.clip((kurtosis - squared_skewness - 1) / 2, 0, 1), np.maximum((kurtosis - 1) / 2, 1)
