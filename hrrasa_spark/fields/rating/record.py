"""The sums that a round makes of each rater, and how a result keeps them for a later run.

With x a rating, t the truth as the other raters have it and w the rating's weight, they are Σw, Σwt, Σwt²,
Σwx and Σwxt, then the degrees of freedom and the squared errors. Each is workers × columns.
"""

from collections.abc import Sequence

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.cells import as_lists
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.handover import Columns
from hrrasa_spark.fields.rating.correlation import rescaled

SUMS = ("w", "wt", "wtt", "wx", "wxt", "freedom", "errors")
_MOMENTS = {"w": "n", "wx": "x", "wt": "y", "wtt": "yy", "wxt": "xy"}

Sums = dict[str, Array]


def to_record(sums: Sums, evidence: Array, names: Sequence[str], centre: Array, unit: Array) -> Columns:
    """In the ratings' own units and in order of column name, since a later run may have others of both."""
    sums = _rescaled(sums, centre, unit)
    record = np.stack([sums[name][:, np.argsort(names)] for name in SUMS], axis=1)
    return {
        "evidence": evidence.astype(float),
        "residuals": evidence * ratio(sums["errors"].sum(axis=1), sums["freedom"].sum(axis=1)),
        "record": as_lists(record.reshape(len(record), -1)),
    }


def from_record(earlier: Tally, names: Sequence[str], centre: Array, unit: Array) -> Sums:
    zeros = np.zeros((len(earlier.keys), len(names)))
    if earlier["record"].ndim > 1:
        record = earlier["record"].reshape(len(zeros), len(SUMS), -1)[:, :, np.argsort(np.argsort(names))]
        sums = dict(zip(SUMS, record.transpose(1, 0, 2), strict=True))
    else:  # a result of release 0.1 knows how noisy each rater is, and no more
        sums = dict.fromkeys(SUMS, zeros)
        sums |= {
            "freedom": earlier["evidence"][:, None] + zeros,
            "errors": earlier["residuals"][:, None] + zeros,
        }
    return _rescaled(sums, -centre / unit, 1 / unit)


def _rescaled(sums: Sums, shift: Array, factor: Array) -> Sums:
    """The sums as they would be if every rating and truth v were shift + factor × v."""
    moments = rescaled({moment: sums[name] for name, moment in _MOMENTS.items()}, shift, factor)
    errors = {"errors": factor**2 * sums["errors"]}
    return sums | {name: moments[moment] for name, moment in _MOMENTS.items()} | errors
