"""A batch's error from gold, which need not be a random sample of it.

This is the regression estimator of survey sampling (Cochran, Sampling Techniques, 1977), with the ridge
penalty of Chambers (Journal of Official Statistics, 1996). With x as a task's expected error, m as the one
that the calibration's curve gives it, and y as its real one,

    y − m = a + b m + (a smooth function of x) + (an effect of the result's class) + (drift) + noise

The regression is fitted to the gold and read at the mean of the open tasks. a has a flat prior, and the other
terms have normal ones. So a little gold gives nearly its plain mean, and a lot gives the mean at each x and
in each class, weighted as the batch has them. Where there is no gold, the prior's variance widens the
interval. Only earlier runs' gold has the drift. easy_gold.py adds what easy gold may hide.
"""

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.decisions.estimate.calibration import Calibration
from hrrasa_spark.decisions.estimate.easy_gold import excess_of_unlike_tasks
from hrrasa_spark.decisions.estimate.gold_tasks import UNKNOWN_CLASS, GoldTasks
from hrrasa_spark.fields.error_scales import ErrorScale, Interval
from hrrasa_spark.pipeline.results.strata import Strata

_SLOPE_PRIOR_SD = 1.0
# These are those of the smooth function and of a class's effect, in standard deviations of one task's error.
# For a squared error, 0.7 of one is as much as the error itself.
_EFFECT_PRIOR_SD, _SQUARED_EFFECT_PRIOR_SD = 0.2, 0.7
# A day's error varies about what earlier days' gold shows with this standard deviation, as a share of it.
_DRIFT_RELATIVE_SD = 0.12
_MODEL_PSEUDO_COUNT = 1.5  # In the estimate, the model's own figure counts for this many gold tasks.
_FLOOR = 0.1  # The smooth function is flat where x is well under this share of its mean.
_MOST_EFFECTS = 40  # Past this many classes, the smallest share one effect. It bounds the bumps too.


def by_gold(gold: GoldTasks, strata: Strata, curve: Calibration, decay: float, chance: float) -> Interval:
    """Estimate the open tasks' mean error.

    An earlier gold task counts for `decay` of one of today's. `chance` is the mean distance between two
    answers to any tasks, which is the size of a gross error.
    """
    scale, fitted = curve.scale, curve(gold.expected)
    dispersion = scale.dispersion_about(gold.real, fitted)
    mean = float(strata.shares @ curve(strata.expected))
    worth = np.where(gold.is_earlier, decay, 1.0)
    noise = dispersion * working_variance(fitted, mean, scale) / worth

    of_gold, of_batch = _scaled_features(gold, strata, curve, dispersion)
    weights = _weights(of_gold, of_batch, noise)
    regressed = float(np.clip(mean + weights @ (gold.real - fitted), 0, scale.upper_bound))

    # The open tasks are a finite sample, so their real mean also varies about the regression's.
    tasks, imbalance = strata.tasks.sum(), of_batch - weights @ of_gold
    of_open_tasks = strata.shares @ scale.widest_variance(curve(strata.expected)) / tasks
    of_gold_tasks = weights**2 @ (scale.variances_about(fitted) / worth)
    variance = dispersion * (of_gold_tasks + of_open_tasks) + imbalance @ imbalance
    count = 1 / (dispersion * (weights**2 @ (1 / worth) + 1 / tasks))
    low, high = scale.score_interval(regressed, variance, count, chance / dispersion)

    likely_excess, most_excess = excess_of_unlike_tasks(gold, strata, curve, dispersion)
    shrunk = np.average([regressed, strata.mean], weights=[worth.sum(), _MODEL_PSEUDO_COUNT])
    value, high = np.minimum([shrunk + likely_excess, high + most_excess], scale.upper_bound)
    return Interval(value, min(low, value), max(high, value))


def working_variance(stated: Array, mean: float, scale: ErrorScale) -> Array:
    """Return the variance by which tasks are weighed. Half is the batch's, as sure results err too."""
    return (scale.widest_variance(stated) + scale.widest_variance(np.array(mean))) / 2


def _scaled_features(
    gold: GoldTasks, strata: Strata, curve: Calibration, dispersion: float
) -> tuple[Array, Array]:
    """Return the gold's features, as (gold, features), and their means over the open tasks.

    Each is multiplied by the prior standard deviation of its coefficient.
    """
    expected = np.append(gold.expected, strata.expected)
    shares = np.append(np.zeros(len(gold)), strata.shares)
    scale, stated = curve.scale, curve(expected)
    mean = float(shares @ stated)
    in_task_sds = _EFFECT_PRIOR_SD if scale.is_bounded else _SQUARED_EFFECT_PRIOR_SD
    effect_sd = in_task_sds * np.sqrt(dispersion * working_variance(stated, mean, scale))
    is_earlier = np.append(gold.is_earlier, np.zeros(len(strata.keys), bool))
    drift_sd = _DRIFT_RELATIVE_SD * max(mean, strata.mean)

    result_class = np.append(gold.result_class, strata.result_class)
    features = np.column_stack(
        [
            _SLOPE_PRIOR_SD * stated,
            effect_sd[:, None] * _bumps(scale.link(expected + _FLOOR * strata.mean)),
            (effect_sd * (result_class != UNKNOWN_CLASS))[:, None] * _indicators(result_class, shares),
            drift_sd * is_earlier,
        ]
    )
    return features[: len(gold)], shares @ features


def _bumps(linked: Array) -> Array:
    """Return a Gaussian bump for each unit of the link. Their weighted sum is a smooth curve."""
    linked = np.clip(linked, linked.max() - _MOST_EFFECTS, None)
    centres = np.arange(np.floor(linked.min()) - 1, linked.max() + 2)
    bumps = np.exp(-((linked[:, None] - centres) ** 2) / 2)
    return bumps / np.linalg.norm(bumps, axis=1, keepdims=True)


def _indicators(groups: Array, shares: Array) -> Array:
    """Return a column for each group, in which its members have True."""
    group = np.unique(groups, return_inverse=True)[1]
    largest_first = np.argsort(-np.bincount(group, shares).round(12), kind="stable")
    rank = np.minimum(np.argsort(largest_first), _MOST_EFFECTS - 1)
    return rank[group][:, None] == np.arange(rank.max() + 1)


def _weights(of_gold: Array, of_batch: Array, noise: Array) -> Array:
    """Return each gold task's weight in the regression's prediction for the batch. The weights sum to 1."""
    precision = 1 / noise
    plain = precision / precision.sum()
    centre = plain @ of_gold
    centred = of_gold - centre
    information = centred.T * precision @ centred + np.eye(len(centre))
    return plain + precision * (centred @ np.linalg.solve(information, of_batch - centre))
