"""A share for each class, such as its recall, with a 95% interval."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit, ndtri

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.storage.manifest import Bounded

_LEAST_SHARE = 1e-6  # This keeps log odds finite.


class Intervals(NamedTuple):
    """A figure for each class, which is NaN where it cannot be known."""

    value: Array
    low: Array
    high: Array

    @classmethod
    def around(cls, value: Array, low: Array, high: Array) -> Self:
        """Keep each interval around its value, and within 0 to 1."""
        return cls(value, np.clip(low, 0, value), np.clip(high, value, 1))

    @classmethod
    def wilson(cls, right: Array, tasks: Array) -> Self:
        z = ndtri(0.975)
        share = ratio(right, tasks, np.nan)
        centre = (right + z**2 / 2) / (tasks + z**2)
        margin = z * np.sqrt(right * (1 - share) + z**2 / 4) / (tasks + z**2)
        return cls.around(share, centre - margin, centre + margin)

    def reaching_higher(self, margin: Array) -> Self:
        """Add an independent margin to the top. The two add in quadrature, as log odds."""
        centre, top = (
            logit(np.clip(each, _LEAST_SHARE, 1 - _LEAST_SHARE)) for each in (self.value, self.high)
        )
        return self._replace(high=np.maximum(expit(centre + np.hypot(top - centre, margin)), self.high))

    def holding(self, other: "Intervals") -> Self:
        """Widen each interval to hold the other one, where that is known."""
        return self.around(self.value, np.fmin(self.low, other.low), np.fmax(self.high, other.high))

    def where(self, is_kept: Array, otherwise: Array | float) -> Self:
        return type(self)(*(np.where(is_kept, each, otherwise) for each in self))

    def of_class(self, number: int) -> Bounded:
        value, low, high = (None if np.isnan(each[number]) else float(each[number]) for each in self)
        return {"value": value, "low": low, "high": high}
