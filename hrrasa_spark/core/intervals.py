"""95% intervals for a mean error. Errors are skewed and often all zero, where mean ± 2 s.e. fails."""

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio

Z = 1.96
_IMAGINED = 2  # values of the widest usual spread, added to those that were seen


def widest_variance(mean: Array, most: float) -> Array:
    """That of errors which are all or nothing or, with no bound, of squared normal ones."""
    return mean * (1 - mean) if most == 1 else 2 * mean**2


def score_interval(mean: Array, count: Array, most: float) -> tuple[Array, Array]:
    """For a mean that is as sure as one of `count` values with the `widest_variance`."""
    count = np.maximum(count, 1e-3)
    if most != 1:
        factor = np.exp(np.minimum(Z * np.sqrt(2 / count), 10))
        return mean / factor, mean * factor
    centre = mean + Z**2 / (2 * count)  # Wilson's
    margin = Z * np.sqrt(mean * (1 - mean) / count + Z**2 / (4 * count**2))
    scale = 1 + Z**2 / count
    return np.clip((centre - margin) / scale, 0, mean), np.clip((centre + margin) / scale, mean, 1)


def mean_interval(count: Array, mean: Array, squared_deviations: Array, most: float) -> tuple[Array, Array]:
    """From a sample, whose own spread counts for more as it grows."""
    widest, freedom = widest_variance(mean, most), np.maximum(count - 1, 0)
    dispersion = ratio(squared_deviations + _IMAGINED * widest, (freedom + _IMAGINED) * widest, 1.0)
    return score_interval(mean, count / (np.minimum(dispersion, 1) if most == 1 else dispersion), most)
