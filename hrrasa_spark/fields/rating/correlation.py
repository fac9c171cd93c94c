"""Pearson's r, from sums that can be added across batches."""

from typing import NamedTuple

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio

_ROUNDING = 1e-12  # A variance under this share of the mean square is only rounding error.


class Pearson(NamedTuple):
    r: Array  # It is NaN unless both variables vary.
    x_varies: Array
    y_varies: Array


class Moments(NamedTuple):
    """The count of pairs (x, y), and the sums Σx, Σy, Σx², Σy² and Σxy. They are arrays of one shape."""

    n: Array
    x: Array
    y: Array
    xx: Array
    yy: Array
    xy: Array

    @classmethod
    def of(cls, x: Array, y: Array) -> "Moments":
        """Return the terms that are to be summed, with zeros where either value is NaN."""
        has_both = ~(np.isnan(x) | np.isnan(y))
        x, y = np.where(has_both, x, 0), np.where(has_both, y, 0)
        return cls(has_both, x, y, x * x, y * y, x * y)

    def rescaled(self, shift: Array, factor: Array) -> "Moments":
        """Return the moments as they would be if every x and every y, v, were shift + factor × v."""
        x, y = factor * self.x, factor * self.y

        def product(own: Array, first: Array, second: Array) -> Array:
            return factor**2 * own + shift * (first + second) + shift**2 * self.n

        return Moments(
            n=self.n,
            x=x + shift * self.n,
            y=y + shift * self.n,
            xx=product(self.xx, x, x),
            yy=product(self.yy, y, y),
            xy=product(self.xy, x, y),
        )

    def centred(self) -> tuple[Array, Array, Array]:
        """Return Σx², Σy² and Σxy as they would be with x and y measured from their means."""
        return (
            self.xx - ratio(self.x * self.x, self.n),
            self.yy - ratio(self.y * self.y, self.n),
            self.xy - ratio(self.x * self.y, self.n),
        )

    def pearson(self) -> Pearson:
        xx, yy, xy = self.centred()
        x_varies, y_varies = xx > _ROUNDING * self.xx, yy > _ROUNDING * self.yy
        denominator = np.sqrt(np.where(x_varies & y_varies, xx * yy, 0))
        return Pearson(np.clip(ratio(xy, denominator, np.nan), -1, 1), x_varies, y_varies)
