"""The sums from which each rater's bias, slope and noise are estimated, and how a result keeps them."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.statistics import KeyedSums
from hrrasa_spark.fields.learner import WorkerRecords
from hrrasa_spark.fields.rating.correlation import Moments
from hrrasa_spark.fields.rating.scale import Scale


@dataclass(frozen=True)
class RegressionSums(KeyedSums):
    """The sums of a weighted regression of each rater's ratings on the truth. Each is (workers, columns).

    x is a standardised rating, t is the truth as the task's other raters have it, and w is the weight. The
    order of the fields is their order in a result's `record` column, so it must not change.
    """

    w: Array
    wt: Array
    wtt: Array
    wx: Array
    wxt: Array
    degrees_of_freedom: Array
    squared_errors: Array

    @classmethod
    def from_records(cls, records: WorkerRecords, in_name_order: Array, scale: Scale) -> Self:
        stored = records.model_sums.reshape(len(records.keys), SUMS_IN_A_COLUMN, len(in_name_order))
        in_own_order = stored[:, :, np.argsort(in_name_order)]
        sums = cls(records.keys, *in_own_order.transpose(1, 0, 2))
        return sums._rescaled(-scale.centre / scale.unit, 1 / scale.unit)

    def to_records(self, evidence: Array, in_name_order: Array, scale: Scale) -> WorkerRecords:
        """Use the ratings' own units and the order of the columns' names, which a later run can rely on."""
        sums = self._rescaled(scale.centre, scale.unit)
        arrays = [getattr(sums, each.name)[:, in_name_order] for each in fields(sums) if each.name != "keys"]
        mean_squared_error = ratio(sums.squared_errors.sum(axis=1), sums.degrees_of_freedom.sum(axis=1))
        return WorkerRecords(
            self.keys,
            evidence=evidence.astype(float),
            residuals=evidence * mean_squared_error,
            model_sums=np.stack(arrays, axis=1).reshape(len(self.keys), -1),
        )

    def _rescaled(self, shift: Array, factor: Array) -> Self:
        """Return the sums as they would be if every rating and every truth, v, were shift + factor × v."""
        no_squared_ratings = np.zeros_like(self.w)
        moments = Moments(self.w, self.wx, self.wt, no_squared_ratings, self.wtt, self.wxt)
        moments = moments.rescaled(shift, factor)
        return type(self)(
            self.keys,
            w=moments.n,
            wt=moments.y,
            wtt=moments.yy,
            wx=moments.x,
            wxt=moments.xy,
            degrees_of_freedom=self.degrees_of_freedom,
            squared_errors=factor**2 * self.squared_errors,
        )


SUMS_IN_A_COLUMN = len(fields(RegressionSums)) - 1  # The keys are not one of them.
