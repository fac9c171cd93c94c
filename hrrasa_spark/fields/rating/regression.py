"""Each rater's slope, bias and noise, from the sums of their regression on the truth.

Each is estimated from the rater's own sums, and then shrunk by shrinkage.py. The truth has no scale of its
own, so it is given the average rater's: the slopes average 1 and the biases 0. That is the plain mean's
scale, but for leaving out raters who clearly use another one.

An array is (workers, columns) if it describes the raters, and (columns,) if it describes the crowd.
"""

from typing import NamedTuple

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio, weighted_quantile
from hrrasa_spark.fields.rating.linear_raters import LinearRaters
from hrrasa_spark.fields.rating.record import RegressionSums
from hrrasa_spark.fields.rating.shrinkage import (
    Shrunk,
    column_means,
    column_sums,
    normal_share,
    shrink_effects,
    shrink_variances,
)

# In an average over raters, one counts half whose slope is known to ±0.2, or whose bias to half the noise.
# Nobody counts more than once, or an account that rates everything would be the crowd.
_HALF_SLOPE_PRECISION, _HALF_BIAS_PRECISION, _HALF_FREEDOM = 25, 4, 30
# A rater uses another scale if their slope is this many times the median, or as small a part of it, or if
# their bias is this many standard deviations of a typical rater's ratings.
_OTHER_SLOPE, _OTHER_BIAS = 3, 2
_CLEARLY = 3  # A small slope must also be this many standard errors under the average.
_PRIOR_SLOPE_WEIGHT = 0.5  # An average slope has a pseudo-rater with this weight, whose slope is 1.
_LEAST_SLOPE = 1e-3  # This keeps a slope that is divided by, or whose logarithm is taken, above 0.
# The regression of slope on noise has a prior mean of 0.5 and a standard deviation of about 0.35.
_PRIOR_LINK, _PRIOR_LINK_PRECISION = 0.5, 8
_LEAST_FREEDOM_SHARE = (
    0.05  # Fitting a bias and a slope leaves at least this share of the degrees of freedom.
)
_PRIOR_NOISE_FREEDOM = 2  # The first guess at the crowd's noise counts this much, which keeps it above 0.


class Lines(NamedTuple):
    """Each rater's line, ratings = bias + slope × truth.

    Attributes:
        level: The posterior of how far the line is above the truth, at the weighted mean of their tasks.
        slope_weight: The rater's weight in the average slope.
        level_weight: The rater's weight in the average level.
    """

    bias: Array
    slope: Shrunk
    level: Shrunk
    slope_weight: Array
    level_weight: Array


def fit_lines(
    sums: RegressionSums, old: LinearRaters, is_zero: Array, trust: Array, kurtosis: Array
) -> Lines:
    """Fit the slopes, and then the levels, whose estimates are independent of those.

    Args:
        old: The parameters with which the sums were made.
        is_zero: The probability, from the last round, that the rater's slope is 0.
        trust: Each rater's trust, (workers, 1).
        kurtosis: How many times as much a squared error varies as it would if errors were normal.
    """
    crowd = old.crowd
    mean_t, mean_x = ratio(sums.wt, sums.w), ratio(sums.wx, sums.w)
    tt, xt = sums.wtt - mean_t * sums.wt, sums.wxt - mean_x * sums.wt
    tt = tt * (tt > 1e-9 * sums.wtt)
    # With heavy tails a slope rests on a few ratings, and its error is larger than a normal's more often.
    estimate, precision = ratio(xt, tt, 1.0), tt / old.noise / kurtosis

    known_slope = tt / (tt + _HALF_SLOPE_PRECISION * crowd.noise)
    on_scale = trust * _uses_crowds_scale(old, estimate, precision, known_slope * trust)
    slope_weight = known_slope * on_scale
    slope = _shrunk_slopes(estimate, precision, slope_weight * (1 - is_zero), old)
    average = np.maximum(column_means(slope.mean, slope_weight + 1e-9), _LEAST_SLOPE)
    slope = slope._replace(mean=slope.mean / average, variance=slope.variance / average**2)

    # A level is measured mostly where V is small, so its unit is the harmonic mean of the noise variance.
    mean_weight = (column_sums(sums.w) + 1) / (column_sums(sums.degrees_of_freedom) + 1)
    level_weight = on_scale * sums.w / (sums.w + _HALF_BIAS_PRECISION * mean_weight)
    level_estimate = mean_x - mean_t - column_means(mean_x - mean_t, level_weight)
    level_precision = sums.w / old.noise * normal_share(sums.degrees_of_freedom, kurtosis)
    level = shrink_effects(level_estimate, level_precision, crowd.noise / mean_weight)
    return Lines(level.mean + (1 - slope.mean) * mean_t, slope, level, slope_weight, level_weight)


def _uses_crowds_scale(old: LinearRaters, estimate: Array, precision: Array, weight: Array) -> Array:
    """Return about 1 for most raters, and about 0 for one who uses another scale or follows nothing."""
    signal = old.slope**2 * old.crowd.within_pool_variance
    median_weight = weight * signal / (signal + old.noise)

    def from_median(values: Array) -> Array:
        columns = zip(values.T, median_weight.T, strict=True)
        return values - np.nan_to_num([weighted_quantile(*column, 0.5) for column in columns])

    slope_excess = from_median(np.log(np.maximum(old.slope, _LEAST_SLOPE))) / np.log(_OTHER_SLOPE)
    bias_excess = from_median(old.bias_on_own_tasks) / (_OTHER_BIAS * np.sqrt(old.crowd.rating_variance))
    usual = _within_one(np.maximum(slope_excess, 0)) * _within_one(bias_excess)
    shortfall = np.maximum(_average_slope(estimate, weight * usual) - estimate, 0) * np.sqrt(precision)
    return usual * _within_one(np.minimum(np.maximum(-slope_excess, 0), shortfall / _CLEARLY))


def _within_one(values: Array) -> Array:
    """This is a smooth form of |value| < 1. With a sharp one, a rater could go in and out in every round."""
    return 1 / (1 + np.square(np.square(np.square(values))))


def _average_slope(estimate: Array, weight: Array) -> Array:
    average = (column_sums(weight * estimate) + _PRIOR_SLOPE_WEIGHT) / (
        column_sums(weight) + _PRIOR_SLOPE_WEIGHT
    )
    return np.maximum(average, _LEAST_SLOPE)


def _shrunk_slopes(estimate: Array, precision: Array, weight: Array, old: LinearRaters) -> Shrunk:
    """Shrink each slope toward 0, for a rater who ignores the tasks, or else to what their noise predicts.

    Raters who use a narrow part of the scale have both small slopes and little noise, and must not be taken
    for precise. So slopes are regressed on the noise's standard deviation, with a coefficient from 0 to 1.
    """
    centre = _average_slope(estimate, weight)
    relative_sd = np.sqrt(old.noise / old.crowd.noise)
    relative_sd -= column_means(relative_sd, weight)
    weighted_sd = _HALF_SLOPE_PRECISION * weight * relative_sd
    products = column_sums(weighted_sd * (estimate / centre - 1)) + _PRIOR_LINK * _PRIOR_LINK_PRECISION
    link = np.clip(products / (column_sums(weighted_sd * relative_sd) + _PRIOR_LINK_PRECISION), 0, 1)
    expected = centre * (1 + link * relative_sd)
    slope = shrink_effects(estimate, precision, centre**2, expected, zero_pseudo_count=1)
    return slope._replace(mean=np.maximum(slope.mean, 0))


class Noise(NamedTuple):
    """The noise variance of each rater and of a typical one, and the degrees of freedom behind them all.

    `of_raters` is 1 / E[1 / σ²], which sets the weights, and `uncertainty` is how much greater E[σ²] is.
    """

    of_raters: Array
    uncertainty: Array
    typical: Array
    degrees_of_freedom: Array


def fit_noise(sums: RegressionSums, lines: Lines, old: LinearRaters, first: Array, kurtosis: Array) -> Noise:
    """`first` is the guess at the typical noise that was made before any round."""
    whole, used = sums.degrees_of_freedom, lines.slope.kept + lines.level.kept
    freedom = np.clip(whole - used, _LEAST_FREEDOM_SHARE * whole, whole)
    # Each rater's errors are measured against their own noise, so that a very noisy rater has no more pull.
    weight = 1 / (1 + freedom / _HALF_FREEDOM)
    as_if_typical = column_sums(weight * sums.squared_errors / old.noise) * old.crowd.noise
    centre = (as_if_typical + _PRIOR_NOISE_FREEDOM * first) / (
        column_sums(weight * freedom) + _PRIOR_NOISE_FREEDOM
    )

    # Errors with heavy tails say less about a variance.
    relative, relative_mean = _relative_noise(freedom / kurtosis, sums.squared_errors / centre / kurtosis)
    typical = centre * np.exp(column_means(np.log(relative), weight * freedom))
    return Noise(centre * relative, centre * (relative_mean - relative), typical, column_sums(freedom))


def _relative_noise(freedom: Array, squares: Array) -> tuple[Array, Array]:
    """In each column, a rater's prior is centred on how noisy they are in the other columns."""
    if freedom.shape[1] == 1:
        return shrink_variances(freedom, squares)

    def in_other_columns(values: Array) -> Array:
        return np.maximum(values.sum(axis=1, keepdims=True) - values, 0)

    elsewhere, _ = shrink_variances(in_other_columns(freedom), in_other_columns(squares))
    harmonic_mean, mean = shrink_variances(freedom, squares / elsewhere)
    return elsewhere * harmonic_mean, elsewhere * mean
