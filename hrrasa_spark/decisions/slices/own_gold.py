"""What only a slice's own gold may say. The others' gold cannot see an error that is this one's alone."""

from dataclasses import replace

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.decisions.estimate.batch import Estimator
from hrrasa_spark.decisions.estimate.gold_tasks import GoldTasks
from hrrasa_spark.decisions.slices.errors import Intervals
from hrrasa_spark.decisions.slices.gold import dispersion_of_gold
from hrrasa_spark.fields.error_scales import ErrorScale
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.results.measures import GoldErrors, Measures
from hrrasa_spark.pipeline.results.slices import SliceSums
from hrrasa_spark.storage.manifest import Alpha


def batch_without_gold(field: Field, measures: Measures, alpha: Alpha) -> Intervals:
    """Estimate the error of the batch's open tasks as if there were no gold, today's or earlier."""
    estimator = Estimator(field.metric.scale, field.model.assumes_shared_errors, GoldTasks.none(), 0.0)
    no_gold = GoldErrors(np.zeros(0, np.uint64), np.zeros(0), np.zeros(0), np.zeros(0, np.int64))
    interval = estimator(replace(measures, errors=replace(measures.errors, gold=no_gold)), alpha).interval
    return Intervals(*np.array(interval or (np.nan,) * 3))


def by_own_gold(sums: SliceSums, scale: ErrorScale) -> Intervals:
    """Return the mean error of each slice's gold, with its interval. It is NaN for a slice that has none."""
    mean = sums.gold_real.mean
    return Intervals(mean, *scale.interval(mean, sums.gold_tasks / dispersion_of_gold(sums, scale)))


def no_narrower_than_own(errors: Intervals, without_gold: Intervals, own_gold: Intervals) -> Intervals:
    """Let each end reach as far as it would with no gold, unless the slice's own gold rules that out."""

    def widened(end: Array, unaided: Array, by_gold: Array, side: int) -> Array:
        reach = np.where(np.isnan(unaided), np.nan, np.fmin(side * unaided, side * by_gold))
        return np.where(reach > side * end, side * reach, end)

    low = widened(errors.low, without_gold.low, own_gold.low, -1)
    return Intervals(errors.value, low, widened(errors.high, without_gold.high, own_gold.high, 1))
