"""The weight that each answer has before its worker's skill counts. Every kind is defended in this way.

An answer's weight is 1, with three exceptions:

- A *ring* is a group of accounts that copy each other. Its answers to one task share a weight of 1, so three
  of them have 1/3 each. Together they are one *source*, where any other answer is a source of its own.
- A *pasted* answer, which recurs in unrelated tasks, has next to no weight.
- A worker's *trust*, which falls if they fail gold or a form's other fields, multiplies their weights.
"""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Self

import numpy as np

from hrrasa_spark.core.arrays import Array, find, group_sums, unique_inverse
from hrrasa_spark.fields.block import Block

NO_RING = -1
# A pasted answer's weight is not quite 0, so that a task with nothing but pasted answers still has a result.
_PASTED_WEIGHT = 1e-9


@dataclass(frozen=True)
class Defences:
    """What the driver broadcasts about rings, pasted answers and trust.

    Attributes:
        ring: Each worker's ring id, or `NO_RING`. It is None if nobody is in a ring.
        trust: Each worker's trust, from 0 to 1. It is None if everybody is fully trusted.
        pasted: The sorted fingerprints of the pasted answers.
    """

    ring: Array | None = None  # (workers,)
    trust: Array | None = None  # (workers,)
    pasted: Array = field(default_factory=partial(np.zeros, 0, np.uint64))

    @classmethod
    def of(cls, ring: Array, trust: Array, pasted: Array) -> Self:
        """Leave out any array that would change no weight, since it is sent in every round."""
        return cls(
            ring=ring if (ring != NO_RING).any() else None,
            trust=trust if (trust < 1).any() else None,
            pasted=pasted,
        )

    def take(self, workers: Array) -> Self:
        """Keep the workers at these positions."""
        return type(self)(
            ring=None if self.ring is None else self.ring.take(workers),
            trust=None if self.trust is None else self.trust.take(workers),
            pasted=self.pasted,
        )

    def weights(self, block: Block) -> "AnswerWeights | None":
        """Weigh the answers of a block whose workers these are. Return None if every weight is 1."""
        if self.ring is None and self.trust is None and not len(self.pasted):
            return None
        inputs = (self.ring, self.trust, self.pasted)
        return block.weights_cache.get(inputs, partial(self._weights, block))

    def sources(self, block: Block) -> Array:
        """Identify each answer's source by the position of one of its answers.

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

    def _weights(self, block: Block) -> "AnswerWeights | None":
        source = self.sources(block)
        weight = 1 / np.bincount(source)[source]
        if self.trust is not None:
            weight *= self.trust[block.worker]
        is_pasted = np.zeros(len(weight), bool)
        if len(self.pasted):
            is_pasted = find(self.pasted, block.fingerprints()) >= 0
            weight[is_pasted] = _PASTED_WEIGHT
        return AnswerWeights(weight, source, is_pasted, block.task) if (weight < 1).any() else None


@dataclass(frozen=True)
class AnswerWeights:
    """What the defences make of each answer in a block.

    Attributes:
        source: A number that one ring's answers to one task share, and that no other answer has.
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
