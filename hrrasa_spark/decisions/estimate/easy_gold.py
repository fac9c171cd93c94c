"""What gold that is easier than its batch may hide. x is the error that the model expects of a task.

Gold that is easier than the batch may be so in ways that x does not show. Let W and G be the shares of the
open tasks and of the gold whose x is under the batch's mean. Then the share 1 − W / G of the batch is unlike
the gold, but no more than the share, less 5%, by which its mean x falls short. For the top of the interval,
those tasks are taken to be worse than the batch's harder tasks by 2 (1 − R²) standard deviations of one task,
where R² is the share of the errors' variance that x explains. In the estimate they count with the model's
error, if that is above the gold's. Chance alone can make their share positive, so there it is multiplied by
z² / (z² + 1), where z is its ratio to its standard error.
"""

import numpy as np

from hrrasa_spark.decisions.estimate.calibration import Calibration
from hrrasa_spark.decisions.estimate.gold_tasks import GoldTasks
from hrrasa_spark.pipeline.results.strata import Strata

# With this many standard deviations, the intervals hold where a fifth of the tasks are hard and none is gold.
_UNLIKE_SDS = 2
# Gold is decided with half of itself held out, which can move its expected errors by about this share.
_HELD_OUT_SHIFT = 0.05
_Z_OF_EASIER = 2.33  # Random gold is past this one time in 100 at the most.


def is_easier(gold: GoldTasks, strata: Strata) -> bool:
    """Tell whether gold is shown to be easier than the open tasks."""
    return _unlike_share(gold, strata)[1] > _Z_OF_EASIER


def excess_of_unlike_tasks(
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


def _unexplained_share(strata: Strata, curve: Calibration, dispersion: float) -> float:
    """Return 1 − R², the share of the variance of the tasks' errors that their stated errors do not show."""
    stated = curve(strata.expected)
    within = dispersion * strata.shares @ curve.scale.widest_variance(stated)
    between = strata.shares @ (stated - strata.shares @ stated) ** 2
    return float(within / (within + between))
