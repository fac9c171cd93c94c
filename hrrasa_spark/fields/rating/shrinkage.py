"""From raters' own few ratings to estimates, by what the whole crowd shows (empirical Bayes).

Arrays are workers × columns, or by column for the crowd.
"""

from typing import NamedTuple

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio, weighted_quantile

IMAGINED_RATINGS = 6  # with the crowd's noise, added to each rater's own
_IMAGINED_RATERS = 2  # who differ by as much as the first guess, added to the crowd
_OUTLYING = 4  # a rater who is further from the crowd than this many variances is shrunk ever less
_LEAST_NOISE = 1e-4  # of the column's variance


class Shrunk(NamedTuple):
    value: Array
    share: Array  # how much of what was seen is kept
    doubt: Array  # the variance that is left
    variety: Array  # by column: the variance among the raters


def shrunk(seen: Array, precision: Array, variety: Array, guess: Array | float) -> Shrunk:
    """Something that is 0 for the crowd and has heavy tails. `variety` is the last round's."""
    for _ in range(3):
        share = variety * precision / (variety * precision + 1)
        moved = np.minimum((share * seen) ** 2, 6 * variety * share)
        variety = (moved.sum(axis=0) + _IMAGINED_RATERS * guess) / (share.sum(axis=0) + _IMAGINED_RATERS)
    by_chance = ratio(np.ones(1), precision, np.inf) + variety
    own = variety + np.maximum(seen**2 - _OUTLYING * by_chance, 0) / 2
    share = own * precision / (own * precision + 1)
    return Shrunk(share * seen, share, (1 - share) * own, variety)


def noises(freedom: Array, errors: Array, usual: Array, peaking: Array) -> tuple[Array, Array]:
    """Each rater's variance and the crowd's. A rater starts from how noisy they are in the other columns.

    Errors with heavy tails say less about a variance, by the factor `peaking`.
    """
    say = 1 / (1 + freedom / 30)  # or an account that answers everything would be the crowd
    capped = np.minimum(errors, (4 * freedom + 8) * usual)
    usual = np.maximum(
        ((say * capped).sum(axis=0) + 0.1) / ((say * freedom).sum(axis=0) + 0.25), _LEAST_NOISE
    )
    imagined, relative = IMAGINED_RATINGS * peaking, np.minimum(errors / usual, 40 * freedom)
    elsewhere = (each.sum(axis=1, keepdims=True) - each + 2 * imagined for each in (relative, freedom))
    return (errors + imagined * usual * np.divide(*elsewhere)) / (freedom + imagined), usual


def pools(weight: Array, mean: Array, squares: Array) -> tuple[Array, Array]:
    """How far to believe that each rater's tasks have a mean of their own, and the variance that explains.

    Both are 0 where tasks are dealt out at random. Where each batch has its own raters, they keep a real
    difference between batches from being taken for bias.
    """
    total, raters = weight.sum(axis=0), np.maximum((weight > 0).sum(axis=0), 1)
    within = ratio(squares.sum(axis=0), np.maximum(weight - 1, 0).sum(axis=0), np.inf)
    apart = (weight * (mean - column_means(mean, weight)) ** 2).sum(axis=0)
    between = ratio(np.maximum(apart - 2 * raters * within, 0), total)
    return ratio(weight * between, weight * between + within), ratio(between, between + within)


def typical(values: Array, weights: Array, reach: float) -> Array:
    """For each column, a mean in which a value counts ever less beyond `reach` from the rest."""
    centre = np.nan_to_num(
        [weighted_quantile(*column, 0.5) for column in zip(values.T, weights.T, strict=True)]
    )
    for _ in range(3):
        centre = column_means(values, weights / (1 + np.square(np.square((values - centre) / reach))))
    return centre


def column_means(values: Array, weights: Array) -> Array:
    return ratio(np.einsum("ij,ij->j", weights, values), np.einsum("ij->j", weights))
