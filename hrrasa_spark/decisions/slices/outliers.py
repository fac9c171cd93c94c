"""Which slices stand out: those that are worse than the rest of their column, by much and beyond chance.

Three one-sided tests compare a slice with the rest: on the expected errors of its items, on how far its
answers are from their peers', and on its gold. Bonferroni's correction shares one level among all the tests
of a run, so false alarms do not grow with the number of slices.
"""

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.fields.error_scales import ErrorScale
from hrrasa_spark.pipeline.results.slices import Moments, SliceSums

_LEVEL = 0.05  # Where all the slices are alike, at most this share of the runs flags any.
_TESTS = 3
# In a large log any difference is significant. So the odds of an error, or a rating's squared error, must
# also be this many times the rest's.
_LEAST_RATIO = 1.5


def errors_of_rest(errors: Array, weights: Array) -> Array:
    """Return for each slice the mean error of all the others whose errors are known."""
    weights = np.where(np.isnan(errors), 0, weights)
    totals = weights * np.nan_to_num(errors)
    return ratio(totals.sum() - totals, weights.sum() - weights, np.nan)


def stands_out(sums: SliceSums, errors: Array, of_rest: Array, comparisons: int, scale: ErrorScale) -> Array:
    """`comparisons` is the number of rows in the run's `slices` table."""
    expected = sums.expected
    if scale.is_bounded:
        missing = sums.unanswered
        expected = expected + Moments(missing, missing, missing)
    p_values = [_against_rest(_if_known(each, errors), scale) for each in (expected, sums.compared)]
    p_values.append(_on_gold(sums, scale))
    is_significant = np.min(p_values, axis=0) < _LEVEL / (_TESTS * comparisons)
    return np.asarray(is_significant & (scale.link(errors) - scale.link(of_rest) > np.log(_LEAST_RATIO)))


def _if_known(sums: Moments, errors: Array) -> Moments:
    """Leave out the slices whose errors are unknown, so that no other is compared with them."""
    return Moments(*(np.where(np.isnan(errors), 0, each) for each in (sums.count, sums.total, sums.squares)))


def _against_rest(errors: Moments, scale: ErrorScale) -> Array:
    rest = _rest(errors)
    return _p_values(errors, errors.count, np.nan_to_num(rest.mean), rest.count, scale)


def _on_gold(sums: SliceSums, scale: ErrorScale) -> Array:
    """A slice's gold is expected to exceed its expected errors by as much as the rest's does, in odds."""
    real, expected = _rest(sums.gold_real), _rest(sums.gold_expected)
    # One more task with the mean error of all the gold keeps the rest's mean from being 0.
    overall = ratio(sums.gold_real.total.sum(), sums.gold_real.count.sum())
    excess = scale.link((real.total + overall) / (real.count + 1)) - scale.link(expected.mean)
    predicted = np.nan_to_num(scale.inverse_link(scale.link(sums.gold_expected.mean) + excess))
    return _p_values(
        sums.gold_real, sums.gold_tasks, predicted, sums.gold_tasks.sum() - sums.gold_tasks, scale
    )


def _p_values(errors: Moments, count: Array, predicted: Array, rest_count: Array, scale: ErrorScale) -> Array:
    """Return the probability of a mean error this far over a prediction that is itself from a sample.

    Errors are skewed. So they are treated as a smaller number of equal errors with the same mean square,
    whose tail is at least as heavy as a normal one with their variance.
    """
    mean, mean_square = (ratio(each.sum(), errors.count.sum()) for each in (errors.total, errors.squares))
    dispersion = ratio(mean_square, mean if scale.is_bounded else scale.widest_variance(mean), 1.0)
    effective_count = ratio(count * rest_count, count + rest_count) / np.maximum(dispersion, 1e-12)
    p_values = scale.upper_tail(np.nan_to_num(errors.mean), effective_count, np.maximum(predicted, 1e-100))
    return np.where(effective_count > 0, p_values, 1.0)


def _rest(errors: Moments) -> Moments:
    return Moments(
        *(np.maximum(each.sum() - each, 0) for each in (errors.count, errors.total, errors.squares))
    )
