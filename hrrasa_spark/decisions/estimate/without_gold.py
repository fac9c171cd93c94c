"""A batch's error where there is no gold: the mean x̄ of the model's expected errors, and how far to trust it.

With g as the scale's link, the real error is taken to be normal about g(x̄). Upward its standard deviation is

    0.35 / ∛α

or twice that for a squared error. α is the low end of the workers' agreement. The less they agree, the more
rests on the model, and the more room there is for errors that they share. At α = 0.5 an error of 10% may be
as high as 21%. The top never passes the error of answering blindly.

Workers who never differ may be flawless. If α may be 0, the answers are not shown to depend on the tasks.
Where one answer makes up most of the log, it may yet be right everywhere. Where none does, the estimate moves
toward the error of guessing, by the posterior probability that α is 0.
"""

from dataclasses import dataclass

import numpy as np

from hrrasa_spark.fields.error_scales import Z_95, ErrorScale, Interval

# These are set so that the intervals hold on the simulated grid and the public sets of docs/quality.md.
_UPWARD_SD, _DOWNWARD_SD = 0.35, 0.65
_GUESSING_PRIOR_ODDS = 0.05  # The other crowds have an α that is spread evenly from 0 to 1.
_EVEN_CHANCE = 0.49  # Two answers to any tasks differ about this often or more if no answer has a majority.


@dataclass(frozen=True)
class Crowd:
    """How the workers agree.

    Attributes:
        alpha: Krippendorff's α.
        chance: The mean distance between two answers to any tasks.
        overlap: The mean number of answers to a task.
    """

    alpha: Interval
    chance: float
    overlap: float


def by_model(expected: float, crowd: Crowd, scale: ErrorScale, assumes_shared_errors: bool) -> Interval:
    """Estimate the mean error from the mean `expected` one, with no allowance for sampling error."""
    linked = scale.link(np.array(expected))

    def shifted(standard_deviation: float) -> float:
        return float(scale.inverse_link(linked + Z_95 * standard_deviation))

    value, low = expected, shifted(-_DOWNWARD_SD)
    upward = _UPWARD_SD if scale.is_bounded else 2 * _UPWARD_SD
    blind = max(scale.blind_error(crowd.chance), shifted(upward))
    high = min(shifted(upward / np.cbrt(crowd.alpha.low)), blind) if crowd.alpha.low > 0 else blind
    # Ratings that do not depend on the tasks may be of tasks that are all alike.
    may_be_uniform = not scale.is_bounded or crowd.chance < _EVEN_CHANCE
    if crowd.alpha.value >= 1 or (crowd.alpha.low <= 0 and may_be_uniform):
        low = 0.0
    elif crowd.alpha.low <= 0:
        value += _probability_of_guessing(crowd.alpha) * max(crowd.chance - expected, 0)
    if assumes_shared_errors:
        low = min(low, _all_wrong(crowd))
    return Interval(value, min(low, value), max(high, value))


def _probability_of_guessing(alpha: Interval) -> float:
    standard_error = max((alpha.high - alpha.low) / (2 * Z_95), 1e-9)
    z = max(alpha.value, 0) / standard_error
    density_at_zero = np.exp(-(z**2) / 2) / (standard_error * np.sqrt(2 * np.pi))
    odds = _GUESSING_PRIOR_ODDS * density_at_zero
    return float(odds / (1 + odds))


def _all_wrong(crowd: Crowd) -> float:
    """Return how often all of a task's workers would be wrong, were their errors independent.

    That is the least error that any result can have. Two answers with the error e differ by 1 − (1 − e)².
    """
    disagreement = min((1 - crowd.alpha.high) * crowd.chance, 1)
    return float((1 - np.sqrt(1 - disagreement)) ** crowd.overlap)
