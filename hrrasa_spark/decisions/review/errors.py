"""Whether a worker errs more than is typical, and whether by enough to matter.

A worker's error is put on a scale from the *typical* error on their tasks to a *threshold*:

    threshold = typical + (guessing − typical) / 4        severity = (error − typical) / (threshold − typical)

With a typical error of 10% and a guesser's of 50%, the threshold is 20%, and an error of 30% has severity 2.
The p-value is the probability that a typical worker would err as much on as many answers.

Workers are compared with each other here, so an error that they all share is left out of the interval.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio, weighted_quantile
from hrrasa_spark.fields.error_scales import ErrorScale
from hrrasa_spark.fields.worker_errors import LEAST_ANSWERS, ErrorRecords

SHARE_TOWARD_GUESSING = 0.25
_MOST_SEVERITY = 1e5
_MOST_TRIMMING_ROUNDS = 10


@dataclass(frozen=True)
class ErrorEvidence:
    """What each worker's errors in one field show. Errors are in the terms of the field's metric.

    Attributes:
        typical: The crowd's error, or that of the worker's peers on the same tasks if that is greater.
        hardness: That as a multiple of the crowd's error.
        least_severity: The severity of the low end of the 95% interval for sampling alone.
        may_be_guessing: Whether its high end is within the last quarter of the way to guessing.
    """

    typical: Array
    hardness: Array
    severity: Array
    least_severity: Array
    p_value: Array
    may_be_guessing: Array

    @classmethod
    def of(cls, records: ErrorRecords, scale: ErrorScale, unrelated: float, is_removed: Array) -> Self:
        """`unrelated` is the mean distance between answers to different tasks, which is a guesser's error."""
        error, own_dispersion = records.mean(scale), records.dispersion(scale)
        yardstick = _Yardstick(scale, unrelated, peers_error=ratio(records.peers_errors, records.answers))
        low, _ = scale.interval(error, records.answers / own_dispersion)
        weight = _crowd_weights(records, error, low, yardstick, is_removed)
        # With few errors to each worker the median is too low, and with a few experts the mean is.
        median = np.nan_to_num(weighted_quantile(error, weight, 0.5))
        crowd_error = np.maximum(_mean_of_others(error, weight), median)
        typical = yardstick.typical(crowd_error)

        # A few answers may be alike by luck, so nobody's errors are taken to vary less than the crowd's.
        # Errors that are all at the bound show no variance of their own.
        own_dispersion = own_dispersion * (error < scale.upper_bound)
        count = records.answers / np.maximum(own_dispersion, _crowd_dispersion(records, scale, weight))
        least, greatest = (yardstick.severity(end, crowd_error) for end in scale.interval(error, count))

        # Both yardsticks are estimates. A worker who is like the crowd is part of its sample.
        others_answers = records.answers[weight > 0].sum() - records.answers * (weight > 0)
        pooled = ratio(others_answers * crowd_error + records.errors, others_answers + records.answers)
        # If their tasks seem harder than the crowd's, then they may be harder still, by a standard error.
        standard_error = np.sqrt(ratio(scale.widest_variance(typical), count))
        expected = np.maximum(pooled, typical + np.minimum(typical - crowd_error, standard_error))
        return cls(
            typical=typical,
            hardness=ratio(typical, crowd_error, 1.0),
            severity=np.minimum(yardstick.severity(error, crowd_error), _MOST_SEVERITY),
            least_severity=least,
            p_value=scale.upper_tail(error, count, expected),
            may_be_guessing=greatest * SHARE_TOWARD_GUESSING >= 1 - SHARE_TOWARD_GUESSING,
        )


class _Yardstick(NamedTuple):
    """What a worker's error is measured against, but for the crowd's error."""

    scale: ErrorScale
    unrelated: float
    peers_error: Array

    def typical(self, crowd_error: Array) -> Array:
        return np.maximum(crowd_error, self.peers_error)

    def severity(self, error: Array, crowd_error: Array) -> Array:
        typical = self.typical(crowd_error)
        guessing = np.maximum(self.unrelated, self.scale.least_guessing_error(typical))
        return (error - typical) / np.maximum(SHARE_TOWARD_GUESSING * (guessing - typical), 1e-12)


def _crowd_weights(
    records: ErrorRecords, error: Array, low: Array, yardstick: _Yardstick, is_removed: Array
) -> Array:
    """Return each worker's weight in the crowd's error. `low` is the low end of their interval.

    Those who mostly paste have none. Nor, round by round, have those whose whole interval is over the
    threshold that the mean of the rest sets. So even a majority of spammers need not set the standard.
    """
    is_member = ~is_removed & (2 * records.pasted <= records.answers)
    weight: Array = 1.0 * np.minimum(records.answers, LEAST_ANSWERS) * is_member
    for _ in range(_MOST_TRIMMING_ROUNDS):
        mean = ratio(error @ weight, weight.sum(keepdims=True))
        is_trimmed = (yardstick.severity(low, mean) > 1) & (weight > 0)
        if not is_trimmed.any():
            break
        weight = weight * ~is_trimmed
    return weight


def _mean_of_others(values: Array, weight: Array) -> Array:
    return np.maximum(ratio(values @ weight - values * weight, weight.sum() - weight), 0)


def _crowd_dispersion(records: ErrorRecords, scale: ErrorScale, weight: Array) -> Array:
    """Take the answers of all the workers who have weight as one sample."""
    sums = (records.answers, records.errors, records.squared_errors)
    answers, errors, squares = (each[weight > 0].sum(keepdims=True) for each in sums)
    mean = np.clip(ratio(errors, answers), 0, scale.upper_bound)
    dispersion = scale.dispersion(answers, mean, np.maximum(squares - errors * mean, 0))
    # Squared errors on a short scale vary little, and yet their mean over a few answers has a long tail.
    return dispersion if scale.is_bounded else np.maximum(dispersion, 1)
