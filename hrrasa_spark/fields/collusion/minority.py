"""Whether the workers who are often outvoted agree with each other, as a careful minority does.

Two workers who err independently, and more than the rest do, are further from each other than from the rest.
If they are nearer, they have something in common. One pair meets too seldom to show that, so the evidence is
pooled over all the workers who seem to have little skill after the first round.
"""

from dataclasses import dataclass

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.statistics import KeyedSums
from hrrasa_spark.fields.broadcast import EQUAL

_OUTVOTED_SKILL = 0.8  # A worker is often outvoted if their skill is under this share of the median.
# The pooled difference must be this many standard errors. That is about 3, as each pair is counted twice.
_LEAST_Z = 4


@dataclass(frozen=True)
class Nearness(KeyedSums):
    """For each outvoted worker, sums over the panels that have both another such worker and one of the rest.

    Attributes:
        gap: Their mean squared distance from the rest, less that from the other outvoted workers.
        squared_gap: The square of that.
    """

    gap: Array
    squared_gap: Array


def often_outvoted(skill: Array) -> Array:
    """Say which workers are often outvoted. A skill is NaN if nothing is known of its worker."""
    known = skill[~np.isnan(skill)]
    return skill < _OUTVOTED_SKILL * np.median(known) if len(known) else np.zeros(len(skill), bool)


def nearness_gaps(distances: Array, is_outvoted: Array) -> Array:
    """Return each answer's term of `Nearness.gap`: (panels, m, m) and (panels, m) in, (panels, m) out."""
    outvoted = 1.0 * is_outvoted
    peers = np.einsum("ti->t", outvoted)[:, None] - 1
    rest = outvoted.shape[1] - 1 - peers
    to_peers = np.einsum("tij,tj->ti", distances, outvoted) / np.maximum(peers, 1)
    to_rest = np.einsum("tij,tj->ti", distances, 1 - outvoted) / np.maximum(rest, 1)
    return (to_rest - to_peers) * outvoted * ((peers > 0) & (rest > 0))


def like_minded(sums: Nearness) -> Array:
    """Say which workers side with the other outvoted ones, if those do agree with each other on the whole."""
    agree = sums.gap.sum() > _LEAST_Z * np.sqrt(sums.squared_gap.sum()) + EQUAL
    return (sums.gap > EQUAL) & agree
