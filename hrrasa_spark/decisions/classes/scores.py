"""Each class's precision and recall, with 95% intervals, from the posterior of its errors.

With D for the open tasks that were delivered as a class, FP for its false positives and FN for its misses,

    precision = (D − FP) / D        recall = (D − FP) / (D − FP + FN)

Precision is given the beta distribution that has its mean and variance. FN and D − FP are each given such a
gamma distribution, so their ratio has an F distribution.

A little gold may happen to miss an error that is common. So a lower bound is found with half of one more
error on gold, as Fay and Feuer (1997) add a whole one for a weighted sum of rare counts. With no gold,
half a miss is added to the prior, as far as the top of the batch's interval leaves room for it.

The model also has to infer each class's share of the tasks. If it overrates the share, it overrates the
misses in every cell at once, and if it underrates it, the false positives. So each upper bound gets a further
margin, in log odds, of

    1.96 × 0.7 × w / √(precision × recall)

where w is the part of those errors that comes from the model and not from gold. For a rare class, the product
is about the squared correlation of result and truth: the less the results show a share, the less sure it is.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betaincinv, gammaincinv

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.statistics import KeyCounts
from hrrasa_spark.decisions.classes.gold_cases import GoldCases
from hrrasa_spark.decisions.classes.intervals import Intervals
from hrrasa_spark.decisions.classes.posterior import ErrorPosterior, Moments, sums_by_class
from hrrasa_spark.fields.class_counts import NO_CLASS, Cells
from hrrasa_spark.fields.error_scales import Z_95
from hrrasa_spark.pipeline.results.class_sums import ClassSums

_TAIL = 0.025
_UNSEEN_ERRORS = 0.5
_HALF_A_TASK = 0.5  # Counts are whole, so each bound gets this continuity correction.
_TINY = 1e-6  # Shapes and means are kept above this, which is far less than one task.
_RAKING_STEPS = 30
_SHARE_SD = 0.7  # The batch's error has the same standard deviation downward, where there is no gold.


@dataclass(frozen=True)
class ClassScores:
    """One field's figures, by class number.

    Attributes:
        recall_with_gold: The recall of all the tasks, where a gold one counts by its unaided result. Unlike
            that of the open tasks, it does not fall when an audit turns a class's found cases into gold.
        right: The open tasks that were rightly delivered as each class.
        cases: The open tasks that truly have each class.
        errors: The expected number of open tasks in each cell.
    """

    precision: Intervals
    recall: Intervals
    recall_with_gold: Intervals
    right: Array
    cases: Array
    errors: Cells

    @classmethod
    def unknown(cls, classes: int) -> Self:
        nothing = np.full(classes, np.nan)
        figures = Intervals(nothing, nothing, nothing)
        return cls(figures, figures, figures, nothing, nothing, Cells.of(KeyCounts.none(), classes))


def class_scores(sums: ClassSums, is_set: bool, error: float, error_high: float) -> ClassScores:
    """`error` is the batch's estimated error, in which a task with no result counts as wrong.

    `error_high` is the top of its interval.
    """
    classes, unanswered = len(sums.known), sums.unanswered_tasks
    # A batch of nothing but gold is judged as if its answers were not known.
    is_all_gold = not sums.expected.tasks.any()
    judged = sums.gold if is_all_gold else sums.expected
    tasks = judged.tasks.sum() + unanswered
    posterior = ErrorPosterior(classes, is_set, judged, sums.gold, max(error * tasks - unanswered, 0))
    cells, delivered = posterior.cells, posterior.delivered
    # A task with no result misses whatever it truly has.
    lost = unanswered * (delivered / judged.tasks.sum() if is_set else posterior.shares)

    errors = cells._replace(amount=posterior.counts.mean if is_set else _raked(posterior))
    right = np.maximum(delivered - sums_by_class(cells.delivered, errors.amount, classes), 0)
    missed = sums_by_class(cells.true, errors.amount, classes) + lost
    bounds = _Bounds.of(posterior, lost, room=(error_high - error) * tasks)
    margin = Z_95 * _SHARE_SD / np.sqrt(np.maximum(ratio(right**2, delivered * (right + missed)), _TINY))
    precision = Intervals.around(ratio(right, delivered, np.nan), *bounds.precision())
    from_model = ratio(posterior.from_model(cells.delivered), bounds.false_positives.mean)
    precision = precision.reaching_higher(margin * from_model)

    def recall_with(gold_right: Array, gold_missed: Array) -> Intervals:
        value = ratio(right + gold_right, right + gold_right + missed + gold_missed)
        recall = Intervals.around(value, *bounds.recall(gold_right, gold_missed))
        from_model = ratio(posterior.from_model(cells.true), bounds.misses.mean + gold_missed)
        return recall.reaching_higher(margin * from_model)

    gold = GoldCases.of(sums)
    with_gold = recall_with(gold.found, gold.missed).where(delivered + gold.delivered > 0, 0.0)
    # If every task that was delivered as a class has become gold, the open tasks say nothing about it.
    recall = recall_with(np.zeros(classes), np.zeros(classes))
    recall = recall.where(delivered > 0, np.where(gold.delivered > 0, np.nan, 0.0))
    return ClassScores(precision, recall, recall if is_all_gold else with_gold, right, right + missed, errors)


@dataclass(frozen=True)
class _Bounds:
    """The counts from which the bounds follow. Those named `more_` have the unseen errors too."""

    delivered: Array
    false_positives: Moments
    more_false_positives: Moments
    misses: Moments
    more_misses: Moments

    @classmethod
    def of(cls, posterior: ErrorPosterior, lost: Array, room: float) -> Self:
        """`lost` has the misses with no result. `room` is how many more wrong tasks the batch may have."""
        false_positives = posterior.by_class(posterior.cells.delivered)
        misses = Moments(*(each + lost for each in posterior.by_class(posterior.cells.true)))
        most_unseen_errors = gammaincinv(_UNSEEN_ERRORS, 1 - _TAIL)
        unseen_false_positive, unseen_miss = posterior.weights_of_unseen_errors(room / most_unseen_errors)
        return cls(
            posterior.delivered,
            false_positives,
            _with_unseen_errors(false_positives, unseen_false_positive),
            misses,
            _with_unseen_errors(misses, unseen_miss),
        )

    def precision(self) -> tuple[Array, Array]:
        correction = ratio(np.full(len(self.delivered), _HALF_A_TASK), self.delivered)
        low = _precision_quantile(self.delivered, self.more_false_positives, _TAIL) - correction
        return low, _precision_quantile(self.delivered, self.false_positives, 1 - _TAIL) + correction

    def recall(self, gold_right: Array, gold_missed: Array) -> tuple[Array, Array]:
        """Bound the recall of the open tasks together with some gold ones, whose outcomes are known."""
        right = np.maximum(self.delivered - self.false_positives.mean + gold_right, _TINY)
        found = Moments(right, self.false_positives.variance)
        most_misses = _misses_quantile(self.more_misses, found, 1 - _TAIL) + _HALF_A_TASK
        least_misses = np.maximum(_misses_quantile(self.misses, found, _TAIL) - _HALF_A_TASK, 0)
        low, high = (right / (right + gold_missed + misses) for misses in (most_misses, least_misses))
        has_found_any = (self.precision()[0] > 0) | (gold_right > 0)
        return low * has_found_any, high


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

    Each cell's mean is multiplied by exp(λ variance / mean), and Newton's method finds λ. The total moves by
    at most two standard deviations, since beyond that the cells' own gold contradicts it.
    """
    (mean, variance), cells = posterior.counts, posterior.cells
    dispersion, is_counted = ratio(variance, mean), cells.delivered != NO_CLASS
    own_total, margin = mean[is_counted].sum(), 2 * np.sqrt(variance[is_counted].sum())
    target = max(np.clip(posterior.wrong_tasks, own_total - margin, own_total + margin), _TINY)
    raked = mean
    for _ in range(_RAKING_STEPS):
        total, slope = raked[is_counted].sum(), (raked * dispersion)[is_counted].sum()
        if slope < _TINY:
            break
        step = np.log(target / total) * total / slope
        raked = raked * np.exp(np.clip(step * dispersion, -1, 1))
    return np.minimum(raked, posterior.strata.sizes(cells))
