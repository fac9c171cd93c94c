"""A batch's error, from the model's expected errors and the real errors on gold.

Gold's real errors are regressed on their expected ones, and the line is read at the open tasks' mean. That is
surer than gold's own mean, and right even where the gold tasks are easier or have more answers than the rest.
Errors here are as `Field.errors` has them, so squared for ratings.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.intervals import score_interval, widest_variance
from hrrasa_spark.core.tally import Tally

_KEPT = 1_000  # gold tasks that a manifest keeps for later days
_MODEL_DOUBT = 0.3  # the standard deviation of the model's own estimate, as a share of it
_SLOPE_DOUBT = 0.5  # that of the slope about 1, before any gold
_DRIFT = 0.12  # that of a day's error about what earlier days' gold shows, as a share of it
_IMAGINED = 1.5  # gold tasks, on which the model is right on average and errs as widely as can be
_CONTRADICTED = 2.5  # standard errors


class Gold(NamedTuple):
    """By task, the latest first."""

    keys: Array
    expected: Array
    real: Array

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> "Gold":
        keys, *errors = (stored[name] if stored else () for name in cls._fields)
        return cls(
            np.array([int(key, 16) for key in keys], np.uint64), *(np.array(each, float) for each in errors)
        )

    def as_json(self) -> dict[str, Any]:
        keys, *errors = (each[:_KEPT].tolist() for each in self)
        rounded = ([float(f"{value:.5g}") for value in each] for each in errors)
        return dict(zip(self._fields, ([f"{key:x}" for key in keys], *rounded), strict=True))

    def take(self, at: Array | slice) -> "Gold":
        return Gold(*(each[at] for each in self))


@dataclass(frozen=True)
class Calibration:
    """From the model's expected error to the stated one."""

    shift: float = 0.0
    factor: float = 1.0

    def __call__(self, expected: Array, most: float) -> Array:
        return np.clip(self.shift + self.factor * expected, 0, most)


class Estimate(NamedTuple):
    interval: tuple[float, float, float] | None  # the value, then its bounds
    calibration: Calibration
    gold: Gold  # all that it rests on
    earlier: int  # how much of that is from earlier days


def estimate(sums: Tally, earlier: Gold, decay: float, most: float) -> Estimate:
    """`sums` are those of `measures`."""
    today = Gold(sums.keys, sums["expected"], sums["real"])
    earlier = earlier.take(~np.isin(earlier.keys, today.keys) & (decay > 0))
    if _contradicts(today, earlier):
        earlier = earlier.take(slice(0))
    gold = Gold(*map(np.append, today, earlier))
    tasks = sums.totals["tasks"] or len(today.keys)  # a batch of nothing but gold is judged as if unknown
    if not tasks:
        return Estimate(None, Calibration(), gold, 0)
    model = sums.totals["expected"] / tasks if sums.totals["tasks"] else today.expected.mean()

    if len(gold.keys):
        weights = np.append(np.ones(len(today.keys)), np.full(len(earlier.keys), decay * _worth(earlier)))
        value, slope, variance, spread = _regressed(gold, weights, model, most)
    else:
        value, slope, variance = model, 1.0, (_MODEL_DOUBT * min(model, most - model)) ** 2
        spread = float(widest_variance(np.array(model), most))
    variance += spread / tasks * bool(sums.totals["tasks"])  # the open tasks' own luck
    # The variance was measured at gold's level of error, which may be well above the open tasks'.
    level = max(value, min(max(variance**0.5, gold.real.mean() if len(gold.keys) else 0), most / 2))
    widest = widest_variance(np.array(level if most == 1 else value), most)
    low, high = score_interval(np.array(value), widest / variance if variance else np.array(tasks), most)

    if most == 1 and not len(gold.keys):  # however sure the model is, one more task could be wrong
        high = np.clip(value + 1 / (tasks + 1), high, 1)

    # A task that nobody answered is wholly wrong, or for ratings has no error to speak of.
    empty = sums.totals["unanswered"] / (sums.totals["unanswered"] + tasks) * (most == 1)
    value_, low_, high_ = (float(empty + (1 - empty) * each) for each in (value, low, high))
    factor = min(max(slope, 0.25), value / model) if model else 1.0
    return Estimate(
        (value_, low_, high_), Calibration(value - factor * model, factor), gold, len(earlier.keys)
    )


def _regressed(gold: Gold, weights: Array, model: float, most: float) -> tuple[float, float, float, float]:
    """The error at the model's mean, the slope, the variance of the first, and that of one task's error."""
    count = weights.sum()
    x, y = (np.average(each, weights=weights) for each in (gold.expected, gold.real))
    dx, dy = gold.expected - x, gold.real - y
    floor = float(widest_variance(np.array(min(max(y, model), most / 2)), most))
    noise = max((weights @ (dy - dx) ** 2 + floor) / (count + 1), 1e-300)
    precision = weights @ dx**2 / noise + _SLOPE_DOUBT**-2
    slope = (weights @ (dx * dy) / noise + _SLOPE_DOUBT**-2) / precision
    spread = (weights @ (dy - slope * dx) ** 2 + floor * min(1, 5 / count)) / max(count - 1, min(count, 1))
    value = (count * (y + slope * (model - x)) + _IMAGINED * model) / (count + _IMAGINED)
    value = float(np.clip(value, 0.1 * model, most - 0.1 * (1 - model) * (most == 1)))
    return value, float(slope), float(spread / count + (model - x) ** 2 / precision), float(spread)


def _worth(earlier: Gold) -> float:
    """Of each earlier task against one of today's. However many there are, today may be unlike them."""
    if not len(earlier.keys):
        return 0.0
    spread = np.var(earlier.real - earlier.expected) + 1e-12
    return float(
        1
        / (1 + len(earlier.keys) * (_DRIFT * max(earlier.real.mean(), earlier.expected.mean())) ** 2 / spread)
    )


def _contradicts(today: Gold, earlier: Gold) -> bool:
    """Whether the model misses today's gold by more, or less, than it missed the earlier."""
    if not (len(today.keys) and len(earlier.keys)):
        return False
    ours, theirs = (each.real - each.expected for each in (today, earlier))
    spread = np.var(np.append(ours - ours.mean(), theirs - theirs.mean()))
    return bool(
        abs(ours.mean() - theirs.mean()) > _CONTRADICTED * np.sqrt(spread / len(ours) + spread / len(theirs))
    )
