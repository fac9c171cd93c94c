"""The later passes of the search for rings: gather all the evidence on the suspects, for and against.

Answers are compared in *panels*, which are groups of up to 12 answers to one task. A panel has one answer
from each *source*, and all the answers of a ring that is already found are one source. That lets a pass see a
second ring that the first one hid, and lets it measure how wrong the first one is.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from hrrasa_spark.core.arrays import Array, find, ratio
from hrrasa_spark.core.statistics import KeyCounts, KeyedSums, Sums
from hrrasa_spark.fields.block import Block
from hrrasa_spark.fields.broadcast import BoundBlock, DefendedParameters
from hrrasa_spark.fields.collusion.nomination import tasks_by_fingerprint
from hrrasa_spark.fields.collusion.shared_errors import (
    LEAST_PANEL_SIZE,
    PairErrors,
    pair_keys,
    pair_members,
    panels_of,
)

# A pair that has a pasted answer has the stronger case, whatever its rival.
_PASTE_STRENGTH = 1e6
# A rival's case must be this many times as strong, so that equals do not stop each other.
_RIVAL_MARGIN = 1.1


@dataclass(frozen=True)
class Suspects:
    """What the driver broadcasts for a pass.

    Attributes:
        pairs: The sorted `pair_keys` of the suspect pairs.
        strength: How strong the case against each pair is.
        fingerprints: The sorted fingerprints of the answers that may be pasted.
    """

    pairs: Array
    strength: Array
    fingerprints: Array


@dataclass(frozen=True)
class PairEvidence(KeyedSums):
    """For each suspect pair, the number of panels in which the two met, and of those in which they were:

    Attributes:
        erring: far enough from the other answers to be evidence either way.
        matching: erring in mostly the same way.
        glaring: nearly equal, in a large error.
        rivalled: matching, while two other workers with a stronger case against them matched too.
    """

    met: Array
    erring: Array
    matching: Array
    glaring: Array
    rivalled: Array

    @classmethod
    def none(cls) -> Self:
        nothing = np.zeros(0)
        return cls(np.zeros(0, np.uint64), nothing, nothing, nothing, nothing, nothing)


@dataclass(frozen=True)
class RingErrors(KeyedSums):
    """For each ring id, over the tasks that several of its members answered.

    Attributes:
        error: The summed squared error of the ring's answer.
        noise: The summed squared error of one of the other answers.
    """

    error: Array
    noise: Array

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, np.uint64), np.zeros(0), np.zeros(0))


@dataclass(frozen=True)
class Evidence(Sums):
    """What a pass finds in one field.

    Attributes:
        paste_tasks: For each suspect fingerprint, the number of tasks that have it.
        opposed_paste_tasks: The number of those in which an unrelated answer has as much support.
    """

    pairs: PairEvidence = field(default_factory=PairEvidence.none)
    rings: RingErrors = field(default_factory=RingErrors.none)
    paste_tasks: KeyCounts = field(default_factory=KeyCounts.none)
    opposed_paste_tasks: KeyCounts = field(default_factory=KeyCounts.none)


def examine(bound: BoundBlock[Block, DefendedParameters[Any, Any]], suspects: Suspects) -> Evidence:
    """Gather one block's evidence on the suspect pairs, on the suspect answers and on the rings so far."""
    block, defences = bound.block, bound.defences
    answers = len(block.worker)
    worker_number = bound.worker_numbers[block.worker]
    source = defences.sources(block)
    stands_for_ring = np.bincount(source, minlength=answers) > 1

    has_suspect_pastes = len(suspects.fingerprints) > 0
    may_be_pasted = is_pasted = np.zeros(answers, bool)
    if has_suspect_pastes:
        may_be_pasted = find(suspects.fingerprints, block.fingerprints()) >= 0
        is_pasted = find(defences.pasted, block.fingerprints()) >= 0

    is_suspect_worker = np.isin(worker_number, np.concatenate(pair_members(suspects.pairs)))
    has_two_suspects = np.bincount(block.task, is_suspect_worker) > 1
    has_paste_or_ring = np.bincount(block.task, may_be_pasted | stands_for_ring) > 0
    is_examined = has_two_suspects | has_paste_or_ring
    one_for_each_source = np.flatnonzero(source == np.arange(answers))

    found = [Evidence()]
    is_opposed = np.zeros(answers, bool)
    for panels in panels_of(block, one_for_each_source[is_examined[block.task[one_for_each_source]]]):
        if has_suspect_pastes:
            is_opposed[panels] = _is_opposed(block.unrelated(panels))
        if panels.shape[1] < 3:  # A ring's error is measured against two other answers.
            continue
        distances = bound.parameters.squared_distances(block, panels)
        if defences.ring is not None and stands_for_ring[panels].any():
            ring = defences.ring[block.worker[panels]]
            found.append(Evidence(rings=_ring_errors(distances, stands_for_ring[panels], ring)))
        if panels.shape[1] >= LEAST_PANEL_SIZE:
            errors = PairErrors.of(distances)
            pairs = _pair_evidence(errors, worker_number[panels], is_pasted[panels], suspects)
            found.append(Evidence(pairs=pairs))

    if has_suspect_pastes:
        fingerprints = block.fingerprints()
        anywhere = tasks_by_fingerprint(fingerprints, block.task, np.flatnonzero(may_be_pasted))
        opposed = np.flatnonzero(may_be_pasted & is_opposed[source])
        where_opposed = tasks_by_fingerprint(fingerprints, block.task, opposed)
        found.append(Evidence(paste_tasks=anywhere, opposed_paste_tasks=where_opposed))
    return Evidence.merge(found)


def _pair_evidence(
    errors: PairErrors, worker_number: Array, is_pasted: Array, suspects: Suspects
) -> PairEvidence:
    """Count the evidence on the suspect pairs in some panels. The two arrays are (panels, m).

    Two workers who are both right look like copiers when the rest of their task is a ring. So where two
    pairs match in one panel, the pair with the weaker case is counted as rivalled.
    """
    keys = pair_keys(worker_number[:, errors.first], worker_number[:, errors.second])
    suspect = find(suspects.pairs, keys.ravel()).reshape(keys.shape)  # It is -1 for any other pair.
    is_matching = errors.is_matching
    strength = np.append(suspects.strength, 0.0)[suspect] * is_matching
    strength *= 1 + _PASTE_STRENGTH * (is_pasted[:, errors.first] | is_pasted[:, errors.second])

    members = np.stack([errors.first, errors.second], axis=1)
    have_no_member_in_common = (members[:, None, :, None] != members[None, :, None, :]).all(axis=(2, 3))
    panel, pair = np.nonzero(suspect >= 0)
    strongest_rival = (strength[panel] * have_no_member_in_common[pair]).max(axis=1, initial=0)
    return PairEvidence(
        keys[panel, pair],
        met=np.ones(len(pair)),
        erring=errors.is_erring[panel, pair],
        matching=is_matching[panel, pair],
        glaring=errors.is_glaring[panel, pair],
        rivalled=is_matching[panel, pair] & (strongest_rival > _RIVAL_MARGIN * strength[panel, pair]),
    ).summed()


def _ring_errors(distances: Array, stands_for_ring: Array, ring: Array) -> RingErrors:
    """Estimate the squared error of each answer a that stands for a ring, from the others k and l.

    `distances` is (panels, m, m), and the other two arrays are (panels, m). The estimate is

        mean D_ak − noise − mean (D_ak D_al) / (2 max D)        noise = mean D_kl / 2

    Without the last term, two others who are both wholly wrong, each in their own way, would make even a
    right answer look half wrong.
    """
    size = distances.shape[1]
    ordered_pairs_of_others = (size - 1) * (size - 2)
    row_sums = distances.sum(axis=2)
    noise = (row_sums.sum(axis=1, keepdims=True) / 2 - row_sums) / ordered_pairs_of_others
    mean_product = (row_sums**2 - (distances**2).sum(axis=2)) / ordered_pairs_of_others
    greatest = distances.max(axis=(1, 2))[:, None]
    error = row_sums / (size - 1) - noise - ratio(mean_product, 2 * greatest)
    ring_ids = ring[stands_for_ring].astype(np.uint64)
    return RingErrors(ring_ids, error=error[stands_for_ring], noise=noise[stands_for_ring]).summed()


def _is_opposed(unrelated: Array) -> Array:
    """Say whether each answer's panel has an unrelated answer with as much support: (panels, m, m) in.

    An answer's support is the number of the panel's answers that have something in common with it.
    """
    support = (~unrelated).sum(axis=2)
    return (unrelated * support[:, None, :]).max(axis=2) >= support
