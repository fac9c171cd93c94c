"""Shifting the slices of a column so that they average to a given error, as in survey benchmarking."""

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.fields.error_scales import ErrorScale

_BISECTIONS = 50


def with_excess(target: Array, linked: Array, weights: Array, scale: ErrorScale) -> tuple[Array, Array]:
    """Make the slices average to the target, and return the variance that this adds.

    What the batch has beyond the errors that agreement shows is errors that the workers share. Those may fall
    on the slices in proportion to their other errors, or on all alike. Half is put down to each.
    """
    errors = scale.inverse_link(linked)
    mean = np.average(errors, weights=weights)
    in_proportion = averaging_to(target, linked, weights, scale)
    if target <= mean:
        return in_proportion, np.zeros(len(linked))
    alike = plus_alike(errors, mean, target, scale)
    centre = scale.link((scale.inverse_link(in_proportion) + alike) / 2)
    return centre, (scale.link(alike) - centre) ** 2


def plus_alike(errors: Array, mean: Array, new_mean: Array, scale: ErrorScale) -> Array:
    """Raise errors as a new source of error would, if it struck at random and gave them a new mean."""
    room = ratio(1 - errors, 1 - mean) if scale.is_bounded else 1.0
    return errors + (new_mean - mean) * room


def averaging_to(target: Array, linked: Array, weights: Array, scale: ErrorScale) -> Array:
    """Add to every slice the number, found by bisection, that makes their weighted mean the target."""
    low, high = (
        scale.link(target) - linked[weights > 0].max(),
        scale.link(target) - linked[weights > 0].min(),
    )
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_over = np.average(scale.inverse_link(linked + middle), weights=weights) > target
        low, high = (low, middle) if is_over else (middle, high)
    return np.asarray(linked + low)
