"""The first pass of the search for rings: name the suspects.

A log has far too many pairs of workers to keep evidence on each. So a block emits only the pairs that share
an error in it, and the answers that have nothing in common with most of their task. Answers are
compared in *panels* of up to 12 from one task, as shared_errors.py describes.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from hrrasa_spark.core.arrays import Array, ranges, run_heads, run_lengths
from hrrasa_spark.core.statistics import KeyCounts, KeyedSums, Sums
from hrrasa_spark.fields.block import Block
from hrrasa_spark.fields.broadcast import BoundBlock, DefendedParameters
from hrrasa_spark.fields.collusion.shared_errors import LEAST_PANEL_SIZE, PairErrors, pair_keys, panels_of

# A pair must share an error, or an answer must stand apart, in this many tasks before it is a suspect.
LEAST_TASKS = 3
# Each worker keeps this many partners, so that the driver's traffic grows with the workers alone.
_MOST_PARTNERS = 8
_MOST_PASTES = 100_000  # Each piece of the merge keeps at most this many fingerprints.


@dataclass(frozen=True)
class SuspectPairs(KeyedSums):
    """Pairs of workers, by their `pair_keys`.

    Attributes:
        matching: The number of tasks in which the two share an error.
        strength: The sum of `PairErrors.strength` over those tasks.
    """

    matching: Array
    strength: Array


@dataclass(frozen=True)
class PairTotals(Sums):
    """How many pairs of answers there are of each sort, over all workers. Base rates follow from these."""

    compared: int = 0
    erring: int = 0
    matching: int = 0
    glaring: int = 0


@dataclass(frozen=True)
class Nominations(Sums):
    """The suspects in one field.

    Attributes:
        pastes: For each suspect fingerprint, the number of tasks in which it stands apart.
    """

    pairs: SuspectPairs
    totals: PairTotals
    pastes: KeyCounts = field(default_factory=KeyCounts.none)

    def shortlisted(self) -> Self:
        """Keep the likeliest suspects. The executors do this to each piece once it is wholly merged."""
        pairs = self.pairs.where(self.pairs.matching >= LEAST_TASKS)
        first_worker = pairs.keys >> np.uint64(32)
        strongest_first = np.lexsort((-pairs.strength.round(6), first_worker))
        rank_among_partners = ranges(0, run_lengths(run_heads(first_worker)))
        strongest = strongest_first[rank_among_partners < _MOST_PARTNERS]

        pastes = self.pastes.where(self.pastes.count >= LEAST_TASKS)
        commonest = np.argsort(-pastes.count, kind="stable")[:_MOST_PASTES]
        return replace(self, pairs=pairs.where(np.sort(strongest)), pastes=pastes.where(np.sort(commonest)))


def nominate(bound: BoundBlock[Block, DefendedParameters[Any, Any]]) -> Nominations:
    """Find one block's suspect pairs and suspect answers, and count its pairs of each sort."""
    block, parameters = bound.block, bound.parameters
    worker_number = bound.worker_numbers[block.worker]
    keys, strengths = [np.zeros(0, np.uint64)], [np.zeros(0)]
    standing_apart = [np.zeros(0, np.int64)]
    totals = PairTotals()
    for panels in panels_of(block, np.arange(len(block.worker))):
        size = panels.shape[1]
        if parameters.has_free_answers:
            unrelated_answers = np.einsum("tij->ti", block.unrelated(panels), dtype=np.int8)
            standing_apart.append(panels[2 * unrelated_answers >= size])
        if size >= LEAST_PANEL_SIZE:
            errors = PairErrors.of(parameters.squared_distances(block, panels))
            panel, pair = np.nonzero(errors.is_matching)
            first, second = panels[panel, errors.first[pair]], panels[panel, errors.second[pair]]
            keys.append(pair_keys(worker_number[first], worker_number[second]))
            strengths.append(errors.strength(panel, pair))
            totals += PairTotals(
                compared=errors.own.size,
                erring=int(errors.is_erring.sum()),
                matching=len(panel),
                glaring=int(errors.is_glaring.sum()),
            )

    strength = np.concatenate(strengths)
    pairs = SuspectPairs(np.concatenate(keys), matching=np.ones(len(strength)), strength=strength).summed()
    if not parameters.has_free_answers:
        return Nominations(pairs, totals)
    pastes = tasks_by_fingerprint(block.fingerprints(), block.task, np.concatenate(standing_apart))
    return Nominations(pairs, totals, pastes)


def tasks_by_fingerprint(fingerprints: Array, task: Array, answers: Array) -> KeyCounts:
    """Count the tasks in which each fingerprint occurs, among the answers at the given positions."""
    fingerprint_and_task = fingerprints[answers] + task[answers].astype(np.uint64)
    one_for_each_task = answers[np.unique(fingerprint_and_task, return_index=True)[1]]
    return KeyCounts(fingerprints[one_for_each_task], np.ones(len(one_for_each_task))).summed()
