"""What a slice's own gold adds: the errors that all of its workers share, which agreement cannot show."""

from typing import NamedTuple

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.decisions.slices.matching import plus_alike
from hrrasa_spark.decisions.slices.shrinkage import OFFSETS, shrunk
from hrrasa_spark.fields.error_scales import Z_95, ErrorScale
from hrrasa_spark.pipeline.results.slices import SliceSums


class Linked(NamedTuple):
    """Each slice's error under the link, and how far its interval reaches on each side."""

    centre: Array
    below: Array
    above: Array


def moved_by_gold(sums: SliceSums, centre: Array, variance: Array, scale: ErrorScale) -> Linked:
    if not sums.gold_tasks.any():
        return Linked(centre, Z_95 * np.sqrt(variance), Z_95 * np.sqrt(variance))
    offsets = shrunk(_gold_log_likelihoods(sums, stated_errors(sums), centre, scale), variance)
    median = offsets.quantile(0.5)
    return Linked(centre + median, median - offsets.quantile(0.025), offsets.quantile(0.975) - median)


def stated_errors(sums: SliceSums) -> Array:
    """Return the mean of the errors that the model expects in each slice."""
    return np.nan_to_num(np.where(sums.expected.count > 0, sums.expected.mean, sums.gold_expected.mean))


def dispersion_of_gold(sums: SliceSums, scale: ErrorScale) -> Array:
    """Return the variance of one real error in each slice, as a multiple of the widest.

    A slice's own gold may miss its large errors, so no slice gets less than all the gold shows.
    """
    real, mean = sums.gold_real, np.nan_to_num(sums.gold_real.mean)
    of_slices = scale.dispersion(real.count, mean, np.maximum(real.squares - real.total * mean, 0))
    pooled = ratio(of_slices @ real.count, real.count.sum(), 1.0)
    return np.where(real.count > 0, np.maximum(of_slices, pooled), pooled)


def _gold_log_likelihoods(sums: SliceSums, stated: Array, centre: Array, scale: ErrorScale) -> Array:
    """Return the quasi-likelihood of each slice's gold for each offset, as (slices, offsets).

    Gold may be easier or harder than the rest of its slice, so it is judged by its own expected error. What
    the slice has beyond its stated error may fall on tasks in proportion to their expected errors, or on all
    of them alike. Both are taken to be as likely.
    """
    has_gold, real = sums.gold_tasks > 0, np.nan_to_num(sums.gold_real.mean)[:, None]
    on_gold = np.where(has_gold, sums.gold_expected.mean, stated)[:, None]
    linked, stated = centre[:, None] + OFFSETS, stated[:, None]
    in_proportion = scale.inverse_link(linked + scale.link(on_gold) - scale.link(stated))
    errors = scale.inverse_link(linked)
    alike = np.where(errors > stated, plus_alike(on_gold, stated, errors, scale), in_proportion)

    def log_likelihoods(mean: Array) -> Array:
        linked_mean = scale.link(mean)
        if scale.is_bounded:
            return real * linked_mean - np.logaddexp(0, linked_mean)
        return -(real * np.exp(-linked_mean) + linked_mean) / 2

    count = (sums.gold_tasks / dispersion_of_gold(sums, scale))[:, None]
    return np.logaddexp(count * log_likelihoods(in_proportion), count * log_likelihoods(alike))
