"""Each class's precision and recall, with 95% intervals, from the posterior of its errors.

With D for the open tasks that were delivered as a class, FP for its false positives and FN for its misses,

    precision = (D − FP) / D        recall = (D − FP) / (D − FP + FN)

Precision is given the beta distribution that has its mean and variance. FN and D − FP are each given such a
gamma distribution, so their ratio has an F distribution.

A little gold may happen to miss an error that is common. So a lower bound is found with half of one more
error on gold, as Fay and Feuer (1997) add a whole one for a weighted sum of rare counts. With no gold,
half a miss is added to the prior, as far as the top of the batch's interval leaves room for it.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import betaincinv, gammaincinv

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.statistics import KeyCounts
from hrrasa_spark.decisions.classes.posterior import ErrorPosterior, Moments, sums_by_class
from hrrasa_spark.fields.class_counts import NO_CLASS, Cells
from hrrasa_spark.pipeline.results.class_sums import ClassSums
from hrrasa_spark.storage.manifest import Bounded

_TAIL = 0.025
_UNSEEN_ERRORS = 0.5
_HALF_A_TASK = 0.5  # Counts are whole, so each bound gets this continuity correction.
_TINY = 1e-6  # Shapes and means are kept above this, which is far less than one task.
_RAKING_STEPS = 30


class Intervals(NamedTuple):
    """A figure for each class, which is NaN where it cannot be known."""

    value: Array
    low: Array
    high: Array

    @classmethod
    def around(cls, value: Array, low: Array, high: Array) -> Self:
        """Keep each interval around its value, and within 0 to 1."""
        return cls(value, np.clip(low, 0, value), np.clip(high, value, 1))

    def of_class(self, number: int) -> Bounded:
        value, low, high = (None if np.isnan(each[number]) else float(each[number]) for each in self)
        return {"value": value, "low": low, "high": high}


@dataclass(frozen=True)
class ClassScores:
    """One field's figures, by class number.

    Attributes:
        right: The open tasks that were rightly delivered as each class.
        cases: The open tasks that truly have each class.
        errors: The expected number of open tasks in each cell.
    """

    precision: Intervals
    recall: Intervals
    right: Array
    cases: Array
    errors: Cells

    @classmethod
    def unknown(cls, classes: int) -> Self:
        nothing = np.full(classes, np.nan)
        figures = Intervals(nothing, nothing, nothing)
        return cls(figures, figures, nothing, nothing, Cells.of(KeyCounts.none(), classes))


def class_scores(sums: ClassSums, is_set: bool, error: float, error_high: float) -> ClassScores:
    """`error` is the batch's estimated error, in which a task with no result counts as wrong.

    `error_high` is the top of its interval.
    """
    classes, unanswered = len(sums.known), sums.unanswered_tasks
    # A batch of nothing but gold is judged as if its answers were not known.
    judged = sums.expected if sums.expected.tasks.any() else sums.gold
    tasks = judged.tasks.sum() + unanswered
    wrong_tasks = max(error * tasks - unanswered, 0)
    posterior = ErrorPosterior(classes, is_set, judged, sums.gold, wrong_tasks)
    cells, delivered = posterior.cells, posterior.delivered
    # A task with no result misses whatever it truly has.
    lost = unanswered * (delivered / judged.tasks.sum() if is_set else posterior.shares)

    errors = cells._replace(amount=posterior.counts.mean if is_set else _raked(posterior))
    right = np.maximum(delivered - sums_by_class(cells.delivered, errors.amount, classes), 0)
    cases = right + sums_by_class(cells.true, errors.amount, classes) + lost
    precision_bounds, recall_bounds = _bounds(posterior, lost, (error_high - error) * tasks)
    precision = Intervals.around(ratio(right, delivered, np.nan), *precision_bounds)
    recall = Intervals.around(ratio(right, cases), *recall_bounds)

    # If every task that was delivered as a class has become gold, the open tasks say nothing about it.
    if_not_delivered = np.where(posterior.gold_strata.delivered.any(axis=1), np.nan, 0.0)
    recall = Intervals(*(np.where(delivered > 0, each, if_not_delivered) for each in recall))
    return ClassScores(precision, recall, right, cases, errors)


def _bounds(
    posterior: ErrorPosterior, lost: Array, room: float
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """Return the low and high bounds of precision, and those of recall.

    `lost` has the misses that have no result. `room` is how many more wrong tasks the batch may have.
    """
    cells, delivered = posterior.cells, posterior.delivered
    false_positives = posterior.by_class(cells.delivered)
    misses = Moments(*(each + lost for each in posterior.by_class(cells.true)))
    most_unseen_errors = gammaincinv(_UNSEEN_ERRORS, 1 - _TAIL)
    unseen_false_positive, unseen_miss = posterior.weights_of_unseen_errors(room / most_unseen_errors)

    more_false_positives = _with_unseen_errors(false_positives, unseen_false_positive)
    least_right = delivered * _precision_quantile(delivered, more_false_positives, _TAIL) - _HALF_A_TASK
    most_right = delivered * _precision_quantile(delivered, false_positives, 1 - _TAIL) + _HALF_A_TASK

    found = Moments(np.maximum(delivered - false_positives.mean, _TINY), false_positives.variance)
    most_misses = _misses_quantile(_with_unseen_errors(misses, unseen_miss), found, 1 - _TAIL) + _HALF_A_TASK
    least_misses = np.maximum(_misses_quantile(misses, found, _TAIL) - _HALF_A_TASK, 0)
    recall_low = (least_right > 0) * found.mean / (found.mean + most_misses)
    recall_high = found.mean / (found.mean + least_misses)
    return (ratio(least_right, delivered), ratio(most_right, delivered)), (recall_low, recall_high)


def _with_unseen_errors(errors: Moments, weight: Array) -> Moments:
    return Moments(errors.mean + _UNSEEN_ERRORS * weight, errors.variance + _UNSEEN_ERRORS * weight**2)


def _precision_quantile(delivered: Array, false_positives: Moments, share: float) -> Array:
    tasks = np.maximum(delivered, 1)
    mean = np.clip(1 - false_positives.mean / tasks, _TINY, 1 - _TINY)
    variance = np.maximum(false_positives.variance, _TINY) / tasks**2
    strength = np.maximum(mean * (1 - mean) / variance - 1, _TINY)
    return betaincinv(strength * mean, strength * (1 - mean), share)


def _misses_quantile(misses: Moments, found: Moments, share: float) -> Array:
    """Return a quantile of the ratio of the misses to the tasks found, times the mean of the latter."""
    miss_shape, found_shape = (
        np.clip(each.mean**2 / np.maximum(each.variance, _TINY), _TINY, 1 / _TINY) for each in (misses, found)
    )
    # The F quantile follows from that of a beta distribution with the two shapes.
    beta = np.minimum(betaincinv(miss_shape, found_shape, share), 1 - 1e-12)
    return misses.mean * (found_shape / miss_shape) * beta / (1 - beta)


def _raked(posterior: ErrorPosterior) -> Array:
    """Make the wrong labels add up to the batch's estimate, changing the least certain cells the most.

    Each cell's mean is multiplied by exp(λ variance / mean), and Newton's method finds λ.
    """
    (mean, variance), cells = posterior.counts, posterior.cells
    dispersion, is_counted = ratio(variance, mean), cells.delivered != NO_CLASS
    raked = mean
    for _ in range(_RAKING_STEPS):
        total, slope = raked[is_counted].sum(), (raked * dispersion)[is_counted].sum()
        if slope < _TINY:
            break
        step = np.log(max(posterior.wrong_tasks, _TINY) / total) * total / slope
        raked = raked * np.exp(np.clip(step * dispersion, -1, 1))
    return np.minimum(raked, posterior.strata.sizes(cells))
