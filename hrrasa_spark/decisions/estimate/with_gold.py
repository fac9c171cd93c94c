"""A batch's error from gold, which need not be a random sample of it.

This is the regression estimator of survey sampling (Cochran, Sampling Techniques, 1977), with the ridge
penalty of Chambers (Journal of Official Statistics, 1996). With x as a task's expected error, m as the one
that the calibration's curve gives it, and y as its real one,

    y − m = a + b m + (a smooth function of x) + (an effect of the result's class) + (drift) + noise

The regression is fitted to the gold and read at the mean of the open tasks. a has a flat prior, and the other
terms have normal ones. So a little gold gives nearly its plain mean, and a lot gives the mean at each x and
in each class, weighted as the batch has them. Where there is no gold, the prior's variance widens the
interval. Only earlier runs' gold has the drift.

Gold that is easier than the batch may be so in ways that x does not show. Let W and G be the shares of the
open tasks and of the gold whose x is under the batch's mean. Then the share 1 − W / G of the batch is unlike
the gold, but no more than the share, less 5%, by which its mean x falls short. For the top of the interval,
those tasks are taken to be worse than the batch's harder tasks by 2 (1 − R²) standard deviations of one task,
where R² is the share of the errors' variance that x explains. In the estimate they count with the model's
error, if that is above the gold's. Chance alone can make their share positive, so there it is multiplied by
z² / (z² + 1), where z is its ratio to its standard error.
"""

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.decisions.estimate.calibration import Calibration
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
# With this many standard deviations, the intervals hold where a fifth of the tasks are hard and none is gold.
_UNLIKE_SDS = 2
# Gold is decided with half of itself held out, which can move its expected errors by about this share.
_HELD_OUT_SHIFT = 0.05
_FLOOR = 0.1  # The smooth function is flat where x is well under this share of its mean.
_Z_OF_EASIER = 2.33  # Random gold is past this one time in 100 at the most.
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

    likely_excess, most_excess = _excess_of_unlike_tasks(gold, strata, curve, dispersion)
    shrunk = np.average([regressed, strata.mean], weights=[worth.sum(), _MODEL_PSEUDO_COUNT])
    value, high = np.minimum([shrunk + likely_excess, high + most_excess], scale.upper_bound)
    return Interval(value, min(low, value), max(high, value))


def is_easier(gold: GoldTasks, strata: Strata) -> bool:
    """Tell whether gold is shown to be easier than the open tasks."""
    return _unlike_share(gold, strata)[1] > _Z_OF_EASIER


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


def _unlike_share(gold: GoldTasks, strata: Strata) -> tuple[float, float]:
    """Return the share of the batch that is unlike the gold, and its ratio z to its standard error."""
    easy_in_batch = strata.shares @ (strata.expected <= strata.mean)
    easy_in_gold = (gold.expected <= strata.mean).mean()
    shortfall = 1 - gold.expected.mean() / max(strata.mean, 1e-300) - _HELD_OUT_SHIFT
    if not 0 < easy_in_batch < easy_in_gold or shortfall <= 0 or strata.expected.max() <= strata.mean:
        return 0.0, 0.0
    # Where all tasks have nearly one x, the least shift would otherwise make all the gold easy.
    share = float(min(1 - easy_in_batch / easy_in_gold, shortfall))
    return share, share / np.sqrt((1 - easy_in_batch) / easy_in_batch / len(gold))


def _excess_of_unlike_tasks(
    gold: GoldTasks, strata: Strata, curve: Calibration, dispersion: float
) -> tuple[float, float]:
    """Return what the tasks that are unlike the gold add to the estimate, and to the top of its interval."""
    share, z = _unlike_share(gold, strata)
    if not share:
        return 0.0, 0.0
    hard = strata.where(strata.expected > strata.mean)
    by_gold = float(hard.shares @ curve(hard.expected))
    by_either = max(by_gold, hard.mean)
    spread = np.sqrt(min(dispersion, 1) * curve.scale.widest_variance(np.array(by_either)))
    hidden = _UNLIKE_SDS * spread * _unexplained_share(strata, curve, dispersion)
    worst = min(by_either + hidden, curve.scale.upper_bound)
    return share * z**2 / (z**2 + 1) * (by_either - by_gold), share * (worst - by_gold)


def _unexplained_share(strata: Strata, curve: Calibration, dispersion: float) -> float:
    """Return 1 − R², the share of the variance of the tasks' errors that their stated errors do not show."""
    stated = curve(strata.expected)
    within = dispersion * strata.shares @ curve.scale.widest_variance(stated)
    between = strata.shares @ (stated - strata.shares @ stated) ** 2
    return float(within / (within + between))
