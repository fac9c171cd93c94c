"""The weight that each answer has before its worker's skill counts. Every kind is defended in this way.

An answer's weight is 1, with four exceptions:

- A *ring* is a group of accounts that copy each other. Its answers to one task share a weight of 1, so three
  of them have 1/3 each. Together they are one *source*, where any other answer is a source of its own.
- A *copier* copies some other answer in each task. Its answer is one source with an answer that it equals.
- A *pasted* answer, which recurs in unrelated tasks, has next to no weight.
- A worker's *trust*, which falls if they fail gold or a form's other fields, multiplies their weights.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import (
    Array,
    find,
    group_sums,
    offsets_of,
    ranges,
    run_heads,
    scramble,
    unique_inverse,
)
from hrrasa_spark.fields.block import Block

# This says whether the two answers in each row of positions are equal: (pairs, 2) in, (pairs,) out.
Equality = Callable[[Array], Array]

NO_RING = -1
_FULL_TRUST = 0.9
# A pasted answer's weight is not quite 0, so that a task with nothing but pasted answers still has a result.
_PASTED_WEIGHT = 1e-9


@dataclass(frozen=True)
class Defences:
    """What the driver broadcasts about rings, pasted answers and trust.

    Attributes:
        ring: Each worker's ring id, or `NO_RING`. It is None if nobody is in a ring.
        is_copier: Whether each worker is a copier. It is None if nobody is.
        trust: Each worker's trust, from 0 to 1. It is None if everybody is fully trusted.
        pasted: The fingerprints of the pasted answers, and the `habit_keys` of the answers that are pasted
            only when a certain worker gives them. They are sorted.
    """

    ring: Array | None = None  # (workers,)
    is_copier: Array | None = None  # (workers,)
    trust: Array | None = None  # (workers,)
    pasted: Array = field(default_factory=partial(np.zeros, 0, np.uint64))

    @classmethod
    def of(cls, ring: Array, is_copier: Array, trust: Array, pasted: Array) -> Self:
        """Leave out any array that would change no weight, since it is sent in every round."""
        return cls(
            ring=ring if (ring != NO_RING).any() else None,
            is_copier=is_copier if is_copier.any() else None,
            trust=trust if (trust < 1).any() else None,
            pasted=pasted,
        )

    def take(self, workers: Array) -> Self:
        """Keep the workers at these positions."""
        return type(self)(
            ring=None if self.ring is None else self.ring.take(workers),
            is_copier=None if self.is_copier is None else self.is_copier.take(workers),
            trust=None if self.trust is None else self.trust.take(workers),
            pasted=self.pasted,
        )

    def weights(self, block: Block, are_equal: Equality | None = None) -> "AnswerWeights | None":
        """Weigh the answers of a block whose workers these are. Return None if every weight is 1.

        `are_equal` is needed only if there are copiers.
        """
        if self.ring is None and self.trust is None and not len(self.pasted):
            return None
        inputs = (self.ring, self.is_copier, self.trust, self.pasted)
        return block.weights_cache.get(inputs, partial(self._weights, block, are_equal))

    def is_pasted(self, block: Block) -> Array:
        if not len(self.pasted):
            return np.zeros(len(block.worker), bool)
        return block.pasted_cache.get((self.pasted,), partial(self._look_up_pasted, block))

    def _look_up_pasted(self, block: Block) -> Array:
        fingerprints = block.fingerprints()
        habits = habit_keys(fingerprints, block.keys[block.worker])
        return (find(self.pasted, fingerprints) >= 0) | (find(self.pasted, habits) >= 0)

    def ring_sources(self, block: Block) -> Array:
        """Identify each answer's source, as far as rings go, by the position of one of its answers.

        That is the answer itself or, in a ring, the answer that the ring's first member gave to the task.
        """
        source = np.arange(len(block.worker))
        if self.ring is None:
            return source
        ring = self.ring[block.worker]
        in_rings = np.flatnonzero(ring != NO_RING)
        in_rings = in_rings[np.argsort(block.worker[in_rings], kind="stable")]
        task_and_ring = block.task[in_rings] << 32 | ring[in_rings]
        _, first, group = np.unique(task_and_ring, return_index=True, return_inverse=True)
        source[in_rings] = in_rings[first[group]]
        return source

    def _weights(self, block: Block, are_equal: Equality | None) -> "AnswerWeights | None":
        source = self.ring_sources(block)
        if self.is_copier is not None and are_equal is not None:
            source = source[_originals(block, self.is_copier[block.worker], are_equal)[source]]
        weight = 1 / np.bincount(source)[source]
        if self.trust is not None:
            weight *= self.trust[block.worker]
        is_pasted = self.is_pasted(block)
        weight[is_pasted] = _PASTED_WEIGHT
        return AnswerWeights(weight, source, is_pasted, block.task) if (weight < 1).any() else None


def habit_keys(fingerprints: Array, worker_keys: Array) -> Array:
    """Make a key that stands for one answer from one worker."""
    return fingerprints + worker_keys


def _originals(block: Block, is_copy: Array, are_equal: Equality) -> Array:
    """Return the position of the answer that each one was copied from, or else its own.

    Any equal answer to the task will do, so a hash picks one. A copier's is picked only if there is no other.
    """
    copies = np.flatnonzero(is_copy)
    task = block.task[copies]
    copy = np.repeat(copies, block.overlap[task])
    candidate = ranges(offsets_of(block.overlap)[task], block.overlap[task])
    is_equal = are_equal(np.stack([copy, candidate], axis=1))
    copy, candidate = copy[is_equal], candidate[is_equal]
    lot = scramble(block.keys[block.worker[candidate]] + block.task_keys[block.task[candidate]])
    best_first = np.lexsort((lot, is_copy[candidate], copy))
    best = best_first[run_heads(copy[best_first])]
    original = np.arange(len(is_copy))
    original[copy[best]] = candidate[best]
    return original


@dataclass(frozen=True)
class AnswerWeights:
    """What the defences make of each answer in a block.

    Attributes:
        source: A number that the answers of one source share, and that no other answer has.
    """

    weight: Array  # (answers,)
    source: Array  # (answers,)
    is_pasted: Array  # (answers,)
    task: Array  # (answers,)

    def summed_over_source(self, values: Array) -> Array:
        """Replace each answer's value with the sum over the answers of its source."""
        in_rings, group = self._shared_sources
        if not len(in_rings):
            return values
        sums = values.copy()
        sums[in_rings] = group_sums(group, values[in_rings])[group]
        return sums

    @cached_property
    def sources_by_task(self) -> Array:
        """The number of sources in each task, leaving out pasted answers."""
        stands_for_source = np.zeros(len(self.source), bool)
        stands_for_source[self.source[~self.is_pasted]] = True
        return np.bincount(self.task, stands_for_source)

    @cached_property
    def _shared_sources(self) -> tuple[Array, Array]:
        """The few answers that share a source with another, and a number from 0 for the source of each."""
        in_rings = np.flatnonzero(np.bincount(self.source)[self.source] > 1)
        return in_rings, unique_inverse(self.source[in_rings])[1]


def rounded_trust(trust: Array) -> Array:
    """Round a trust of 0.9 or more up to 1, which spares most blocks the work of weighing their answers."""
    return np.where(trust < _FULL_TRUST, trust, 1.0)
