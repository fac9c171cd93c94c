"""Empirical Bayes for raters: each one's few ratings are combined with what the whole crowd shows.

Each prior is a mixture of fixed components, from "raters are alike" to "raters have little in common". Its
weights π maximise the marginal likelihood of the raters' estimates, with a pseudo-count c for each component:

    Σ_w log Σ_k π_k p(estimate_w | component k) + Σ_k c_k log π_k

This is adaptive shrinkage (Stephens, Biostatistics, 2017). A crowd of like raters is shrunk to one value, and
a lone rater who is far from it falls in a wide component and is left alone.

An array is (workers, columns) if it describes the raters, and (columns,) if it describes the crowd.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from hrrasa_spark.core.arrays import Array, ratio

# These are the variances of an effect's normal components, in the unit that the caller gives. Each has a
# pseudo-count of one rater, but for the last, which is for a rare rater who uses another scale altogether.
EFFECT_VARIANCES = np.array([0, 1 / 256, 1 / 64, 1 / 16, 1 / 4, 1, 64])
EFFECT_PSEUDO_COUNTS = np.array([1, 1, 1, 1, 1, 1, 0.1])
# These are the degrees of freedom of a variance's scaled inverse χ² components. Each has a pseudo-count of 1.
VARIANCE_STRENGTHS = np.array([1024.0, 64, 16, 4])
_EM_STEPS = 30
# π is learnt from at most this many raters. They are in order of hash, so the first are a random sample.
_MOST_RATERS = 2_000


class Shrunk(NamedTuple):
    """Each rater's posterior for one effect, such as bias.

    Attributes:
        kept: The share of the estimate that the mean keeps, and so the degrees of freedom that it uses.
        is_zero: The probability of the component that `zero_pseudo_count` adds.
    """

    mean: Array
    variance: Array
    kept: Array
    is_zero: Array


def shrink_effects(
    estimate: Array,
    precision: Array,
    unit_variance: Array | float,
    expected: Array | float = 0.0,
    zero_pseudo_count: float = 0.0,
) -> Shrunk:
    """Return the posterior of θ, where estimate ~ Normal(θ, 1 / precision). A precision may be 0.

    The components are centred on `expected`. With a `zero_pseudo_count`, one more says that θ is exactly 0.
    """
    deviation = estimate - expected
    prior_variance = EFFECT_VARIANCES[:, None, None] * unit_variance
    lost = 1 / (1 + prior_variance * precision)  # (components, workers, columns)
    log_likelihood = (np.log(lost) - deviation**2 * precision * lost) / 2
    if zero_pseudo_count:
        log_likelihood = np.concatenate([log_likelihood, [-(estimate**2) * precision / 2]])
        counts = np.append(EFFECT_PSEUDO_COUNTS, zero_pseudo_count)
        membership = memberships(log_likelihood, precision > 0, counts)
        membership, is_zero = membership[:-1], membership[-1]
    else:
        membership = memberships(log_likelihood, precision > 0, EFFECT_PSEUDO_COUNTS)
        is_zero = np.zeros_like(deviation)

    # Within a component, the posterior has the mean estimate − lost × deviation.
    weighted_lost, rest = membership * lost, 1 - is_zero
    mean_lost, mean_squared_lost = weighted_lost.sum(axis=0), (weighted_lost * lost).sum(axis=0)
    mean = rest * estimate - mean_lost * deviation
    mean_square = rest * estimate**2 - 2 * mean_lost * estimate * deviation + mean_squared_lost * deviation**2
    variance = (weighted_lost * prior_variance).sum(axis=0) + np.maximum(mean_square - mean**2, 0)
    return Shrunk(mean, variance, rest - mean_lost, is_zero)


def shrink_variances(freedom: Array, squares: Array) -> tuple[Array, Array]:
    """Return 1 / E[1 / σ²] and E[σ²], where squares ~ σ² χ²(freedom), and a typical σ² is about 1."""
    strength = VARIANCE_STRENGTHS[:, None, None]
    log_likelihood = (
        gammaln((strength + freedom) / 2)
        - gammaln(strength / 2)
        + (strength * np.log(strength) - (strength + freedom) * np.log(strength + squares)) / 2
    )
    membership = memberships(log_likelihood, freedom > 0, np.ones(len(strength)))
    total_freedom, total_squares = strength + freedom, strength + squares
    mean_precision = (membership * total_freedom / total_squares).sum(axis=0)
    return 1 / mean_precision, (membership * total_squares / (total_freedom - 2)).sum(axis=0)


def normal_share(count: Array, kurtosis_factor: Array) -> Array:
    """Return the factor on the precision of a mean of this many values that have heavy tails.

    The mean's excess kurtosis is 2 (κ − 1) / count, and the factor is 1 / (1 + that). Without it, a rater
    with two ratings, of which one is a rare 1 among 0s, would be taken for a rater of a rare kind.
    """
    return ratio(count, count + 2 * (kurtosis_factor - 1))


def memberships(log_likelihood: Array, has_data: Array, pseudo_counts: Array) -> Array:
    """Fit each column's π by EM, and return each rater's posterior over the components.

    The first argument and the result are (components, workers, columns).
    """
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=0))
    sampled = np.flatnonzero(has_data.any(axis=1))[:_MOST_RATERS]
    sample = likelihood[:, sampled].transpose(2, 0, 1).copy()  # (columns, components, workers)
    is_counted, prior = 1.0 * has_data[sampled].T[:, :, None], pseudo_counts[:, None]
    counts = np.tile(prior, (len(sample), 1, 1))  # (columns, components, 1), in proportion to π
    for _ in range(_EM_STEPS):
        counts = prior + counts * (sample @ (is_counted / (sample.transpose(0, 2, 1) @ counts)))
    likelihood *= counts.transpose(1, 2, 0)
    return np.divide(likelihood, likelihood.sum(axis=0), out=likelihood)


def column_means(values: Array, weights: Array) -> Array:
    return ratio(np.einsum("ij,ij->j", weights, values), column_sums(weights))


def column_sums(values: Array) -> Array:
    """This is `values.sum(axis=0)`, which is slow when there are few columns."""
    return np.einsum("ij->j", values)
