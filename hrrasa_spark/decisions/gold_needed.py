"""About how many more gold tasks would settle whether a figure is within its limit.

This is a sample size by predictive power: the probability of a conclusive result, averaged over what the
figure may really be. It is worked out on a scale where a task's variance does not depend on the figure,
which is arcsin √x for a share and log x for a root mean square error.

On that scale, let d be the distance from the estimate to the limit, s the estimate's standard error, and r
the precision that one gold task adds. With m more gold tasks,

    the standard error falls to         t = 1 / √(1 / s² + m r)
    and the estimate moves by about     u = √(s² − t²)

The verdict is settled if the estimate then lies 1.96 t or more from the limit, on either side, so

    P(settled) = Φ((d − 1.96 t) / u) + Φ((−d − 1.96 t) / u)

The answer is the least m for which that reaches 75%, or 50% if the batch is too small for that. It is finite
even if d = 0, since the real figure is unlikely to be exactly on the limit.

With no gold yet, the model's interval says where the figure may be but counts for nothing as proof, so
t = 1 / √(m r) and u = √(s² + t²).
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from statistics import NormalDist

from hrrasa_spark.storage.manifest import Bounded

_POWERS = (0.75, 0.5)
_NORMAL = NormalDist()
_Z_95 = _NORMAL.inv_cdf(0.975)
# The precision that each gold task has added so far is shrunk toward the usual one by this pseudo-count.
_PRIOR_STRENGTH = 10
_TINY = 1e-9  # This keeps logarithms and precisions finite.


@dataclass(frozen=True)
class Gold:
    """The gold behind a figure.

    Attributes:
        tasks: The gold tasks of this batch.
        open_tasks: The other tasks, which could still be made gold.
        earlier_tasks: The gold tasks of earlier batches that the interval also rests on.
        is_share: Whether the figure is from 0 to 1. Otherwise it is a root mean square error.
        worth: What one more gold task tells, where 1 is an observation that is either right or wrong. For a
            class's recall it is the share of the new gold that will be of that class.
        least_tasks: The gold tasks of this batch that a pass needs, whatever the interval.
        expects_failure: Whether a figure that is unknown is likelier to be far past its limit than within it.
    """

    tasks: int
    open_tasks: int
    earlier_tasks: int = 0
    is_share: bool = True
    worth: float = 1.0
    least_tasks: int = 1
    expects_failure: bool = False

    def stabilised(self, figure: float) -> float:
        if self.is_share:
            return math.asin(math.sqrt(min(max(figure, 0), 1)))
        return math.log(max(figure, _TINY))

    @property
    def usual_precision(self) -> float:
        """A right-or-wrong task has the variance 1/4 on the scale of a share.

        On the scale of log RMSE a task has (kurtosis − 1) / 4, which is 1/2 for normal errors. The estimate
        allows for rare gross errors, which makes it about 3 in simulated logs.
        """
        return max(self.worth, _TINY) * (4 if self.is_share else 1 / 3)


def gold_needed(figure: Bounded, limit: float, is_upper: bool, gold: Gold) -> int | None:
    """Return the number of gold tasks to add. It is None if no task is left to be made gold.

    The figure is that of the tasks outside gold, and is less certain the fewer they are. So if half of them
    would probably not settle it, no sample would, and the answer is all of them.
    """
    if gold.open_tasks <= 0:
        return None
    distance, standard_error = _distance_and_standard_error(figure, limit, is_upper, gold)
    precision, task_precision = 0.0, gold.usual_precision
    if gold.tasks and figure["value"] is not None:
        precision = standard_error**-2
        # Earlier gold counts for less than today's by an unknown factor, so it shows no task's precision.
        if not gold.earlier_tasks:
            task_precision = (precision + _PRIOR_STRENGTH * task_precision) / (gold.tasks + _PRIOR_STRENGTH)

    def probability_of_settling(more: int) -> float:
        later_error = (precision + more * task_precision) ** -0.5
        variance_of_move = standard_error**2 + (-1 if precision else 1) * later_error**2
        move, margin = math.sqrt(max(variance_of_move, _TINY**2)), _Z_95 * later_error
        return _NORMAL.cdf((distance - margin) / move) + _NORMAL.cdf((-distance - margin) / move)

    sizes = range(1, gold.open_tasks // 2 + 1)
    for power in _POWERS:
        first_enough = bisect_left(sizes, power, key=probability_of_settling)
        if first_enough < len(sizes):
            enough = max(sizes[first_enough], gold.least_tasks - gold.tasks)
            return min(_rounded_up(enough), gold.open_tasks)
    return gold.open_tasks


def _distance_and_standard_error(
    figure: Bounded, limit: float, is_upper: bool, gold: Gold
) -> tuple[float, float]:
    """An interval may be skewed, so the standard error is read from the side that faces the limit."""
    value, low, high = figure["value"], figure["low"], figure["high"]
    if value is None or low is None or high is None:
        # With no estimate to go by, plan for a batch that is halfway from its limit to flawless.
        planned = limit / 2 if is_upper else (limit + 1) / 2
        if gold.expects_failure:
            planned = (limit + 1) / 2 if gold.is_share else 2 * limit
        return abs(gold.stabilised(planned) - gold.stabilised(limit)), 0.0
    centre, bound = gold.stabilised(value), gold.stabilised(high if value <= limit else low)
    return abs(centre - gold.stabilised(limit)), max(abs(bound - centre) / _Z_95, _TINY)


def _rounded_up(count: int) -> int:
    """Keep two significant digits, since the number is rough."""
    step = 10 ** max(len(str(count)) - 2, 0)
    return int(math.ceil(count / step) * step)
