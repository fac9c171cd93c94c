"""How much say each answer has before its worker's skill counts. This is how every kind is defended.

A ring's answers to a task share one voice, a pasted answer has none, and failing gold shrinks it.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from hrrasa_spark.core.arrays import Array, find, group_sums, numbered, run_heads
from hrrasa_spark.fields.blocks import Block, Parameters

SILENT = 1e-9  # and not 0, so that a task with nothing but pasted answers still has a result
_IMAGINED_GOLD = 2  # perfect answers added to each worker's, so that one slip costs little
_TOLERATED = 0.8


@dataclass(frozen=True)
class Voices:
    """Each array is by answer."""

    weight: Array
    speaker: Array  # a number shared by one ring's answers to one task, and by no others
    is_pasted: Array

    @classmethod
    def of(cls, block: Block, parameters: Parameters) -> "Voices | None":
        """None if every answer has a full voice of its own."""
        return block.remembered(partial(cls._of, block, parameters), "voices", *defences(parameters))

    @classmethod
    def _of(cls, block: Block, parameters: Parameters) -> "Voices | None":
        speaker = speakers(block, parameters)
        weight = 1 / np.bincount(speaker)[speaker]
        if "trust" in parameters.by_worker:
            weight *= parameters["trust"][block.worker]
        is_pasted = np.zeros(len(weight), bool)
        if len(parameters.crowd.get("pasted", ())) and (prints := block.prints(parameters)) is not None:
            is_pasted = find(parameters.crowd["pasted"], prints) >= 0
            weight[is_pasted] = SILENT
        return cls(weight, speaker, is_pasted) if (weight < 1).any() else None

    def pooled(self, values: Array) -> Array:
        """For each answer, the sum over its speaker's answers. Nearly all speak alone, and are not summed."""
        shared, group = self._choruses
        if not len(shared):
            return values
        sums = values.copy()
        sums[shared] = group_sums(group, values[shared])[group]
        return sums

    def counts(self, task: Array) -> Array:
        """By task: how many voices it has."""
        return np.bincount(task, self._is_heard)

    @cached_property
    def _is_heard(self) -> Array:
        is_heard = np.zeros(len(self.speaker), bool)
        is_heard[self.speaker[~self.is_pasted]] = True
        return is_heard

    @cached_property
    def _choruses(self) -> tuple[Array, Array]:
        """The answers that share a speaker, and a number for each one's."""
        shared = np.flatnonzero(np.bincount(self.speaker)[self.speaker] > 1)
        return shared, numbered(self.speaker[shared])[1]


def defences(parameters: Parameters) -> list[Any]:
    """All of the parameters that a block's voices depend on."""
    by_worker = map(parameters.by_worker.get, ("ring", "trust"))
    return [*by_worker, *map(parameters.crowd.get, ("pasted", "is closed"))]


def speakers(block: Block, parameters: Parameters) -> Array:
    """By answer: the first answer that its ring gave to its task, or else itself."""
    speaker = np.arange(len(block.worker))
    if "ring" in parameters.by_worker:
        ring = parameters["ring"][block.worker]
        members = np.flatnonzero(ring >= 0)
        members = members[np.argsort(block.worker[members], kind="stable")]
        _, first, group = np.unique(
            block.task[members] << 32 | ring[members], return_index=True, return_inverse=True
        )
        speaker[members] = members[first[group]]
    return speaker


def gold_trust(agreement: Array, best: Array) -> Array:
    """By worker, from their summed agreement with gold and that of the best answers to the same tasks.

    It is 1 down to 0.8 of the best, and falls as the fourth power below that. Only gold enters, so no
    amount of agreement with others makes up for it.
    """
    share = (agreement + _IMAGINED_GOLD) / (best + _IMAGINED_GOLD)
    return np.clip(share / _TOLERATED, 0.03, 1) ** 4


def best_in_task(scores: Array, task: Array) -> Array:
    """By answer: the greatest score in its task, or 0 where all are NaN."""
    return np.nan_to_num(np.fmax.reduceat(scores, np.flatnonzero(run_heads(task)))[task])
