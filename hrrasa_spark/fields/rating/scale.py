"""Each column's centre and unit, so that no result depends on what the column is measured in.

Both are medians over the raters, so that no outlying cell or rater can set them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio, weighted_quantile
from hrrasa_spark.core.statistics import KeyedSums


class Scale(NamedTuple):
    """A rating is *standardised* as (rating − centre) / unit."""

    centre: Array  # (columns,)
    unit: Array  # (columns,)

    @classmethod
    def identity(cls, columns: int) -> "Scale":
        return cls(np.zeros(columns), np.ones(columns))

    def standardised(self, ratings: Array) -> Array:
        return (ratings - self.centre) / self.unit


@dataclass(frozen=True)
class RaterMoments(KeyedSums):
    """The count of each rater's ratings, their sum, and the sum of their squares."""

    count: Array  # (workers, columns)
    total: Array  # (workers, columns)
    squares: Array  # (workers, columns)

    def scale(self) -> Scale:
        by_column = map(_column_scale, self.count.T, self.total.T, self.squares.T)
        centre, unit = np.array(list(by_column)).T
        return Scale(centre, unit)


def _column_scale(count: Array, total: Array, squares: Array) -> tuple[float, float]:
    """Return the median of the raters' means, and the median of their root mean square distances from it."""
    if not count.any():
        return 0.0, 1.0
    centre = weighted_quantile(ratio(total, count), count, 0.5)
    mean_square = ratio(np.maximum(squares - 2 * centre * total + count * centre**2, 0), count)
    varies = mean_square > 1e-12 * ratio(squares, count)
    if not varies.any():
        return centre, 1.0
    return centre, weighted_quantile(mean_square, count * varies, 0.5) ** 0.5
