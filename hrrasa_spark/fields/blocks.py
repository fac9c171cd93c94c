"""The two things that meet in a round: a block of answers, and the workers' parameters."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from hrrasa_spark.core.arrays import Array, group_sums, owners
from hrrasa_spark.core.tally import Bundle, Tally

T = TypeVar("T")

_DIRECTORY_BITS = 20
TAUGHT = "taught"  # among a crowd's parameters: whatever was learnt from gold alone


@dataclass(frozen=True)
class Parameters:
    """What is broadcast. It is never changed, since Spark Connect pickles it only when a job runs."""

    keys: Array  # the workers' sorted hashes
    by_worker: dict[str, Array]  # of any shape whose first axis follows `keys`
    crowd: dict[str, Any] = field(default_factory=dict)  # what belongs to no one worker

    def __getitem__(self, name: str) -> Array:
        return self.by_worker[name]

    def plus(self, other: "Parameters") -> "Parameters":
        """With what another knows of the same workers."""
        return Parameters(self.keys, self.by_worker | other.by_worker, self.crowd | other.crowd)

    def of(self, keys: Array) -> "Parameters":
        """The same for just these workers."""
        if len(keys) == len(self.keys):
            return self
        shift, starts = self._directory
        at = starts.take((keys >> shift).view(np.int64))
        early = np.flatnonzero(self.keys.take(at) != keys)
        while len(early):
            at[early] += 1
            early = early[self.keys.take(at.take(early)) != keys.take(early)]
        return replace(
            self, keys=keys, by_worker={name: each.take(at, axis=0) for name, each in self.by_worker.items()}
        )

    @cached_property
    def _directory(self) -> tuple[np.uint64, Array]:
        """Where the keys with each first few bits start. Hashes are evenly spread, so few share those."""
        bits = min(len(self.keys).bit_length(), _DIRECTORY_BITS)
        shift = np.uint64(64 - bits)
        return shift, np.searchsorted(self.keys, np.arange(2**bits, dtype=np.uint64) << shift)


@dataclass(frozen=True)
class Block(ABC):
    """A batch of whole tasks, reduced to the numbers that the rounds need. Answers are in order of task."""

    keys: Array  # the block's workers, as sorted hashes
    worker: Array  # by answer: a position in `keys`
    overlap: Array  # by task: its number of answers
    task_keys: Array  # by task: a hash of its id
    # By answer: the share of it that its worker's record does not have yet. None is for all of each.
    novelty: Array | None = field(default=None, kw_only=True)

    @cached_property
    def task(self) -> Array:
        """By answer."""
        return owners(self.overlap)

    @property
    @abstractmethod
    def is_gold(self) -> Array:
        """By task."""

    def distances(self, stack: Array, parameters: Parameters) -> Array:
        """For T × m answers, each row from one task: their T × m × m squared Euclidean distances.

        Only the block of a defended field is asked.
        """
        raise NotImplementedError

    def prints(self, parameters: Parameters) -> Array | None:
        """By answer, a hash that copies of a pasted answer share. None if answers repeat by nature."""
        return None

    def unrelated(self, stack: Array) -> Array:
        """For a block with `prints`: which two answers have nothing in common, laid out as `distances`."""
        raise NotImplementedError

    @abstractmethod
    def round(self, parameters: Parameters) -> Tally | Bundle:
        """The sums from which the model learns. `parameters` follow the block's keys."""

    def remembered(self, make: Callable[[], T], name: str, *given: Any) -> T:
        """What `make` gave last time, if all that it depends on is the same, as it is in most rounds."""
        last = self._memory.get(name)
        if last is None or not all(
            a is b or np.array_equal(a, b) for a, b in zip(last[0], given, strict=True)
        ):
            last = self._memory[name] = given, make()
        return last[1]

    @cached_property
    def _memory(self) -> dict[str, tuple[tuple[Any, ...], Any]]:
        return {}

    def recorded(self, values: Array) -> Array:
        """By worker: a sum that goes on their record, and so leaves out what a history has counted."""
        if self.novelty is not None:
            values = (values.T * self.novelty).T
        return group_sums(self.worker, values, len(self.keys))

    def evidence(self, is_compared: Array) -> dict[str, Array]:
        """By worker: their answers in the fit, and how many of those are new to their record."""
        return {"compared": np.bincount(self.worker, is_compared), "evidence": self.recorded(is_compared)}

    def tally(self, totals: dict[Any, Any] | None = None, **sums: Array) -> Tally:
        """A copy of the keys goes in, since a view of them would keep the whole block in memory."""
        return Tally(self.keys.copy(), sums, Counter(totals))

    def parts(self) -> dict[str, Any]:
        """What it was made from."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached properties: a block crosses from the JVM to Python in every round."""
        return self.parts()
