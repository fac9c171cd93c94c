"""A batch's error from gold, which need not be a random sample of it.

This is the regression estimator of survey sampling (Cochran, Sampling Techniques, 1977), with the ridge
penalty of Chambers (Journal of Official Statistics, 1996). With x as a task's expected error and y as its
real one,

    y − x = a + b x + (an effect of x's band) + (an effect of the result's class) + (drift) + noise

The regression is fitted to the gold and read at the mean of the open tasks. a has a flat prior, and the other
terms have normal ones. So a little gold gives nearly its plain mean, and a lot gives the mean within each
band and class, weighted as the batch has them. A band or a class with no gold adds its prior's variance. Only
earlier runs' gold has the drift.

Gold that is easier than the batch may be so in ways that x does not show. Let W and G be the shares of the
open tasks and of the gold whose x is under the batch's mean. Then the share 1 − W / G of the batch is unlike
the gold, though no more than the share by which the gold's mean x falls short. For the top of the interval,
those tasks are taken to be worse than the batch's harder tasks by 2 (1 − R²) standard deviations of one task,
where R² is the share of the errors' variance that x explains. In the estimate they count with the model's
error, if that is above the gold's. Chance alone can make their share positive, so there it is multiplied by
z² / (z² + 1), where z is its ratio to its standard error.
"""

from typing import NamedTuple

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.decisions.estimate.calibration import Calibration
from hrrasa_spark.decisions.estimate.gold_tasks import UNKNOWN_CLASS, GoldTasks
from hrrasa_spark.fields.error_scales import Z_95, ErrorScale, Interval
from hrrasa_spark.pipeline.results.strata import Strata

_SLOPE_PRIOR_SD = 0.5
_EFFECT_PRIOR_SD = 0.2  # That of a band's or a class's effect, in standard deviations of one task's error.
# A day's error varies about what earlier days' gold shows with this standard deviation, as a share of it.
_DRIFT_RELATIVE_SD = 0.12
_MODEL_PSEUDO_COUNT = 1.5  # In the estimate, the model's own figure counts for this many gold tasks.
# With this many standard deviations, the intervals hold where a fifth of the tasks are hard and none is gold.
_UNLIKE_SDS = 2
_MOST_EFFECTS = 40  # Past this many bands or classes, the smallest share one effect.


class GoldEstimate(NamedTuple):
    """The estimate, and whether the gold is shown to be easier than the batch."""

    interval: Interval
    is_easier: bool


def by_gold(gold: GoldTasks, strata: Strata, curve: Calibration, decay: float) -> GoldEstimate:
    """Estimate the open tasks' mean error. An earlier gold task counts for `decay` of one of today's."""
    scale, fitted = curve.scale, curve(gold.expected)
    dispersion = scale.dispersion_about(gold.real, fitted)
    mean = float(strata.shares @ curve(strata.expected))
    worth = np.where(gold.is_earlier, decay, 1.0)
    noise = dispersion * working_variance(fitted, mean, scale) / worth

    of_gold, of_batch = _scaled_features(gold, strata, curve, dispersion)
    weights = _weights(of_gold, of_batch, noise)
    regressed = float(np.clip(strata.mean + weights @ (gold.real - gold.expected), 0, scale.upper_bound))

    # The open tasks are a finite sample, so their real mean also varies about the regression's.
    tasks, imbalance = strata.tasks.sum(), of_batch - weights @ of_gold
    of_open_tasks = strata.shares @ scale.widest_variance(curve(strata.expected)) / tasks
    of_gold_tasks = weights**2 @ (scale.widest_variance(fitted) / worth)
    variance = dispersion * (of_gold_tasks + of_open_tasks) + imbalance @ imbalance
    count = 1 / (dispersion * (weights**2 @ (1 / worth) + 1 / tasks))
    low, high = scale.score_interval(regressed, variance, count)

    unlike = _Unlike.of(gold, strata, curve, dispersion)
    shrunk = np.average([regressed, strata.mean], weights=[worth.sum(), _MODEL_PSEUDO_COUNT])
    value, high = np.minimum([shrunk + unlike.likely_excess, high + unlike.most_excess], scale.upper_bound)
    return GoldEstimate(Interval(value, min(low, value), max(high, value)), unlike.z > Z_95)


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
    effect_sd = _EFFECT_PRIOR_SD * np.sqrt(dispersion * working_variance(stated, mean, scale))
    is_earlier = np.append(gold.is_earlier, np.zeros(len(strata.keys), bool))
    drift_sd = _DRIFT_RELATIVE_SD * max(mean, strata.mean)

    result_class = np.append(gold.result_class, strata.result_class)
    features = np.column_stack(
        [
            _SLOPE_PRIOR_SD * expected,
            effect_sd[:, None] * _indicators(np.floor(scale.link(expected)), shares),
            (effect_sd * (result_class != UNKNOWN_CLASS))[:, None] * _indicators(result_class, shares),
            drift_sd * is_earlier,
        ]
    )
    return features[: len(gold)], shares @ features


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


class _Unlike(NamedTuple):
    """What the tasks that are unlike the gold may add to the batch's error, and the evidence for them."""

    likely_excess: float = 0.0
    most_excess: float = 0.0
    z: float = 0.0

    @classmethod
    def of(cls, gold: GoldTasks, strata: Strata, curve: Calibration, dispersion: float) -> "_Unlike":
        hard = strata.where(strata.expected > strata.mean)
        easy_in_batch = 1 - hard.tasks.sum() / strata.tasks.sum()
        easy_in_gold = (gold.expected <= strata.mean).mean()
        if not 0 < easy_in_batch < easy_in_gold or gold.expected.mean() >= strata.mean:
            return cls()
        # Where all tasks have nearly one x, the least shift would otherwise make all the gold easy.
        share = min(1 - easy_in_batch / easy_in_gold, 1 - gold.expected.mean() / strata.mean)
        z = share / np.sqrt((1 - easy_in_batch) / easy_in_batch / len(gold))
        beyond_chance = share * z**2 / (z**2 + 1)

        by_gold = float(hard.shares @ curve(hard.expected))
        by_either = max(by_gold, hard.mean)
        spread = np.sqrt(dispersion * curve.scale.widest_variance(np.array(by_either)))
        hidden = _UNLIKE_SDS * spread * _unexplained_share(strata, curve, dispersion)
        worst = min(by_either + hidden, curve.scale.upper_bound)
        return cls(beyond_chance * (by_either - by_gold), share * (worst - by_gold), z)


def _unexplained_share(strata: Strata, curve: Calibration, dispersion: float) -> float:
    """Return 1 − R², the share of the variance of the tasks' errors that their stated errors do not show."""
    stated = curve(strata.expected)
    within = dispersion * strata.shares @ curve.scale.widest_variance(stated)
    between = strata.shares @ (stated - strata.shares @ stated) ** 2
    return float(within / (within + between))
