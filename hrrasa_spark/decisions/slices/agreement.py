"""Krippendorff's α = 1 − D_o / D_e in each slice. decisions/agreement.py has that of the whole batch.

If the column describes tasks, it is α among the slice's answers. If it describes answers, a slice may have
only one in each task, so its answers are compared with their *peers*, which are all the other answers to the
same tasks. D_o is then the mean distance from one of the slice's answers to its own peers, and D_e is that to
the peer of any of the slice's answers. For two slices with one answer each in every task, this is Cohen's κ.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, offsets_of, ratio, run_heads
from hrrasa_spark.fields.error_scales import Z_95, ErrorScale
from hrrasa_spark.fields.metric import Metric

# A slice's answers are nearly all the same if they differ less than this share as much as the batch's do.
_LITTLE_VARIETY = 0.1
_LEVEL = 0.05


class Agreements(NamedTuple):
    """Each slice's α, its D_e, and the number of tasks that those are measured on."""

    alpha: Array
    chance: Array
    tasks: Array

    @classmethod
    def unknown(cls, slices: int) -> "Agreements":
        return cls(np.full(slices, np.nan), np.zeros(slices), np.zeros(slices))

    @property
    def may_be_zero(self) -> Array:
        """Where answers have nothing to do with their tasks, α has a standard error of 1 / √tasks at most."""
        return np.asarray(self.alpha * np.sqrt(self.tasks) < Z_95)

    def has_one_answer(self, batch_chance: float) -> Array:
        """Flag the slices whose answers are all the same, or so but for a few on which nobody agrees."""
        is_nearly = self.may_be_zero & (self.chance < _LITTLE_VARIETY * batch_chance)
        return np.asarray((self.tasks > 1) & ((self.chance <= 0) | is_nearly))

    def is_too_large_for_one_answer(self, batch_chance: float, scale: ErrorScale) -> Array:
        """Flag the slices in which one answer everywhere would be beyond chance, by Bonferroni's correction.

        The batch's commonest answer has a share of at most √(1 − D_e). For ratings it is taken to be a half.
        """
        commonest = np.sqrt(1 - min(batch_chance, 1)) if scale.is_bounded else 0.5
        return np.asarray((commonest**self.tasks < _LEVEL / len(self.tasks)) | (batch_chance == 0))


def slice_agreements(metric: Metric, sample: pa.Table, slices: int, describes_tasks: bool) -> Agreements:
    """`sample` is `SliceSums.sample`, in order of task.

    α is NaN if fewer than two of a slice's tasks have two answers, or if all those answers are the same.
    """
    task = np.cumsum(run_heads(np.asarray(sample["task"]))) - 1
    sample = sample.filter(np.bincount(task)[task] > 1)
    drawn = np.flatnonzero(np.asarray(sample["is_drawn"]))
    if not len(drawn):
        return Agreements.unknown(slices)
    task, values = np.cumsum(run_heads(np.asarray(sample["task"]))) - 1, cells.whole(sample["value"])
    sizes, slice_numbers = np.bincount(task), np.asarray(sample["slice"], np.int64)
    own = slice_numbers[drawn]
    count = np.bincount(own, minlength=slices)
    from_peers = metric.disagreements(values, task) / (sizes[task] - 1)
    observed = ratio(np.bincount(own, from_peers[drawn], slices), count)

    def summed_distances(answers: Array, groups: Array) -> Array:
        """Sum the distances between every two of these answers that are in the same group."""
        order = np.argsort(groups, kind="stable")
        distances = metric.disagreements(values.take(answers[order]), np.cumsum(run_heads(groups[order])) - 1)
        return np.bincount(groups[order], distances, slices)

    among_own = summed_distances(drawn, own)
    if describes_tasks:
        expected = ratio(among_own, count * (count - 1))
    else:
        # Each answer's peers are represented by the next in its task, where the order is that of a hash.
        start = offsets_of(sizes)[task[drawn]]
        peer = start + (drawn - start + 1) % sizes[task[drawn]]
        among_both = summed_distances(np.column_stack([drawn, peer]).ravel(), np.repeat(own, 2))
        across = (among_both - among_own - summed_distances(peer, own)) / 2
        paired_with_itself = np.bincount(own, np.isin(peer, drawn) & (slice_numbers[peer] == own), slices)
        expected = ratio(across, count**2 - paired_with_itself)

    tasks = np.bincount(np.unique(task[drawn] * slices + own) % slices, minlength=slices)
    return Agreements(np.where(tasks > 1, 1 - ratio(observed, expected, np.nan), np.nan), expected, tasks)
