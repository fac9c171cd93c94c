"""A bounded random sample of tasks, which shows the range of the truth before anything is fitted.

It keeps medians and ranges, so that a few mistyped ratings cannot set the first round's parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hrrasa_spark.core.arrays import Array, offsets_of, owners, ranges
from hrrasa_spark.core.statistics import KeyedSums
from hrrasa_spark.fields.rating.block import RatingBlock
from hrrasa_spark.fields.rating.scale import Scale

_TASKS = 1_000
_TAIL_SHARE = 0.05  # The usual range leaves out this share of the tasks on each side of the median task.


class ColumnProfile(NamedTuple):
    """What the sample shows of one column, standardised.

    Attributes:
        low: With `high`, the range in which the truth usually lies. It is never empty.
        medians: The tasks' medians, sorted and kept within that range.
        noise: A first guess at the variance of a rater's noise.
    """

    low: float
    high: float
    medians: Array
    noise: float

    @property
    def kurtosis_factor(self) -> float:
        """How many times as much the medians' squares vary as a normal's do. It is large if most are tied."""
        squares = (self.medians - self.medians.mean()) ** 2
        if self.medians[0] == self.medians[-1]:
            return max(len(squares) / 2, 1.0)  # This is the limit as all but one of them become tied.
        return max(float(squares.var() / squares.mean() ** 2) / 2, 1.0)


NO_RATINGS = ColumnProfile(-1.0, 1.0, np.zeros(1), 1.0)


@dataclass(frozen=True)
class TaskSample(KeyedSums):
    """The tasks whose ids have the least hashes. Each array is (tasks, columns).

    A task with no rating in a column has NaN. The two medians differ only for an even number of ratings.
    """

    lower_median: Array
    upper_median: Array
    rating_range: Array

    @classmethod
    def of(cls, block: RatingBlock) -> Self:
        tasks = np.argsort(block.task_keys)[:_TASKS]
        sizes = block.overlap[tasks]
        ratings = block.ratings[ranges(offsets_of(block.overlap)[tasks], sizes)].astype(float)
        task, first = owners(sizes), offsets_of(sizes)[:-1, None]
        # NaN sorts last, so each task's ratings come first, in order.
        in_order = np.column_stack([column[np.lexsort((column, task))] for column in ratings.T])
        last = np.maximum(np.add.reduceat(~np.isnan(ratings) * 1, first[:, 0]) - 1, 0)
        least, lower, upper, greatest = (
            np.take_along_axis(in_order, first + rank, axis=0)
            for rank in (0 * last, last // 2, (last + 1) // 2, last)
        )
        return cls(block.task_keys[tasks], lower, upper, greatest - least)

    @classmethod
    def merge(cls, values: Sequence[Self]) -> Self:
        joined = cls.concatenated(values)
        return joined.where(np.argsort(joined.keys)[:_TASKS])

    def profiles(self, scale: Scale) -> list[ColumnProfile]:
        lower, upper = scale.standardised(self.lower_median), scale.standardised(self.upper_median)
        return list(map(_profile, lower.T, upper.T, (self.rating_range / scale.unit).T))


def _profile(lower: Array, upper: Array, rating_range: Array) -> ColumnProfile:
    is_rated = ~np.isnan(lower)
    if not is_rated.any():
        return NO_RATINGS
    lower, upper, rating_range = lower[is_rated], upper[is_rated], rating_range[is_rated]
    centre = np.sort(lower)[len(lower) // 2]
    disagreements = rating_range[rating_range > 0]
    margin = np.median(disagreements) / 2 if len(disagreements) else 1.0

    # Each end goes by the median that is nearer the centre, which half of the task's raters vouch for.
    high = centre + _far_distance(lower - centre) + margin
    low = centre - _far_distance(centre - upper) - margin
    medians = np.sort(np.clip((lower + upper) / 2, low, high))
    return ColumnProfile(low, high, medians, noise=margin**2)


def _far_distance(distances: Array) -> float:
    """Leave out the tasks at the centre, which are nearly all of them on a scale that is used at one end."""
    beyond = distances[distances > 0]
    return float(np.quantile(beyond, 1 - _TAIL_SHARE, method="lower")) if len(beyond) else 0.0
