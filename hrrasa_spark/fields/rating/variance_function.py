"""How the variance of a rating's noise depends on the truth: the *variance function* V of a quasi-likelihood.

For ratings of 0 or 1 it is near t (1 − t), for guessed counts it grows as t², and on many scales it is flat.
No form is assumed. log V is linear between knots that cover the truth's usual range, and has a random walk
from knot to knot as its prior. Beyond that range, errors are taken to grow in proportion to the truth.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.rating.task_sample import ColumnProfile

KNOTS = 9
_STEP_VARIANCE = 0.5  # The prior expects V to change by a factor of about 2 from one knot to the next.
_LEAST_SPACING = 1e-3  # Knots are at least this share of the range apart, even where most tasks are tied.
_LEAST_VALUE = 1e-4  # Where raters never disagree, V stops at this share of its mean.


@dataclass(frozen=True)
class VarianceFunction:
    """V is scaled so that its mean over the ratings is 1. Both arrays are (knots, columns)."""

    knots: Array
    log_values: Array

    @classmethod
    def flat(cls, profiles: Sequence[ColumnProfile]) -> Self:
        knots = np.column_stack([_knots(profile) for profile in profiles])
        return cls(knots, np.zeros_like(knots))

    @property
    def middle(self) -> Array:
        return (self.knots[0] + self.knots[-1]) / 2

    @property
    def half_range(self) -> Array:
        return (self.knots[-1] - self.knots[0]) / 2

    def position(self, truth: Array) -> Array:
        """Place a (rows, columns) array among the knots: 2.5 is halfway from the third to the fourth."""
        position = np.empty_like(truth)
        for column, knots in enumerate(self.knots.T):
            position[:, column] = np.interp(truth[:, column], knots, np.arange(KNOTS, dtype=float))
        return position

    def at(self, position: Array) -> Array:
        """Evaluate V within the usual range."""
        cell, share_above = self._cells(position)
        rises = np.diff(self.log_values, axis=0, append=self.log_values[-1:])
        return np.exp(self.log_values.take(cell) + share_above * rises.take(cell))

    def growth_beyond_range(self, truth: Array) -> Array:
        """Return the factor on V, which is 1 within the usual range."""
        return np.maximum(np.square((truth - self.middle) / self.half_range), 1)

    def sums_by_knot(self, position: Array, *values: Array) -> list[Array]:
        """Share each value between the two knots around it, and sum: (rows, columns) → (knots, columns)."""
        cell, share_above = self._cells(position)

        def summed(value: Array) -> Array:
            return np.bincount(cell.ravel(), value.ravel(), self.knots.size).reshape(self.knots.shape)

        passed_up = [summed(value * share_above) for value in values]
        return [
            summed(value) - up + np.roll(up, 1, axis=0) for value, up in zip(values, passed_up, strict=True)
        ]

    def _cells(self, position: Array) -> tuple[Array, Array]:
        """Return the flat index of the knot at or below each position, and how far beyond it that is."""
        below, columns = position.astype(np.intp), self.knots.shape[1]
        return below if columns == 1 else below * columns + np.arange(columns), position - below

    def refitted(self, freedom: Array, squared_residuals: Array, kurtosis_factor: Array) -> Self:
        """Take one step toward the posterior mode, given sums by knot of standardised residuals."""
        observed = self.log_values + np.log((squared_residuals + 1) / (freedom + 1))
        precision = (freedom + 1e-6) / (2 * kurtosis_factor)
        steps = np.diff(np.eye(KNOTS), axis=0)
        posterior_precision = steps.T @ steps / _STEP_VARIANCE + precision.T[:, :, None] * np.eye(KNOTS)
        log_values = np.linalg.solve(posterior_precision, (precision * observed).T[:, :, None])[:, :, 0].T
        mean = np.average(np.exp(log_values), axis=0, weights=precision)
        return replace(self, log_values=np.log(np.maximum(np.exp(log_values) / mean, _LEAST_VALUE)))


def _knots(profile: ColumnProfile) -> Array:
    """Space the knots halfway between evenly and by quantile, which suits a skewed column too."""
    values = np.concatenate([[profile.low], profile.medians, [profile.high]])
    span = profile.high - profile.low
    progress = (np.linspace(0, 1, len(values)) + (values - profile.low) / span) / 2
    least_spacing = _LEAST_SPACING * span * (np.arange(KNOTS) - KNOTS // 2)
    return np.interp(np.linspace(0, 1, KNOTS), progress, values) + least_spacing
