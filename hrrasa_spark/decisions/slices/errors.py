"""Each slice's error, with a 95% interval. All the steps work on `ErrorScale.link`.

1. A slice starts from the mean of its items' expected errors.
2. The refit says how far its own disagreement moves it from there. The moves are shrunk toward their median.
3. All the slices are shifted alike, so that they average to the error of the whole batch.
4. A slice's own gold moves it again, shrunk toward no move, and step 3 is repeated. It is not if the gold
   is *uneven* over the slices, since the batch's error then leaves the gold out.

Three margins add in quadrature: that of the slice's place among the others, that of the whole batch's error,
and that of the slice's being a finite number of items. Without gold, the interval also covers that of step 2.
docs/slices.md works through the reasons.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio, weighted_quantile
from hrrasa_spark.decisions.slices.agreement import Agreements
from hrrasa_spark.decisions.slices.gold import Linked, dispersion_of_gold, moved_by_gold, stated_errors
from hrrasa_spark.decisions.slices.matching import averaging_to, with_excess
from hrrasa_spark.decisions.slices.refit import Refit
from hrrasa_spark.decisions.slices.shrinkage import OFFSETS, STEP, shrunk
from hrrasa_spark.fields.error_scales import Z_95, ErrorScale
from hrrasa_spark.pipeline.results.slices import SliceSums

# An error that is inferred from agreement alone has this standard deviation, however large the log.
_MODEL_SD = 0.25
# A model that is fitted to the whole log may miss this share of a slice's distance from the rest.
_SHARE_MISSED = 0.15
_UNCOMPARED_SD = 1.5  # This is what is known, before its gold, of a slice that has one answer a task.


class Intervals(NamedTuple):
    """Errors in the terms of the metric, which are NaN where they cannot be known."""

    value: Array
    low: Array
    high: Array

    @classmethod
    def unknown(cls, slices: int) -> "Intervals":
        return cls(*np.full((3, slices), np.nan))


def errors_of_results(
    sums: SliceSums,
    refit: Refit | None,
    agreement: Agreements,
    batch: Intervals,
    is_gold_uneven: bool,
    scale: ErrorScale,
) -> Intervals:
    """Estimate the error of each slice's results. As in `batch`, a task with no result is wholly wrong."""
    # A slice of nothing but gold is judged as if its answers were not known.
    count = np.where(sums.expected.count + sums.unanswered > 0, sums.expected.count, sums.gold_real.count)
    unanswered = sums.unanswered * scale.is_bounded
    estimated = Intervals.unknown(len(count))
    if count.any() and not np.isnan(batch.value):
        share = unanswered.sum() / (unanswered.sum() + (sums.expected.count.sum() or count.sum()))
        answered = Intervals(*(np.maximum(bound - share, 0) / (1 - share) for bound in batch))
        centre, variance = _by_agreement(sums, refit, count, scale)
        answered = answered._replace(value=_raised_by_refit(answered, sums, centre, count, scale))
        estimated = _estimated(
            sums, centre, variance, count, answered, refit is not None, is_gold_uneven, scale
        )
        # Unless agreement or gold shows otherwise, a slice's results may be no better than guesses.
        guessing = np.array([min(scale.blind_error(chance), chance) for chance in agreement.chance])
        may_be_guessed = agreement.may_be_zero & (sums.gold_tasks == 0) & (guessing > estimated.value)
        at_worst = np.where(may_be_guessed, scale.interval(guessing, count)[1], 0)
        estimated = estimated._replace(high=np.maximum(estimated.high, at_worst))
    return _with_known_errors(estimated, count, unanswered, unanswered)


def errors_of_answers(
    sums: SliceSums,
    refit: Refit | None,
    variance_of_blame: Array,
    batch: Intervals,
    is_gold_uneven: bool,
    scale: ErrorScale,
) -> Intervals:
    """Estimate the error of each slice's answers. That of an answer to gold is known.

    Where nothing can be known of the batch's results, nothing can of its answers.
    """
    count = sums.expected.count
    estimated = Intervals.unknown(len(count))
    if count.any() and not np.isnan(batch.value):
        centre, variance = _by_agreement(sums, refit, count, scale)
        pooled = sums.without_gold() if is_gold_uneven else sums
        overall = _error_of_all_answers(pooled, _mean(centre, count, scale), scale)
        estimated = _estimated(
            sums,
            centre,
            variance + variance_of_blame,
            count,
            overall,
            refit is not None,
            is_gold_uneven,
            scale,
        )
        if sums.distances is not None and not sums.gold_tasks.any():
            least = scale.interval(ratio(sums.distances, count), count)[0]
            estimated = estimated._replace(low=np.minimum(estimated.low, least))
    return _with_known_errors(estimated, count, sums.gold_real.count, sums.gold_real.total)


def _with_known_errors(
    estimated: Intervals, count: Array, known_count: Array, known_total: Array
) -> Intervals:
    totals = (np.where(count > 0, count * bound, 0) + known_total for bound in estimated)
    return Intervals(*(ratio(total, count + known_count, np.nan) for total in totals))


def _by_agreement(
    sums: SliceSums, refit: Refit | None, count: Array, scale: ErrorScale
) -> tuple[Array, Array]:
    """Take steps 1 and 2. Return each slice's error under the link, and its variance."""
    is_compared = sums.compared.count > 0
    centre, variance = scale.link(stated_errors(sums)), np.zeros(len(count))
    if refit is not None:
        centre, variance = _moved_by_refit(centre, refit, is_compared)
    variance += (_SHARE_MISSED * (centre - scale.link(_mean(centre, count, scale)))) ** 2
    return centre, np.where(is_compared, variance, _UNCOMPARED_SD**2)


def _raised_by_refit(
    batch: Intervals, sums: SliceSums, refitted: Array, count: Array, scale: ErrorScale
) -> Array:
    """Return the error to which the slices of tasks are to average.

    A model that pools easy slices with hard ones understates the batch's error too, and the refit shows by
    how much. That is added as far as the batch's estimate is the less precise, within its interval.
    """
    by_refit, middle = scale.link(_mean(refitted, count, scale))[0], scale.link(batch.value)
    by_model = scale.link(np.average(stated_errors(sums), weights=count))
    gain = max(by_refit - max(by_model, middle), 0)
    batch_variance = ((scale.link(batch.high) - middle) / Z_95) ** 2
    raised = scale.inverse_link(middle + gain * batch_variance / (batch_variance + _MODEL_SD**2))
    return np.minimum(raised, batch.high) if gain else batch.value


def _estimated(
    sums: SliceSums,
    by_agreement: Array,
    variance: Array,
    count: Array,
    overall: Intervals,
    is_refitted: bool,
    is_gold_uneven: bool,
    scale: ErrorScale,
) -> Intervals:
    """Take steps 3 and 4. `overall` is the error of all the items together."""
    has_gold, sample_size = sums.gold_tasks > 0, count / dispersion_of_gold(sums, scale)
    weights = sums.expected.count if sums.expected.count.any() else count
    centre, variance_of_excess = with_excess(overall.value, by_agreement, weights, scale)
    middle, least, greatest = (scale.link(bound) for bound in overall)
    if is_gold_uneven:
        # The batch's error rests on no gold, so its uncertainty is part of what a slice's gold can remove.
        of_batch = ((greatest - middle) / Z_95) ** 2
        linked = moved_by_gold(sums, centre, variance + variance_of_excess + of_batch, scale)
        return _where_known(_intervals(linked, sample_size, scale), sums)
    centre, below, above = moved_by_gold(sums, centre, variance + variance_of_excess, scale)
    centre = averaging_to(overall.value, centre, weights, scale)

    # A slice's error moves with the batch's, but by no more than would account for all of the batch's move.
    most = scale.inverse_link(centre) + (overall.high - overall.value) * weights.sum() / np.maximum(
        weights, 1
    )
    batch_below, batch_above = middle - least, np.minimum(greatest - middle, scale.link(most) - centre)
    if is_refitted and not has_gold.any():
        # The refit is of workers who err independently, so it already shows how low the error may be.
        batch_below = np.minimum(batch_below, Z_95 * _MODEL_SD)
    linked = Linked(centre, np.hypot(below, batch_below), np.hypot(above, batch_above))
    value, low, high = _intervals(linked, sample_size, scale)
    if not has_gold.any():
        margin = Z_95 * np.sqrt(variance + _MODEL_SD**2)
        unshifted = _intervals(Linked(by_agreement, margin, margin), sample_size, scale)
        low, high = np.minimum(low, unshifted.low), np.maximum(high, unshifted.high)
    return _where_known(Intervals(value, low, high), sums)


def _where_known(errors: Intervals, sums: SliceSums) -> Intervals:
    return Intervals(*np.where((sums.gold_tasks > 0) | (sums.compared.count > 0), errors, np.nan))


def _mean(linked: Array, weights: Array, scale: ErrorScale) -> Array:
    return np.asarray(np.average(scale.inverse_link(linked), weights=weights, keepdims=True))


def _intervals(linked: Linked, sample_size: Array, scale: ErrorScale) -> Intervals:
    """Undo the link, and add the margins of a mean of this many real errors."""
    centre, below, above = linked
    value, low, high = map(scale.inverse_link, (centre, centre - below, centre + above))
    # Errors are skewed. The normal margin is the wider below the mean, and the scale's own above it.
    normal_margin = Z_95 * np.sqrt(ratio(scale.widest_variance(value), sample_size))
    low = value - np.hypot(value - low, normal_margin)
    high = value + np.hypot(high - value, scale.interval(value, sample_size)[1] - value)
    return Intervals(value, np.maximum(low, 0), np.minimum(high, scale.upper_bound))


def _moved_by_refit(stated: Array, refit: Refit, is_compared: Array) -> tuple[Array, Array]:
    """Return each slice's error and its variance. A slice that was not refitted moves as the others do."""
    is_fitted = is_compared & ~np.isnan(refit.error)
    if not is_fitted.any():
        return stated, np.zeros(len(stated))
    moves = np.where(is_fitted, refit.error - stated, 0)
    precisions = np.where(is_fitted, 1 / (refit.variance + STEP**2), 0)
    common = weighted_quantile(moves, np.sqrt(precisions), 0.5)
    log_likelihoods = -precisions[:, None] * (moves[:, None] - common - OFFSETS) ** 2 / 2
    offsets = shrunk(log_likelihoods, np.zeros(len(stated)))
    return stated + common + offsets.mean, offsets.variance


def _error_of_all_answers(sums: SliceSums, by_agreement: Array, scale: ErrorScale) -> Intervals:
    """Correct the figure that agreement gives by all the gold together, as if the log were one slice."""
    whole = replace(
        sums,
        expected=sums.expected.pooled(),
        gold_expected=sums.gold_expected.pooled(),
        gold_real=sums.gold_real.pooled(),
        # A task's answers may be in several slices, so this is a lower bound.
        gold_tasks=sums.gold_tasks.max(keepdims=True),
    )
    centre, below, above = moved_by_gold(whole, scale.link(by_agreement), np.array([_MODEL_SD**2]), scale)
    return Intervals(*map(scale.inverse_link, (centre, centre - below, centre + above)))
