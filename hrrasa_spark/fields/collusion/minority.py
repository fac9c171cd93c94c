"""Whether the workers who are often outvoted agree with each other, as a careful minority does.

Two workers who err independently, and more than the rest do, are further from each other than from the rest.
If they are nearer, they have something in common. One pair meets too seldom to show that, so the evidence is
pooled over all the workers who seem to have little skill after the first round.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.statistics import KeyedSums
from hrrasa_spark.fields.block import Block
from hrrasa_spark.fields.broadcast import EQUAL, DefendedParameters
from hrrasa_spark.fields.collusion.panels import panels_of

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


def nearness(block: Block, parameters: DefendedParameters[Any, Any], is_outvoted: Array) -> Nearness:
    """Gather one block's evidence. `is_outvoted` has a value for each answer."""
    outvoted_answers = np.bincount(block.task, is_outvoted)
    has_both = ((outvoted_answers > 1) & (outvoted_answers < block.overlap))[block.task]
    gap = np.zeros(len(block.worker))
    for panels in panels_of(block, np.flatnonzero(has_both)):
        distances, outvoted = parameters.squared_distances(block, panels), 1.0 * is_outvoted[panels]
        peers = outvoted.sum(axis=1, keepdims=True) - 1
        rest = panels.shape[1] - 1 - peers
        to_peers = ratio(np.einsum("tij,tj->ti", distances, outvoted), peers)
        to_rest = ratio(np.einsum("tij,tj->ti", distances, 1 - outvoted), rest)
        gap[panels] = (to_rest - to_peers) * outvoted * ((peers > 0) & (rest > 0))
    return Nearness(block.own_keys(), np.bincount(block.worker, gap), np.bincount(block.worker, gap**2))


def like_minded(sums: Nearness) -> Array:
    """Say which workers side with the other outvoted ones, if those do agree with each other on the whole."""
    agree = sums.gap.sum() > _LEAST_Z * np.sqrt(sums.squared_gap.sum()) + EQUAL
    return (sums.gap > EQUAL) & agree
