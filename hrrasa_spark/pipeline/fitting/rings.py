"""Finding the accounts that copy others, and the answers that are pasted into unrelated tasks.

fields/collusion/ has the evidence and the tests. This file runs the passes over the blocks:

1. One pass nominates suspects. If there are none, that is all.
2. If answers are suspect, one or two passes say which are pasted.
3. If accounts are suspect, each further pass tests them afresh, and the driver acts on the plainest finding.
   It links pairs into groups, or marks copiers. This ends when a pass finds nothing new.
4. The last pass's evidence says which groups are rings. The others are dissolved.
5. If workers who are in no ring share most of their errors, a pass says if they are a careful minority.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from hrrasa_spark.core import progress
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.statistics import KeyCounts, Several, Sums
from hrrasa_spark.engines.engine import Parts, itself
from hrrasa_spark.fields.broadcast import BoundBlock, Broadcast, DefendedParameters, P
from hrrasa_spark.fields.collusion import pastes
from hrrasa_spark.fields.collusion.groups import GroupEvidence, group_evidence
from hrrasa_spark.fields.collusion.minority import like_minded, often_outvoted
from hrrasa_spark.fields.collusion.nomination import LEAST_TASKS, Nominations, nominate
from hrrasa_spark.fields.collusion.pairs import Links, PairEvidence, links, pair_evidence
from hrrasa_spark.fields.collusion.panels import pair_keys, pair_members
from hrrasa_spark.fields.collusion.shared_errors import ODDS
from hrrasa_spark.fields.collusion.sources import Sources
from hrrasa_spark.fields.collusion.verdicts import (
    is_careful_minority,
    is_copier,
    is_ring,
    seldom_stands_alone,
)
from hrrasa_spark.fields.defences import NO_RING, Defences
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.learner import Learner
from hrrasa_spark.pipeline.parts import BLOCKS, Blocks

_MOST_PASSES = 8  # This bounds the cost of step 3.


@dataclass(frozen=True)
class Rings:
    """The outcome of the search.

    Attributes:
        ring: Each worker's ring id, which is the position of the ring's first member, or `NO_RING`. A copier
            who copies nobody in particular is a ring of one.
        is_copier: Whether each worker copies some other answer in each task.
        is_careful: For each field, whether each worker is one of a careful minority.
        pasted: Each field's `Defences.pasted`.
    """

    ring: Array  # (workers,)
    is_copier: Array  # (workers,)
    is_careful: Sequence[Array]  # (fields, workers)
    pasted: Sequence[Array]

    @classmethod
    def none(cls, workers: int, fields: int) -> Self:
        nobody = np.zeros(workers, bool)
        return cls(np.full(workers, NO_RING), nobody, [nobody] * fields, [np.zeros(0, np.uint64)] * fields)

    def defences(self, field: int, trust: Array) -> Defences:
        return Defences.of(self.ring, self.is_copier, trust, self.pasted[field])

    def final_parameters(self, field: int, learner: Learner[P, Any]) -> P:
        """Return the parameters that decide the tasks, in which a careful minority is like the median worker.

        The fit would all but ignore it for being outvoted. A member who is better than that stays as is.
        """
        is_careful = self.is_careful[field]
        if not is_careful.any():
            return learner.final_parameters
        skill = np.asarray(learner.estimates().skill)
        others = np.flatnonzero(~is_careful & ~np.isnan(skill))
        median_worker = others[np.argsort(skill[others].round(6), kind="stable")[len(others) // 2]]
        is_replaced = is_careful & (skill < skill[median_worker])
        return learner.final_parameters.take(np.where(is_replaced, median_worker, np.arange(len(skill))))

    @property
    def account(self) -> Array:
        """Each worker's ring id, or else their own position."""
        return np.where(self.ring == NO_RING, np.arange(len(self.ring)), self.ring)


@dataclass(frozen=True)
class _Evidence(Sums):
    """What one field shows about the suspect pairs and groups."""

    pairs: PairEvidence
    groups: GroupEvidence


_Gather = Callable[[BoundBlock[Any, Any]], Any]


@dataclass(frozen=True)
class _Passes:
    """Runs passes over the blocks. `parameters` has those of each defended field, by its number."""

    parts: Parts
    keys: Array
    parameters: dict[int, DefendedParameters[Any, Any]]

    def run(self, gathers: dict[int, _Gather], rings: Rings, is_shortlisted: bool = False) -> dict[int, Any]:
        """Merge what each field's function gathers from its blocks. A field without blocks is left out."""
        full_trust = np.ones(len(self.keys))
        jobs = [
            (field, Broadcast(self.keys, self.parameters[field], rings.defences(field, full_trust)), gather)
            for field, gather in gathers.items()
        ]
        found = self.parts.reduce(partial(_gather, jobs), BLOCKS, _shortlisted if is_shortlisted else itself)
        return {field: each for field, each in zip(gathers, found.items, strict=True) if each is not None}

    def log_odds(self, tests: float) -> float:
        """Return the bar for one of this many tests in each field, by Bonferroni's correction."""
        return float(np.log(ODDS * max(tests, 1) * len(self.parameters)))


def _gather(jobs: Sequence[tuple[int, Broadcast[Any], _Gather]], blocks: Blocks) -> Several[Any]:
    found = []
    for field, broadcast, gather in jobs:
        block = blocks[field]
        found.append(None if block is None else gather(broadcast.bind(block)))
    return Several(tuple(found))


def _shortlisted(found: Several[Any]) -> Several[Any]:
    return Several(tuple(None if each is None else each.shortlisted() for each in found.items))


def find_rings(parts: Parts, fields: Sequence[Field], learners: Sequence[Learner[Any, Any]]) -> Rings:
    keys = learners[0].keys
    rings = Rings.none(len(keys), len(fields))
    defended = {
        number: learners[number].parameters for number, field in enumerate(fields) if field.model.is_defended
    }
    if not defended:
        return rings
    progress.step("Looking for rings")
    passes = _Passes(parts, keys, defended)
    gathers: dict[int, _Gather] = {
        number: partial(nominate, is_outvoted=often_outvoted(np.asarray(learners[number].estimates().skill)))
        for number in defended
    }
    nominations = passes.run(gathers, rings, is_shortlisted=True)
    rings, alike_pairs = _with_rings(passes, nominations, _with_pastes(passes, nominations, rings))
    return _with_careful_minorities(passes, nominations, rings, alike_pairs)


def _with_pastes(passes: _Passes, nominations: dict[int, Nominations], rings: Rings) -> Rings:
    """The first pass finds the workers' habits. A second allows for them, where that could matter."""
    suspects = {field: each.pastes.keys for field, each in nominations.items() if len(each.pastes.keys)}
    rates = dict.fromkeys(suspects, KeyCounts.none())
    pasted = list(rings.pasted)
    for _ in range(2):
        if not rates:
            break
        gathers: dict[int, _Gather] = {
            field: partial(pastes.paste_evidence, suspects=suspects[field], rates=rates[field])
            for field in rates
        }
        rates = {}
        for field, evidence in passes.run(gathers, rings, is_shortlisted=True).items():
            has_free_answers = passes.parameters[field].has_free_answers
            pasted[field] = pastes.pasted(evidence, suspects[field], passes.keys, has_free_answers)
            if pastes.depends_on_habits(evidence, suspects[field], has_free_answers):
                rates[field] = evidence.habit_rates(passes.keys)
    return replace(rings, pasted=pasted)


def _with_rings(passes: _Passes, nominations: dict[int, Nominations], rings: Rings) -> tuple[Rings, Array]:
    """Add the rings and the copiers. Also return the `pair_keys` of the pairs that were ever `alike`."""
    workers = len(passes.keys)
    compared_pairs = max((each.compared_pairs for each in nominations.values()), default=0)
    possible_pairs = min(workers**2 / 2, compared_pairs / LEAST_TASKS)
    pair_bar, copier_bar = passes.log_odds(possible_pairs), passes.log_odds(workers)
    suspect_pairs, may_copy = _suspects(nominations, passes.keys, pair_bar, copier_bar)
    if not len(suspect_pairs) and not may_copy.any():
        return rings, suspect_pairs

    pastes_together = np.zeros(workers, bool)
    sharing_pairs, alike_pairs = 0, []
    for passes_left in reversed(range(_MOST_PASSES)):
        pairs = _between_accounts(suspect_pairs, rings.account)
        groups = np.unique(rings.account[may_copy | (rings.ring != NO_RING)])
        evidence = passes.run(dict.fromkeys(nominations, partial(_examine, pairs, groups)), rings)
        found = [(each, passes.parameters[field].has_free_answers) for field, each in evidence.items()]
        linked = Links(*_in_any_field(links(each.pairs, pairs, pair_bar, is_free) for each, is_free in found))
        copiers = groups[_in_any_field(is_copier(each.groups, groups, copier_bar) for each, _ in found)]
        sharing_pairs = max(sharing_pairs, int(linked.shares_errors.sum()))
        alike_pairs.append(pairs[linked.alike])

        # Two accounts that copy the same answers hide behind each other, so they must be judged as one.
        copy_together = linked.identical & np.all([may_copy[each] for each in pair_members(pairs)], axis=0)
        next_rings = _after_plainest_finding(rings, pairs, linked._replace(identical=copy_together), copiers)
        if next_rings is None or not passes_left:
            break
        pastes_together[np.concatenate(pair_members(pairs[linked.pasting]))] = True
        rings, suspect_pairs = next_rings, pairs[linked.is_promising]

    # Any pair that shares errors could have been linked by luck, so each counts as a test.
    ring_bar = passes.log_odds(sharing_pairs)
    stands = _in_any_field(is_ring(each.groups, groups, ring_bar, is_free) for each, is_free in found)
    kept = np.append(groups[stands], rings.account[rings.is_copier | pastes_together])
    ring = np.where(np.isin(rings.account, kept), rings.account, NO_RING)
    return replace(rings, ring=ring), np.concatenate(alike_pairs)


def _with_careful_minorities(
    passes: _Passes, nominations: dict[int, Nominations], rings: Rings, alike_pairs: Array
) -> Rings:
    """Group the workers who share errors and are in no ring, and examine each group in each field."""
    is_free = rings.ring == NO_RING
    is_like_minded = _in_any_field(
        like_minded(each.nearness.for_keys(passes.keys)) for each in nominations.values()
    )
    minority = np.flatnonzero(is_like_minded & is_free)
    first, second = pair_members(alike_pairs)
    are_free = is_free[first] & is_free[second]
    first, second = np.append(first[are_free], minority[:-1]), np.append(second[are_free], minority[1:])
    if not len(first):
        return rings

    grouped = replace(rings, ring=_joined(rings.ring, first, second))
    groups, no_pairs = np.unique(grouped.ring[first]), np.zeros(0, np.uint64)
    evidence = passes.run(dict.fromkeys(nominations, partial(_examine, no_pairs, groups)), grouped)
    is_careful = list(rings.is_careful)
    for field, each in evidence.items():
        verdicts = is_careful_minority(each.groups, groups, passes.parameters[field].corrects_bias)
        is_careful[field] = np.isin(grouped.ring, groups[verdicts])
    return replace(rings, is_careful=is_careful)


def _in_any_field(masks: Iterable[Any]) -> Array:
    return np.asarray(np.any(list(masks), axis=0))


def _suspects(
    nominations: dict[int, Nominations], keys: Array, pair_bar: float, copier_bar: float
) -> tuple[Array, Array]:
    """Return the `pair_keys` of the pairs that could pass their test, and a mask of the possible copiers."""
    pairs, may_copy = [np.zeros(0, np.uint64)], np.zeros(len(keys), bool)
    for each in nominations.values():
        pairs.append(each.pairs.keys[each.pairs.most_log_e > pair_bar])
        lone = each.lone_answers.for_keys(keys)
        may_copy |= seldom_stands_alone(lone.observed, lone.expected, copier_bar)
    return np.concatenate(pairs), may_copy


def _between_accounts(pairs: Array, account: Array) -> Array:
    """Turn pairs of workers into sorted, distinct pairs of accounts, where a group is one account."""
    first, second = (account[members] for members in pair_members(pairs))
    return np.unique(pair_keys(np.minimum(first, second), np.maximum(first, second))[first != second])


def _examine(pairs: Array, groups: Array, bound: BoundBlock[Any, Any]) -> _Evidence:
    block, parameters, sources = bound.block, bound.parameters, Sources.of(bound)
    return _Evidence(
        pair_evidence(block, parameters, sources, pairs), group_evidence(block, parameters, sources, groups)
    )


def _after_plainest_finding(rings: Rings, pairs: Array, linked: Links, copiers: Array) -> Rings | None:
    """Act on one sort of finding, since it may explain the less plain ones. Return None if there is none.

    Each of two exact copies never stands alone, so they are linked before either is taken for a copier. A
    copier shares errors with everyone whom it copies, so it is marked before any looser pair is linked.
    """
    for is_linked in (linked.pasting, linked.copying):
        if is_linked.any():
            return replace(rings, ring=_joined(rings.ring, *pair_members(pairs[is_linked])))
    if len(copiers):
        return replace(rings, is_copier=rings.is_copier | np.isin(rings.account, copiers))
    for is_linked in (linked.identical, linked.close, linked.loose):
        if is_linked.any():
            return replace(rings, ring=_joined(rings.ring, *pair_members(pairs[is_linked])))
    return None


def _joined(ring: Array, first: Array, second: Array) -> Array:
    """Add links between pairs of workers to the rings so far, and return the connected components."""
    # This module is slow to import, and most logs have no rings.
    from scipy.sparse.csgraph import connected_components

    members = np.flatnonzero(ring != NO_RING)
    first, second = np.append(first, members), np.append(second, ring[members])
    graph = sparse.coo_matrix((np.ones(len(first)), (first, second)), (len(ring), len(ring)))
    _, component = connected_components(graph, directed=False)
    _, first_member, sizes = np.unique(component, return_index=True, return_counts=True)
    return np.where(sizes[component] > 1, first_member[component], NO_RING)
