"""Empirical Bayes for raters: each one's few ratings are combined with what the whole crowd shows.

An array is (workers, columns) if it describes the raters, and (columns,) if it describes the crowd.
"""

from typing import NamedTuple

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio, weighted_quantile

NOISE_PRIOR_STRENGTH = 6  # A rater's noise gets this pseudo-count of ratings that have the crowd's noise.
_VARIANCE_PRIOR_STRENGTH = 2  # The between-rater variance gets this pseudo-count of raters.
# An effect whose square is over this many times its expected variance is shrunk less and less.
_OUTLYING = 4
_LEAST_NOISE = 1e-4  # This is a share of the column's variance.


class Shrunk(NamedTuple):
    """The posterior of an effect, such as bias, that is 0 on average over the crowd.

    Attributes:
        mean: Each rater's posterior mean.
        variance: Each rater's posterior variance.
        kept: The share of the observed effect that the mean keeps.
        between_raters: The variance of the effect among the raters.
    """

    mean: Array
    variance: Array
    kept: Array
    between_raters: Array


def shrink(observed: Array, precision: Array, between_raters: Array, prior_variance: Array | float) -> Shrunk:
    """Shrink each rater's observed effect toward 0, under a prior with heavy tails.

    With a between-rater variance τ², the share τ² / (τ² + 1 / precision) of an effect is kept. τ² is refined
    from `between_raters`, its value in the last round, by three fixed-point steps. In those, a rater's
    squared effect is capped at six times its expectation. A rater whose effect is an outlier then gets a
    wider prior than τ², and so keeps more of it.
    """
    for _ in range(3):
        kept = between_raters * precision / (between_raters * precision + 1)
        squared_means = np.minimum((kept * observed) ** 2, 6 * between_raters * kept)
        with_prior = squared_means.sum(axis=0) + _VARIANCE_PRIOR_STRENGTH * prior_variance
        between_raters = with_prior / (kept.sum(axis=0) + _VARIANCE_PRIOR_STRENGTH)

    expected_square = ratio(np.ones(1), precision, np.inf) + between_raters
    own_prior_variance = between_raters + np.maximum(observed**2 - _OUTLYING * expected_square, 0) / 2
    kept = own_prior_variance * precision / (own_prior_variance * precision + 1)
    return Shrunk(kept * observed, (1 - kept) * own_prior_variance, kept, between_raters)


def noise_variances(
    degrees_of_freedom: Array, squared_errors: Array, crowd_noise: Array, kurtosis_factor: Array
) -> tuple[Array, Array]:
    """Estimate each rater's noise variance, and the crowd's, which `crowd_noise` has from the last round.

    A rater's prior is the crowd's noise, times how noisy they are in the other columns. Errors with heavy
    tails say less about a variance, so `kurtosis_factor` makes the prior stronger.
    """
    # No rater counts for more than 30 ratings, or an account that rates everything would be the crowd.
    weight = 1 / (1 + degrees_of_freedom / 30)
    # A rater's errors are capped at four times the crowd's, with an allowance of two ratings more.
    capped = np.minimum(squared_errors, (4 * degrees_of_freedom + 8) * crowd_noise)
    # The crowd's noise has a prior mean of 0.4, with a pseudo-count of 0.25.
    crowd_noise = ((weight * capped).sum(axis=0) + 0.1) / ((weight * degrees_of_freedom).sum(axis=0) + 0.25)
    crowd_noise = np.maximum(crowd_noise, _LEAST_NOISE)

    strength = NOISE_PRIOR_STRENGTH * kurtosis_factor
    # No one column can make a rater seem more than 40 times as noisy as the crowd in the others.
    relative_errors = np.minimum(squared_errors / crowd_noise, 40 * degrees_of_freedom)
    errors_elsewhere = relative_errors.sum(axis=1, keepdims=True) - relative_errors + 2 * strength
    ratings_elsewhere = degrees_of_freedom.sum(axis=1, keepdims=True) - degrees_of_freedom + 2 * strength
    prior_errors = strength * crowd_noise * (errors_elsewhere / ratings_elsewhere)
    return (squared_errors + prior_errors) / (degrees_of_freedom + strength), crowd_noise


def pool_effects(weight: Array, mean_truth: Array, squared_deviations: Array) -> tuple[Array, Array]:
    """Test, by an analysis of variance, whether each rater's *pool* of tasks has a mean truth of its own.

    Return the share of each pool's distance from the overall mean that is real, and the share of the truth's
    variance that lies between pools. Both are 0 where tasks are dealt out at random. Where each batch has its
    own raters, they keep a real difference between batches from being taken for bias.
    """
    raters = np.maximum((weight > 0).sum(axis=0), 1)
    within = ratio(squared_deviations.sum(axis=0), np.maximum(weight - 1, 0).sum(axis=0), np.inf)
    between_squares = (weight * (mean_truth - column_means(mean_truth, weight)) ** 2).sum(axis=0)
    # Twice what random dealing would give is taken off, so that only a clear difference counts.
    between = ratio(np.maximum(between_squares - 2 * raters * within, 0), weight.sum(axis=0))
    return ratio(weight * between, weight * between + within), ratio(between, between + within)


def robust_means(values: Array, weights: Array, reach: float) -> Array:
    """Return an M-estimate of each column's mean. A value `reach` away from it has half of its weight."""
    medians = [weighted_quantile(*column, 0.5) for column in zip(values.T, weights.T, strict=True)]
    centre = np.nan_to_num(medians)
    for _ in range(3):
        centre = column_means(values, weights / (1 + np.square(np.square((values - centre) / reach))))
    return centre


def column_means(values: Array, weights: Array) -> Array:
    return ratio(np.einsum("ij,ij->j", weights, values), column_sums(weights))


def column_sums(values: Array) -> Array:
    """This is `values.sum(axis=0)`, which is slow when there are few columns."""
    return np.einsum("ij->j", values)
