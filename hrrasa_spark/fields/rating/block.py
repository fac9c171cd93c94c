"""A block of ratings, and what both of its models need of it. A missing value is NaN."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from hrrasa_spark.core.arrays import Array, offsets_of, ratio
from hrrasa_spark.fields.blocks import Block, Parameters


@dataclass(frozen=True)
class Scores:
    """What a model makes of a block. The first three are tasks × columns."""

    mean: Array
    interval: tuple[Array, Array] | None  # which holds the truth 95% of the time
    spread: Array  # the raters' weighted standard deviation
    confidence: Array  # by task
    weights: Array  # by answer
    doubt: Array  # tasks × columns: the expected squared error of the mean
    errors: Array  # answers × columns: the squared distance from the truth, less the rater's lean
    wild: int = 0  # how many cells were too far out to count


@dataclass(frozen=True)
class RatingsBlock(Block):
    values: Array  # answers × columns, in any type of float that holds them exactly
    gold_tasks: Array
    gold: Array  # gold tasks × columns

    @abstractmethod
    def stats(self) -> dict[str, Array]:
        """By worker: the sums from which the model starts."""

    @abstractmethod
    def scores(self, parameters: Parameters) -> Scores: ...

    @property
    def is_gold(self) -> Array:
        return np.isin(np.arange(len(self.overlap)), self.gold_tasks)

    @cached_property
    def present(self) -> Array:
        return np.asarray(~np.isnan(self.values), float)

    @cached_property
    def filled(self) -> Array:
        return np.where(self.present, self.values.astype(float), 0.0)

    def by_task(self, values: Array) -> Array:
        return self._tasks @ values

    def by_worker(self, values: Array) -> Array:
        return self._workers @ values

    def recorded(self, values: Array) -> Array:
        return self.by_worker(values) if self.novelty is None else super().recorded(values)

    def by_answer(self, by_task: Array) -> Array:
        return np.repeat(by_task, self.overlap, axis=0)

    def with_gold(self, by_task: Array, known: Array | float) -> Array:
        """In place."""
        by_task[self.gold_tasks] = np.where(np.isnan(self.gold), by_task[self.gold_tasks], known)
        return by_task

    def within_ratings(self, means: Array) -> Array:
        """No correction moves a score outside its task's own ratings. With none, it is NaN."""
        starts = offsets_of(self.overlap)[:-1]
        return np.clip(means, np.fmin.reduceat(self.values, starts), np.fmax.reduceat(self.values, starts))

    def spread(self, values: Array, weights: Array) -> Array:
        totals = self.by_task(weights)
        squares = (values - self.by_answer(ratio(self.by_task(weights * values), totals))) ** 2
        return np.sqrt(ratio(self.by_task(weights * squares), totals, np.nan))

    @cached_property
    def _tasks(self) -> sparse.csr_matrix:
        count = len(self.worker)
        return sparse.csr_matrix((np.ones(count), np.arange(count, dtype=np.int32), offsets_of(self.overlap)))

    @cached_property
    def _workers(self) -> sparse.csc_matrix:
        count = len(self.worker)
        return sparse.csc_matrix((np.ones(count), self.worker, np.arange(count + 1, dtype=np.int32)))
