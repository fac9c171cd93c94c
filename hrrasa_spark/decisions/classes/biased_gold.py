"""The figures of classes whose gold is unlike the batch.

The log does not tell how such gold was chosen, and each way has its own estimate that is right:

    by its results          the post-stratified one
    by its true classes     the one from the gold's plain rates
    in any other way        the one without gold, where workers err independently

So a figure is the median of the three, and its interval holds all of theirs.

The plain rates are the recall r, and the share f of the other tasks that were delivered as the class.
With q for the share of the batch that was delivered so, the class's true share is π = (q − f) / (r − f)
(Rogan and Gladen, 1978), and its precision is 1 − (1 − π) f / q.
"""

from dataclasses import replace

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.decisions.classes.gold_cases import GoldCases
from hrrasa_spark.decisions.classes.intervals import Intervals
from hrrasa_spark.decisions.classes.scores import ClassScores


def allowing_for_bias(
    by_gold: ClassScores, by_model: ClassScores, gold: GoldCases, is_biased: Array
) -> ClassScores:
    """Replace the figures of the classes that `is_biased` marks. If that is all, replace the errors too."""
    recall = _plain_rate(gold.found, gold.cases)
    false_positive_rate = _plain_rate(gold.delivered - gold.found, gold.tasks - gold.cases)
    precision = _precision(recall, false_positive_rate, gold.share_of_results)
    # The model knows nothing of a class whose results all became gold.
    own_recall = by_model.recall.where(~np.isnan(by_model.precision.value), np.nan)

    def united(stratified: Intervals, own: Intervals, plain: Intervals) -> Intervals:
        own_value = np.where(np.isnan(own.value), stratified.value, own.value)
        plain_value = np.where(np.isnan(plain.value), own_value, plain.value)
        median = np.median([stratified.value, own_value, plain_value], axis=0)
        widened = stratified._replace(value=median).holding(own).holding(plain)
        return Intervals(*np.where(is_biased & (gold.share_of_results > 0), widened, stratified))

    return replace(
        by_model if is_biased.all() else by_gold,
        precision=united(by_gold.precision, by_model.precision, precision),
        recall=united(by_gold.recall, own_recall, recall),
        recall_with_gold=united(by_gold.recall_with_gold, own_recall, recall),
    )


def _plain_rate(count: Array, tasks: Array) -> Intervals:
    """With no tasks, the rate has no value and may be anything."""
    value, low, high = Intervals.wilson(count, tasks)
    return Intervals(value, np.fmax(low, 0), np.fmin(high, 1))


def _precision(recall: Intervals, false_positive_rate: Intervals, delivered: Array) -> Intervals:
    """The higher either rate is, the rarer the class must be, and the lower its precision."""

    def at(r: Array, f: Array) -> Array:
        share = np.where(f >= delivered, 0, np.minimum(ratio(delivered - f, np.maximum(r - f, 0), 1.0), 1))
        return 1 - np.minimum(ratio((1 - share) * f, delivered), 1)

    value = at(recall.value, false_positive_rate.value)
    return Intervals(
        np.where(np.isnan(recall.value), np.nan, value),
        at(recall.high, false_positive_rate.high),
        at(recall.low, false_positive_rate.low),
    )
