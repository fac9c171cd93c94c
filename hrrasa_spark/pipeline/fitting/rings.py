"""Finding the accounts that copy each other, and the answers that are pasted into unrelated tasks.

One pass over the blocks nominates suspects. If it finds any, each further pass gathers all the evidence on
them, which fields/collusion/ describes, and the driver applies a likelihood ratio test to each pair. With k
events in n trials,

    log odds = k log(p / q) + (n − k) log((1 − p) / (1 − q))

where p is the rate for copiers and q is the crowd's rate. q is measured, but is kept near the rate at which
the field's model expects independent workers to share an error. There are two tests:

- The pair copies throughout. An event is a matching error, a trial is a task where it errs, and p = 0.9.
- It copies now and then. An event is a glaring error, a trial is any task that both answer, and p = 0.25.

A pair is convicted if either has odds over e³, which is 20, times the number of pairs that could have been
suspected. Convicted pairs are joined into rings. Joining is safe where removing would not be, since two true
experts who are joined still count as one heavy source.

The constants were chosen by trial, on the planted rings and the honest logs in docs/quality.md.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hrrasa_spark.core import progress
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.statistics import Several
from hrrasa_spark.engines.engine import Parts
from hrrasa_spark.fields.broadcast import Broadcast, DefendedParameters
from hrrasa_spark.fields.collusion.examination import Evidence, PairEvidence, Suspects, examine
from hrrasa_spark.fields.collusion.nomination import (
    LEAST_TASKS,
    Nominations,
    PairTotals,
    SuspectPairs,
    nominate,
)
from hrrasa_spark.fields.collusion.shared_errors import pair_members
from hrrasa_spark.fields.defences import NO_RING, Defences
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.learner import Learner
from hrrasa_spark.pipeline.parts import BLOCKS, Blocks

_MOST_JOINING_PASSES = 5
_CONVICTING_LOG_ODDS = 3.0
_COPYING_RATE = 0.9
_OCCASIONAL_COPYING_RATE = 0.25
# A pair is examined only if it could be convicted were all its matching errors glaring, and were the crowd's
# rate of those as low as this.
_LEAST_CROWD_RATE = 0.002
# The crowd's measured rates are kept within these bounds, since a large ring is itself much of the crowd. For
# matching errors this is the most that is added to the model's rate, and for glaring ones these are shares of
# it.
_MOST_EXCESS_MATCHING = 0.15
_LEAST_GLARING_SHARE, _MOST_GLARING_SHARE = 1 / 8, 1 / 2
# Workers who are right seem to have some error where the others' errors coincide. As a share of the others'
# error, it is taken to be the first of these plus the second times the square of the model's rate.
_APPARENT_ERROR, _APPARENT_ERROR_SLOPE = 0.06, 1.6
_OPPOSED_SHARE = 0.8  # An answer is pasted if it is opposed in this share of the tasks that have it.


@dataclass(frozen=True)
class Rings:
    """The outcome of the search.

    Attributes:
        ring: Each worker's ring id, which is the position of the ring's first member, or `NO_RING`.
        pasted: The sorted fingerprints of each field's pasted answers.
    """

    ring: Array  # (workers,)
    pasted: Sequence[Array]

    @classmethod
    def none(cls, workers: int, fields: int) -> Self:
        return cls(np.full(workers, NO_RING), [np.zeros(0, np.uint64)] * fields)


@dataclass(frozen=True)
class _SearchedField:
    """A field that has defences and at least one block, with what its first pass found."""

    number: int
    keys: Array
    parameters: DefendedParameters[Any, Any]
    nominations: Nominations

    def broadcast(self, rings: Rings) -> Broadcast[Any]:
        full_trust = np.ones(len(self.keys))
        return Broadcast(
            self.keys, self.parameters, Defences.of(rings.ring, full_trust, rings.pasted[self.number])
        )


def find_rings(parts: Parts, fields: Sequence[Field], learners: Sequence[Learner[Any, Any]]) -> Rings:
    workers = len(learners[0].keys)
    rings = Rings.none(workers, len(fields))
    searched = _nominations(parts, fields, learners)
    if not searched:
        return rings
    threshold = _convicting_log_odds(workers, searched)
    pairs = _convictable_pairs(searched, threshold)
    if not len(pairs.keys) and not any(len(field.nominations.pastes.keys) for field in searched):
        return rings

    strength = pairs.strength
    for pass_number in range(_MOST_JOINING_PASSES + 1):
        evidence = _evidence(parts, searched, rings, pairs.keys, strength)
        rings = Rings(rings.ring, _pasted_by_field(len(fields), searched, evidence))
        pair_evidence = [each.pairs.for_keys(pairs.keys) for each in evidence]
        is_convicted = _log_odds(searched, pair_evidence) > threshold
        if pass_number == _MOST_JOINING_PASSES or not is_convicted.any():
            break
        strength = strength * is_convicted  # From now on only a convicted pair can be another's rival.
        # A pair that pastes is to be joined before its rivals, and only the second pass can allow for that.
        waits_for_pastes = pass_number == 0 and any(map(len, rings.pasted))
        if not waits_for_pastes:
            is_joined = is_convicted & ~_is_mostly_rivalled(pair_evidence)
            rings = Rings(_joined(rings.ring, *pair_members(pairs.keys[is_joined])), rings.pasted)
    return Rings(_without_accurate_rings(rings.ring, searched, evidence), rings.pasted)


def _convicting_log_odds(workers: int, searched: Sequence[_SearchedField]) -> float:
    """Allow for the number of pairs that could have been suspected, as Bonferroni's correction does."""
    pairs_of_answers = sum(field.nominations.totals.compared for field in searched)
    return float(np.log(max(min(workers**2 / 2, pairs_of_answers), 1)) + _CONVICTING_LOG_ODDS)


def _convictable_pairs(searched: Sequence[_SearchedField], threshold: float) -> SuspectPairs:
    pairs = SuspectPairs.merge([field.nominations.pairs for field in searched])
    greatest_log_odds = pairs.matching * np.log(_OCCASIONAL_COPYING_RATE / _LEAST_CROWD_RATE)
    return pairs.where(greatest_log_odds > threshold)


def _nominations(
    parts: Parts, fields: Sequence[Field], learners: Sequence[Learner[Any, Any]]
) -> list[_SearchedField]:
    broadcasts = {
        number: Broadcast(learner.keys, learner.parameters, Defences())
        for number, (field, learner) in enumerate(zip(fields, learners, strict=True))
        if field.model.is_defended
    }
    if not broadcasts:
        return []
    progress.step("Looking for rings")
    nominated = parts.reduce(partial(_nominate, broadcasts), BLOCKS, then=_shortlisted)
    return [
        _SearchedField(number, broadcast.keys, broadcast.parameters, nominations)
        for (number, broadcast), nominations in zip(broadcasts.items(), nominated.items, strict=True)
        if nominations is not None
    ]


def _nominate(broadcasts: Mapping[int, Broadcast[Any]], blocks: Blocks) -> Several[Nominations]:
    found = []
    for number, broadcast in broadcasts.items():
        block = blocks[number]
        found.append(None if block is None else nominate(broadcast.bind(block)))
    return Several(tuple(found))


def _shortlisted(nominated: Several[Nominations]) -> Several[Nominations]:
    return Several(tuple(None if each is None else each.shortlisted() for each in nominated.items))


def _evidence(
    parts: Parts, searched: Sequence[_SearchedField], rings: Rings, pairs: Array, strength: Array
) -> list[Evidence]:
    cases = [
        (field.number, field.broadcast(rings), Suspects(pairs, strength, field.nominations.pastes.keys))
        for field in searched
    ]
    found = parts.reduce(partial(_examine, cases), BLOCKS)
    return [found[position] for position in range(len(searched))]


def _examine(cases: Sequence[tuple[int, Broadcast[Any], Suspects]], blocks: Blocks) -> Several[Evidence]:
    found = []
    for number, broadcast, suspects in cases:
        block = blocks[number]
        found.append(None if block is None else examine(broadcast.bind(block), suspects))
    return Several(tuple(found))


def _log_odds(searched: Sequence[_SearchedField], evidence: Sequence[PairEvidence]) -> Array:
    """Return each pair's greatest log odds, over both tests, in any one field or in all of them together."""
    by_field = np.array(
        [
            _log_odds_in_field(own_evidence, field.nominations.totals, field.parameters)
            for field, own_evidence in zip(searched, evidence, strict=True)
        ]
    )  # (fields, tests, pairs)
    return np.maximum(by_field.sum(axis=0), by_field.max(axis=0)).max(axis=0)


def _log_odds_in_field(
    pairs: PairEvidence, crowd: PairTotals, parameters: DefendedParameters[Any, Any]
) -> tuple[Array, Array]:
    """Return each pair's log odds of copying throughout, and of copying now and then."""
    model_rate = parameters.shared_error_rate
    matching_rate = np.clip(
        crowd.matching / (crowd.erring or 1), model_rate, model_rate + _MOST_EXCESS_MATCHING
    )
    throughout = _log_likelihood_ratio(pairs.matching, pairs.erring, _COPYING_RATE, matching_rate)
    if not parameters.has_free_answers:
        # Where there are few answers to choose from, honest workers share a glaring error now and then.
        return throughout, np.zeros(len(throughout))
    bounds = (model_rate * _LEAST_GLARING_SHARE, model_rate * _MOST_GLARING_SHARE)
    glaring_rate = np.clip(crowd.glaring / (crowd.compared or 1), *bounds)
    return throughout, _log_likelihood_ratio(pairs.glaring, pairs.met, _OCCASIONAL_COPYING_RATE, glaring_rate)


def _log_likelihood_ratio(events: Array, trials: Array, rate: float, crowd_rate: float) -> Array:
    misses = np.maximum(trials - events, 0)
    return events * np.log(rate / crowd_rate) + misses * np.log((1 - rate) / (1 - crowd_rate))


def _is_mostly_rivalled(evidence: Sequence[PairEvidence]) -> Array:
    """Such a pair waits until its rivals are joined, after which it may no longer seem to share errors."""
    rivalled = np.sum([each.rivalled for each in evidence], axis=0)
    return 2 * rivalled > np.sum([each.matching for each in evidence], axis=0)


def _pasted_by_field(
    fields: int, searched: Sequence[_SearchedField], evidence: Sequence[Evidence]
) -> list[Array]:
    """Return the fingerprints of the answers that are opposed in nearly all the tasks that have them."""
    pasted = [np.zeros(0, np.uint64)] * fields
    for field, own_evidence in zip(searched, evidence, strict=True):
        tasks = own_evidence.paste_tasks
        opposed = own_evidence.opposed_paste_tasks.for_keys(tasks.keys).count
        pasted[field.number] = tasks.keys[opposed >= np.maximum(_OPPOSED_SHARE * tasks.count, LEAST_TASKS)]
    return pasted


def _joined(ring: Array, first: Array, second: Array) -> Array:
    """Add links between pairs of workers to the rings so far, and return the connected components."""
    members = np.flatnonzero(ring != NO_RING)
    first, second = np.append(first, members), np.append(second, ring[members])
    links = sparse.coo_matrix((np.ones(len(first)), (first, second)), (len(ring), len(ring)))
    _, component = connected_components(links, directed=False)
    _, first_member, sizes = np.unique(component, return_index=True, return_counts=True)
    return np.where(sizes[component] > 1, first_member[component], NO_RING)


def _without_accurate_rings(
    ring: Array, searched: Sequence[_SearchedField], evidence: Sequence[Evidence]
) -> Array:
    """Undo each ring whose error is no more than workers who are simply right would seem to have.

    Each field's excess error is scaled to lie between −1 and 1, so that all the fields count alike.
    """
    excess_by_ring = np.zeros(len(ring))
    for field, each in zip(searched, evidence, strict=True):
        errors = each.rings
        apparent = _APPARENT_ERROR + _APPARENT_ERROR_SLOPE * field.parameters.shared_error_rate**2
        excess = errors.error - apparent * errors.noise
        excess_by_ring[errors.keys.astype(np.int64)] += excess / np.maximum(
            errors.noise + np.abs(excess), 1e-12
        )
    return np.where(excess_by_ring[ring] < 0, NO_RING, ring)
