"""What the driver sends to the executors in each round, and how a block picks out its own workers' part."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, Self, TypeVar

import numpy as np

from hrrasa_spark.core.arrays import Array, squared_distances
from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.fields.block import Block
from hrrasa_spark.fields.defences import AnswerWeights, Defences

B = TypeVar("B", bound=Block)
R = TypeVar("R", bound=Sums)

EQUAL = 1e-10  # A squared distance under this is rounding, and the two answers are equal.
_MOST_DIRECTORY_BITS = 20  # A directory has at most 2²⁰ entries, which take 8 MB.


class Parameters(ABC, Generic[B, R]):
    """A model's current parameters, as a frozen dataclass, and the E-step that uses them.

    An instance must never be changed, since Spark Connect pickles it only when a job runs.
    """

    @abstractmethod
    def take(self, workers: Array) -> Self:
        """Keep the workers at these positions, and whatever belongs to no one worker."""

    @abstractmethod
    def e_step(self, block: B, weights: AnswerWeights | None) -> R:
        """Return the block's sufficient statistics. The parameters follow `block.keys`."""


class DefendedParameters(Parameters[B, R]):
    """The parameters of a model that `is_defended`. They also compare answers in search of rings."""

    @abstractmethod
    def coordinates(self, block: B, answers: Array) -> Array:
        """Return each of some answers as a point, on axes that all tasks share: (…) in, (…, axes) out.

        Equal answers must get equal points, whoever gave them. Two answers to unrelated tasks should be
        about 1 apart.
        """

    def squared_distances(self, block: B, panels: Array) -> Array:
        """Return the squared Euclidean distances between answers, as (panels, m, m).

        Each row of `panels`, (panels, m), holds the positions of m answers to one task. A kind may have a
        faster or a finer measure than its coordinates give.
        """
        points = self.coordinates(block, panels)
        return squared_distances(points @ points.transpose(0, 2, 1))

    def are_equal(self, block: B, pairs: Array) -> Array:
        """Say whether the two answers in each row of positions are equal: (pairs, 2) in, (pairs,) out."""
        return self.squared_distances(block, pairs)[:, 0, 1] <= EQUAL

    @property
    def may_be_pasted(self) -> bool:
        """Whether to look for pasted answers. If so, the block has `fingerprints` and `unrelated`."""
        return False

    @property
    def corrects_bias(self) -> bool:
        """Whether the model takes each worker's bias out of their answers, so that one costs them nothing."""
        return False

    @property
    def has_free_answers(self) -> bool:
        """Whether answers are so varied that honest workers never make the same large error."""
        return False


P = TypeVar("P", bound=Parameters[Any, Any])


@dataclass(frozen=True)
class BoundBlock(Generic[B, P]):
    """A block with the parameters and the defences of its own workers, in the order of `block.keys`.

    Attributes:
        worker_numbers: The position of each of the block's workers among those that were broadcast.
    """

    block: B
    parameters: P
    defences: Defences
    worker_numbers: Array

    @property
    def weights(self) -> AnswerWeights | None:
        """The weight that the defences give each answer, or None if every weight is 1."""
        if isinstance(self.parameters, DefendedParameters):
            return self.defences.weights(self.block, partial(self.parameters.are_equal, self.block))
        return self.defences.weights(self.block)

    def e_step(self) -> Sums:
        return self.parameters.e_step(self.block, self.weights)


@dataclass(frozen=True)
class Broadcast(Generic[P]):
    """One field's parameters and defences, for the workers whose sorted hashes are `keys`."""

    keys: Array
    parameters: P
    defences: Defences

    def bind(self, block: B) -> BoundBlock[B, P]:
        if len(block.keys) == len(self.keys):
            return BoundBlock(block, self.parameters, self.defences, np.arange(len(self.keys)))
        workers = self._positions(block.keys)
        return BoundBlock(block, self.parameters.take(workers), self.defences.take(workers), workers)

    def for_workers(self, keys: Array) -> "Broadcast[P]":
        """Keep only the workers with these keys, so that there is less to send."""
        workers = self._positions(keys)
        return Broadcast(keys, self.parameters.take(workers), self.defences.take(workers))

    def _positions(self, keys: Array) -> Array:
        """Find keys that are known to be here. Start at each one's directory entry, and step forward."""
        shift, starts = self._directory
        positions = starts.take((keys >> shift).view(np.int64))
        not_reached = np.flatnonzero(self.keys.take(positions) != keys)
        while len(not_reached):
            positions[not_reached] += 1
            not_reached = not_reached[self.keys.take(positions.take(not_reached)) != keys.take(not_reached)]
        return positions

    @cached_property
    def _directory(self) -> tuple[np.uint64, Array]:
        """The shift that leaves a key's leading bits, and where the keys with each value of those start.

        Hashes are evenly spread, so few share their leading bits, and this is faster than a binary search.
        """
        bits = min(len(self.keys).bit_length(), _MOST_DIRECTORY_BITS)
        shift = np.uint64(64 - bits)
        return shift, np.searchsorted(self.keys, np.arange(2**bits, dtype=np.uint64) << shift)
