"""The first pass of the search: name the suspect pairs, accounts and answers.

A log has far too many pairs of workers to keep evidence on each. So a block emits only the pairs that share
an error in it, and the answers that have nothing in common with the rest of their task. Beside those it
counts how often each worker stands alone. Where this pass names no suspect, there is no other.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.statistics import KeyCounts, KeyedSums, Sums
from hrrasa_spark.fields.block import Block
from hrrasa_spark.fields.broadcast import EQUAL, BoundBlock, DefendedParameters
from hrrasa_spark.fields.collusion.minority import Nearness, nearness_gaps
from hrrasa_spark.fields.collusion.panels import best_for_each_first, pair_keys, panels_of
from hrrasa_spark.fields.collusion.shared_errors import (
    LEAST_PANEL_SIZE,
    PairErrors,
    nearest_distances,
    relative_scores,
)

# A pair must share an error, or an answer must stand apart, in this many tasks before it is a suspect.
LEAST_TASKS = 3
# Each worker keeps this many partners, so that the driver's traffic grows with the workers alone.
_MOST_PARTNERS = 8
_MOST_PASTES = 100_000  # Each piece of the merge keeps at most this many fingerprints.


@dataclass(frozen=True)
class SuspectPairs(KeyedSums):
    """Pairs of workers, by their `pair_keys`.

    Attributes:
        tasks: The number of tasks in which the pair's score is above the mean.
        most_log_e: The sum of log(score / mean score) over those tasks, which log E cannot exceed.
    """

    tasks: Array
    most_log_e: Array


@dataclass(frozen=True)
class LoneAnswers(KeyedSums):
    """How many of each worker's answers equal no other in their panel, and how many would after a shuffle."""

    observed: Array
    expected: Array


@dataclass(frozen=True)
class Nominations(Sums):
    """The suspects in one field.

    Attributes:
        compared_pairs: How many pairs of answers were compared.
        pastes: For each suspect fingerprint, the number of tasks in which it stands apart.
    """

    pairs: SuspectPairs
    lone_answers: LoneAnswers
    nearness: Nearness
    compared_pairs: int
    pastes: KeyCounts = field(default_factory=KeyCounts.none)

    def shortlisted(self) -> Self:
        """Keep the likeliest suspects. The executors do this to each piece once it is wholly merged."""
        pairs = self.pairs.where(self.pairs.tasks >= LEAST_TASKS)
        pairs = pairs.where(best_for_each_first(pairs.keys, pairs.most_log_e, _MOST_PARTNERS))
        pastes = self.pastes.where(self.pastes.count >= LEAST_TASKS)
        commonest = np.argsort(-pastes.count, kind="stable")[:_MOST_PASTES]
        return replace(self, pairs=pairs, pastes=pastes.where(np.sort(commonest)))


def nominate(bound: BoundBlock[Block, DefendedParameters[Any, Any]], is_outvoted: Array) -> Nominations:
    """Find one block's suspects. `is_outvoted` says which of all the workers are `often_outvoted`."""
    block, parameters = bound.block, bound.parameters
    worker_number = bound.worker_numbers[block.worker]
    keys, log_ratios = [np.zeros(0, np.uint64)], [np.zeros(0)]
    is_alone, share_alone, gap = np.zeros((3, len(block.worker)))
    stands_apart = np.zeros(len(block.worker), bool)
    fingerprints = block.fingerprints() if parameters.may_be_pasted else None
    compared_pairs = 0
    for panels in panels_of(block, np.arange(len(block.worker))):
        if fingerprints is not None:
            stands_apart[panels] = _stands_apart(fingerprints[panels], block.unrelated(panels))
        if panels.shape[1] == 2:  # Two answers alone say nothing of who sides with whom.
            continue
        distances = parameters.squared_distances(block, panels)
        gap[panels] = nearness_gaps(distances, is_outvoted[worker_number[panels]])
        if panels.shape[1] < LEAST_PANEL_SIZE:
            continue
        is_alone[panels] = nearest_distances(distances) > EQUAL
        share_alone[panels] = is_alone[panels].mean(axis=1, keepdims=True)

        errors = PairErrors.of(distances)
        relative = relative_scores(errors.scores())
        panel, pair = np.nonzero(relative > 1 + 1e-6)
        first, second = panels[panel, errors.first[pair]], panels[panel, errors.second[pair]]
        keys.append(pair_keys(worker_number[first], worker_number[second]))
        log_ratios.append(np.log(relative[panel, pair]))
        compared_pairs += relative.size

    log_ratio = np.concatenate(log_ratios)
    pairs = SuspectPairs(np.concatenate(keys), np.ones(len(log_ratio)), log_ratio).summed()
    lone_answers = LoneAnswers(
        block.own_keys(), np.bincount(block.worker, is_alone), np.bincount(block.worker, share_alone)
    )
    nearness = Nearness(block.own_keys(), np.bincount(block.worker, gap), np.bincount(block.worker, gap**2))
    found = Nominations(pairs, lone_answers, nearness, compared_pairs)
    if fingerprints is None:
        return found
    return replace(found, pastes=_tasks_by_fingerprint(fingerprints[stands_apart], block.task[stands_apart]))


def _stands_apart(fingerprints: Array, unrelated: Array) -> Array:
    """Say whether each answer is unrelated to at least half of those in its panel that are not the same."""
    unrelated_answers = np.einsum("tij->ti", unrelated, dtype=np.int8)
    differing = np.einsum("tij->ti", fingerprints[:, :, None] != fingerprints[:, None, :], dtype=np.int8)
    return (unrelated_answers > 0) & (2 * unrelated_answers >= differing)


def _tasks_by_fingerprint(fingerprints: Array, task: Array) -> KeyCounts:
    one_for_each_task = np.unique(fingerprints + task.astype(np.uint64), return_index=True)[1]
    return KeyCounts(fingerprints[one_for_each_task], np.ones(len(one_for_each_task))).summed()
