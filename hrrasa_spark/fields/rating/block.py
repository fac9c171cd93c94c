"""A block of ratings, and the operations that both models of ratings need. A missing rating is NaN."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from hrrasa_spark.core.arrays import Array, offsets_of, ratio, slices
from hrrasa_spark.fields.block import Block

_RATINGS_IN_A_PIECE = 32_000


@dataclass(frozen=True)
class Scores:
    """What a model makes of a block.

    Attributes:
        mean: Each task's result.
        interval: The bounds that hold the truth 95% of the time, if the model gives any.
        spread: The weighted standard deviation of the task's ratings.
        variance: The expected squared error of the result.
        squared_errors: Each rating's squared distance from the truth, leaving out the rater's bias.
        outliers: How many ratings were too far from the others to count.
    """

    mean: Array  # (tasks, columns)
    interval: tuple[Array, Array] | None
    spread: Array  # (tasks, columns)
    variance: Array  # (tasks, columns)
    confidence: Array  # (tasks,)
    weights: Array  # (answers,)
    squared_errors: Array  # (answers, columns)
    outliers: int = 0


@dataclass(frozen=True)
class RatingBlock(Block):
    """`ratings` has the narrowest type of float that holds them exactly."""

    ratings: Array  # (answers, columns)
    gold_tasks: Array  # (gold tasks,)
    gold: Array  # (gold tasks, columns)

    @property
    def is_gold(self) -> Array:
        return np.isin(np.arange(len(self.overlap)), self.gold_tasks)

    @cached_property
    def pieces(self) -> list[tuple[slice, slice]]:
        """Runs of tasks, each with its answers, that are small enough to stay in the processor's cache."""
        offsets = offsets_of(self.overlap)
        runs = slices(self.overlap * self.ratings.shape[1], _RATINGS_IN_A_PIECE)
        return [(tasks, slice(offsets[tasks.start], offsets[tasks.stop])) for tasks in runs]

    @cached_property
    def gold_by_task(self) -> Array:
        """The known answers as a (tasks, columns) array, with NaN where there is none."""
        return self.with_gold(np.full((len(self.overlap), self.ratings.shape[1]), np.nan), self.gold)

    @cached_property
    def present(self) -> Array:
        """1 for each rating that is there, and 0 for one that is missing."""
        return np.asarray(~np.isnan(self.ratings), float)

    @cached_property
    def filled(self) -> Array:
        """The ratings, with 0 for those that are missing."""
        return np.where(self.present, self.ratings.astype(float), 0.0)

    def sum_by_task(self, values: Array) -> Array:
        return self._answers_by_task @ values

    def sum_by_worker(self, values: Array) -> Array:
        return self._answers_by_worker @ values

    def sum_new_by_worker(self, values: Array) -> Array:
        return self.sum_by_worker(values) if self.new_share is None else super().sum_new_by_worker(values)

    def for_each_answer(self, by_task: Array) -> Array:
        """Repeat each task's row for its answers."""
        return np.repeat(by_task, self.overlap, axis=0)

    def mean_over_raters(self, by_worker: Array) -> Array:
        """Average a (workers, columns) array over each task's raters."""
        return self._raters_by_task @ by_worker

    def sum_by_raters(self, by_task: Array) -> Array:
        """Sum a (tasks, columns) array over each rater's tasks."""
        return self._raters_by_task.T @ (by_task * self.overlap[:, None])

    def with_gold(self, by_task: Array, known: Array | float) -> Array:
        """Overwrite the cells of a (tasks, columns) array that have gold, and return that same array."""
        by_task[self.gold_tasks] = np.where(np.isnan(self.gold), by_task[self.gold_tasks], known)
        return by_task

    def within_ratings(self, means: Array) -> Array:
        """Keep each result between its task's least and greatest ratings. It is NaN if there are none."""
        starts = offsets_of(self.overlap)[:-1]
        return np.clip(means, np.fmin.reduceat(self.ratings, starts), np.fmax.reduceat(self.ratings, starts))

    def plain_means(self) -> Array:
        return ratio(self.sum_by_task(self.filled), self.sum_by_task(self.present), np.nan)

    def standard_deviation(self, weights: Array) -> Array:
        """Return that of each task's ratings, under weights that are (answers, columns)."""
        total_weight = self.sum_by_task(weights)
        mean = ratio(self.sum_by_task(weights * self.filled), total_weight)
        squared_deviations = (self.filled - self.for_each_answer(mean)) ** 2
        return np.sqrt(ratio(self.sum_by_task(weights * squared_deviations), total_weight, np.nan))

    @cached_property
    def _answers_by_task(self) -> sparse.csr_matrix:
        count = len(self.worker)
        return sparse.csr_matrix((np.ones(count), np.arange(count, dtype=np.int32), offsets_of(self.overlap)))

    @cached_property
    def _answers_by_worker(self) -> sparse.csc_matrix:
        count = len(self.worker)
        return sparse.csc_matrix((np.ones(count), self.worker, np.arange(count + 1, dtype=np.int32)))

    @cached_property
    def _raters_by_task(self) -> sparse.csr_matrix:
        return sparse.csr_matrix((1 / self.overlap[self.task], self.worker, offsets_of(self.overlap)))


def mean_square(differences: Array) -> Array:
    """Average the squares over the columns that have a value. The result is NaN for a row that has none."""
    return ratio(np.nansum(differences**2, axis=1), (~np.isnan(differences)).sum(axis=1), np.nan)
