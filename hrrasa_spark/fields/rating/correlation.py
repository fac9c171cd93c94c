"""Pearson's r from sums."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio

MOMENTS = ("n", "x", "y", "xx", "yy", "xy")
_ROUNDING = 1e-12  # a variance under this share of the mean square is no variance


class Pearson(NamedTuple):
    r: Array  # NaN unless both vary
    x_varies: Array
    y_varies: Array


def moments(x: Array, y: Array) -> dict[str, Array]:
    """The terms whose sums give r, and zeros where either value is NaN."""
    both = ~(np.isnan(x) | np.isnan(y))
    x, y = np.where(both, x, 0), np.where(both, y, 0)
    return dict(zip(MOMENTS, (both, x, y, x * x, y * y, x * y), strict=True))


def rescaled(sums: Mapping[str, Array], shift: Array, factor: Array) -> dict[str, Array]:
    """The given moments as they would be if every x and y were shift + factor × itself."""
    n, x, y = sums["n"], factor * sums["x"], factor * sums["y"]
    products = {
        name: factor**2 * sums[name] + shift * (a + b) + shift**2 * n
        for name, a, b in (("xx", x, x), ("yy", y, y), ("xy", x, y))
        if name in sums
    }
    return {"n": n, "x": x + shift * n, "y": y + shift * n} | products


def pearson(sums: Mapping[str, Array]) -> Pearson:
    n, x, y, xx, yy, xy = (sums[name] for name in MOMENTS)
    x_spread, y_spread = xx - ratio(x * x, n), yy - ratio(y * y, n)
    x_varies, y_varies = x_spread > _ROUNDING * xx, y_spread > _ROUNDING * yy
    scale = np.sqrt(np.where(x_varies & y_varies, x_spread * y_spread, 0))
    return Pearson(np.clip(ratio(xy - ratio(x * y, n), scale, np.nan), -1, 1), x_varies, y_varies)
