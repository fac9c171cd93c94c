"""A block is one field's answers to a batch of whole tasks, reduced to the numbers that an E-step needs.

Blocks are made once and cached. On Spark each one crosses from the JVM to Python in every round, so a block
should be small.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from hrrasa_spark.core.arrays import Array, group_sums, owners
from hrrasa_spark.core.statistics import KeyedSums

T = TypeVar("T")


@dataclass(frozen=True)
class AnswerCounts(KeyedSums):
    """How many of each worker's answers the model can learn from.

    Attributes:
        compared: The answers that can be compared with another answer, or with gold.
        newly_compared: The part of those that a history has not counted yet.
    """

    compared: Array  # (workers,)
    newly_compared: Array  # (workers,)

    @classmethod
    def none(cls) -> "AnswerCounts":
        return cls(np.zeros(0, np.uint64), np.zeros(0), np.zeros(0))


class LastValue(Generic[T]):
    """A cache of one value, for what an E-step would otherwise compute afresh from the same inputs."""

    def __init__(self) -> None:
        self._last: tuple[tuple[Any, ...], T] | None = None

    def get(self, inputs: tuple[Any, ...], compute: Callable[[], T]) -> T:
        """Return the last value if `inputs` equal the last ones, and otherwise compute a new one."""
        if self._last is None or not all(map(_is_same, self._last[0], inputs)):
            self._last = inputs, compute()
        return self._last[1]


def _is_same(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return first is second or np.array_equal(first, second)
    return first is second


@dataclass(frozen=True)
class Block(ABC):
    """The part of a block that every kind has. The answers are in order of task.

    Attributes:
        keys: The hashes of the block's workers, sorted.
        worker: Each answer's worker, as a position in `keys`.
        overlap: The number of answers to each task.
        task_keys: The hash of each task's id.
        new_share: The share of each answer that its worker's record does not have yet, or None if all of
            them are new.
    """

    keys: Array  # (workers,)
    worker: Array  # (answers,)
    overlap: Array  # (tasks,)
    task_keys: Array  # (tasks,)
    new_share: Array | None = field(default=None, kw_only=True)  # (answers,)

    @cached_property
    def task(self) -> Array:
        """The number of each answer's task."""
        return owners(self.overlap)

    @property
    @abstractmethod
    def is_gold(self) -> Array:
        """Whether each task's answer is known."""

    def fingerprints(self) -> Array:
        """Return a hash of each answer that near copies share. Its lowest bit is set for a very short one.

        This and the next two methods are needed only where `DefendedParameters.may_be_pasted` is true.
        """
        raise NotImplementedError

    def unrelated(self, panels: Array) -> Array:
        """Say which answers have nothing in common: (panels, m) answers in, (panels, m, m) booleans out."""
        raise NotImplementedError

    def squared_lengths(self, answers: Array) -> Array:
        """Return the squared length of some answers, which is half the squared distance of unrelated ones."""
        raise NotImplementedError

    def sum_new_by_worker(self, values: Array) -> Array:
        """Sum a value of each answer by worker, leaving out the share that a history has already counted."""
        if self.new_share is not None:
            values = (values.T * self.new_share).T
        return group_sums(self.worker, values, len(self.keys))

    def answer_counts(self, is_compared: Array) -> AnswerCounts:
        """Count each worker's answers among those in a mask."""
        return AnswerCounts(
            self.own_keys(),
            compared=np.bincount(self.worker, is_compared),
            newly_compared=self.sum_new_by_worker(is_compared),
        )

    def own_keys(self) -> Array:
        """Return a copy of `keys` for statistics to hold. A view would keep the whole block in memory."""
        return self.keys.copy()

    @cached_property
    def weights_cache(self) -> LastValue[Any]:
        """The weights that the defences last gave the answers. They seldom change between rounds."""
        return LastValue()

    @cached_property
    def pasted_cache(self) -> LastValue[Array]:
        """Which answers were last found to be pasted. Each pass of the search for rings asks again."""
        return LastValue()

    def field_values(self) -> dict[str, Any]:
        """Return the arguments from which this block, or a subclass's block, can be made."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __getstate__(self) -> dict[str, Any]:
        """Leave the cached properties out of a pickle."""
        return self.field_values()
