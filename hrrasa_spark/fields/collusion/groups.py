"""The evidence on groups, each of which is some linked accounts, or one account that may be a copier.

A group gives one answer g to a task. The task's other independent answers, k and l, come from *outsiders*.
D is the squared distance between two answers. verdicts.py says what the sums show.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hrrasa_spark.core.arrays import Array, ratio, squared_distances
from hrrasa_spark.core.statistics import KeyedSums, Sums
from hrrasa_spark.fields.block import Block
from hrrasa_spark.fields.broadcast import EQUAL, DefendedParameters
from hrrasa_spark.fields.collusion.panels import panels_of
from hrrasa_spark.fields.collusion.shared_errors import nearest_distances
from hrrasa_spark.fields.collusion.sources import Sources


@dataclass(frozen=True)
class Moments(KeyedSums):
    """For each group, sums over its panels that have two outsiders or more.

    Attributes:
        point: g, as coordinates. Free texts have none, and are taken to have a mean of 0.
        squared_length: ‖g‖².
        outsiders_point: The mean of k.
        outsiders_squared_length: The mean of ‖k‖².
        to_outsiders: The mean of D_gk.
        between_outsiders: The mean of D_kl.
        squared_gap: The square of the difference between those two.
    """

    panels: Array
    point: Array  # (groups, axes)
    squared_length: Array
    outsiders_point: Array  # (groups, axes)
    outsiders_squared_length: Array
    to_outsiders: Array
    between_outsiders: Array
    squared_gap: Array


@dataclass(frozen=True)
class Disagreements(KeyedSums):
    """For each group, sums over those of the same panels in whose task it has several answers.

    Attributes:
        members: The number of those answers.
        outsiders: The number of outsiders.
        within: The mean D between g and the group's other answers.
        between_outsiders: The mean of D_kl.
        squared_between: The mean of D_kl².
    """

    members: Array
    outsiders: Array
    within: Array
    between_outsiders: Array
    squared_between: Array


@dataclass(frozen=True)
class Company(KeyedSums):
    """For each group, sums over its panels that have three outsiders or more.

    Attributes:
        alone: Whether g equals no other answer. If it equals one, that is its *twin*.
        expected_alone: The share of the panel's answers that equal no other.
        twins_isolation: The distance from the twin to the nearest other outsider.
        outsiders_isolation: The mean of that distance over all the outsiders.
        twin_to_rest: The mean D between the twin and the other outsiders.
        between_rest: The mean D between two of those.
        breakaways: Whether all the outsiders but one give the same answer.
        joined_breakaways: Whether that is so, and g is nearer to that one than to the rest, by a D
            of under half the D between them.
    """

    alone: Array
    expected_alone: Array
    twins_isolation: Array
    outsiders_isolation: Array
    twin_to_rest: Array
    between_rest: Array
    breakaways: Array
    joined_breakaways: Array


@dataclass(frozen=True)
class GroupEvidence(Sums):
    """Each part is None where no panel has enough outsiders."""

    moments: Moments | None = None
    disagreements: Disagreements | None = None
    company: Company | None = None


def group_evidence(
    block: Block, parameters: DefendedParameters[Any, Any], sources: Sources, groups: Array
) -> GroupEvidence:
    """Gather one block's evidence on the groups that have these sorted ids."""
    is_in_group = np.isin(sources.account, groups)
    has_group = (np.bincount(block.task, is_in_group) > 0)[block.task]

    other_members = np.flatnonzero(is_in_group & ~sources.stands_for_ring)
    first = sources.first_of_ring[other_members]
    _, _, distances = _geometry(block, parameters, np.stack([first, other_members], axis=1))
    members = 1 + np.bincount(first, minlength=len(block.worker))
    within = ratio(np.bincount(first, distances[:, 0, 1], len(block.worker)), members - 1)

    found = [GroupEvidence()]
    for panels in panels_of(block, np.flatnonzero(sources.is_independent & has_group)):
        size = panels.shape[1]
        panel, place = np.nonzero(is_in_group[panels])
        if size < 3 or not len(panel):
            continue
        # A panel is listed once for each group in it, rotated so that the group's answer comes first.
        group_first = panels[panel[:, None], (place[:, None] + np.arange(size)) % size]
        own = group_first[:, 0]
        keys = sources.account[own].astype(np.uint64)
        points, squared_lengths, distances = _geometry(block, parameters, group_first)
        evidence = GroupEvidence(
            _moments(keys, points, squared_lengths, distances),
            _disagreements(keys, members[own], within[own], distances),
            _company(keys, distances) if size > 3 else None,
        )
        found.append(evidence)
    return GroupEvidence.merge(found)


def _geometry(
    block: Block, parameters: DefendedParameters[Any, Any], panels: Array
) -> tuple[Array, Array, Array]:
    """Return the answers' coordinates, their squared lengths and their squared distances."""
    if parameters.has_free_answers:
        no_axes = np.zeros((*panels.shape, 0))
        return no_axes, block.squared_lengths(panels), parameters.squared_distances(block, panels)
    points = parameters.coordinates(block, panels)
    gram = points @ points.transpose(0, 2, 1)
    return points, np.diagonal(gram, axis1=1, axis2=2), squared_distances(gram)


def _mean_between_outsiders(values: Array) -> Array:
    """Average (panels, m, m) values over the pairs that leave out each panel's first answer."""
    outsiders = values.shape[1] - 1
    return values[:, 1:, 1:].sum(axis=(1, 2), dtype=float) / (outsiders * (outsiders - 1))


def _moments(keys: Array, points: Array, squared_lengths: Array, distances: Array) -> Moments:
    to_outsiders, between = distances[:, 0, 1:].mean(axis=1), _mean_between_outsiders(distances)
    return Moments(
        keys,
        panels=np.ones(len(keys)),
        point=points[:, 0],
        squared_length=squared_lengths[:, 0],
        outsiders_point=points[:, 1:].mean(axis=1),
        outsiders_squared_length=squared_lengths[:, 1:].mean(axis=1),
        to_outsiders=to_outsiders,
        between_outsiders=between,
        squared_gap=(to_outsiders - between) ** 2,
    ).summed()


def _disagreements(keys: Array, members: Array, within: Array, distances: Array) -> Disagreements:
    outsiders = np.full(len(keys), distances.shape[1] - 1)
    between, squared_between = _mean_between_outsiders(distances), _mean_between_outsiders(distances**2)
    sums = Disagreements(keys, members, outsiders, within, between, squared_between)
    return sums.where(members > 1).summed()


def _company(keys: Array, distances: Array) -> Company:
    outsiders = distances.shape[1] - 1
    to_outsiders, between = distances[:, 0, 1:], distances[:, 1:, 1:]
    is_alone = nearest_distances(distances) > EQUAL
    has_twin = ~is_alone[:, 0]
    isolation = nearest_distances(between)
    # The twin is as far from each outsider as g is.
    twin_to_rest = to_outsiders.sum(axis=1)
    between_rest = between.sum(axis=(1, 2)) - 2 * twin_to_rest

    has_breakaway = (between > EQUAL).sum(axis=(1, 2)) == 2 * (outsiders - 1)
    to_breakaway, gap = (to_outsiders * (isolation > EQUAL)).sum(axis=1), isolation.max(axis=1)
    is_beside = (to_breakaway < to_outsiders.max(axis=1) - EQUAL) & (to_breakaway < gap / 2 - EQUAL)
    return Company(
        keys,
        alone=is_alone[:, 0],
        expected_alone=is_alone.mean(axis=1),
        twins_isolation=has_twin * np.sort(to_outsiders, axis=1)[:, 1],
        outsiders_isolation=has_twin * isolation.mean(axis=1),
        twin_to_rest=has_twin * twin_to_rest / (outsiders - 1),
        between_rest=has_twin * between_rest / ((outsiders - 1) * (outsiders - 2)),
        breakaways=has_breakaway,
        joined_breakaways=has_breakaway & is_beside,
    ).summed()
