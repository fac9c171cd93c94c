"""A batch's error, from the errors that the model expects and the real errors on gold.

This is the regression estimator of survey sampling (Cochran, Sampling Techniques, 1977). With x as a task's
expected error and y as its real one, the gold tasks give a line, which is read at the open tasks' mean:

    error = mean y on gold + slope × (mean x on open tasks − mean x on gold)

It is more precise than gold's own mean, and allows for gold that is easier than the rest or has more answers.
The slope has a prior of 1, and the error is shrunk a little toward the model's own figure. With no gold, the
estimate is the model's figure.

Errors here are in the terms of the field's metric, so for ratings they are squared. The constants were chosen
by trial on the sets in docs/quality.md.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.error_scales import ErrorScale
from hrrasa_spark.pipeline.results.measures import ErrorSums
from hrrasa_spark.storage.manifest import GoldErrorLists

_KEPT_GOLD_TASKS = 1_000  # A manifest keeps this many for later runs.
_MODEL_RELATIVE_SD = 0.3  # This is the standard deviation of the model's own figure, as a share of it.
_SLOPE_PRIOR_SD = 0.5
# A day's error varies about what earlier days' gold shows with this standard deviation, as a share of it.
_DRIFT_RELATIVE_SD = 0.12
_MODEL_PSEUDO_COUNT = 1.5  # The model's own figure counts for this many gold tasks.
_CONTRADICTING_STANDARD_ERRORS = 2.5
# The added task with the widest variance counts in full up to this many gold tasks, and fades beyond that.
_FEW_GOLD_TASKS = 5
_MUCH_HARDER = 1.5  # Open tasks with this many times the expected error of the gold are unlike it.
_LEAST_GOLD_TO_COMPARE = 20  # Fewer gold tasks may all be easy by chance.
# Gold may move the model's figure toward either end of the scale until this share of the way is left.
_SHARE_LEFT = 0.1
# Calibration keeps this much of the differences between tasks, unless that would take an error below zero.
_LEAST_CALIBRATION_SLOPE = 0.25


@dataclass(frozen=True)
class GoldTasks:
    """Gold tasks' hashes, with their expected and their real errors. The latest come first."""

    keys: Array
    expected: Array
    real: Array

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, np.uint64), np.zeros(0), np.zeros(0))

    @classmethod
    def from_json(cls, stored: GoldErrorLists) -> Self:
        keys = np.array([int(key, 16) for key in stored["keys"]], np.uint64)
        return cls(keys, np.array(stored["expected"], float), np.array(stored["real"], float))

    def as_json(self) -> GoldErrorLists:
        kept = self.take(slice(_KEPT_GOLD_TASKS))
        return {
            "keys": [f"{key:x}" for key in kept.keys.tolist()],
            "expected": [float(f"{error:.5g}") for error in kept.expected.tolist()],
            "real": [float(f"{error:.5g}") for error in kept.real.tolist()],
        }

    def take(self, kept: Array | slice) -> Self:
        return type(self)(self.keys[kept], self.expected[kept], self.real[kept])

    def followed_by(self, other: Self) -> Self:
        return type(self)(
            np.append(self.keys, other.keys),
            np.append(self.expected, other.expected),
            np.append(self.real, other.real),
        )

    @property
    def residuals(self) -> Array:
        return self.real - self.expected

    def __len__(self) -> int:
        return len(self.keys)


@dataclass(frozen=True)
class Calibration:
    """A line from the error that the model expects of a task to the one that is stated."""

    intercept: float = 0.0
    slope: float = 1.0


class Interval(NamedTuple):
    value: float
    low: float
    high: float


class Estimate(NamedTuple):
    """A batch's error.

    Attributes:
        interval: None if no task has a result.
        gold: All the gold that it rests on.
        earlier_gold_tasks: How many of those tasks come from earlier runs.
    """

    interval: Interval | None
    calibration: Calibration
    gold: GoldTasks
    earlier_gold_tasks: int


class _Line(NamedTuple):
    """The regression, read at the open tasks' mean.

    Attributes:
        variance: That of `error`.
        task_variance: That of one task's real error about the line.
    """

    error: float
    slope: float
    variance: float
    task_variance: float


def estimate(sums: ErrorSums, earlier: GoldTasks, decay: float, scale: ErrorScale) -> Estimate:
    """`earlier` is the history's gold, which counts for the share `decay` of what it is otherwise worth."""
    today = GoldTasks(sums.gold.keys, sums.gold.expected, sums.gold.real)
    earlier = earlier.take(~np.isin(earlier.keys, today.keys) & (decay > 0))
    if _contradicts(today, earlier):
        earlier = GoldTasks.none()
    gold = today.followed_by(earlier)
    if sums.open_tasks:
        tasks, model_error = sums.open_tasks, sums.expected_errors / sums.open_tasks
    elif len(today):  # A batch of nothing but gold is judged as if its answers were not known.
        tasks, model_error = len(today), today.expected.mean()
    else:
        return Estimate(None, Calibration(), gold, 0)

    if len(gold):
        weights = np.append(np.ones(len(today)), np.full(len(earlier), decay * _weight_of_earlier(earlier)))
        line = _regression(gold, weights, model_error, scale)
    else:
        line = _models_own_line(model_error, scale)
    # The open tasks are a finite sample, so their real mean also varies about the line.
    variance = line.variance + (line.task_variance / tasks if sums.open_tasks else 0)
    interval = _interval(line.error, variance, tasks, gold, scale)
    if _is_easier(gold, model_error):
        own = _models_own_line(model_error, scale)
        by_model = _interval(own.error, own.variance, tasks, GoldTasks.none(), scale)
        interval = interval._replace(high=max(interval.high, by_model.high))
    if scale.is_bounded:
        unanswered = sums.unanswered_tasks / (sums.unanswered_tasks + tasks)
        interval = Interval(
            *(unanswered * scale.error_of_no_answer + (1 - unanswered) * bound for bound in interval)
        )
    return Estimate(interval, _calibration(line, model_error), gold, len(earlier))


def _is_easier(gold: GoldTasks, model_error: float) -> bool:
    """Whether the open tasks are so much harder than the gold that its line says little about them."""
    return len(gold) >= _LEAST_GOLD_TO_COMPARE and model_error > _MUCH_HARDER * gold.expected.mean()


def _models_own_line(model_error: float, scale: ErrorScale) -> _Line:
    standard_deviation = _MODEL_RELATIVE_SD * min(model_error, scale.upper_bound - model_error)
    return _Line(model_error, 1.0, standard_deviation**2, float(scale.widest_variance(np.array(model_error))))


def _regression(gold: GoldTasks, weights: Array, model_error: float, scale: ErrorScale) -> _Line:
    count = weights.sum()
    mean_x, mean_y = np.average(gold.expected, weights=weights), np.average(gold.real, weights=weights)
    dx, dy = gold.expected - mean_x, gold.real - mean_y
    # A few gold tasks may happen to have no errors, so one task with the widest variance is added to them.
    widest = float(scale.widest_variance(np.array(min(max(mean_y, model_error), scale.upper_bound / 2))))
    slope, slope_precision = _posterior_slope(dx, dy, weights, widest)
    squared_residuals = weights @ (dy - slope * dx) ** 2 + widest * min(1, _FEW_GOLD_TASKS / count)
    task_variance = squared_residuals / max(count - 1, min(count, 1))

    error = _shrunk_toward_model(mean_y + slope * (model_error - mean_x), count, model_error, scale)
    variance = task_variance / count + (model_error - mean_x) ** 2 / slope_precision
    return _Line(error, slope, float(variance), float(task_variance))


def _posterior_slope(dx: Array, dy: Array, weights: Array, added_variance: float) -> tuple[float, float]:
    """Return the mean and the precision of the slope, under a normal prior whose mean is 1."""
    noise = max((weights @ (dy - dx) ** 2 + added_variance) / (weights.sum() + 1), 1e-300)
    precision = weights @ dx**2 / noise + _SLOPE_PRIOR_SD**-2
    return float((weights @ (dx * dy) / noise + _SLOPE_PRIOR_SD**-2) / precision), float(precision)


def _shrunk_toward_model(by_gold: float, gold_tasks: float, model_error: float, scale: ErrorScale) -> float:
    error = (gold_tasks * by_gold + _MODEL_PSEUDO_COUNT * model_error) / (gold_tasks + _MODEL_PSEUDO_COUNT)
    greatest = np.inf
    if scale.is_bounded:
        greatest = scale.upper_bound - _SHARE_LEFT * (scale.upper_bound - model_error)
    return float(np.clip(error, _SHARE_LEFT * model_error, greatest))


def _interval(error: float, variance: float, tasks: int, gold: GoldTasks, scale: ErrorScale) -> Interval:
    """Find the sample size at which the widest variance gives `variance`, and use the scale's interval."""
    # The widest variance depends on the rate of errors. `variance` was measured at gold's rate, which may be
    # well above the open tasks', and a rate under one standard error cannot be told from that much.
    rate = error
    if scale.is_bounded:
        gold_rate = gold.real.mean() if len(gold) else 0
        rate = max(error, min(max(variance**0.5, gold_rate), scale.upper_bound / 2))
    effective_count = scale.widest_variance(np.array(rate)) / variance if variance else np.array(tasks)
    low, high = scale.interval(np.array(error), effective_count)
    if scale.is_bounded and not len(gold):
        # However sure the model is, one more task could be wrong.
        high = np.clip(error + 1 / (tasks + 1), high, scale.upper_bound)
    return Interval(float(error), float(low), float(high))


def _calibration(line: _Line, model_error: float) -> Calibration:
    """Make the stated errors average to the estimate, with a slope that takes none of them below zero."""
    slope = min(max(line.slope, _LEAST_CALIBRATION_SLOPE), line.error / model_error) if model_error else 1.0
    return Calibration(line.error - slope * model_error, slope)


def _weight_of_earlier(earlier: GoldTasks) -> float:
    """Return the weight of one earlier task, where one of today's has 1.

    It is 1 / (1 + n drift² / variance). So however many earlier tasks there are, together they are worth at
    most variance / drift² of today's, since today may be unlike them all.
    """
    if not len(earlier):
        return 0.0
    variance = np.var(earlier.residuals) + 1e-12
    drift = _DRIFT_RELATIVE_SD * max(earlier.real.mean(), earlier.expected.mean())
    return float(1 / (1 + len(earlier) * drift**2 / variance))


def _contradicts(today: GoldTasks, earlier: GoldTasks) -> bool:
    """Test whether the model misses today's gold by more, or by less, than it missed the earlier gold."""
    if not len(today) or not len(earlier):
        return False
    now, before = today.residuals, earlier.residuals
    pooled_variance = np.var(np.append(now - now.mean(), before - before.mean()))
    standard_error = np.sqrt(pooled_variance / len(now) + pooled_variance / len(before))
    return bool(abs(now.mean() - before.mean()) > _CONTRADICTING_STANDARD_ERRORS * standard_error)
