"""Empirical Bayes for shares: a row of counts is shrunk toward prior means, by a strength that is learnt.

    shares ~ Dirichlet(s × means)        posterior mean = (counts + s × means) / (total + s)

The strength s is a pseudo-count. It is estimated from the Dirichlet–multinomial likelihood of all the rows,
as MacKay and Peto do ("A Hierarchical Dirichlet Language Model", 1995). Rows that stray from their means no
further than chance would take them give a large s, and so are left at their means.

The last axis of every array runs over the categories, and the other axes over the rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, logit

from hrrasa_spark.core.arrays import Array, ratio

# The strength has a uniform prior over these pseudo-counts for each category.
_STRENGTHS = 2.0 ** np.arange(-2, 14)
_MOST_CELLS = 3_000  # The strength is estimated from the fullest rows, with about this many counts in all.
_OUTLIER_PROBABILITY = 0.01  # This is the prior probability that a worker is nothing like the others.
_LEAST_OUTLIER_ANSWERS = 5  # Fewer answers could hardly overturn that prior, so they are not tested.


class Shrunk(NamedTuple):
    shares: Array
    strength: float


def shrunk(counts: Array, means: Array) -> Shrunk:
    """Return the posterior mean of each row's shares. A category whose mean is 0 must have no counts."""
    means, totals = np.broadcast_to(means, counts.shape), np.einsum("...k->...", counts)
    categories = counts.shape[-1]
    rows = np.unravel_index(_fullest(totals.ravel(), _MOST_CELLS // categories + 1), totals.shape)
    strength = fitted_strength(totals[rows], counts[rows].ravel(), means[rows].ravel(), categories)
    return Shrunk((counts + strength * means) / (totals[..., None] + strength), strength)


def fitted_strength(totals: Array, counts: Array, means: Array, categories: int) -> float:
    """Return the geometric mean of the posterior of s.

    `totals` has each row's sum. `counts` and `means` list the cells of all the rows, in any order, and may
    leave out those whose count is 0.
    """
    strengths = categories * _STRENGTHS[:, None]
    is_counted = (counts > 0) & (means > 0)
    of_cells = _log_rising_factorial(strengths * means[is_counted], counts[is_counted]).sum(axis=1)
    log_likelihoods = of_cells - _log_rising_factorial(strengths, totals).sum(axis=1)
    posterior = np.exp(log_likelihoods - log_likelihoods.max())
    return float(np.exp(np.average(np.log(strengths[:, 0]), weights=posterior)))


def shrunk_rates(successes: Array, trials: Array, means: Array | float) -> Shrunk:
    """Do the same for rates, which are the shares of the first of two categories."""
    successes, means = np.clip(successes, 0, trials), np.broadcast_to(means, trials.shape)
    both = shrunk(np.stack([successes, trials - successes], axis=-1), np.stack([means, 1 - means], axis=-1))
    return Shrunk(both.shares[..., 0], both.strength)


def shrunk_rates_with_outliers(successes: Array, trials: Array, means: Array) -> Shrunk:
    """Shrink rates that are (workers, groups), allowing for a few workers whose rates have a flat prior.

    Without that, one odd worker in a large and uniform crowd would be taken to be like all the rest.
    """
    rates, strength = shrunk_rates(successes, trials, means)
    tested = np.flatnonzero(np.einsum("wg->w", trials).round(6) >= _LEAST_OUTLIER_ANSWERS)
    trials, means = trials[tested], means[tested]
    successes = np.clip(successes[tested], 0, trials)
    failures = trials - successes
    if_flat = gammaln(successes + 1) + gammaln(failures + 1) - gammaln(trials + 2)
    if_usual = (
        _log_rising_factorial(strength * means, successes)
        + _log_rising_factorial(strength * (1 - means), failures)
        - _log_rising_factorial(strength, trials)
    )
    is_outlier = expit(np.einsum("wg->w", if_flat - if_usual) + logit(_OUTLIER_PROBABILITY))[:, None]
    rates[tested] += is_outlier * ((successes + 1) / (trials + 2) - rates[tested])
    return Shrunk(rates, strength)


def normalised(counts: Array) -> Array:
    """Divide each row by its sum. A row of zeros stays as it is."""
    return ratio(counts, np.einsum("...k->...", counts)[..., None])


def _log_rising_factorial(start: Array | float, steps: Array) -> Array:
    return gammaln(start + steps) - gammaln(start)


def _fullest(totals: Array, most: int) -> Array:
    """Return the positions of the greatest totals. Rounding error must not decide between equal ones."""
    if len(totals) <= most:
        return np.arange(len(totals))
    totals = totals.round(6)
    least_kept = np.partition(totals, -most)[-most]
    return np.append(np.flatnonzero(totals > least_kept), np.flatnonzero(totals == least_kept))[:most]
