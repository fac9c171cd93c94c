"""The curve from the error that a model expects of a task, x, to the error that is stated, m.

    g(m) = a + b g(x)

g is the scale's link: the log odds of a share, or the logarithm of a squared error. For probabilities this is
Platt's scaling (Advances in Large Margin Classifiers, 1999). Gold fits a and b by maximum quasi-likelihood,
under normal priors: that of b is centred on 1, and that of a is wide. Then a is set so that the tasks' stated
errors average to the batch's estimate.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.decisions.estimate.gold_tasks import GoldTasks
from hrrasa_spark.fields.error_scales import ErrorScale
from hrrasa_spark.pipeline.results.strata import Strata

# The prior standard deviations of the shift at the batch's mean error, and of the slope.
_PRIOR_SDS = np.array([2.0, 0.3])
_LEAST_SLOPE = 0.1  # The tasks keep the order that the model gave them, which `relabel` needs.
_SCORING_STEPS = 25
_WIDEST_SHIFT = 300.0  # This spans the whole range of either link.
_HALVINGS = 55


@dataclass(frozen=True)
class Calibration:
    """The curve. With the default intercept and slope, the model's figures are stated as they are.

    Attributes:
        ceiling: The curve raises no error above this, which is the greatest that gold has shown.
    """

    scale: ErrorScale
    intercept: float = 0.0
    slope: float = 1.0
    ceiling: float = np.inf

    @classmethod
    def fitted(cls, gold: GoldTasks, strata: Strata, scale: ErrorScale) -> Self:
        """Fit the slope by Fisher scoring, and then the intercept that gives the gold its own mean."""
        centre, linked = float(scale.link(np.array(strata.mean))), scale.link(gold.expected)
        design = np.column_stack([np.ones(len(gold)), linked - centre])
        # The search starts from the shift between the gold's two means, each with one task like the batch's.
        real, expected = (np.append(errors, strata.mean).mean() for errors in (gold.real, gold.expected))
        first_shift = float(scale.link(real) - scale.link(expected))
        change, prior_precision = np.zeros(2), _PRIOR_SDS**-2.0
        for _ in range(_SCORING_STEPS):
            mean = scale.inverse_link(linked + first_shift + design @ change)
            dispersion = scale.dispersion_about(gold.real, mean)
            derivative = scale.inverse_link_derivative(mean)
            score_factor = derivative / (dispersion * scale.variances_about(mean))
            score = design.T @ (score_factor * (gold.real - mean)) - prior_precision * change
            information = design.T * (score_factor * derivative) @ design + np.diag(prior_precision)
            step = np.linalg.solve(information, score)
            # A step from far off would overshoot, so none moves a task by much more than a unit.
            change += step / max(np.abs(step / _PRIOR_SDS).max() * 2, 1)
        # With no bound, a slope over 1 would blow up the few tasks whose errors are far beyond the gold's.
        most_slope = np.inf if scale.is_bounded else 1.0
        slope = float(np.clip(1 + change[1], _LEAST_SLOPE, most_slope))
        ceiling = np.inf if scale.is_bounded else float(max(gold.real.max(), real))
        gold_strata = Strata.of(gold.expected, np.zeros(len(gold)), scale)
        return cls(scale, first_shift + (1 - slope) * centre, slope, ceiling).averaging_to(real, gold_strata)

    @property
    def changes_nothing(self) -> bool:
        return self.intercept == 0 and self.slope == 1

    def __call__(self, expected: Array) -> Array:
        """Return the stated errors. Both they and `expected` are in the terms of the metric."""
        if self.changes_nothing:
            return expected
        stated = self.scale.inverse_link(self.intercept + self.slope * self.scale.link(expected))
        stated = np.minimum(stated, np.maximum(expected, self.ceiling))
        # A result that is certain to be wrong, such as a pasted one, stays so.
        return np.where(expected >= self.scale.upper_bound, expected, stated)

    def averaging_to(self, error: float, strata: Strata) -> Self:
        """Return the curve with this slope whose mean over the strata is `error`, by bisection."""
        low, high = self.intercept - _WIDEST_SHIFT, self.intercept + _WIDEST_SHIFT
        for _ in range(_HALVINGS):
            curve = replace(self, intercept=(low + high) / 2)
            if strata.shares @ curve(strata.expected) < error:
                low = curve.intercept
            else:
                high = curve.intercept
        return curve
