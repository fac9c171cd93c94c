"""Sums that compare each worker's answers with their peers' answers to the same tasks, feature by feature.

For one answer and one feature, x is the answer's own value, and y is the mean value among the other answers
to its task. The mean has the weights that the defences give, so pasted answers are nobody's peers. No model
and no gold is involved. The sums take a bounded space for each worker, and add up over batches and runs.
They start once a worker has enough answers to be judged, so a log of one-time workers pays little for them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, find, offsets_of, ratio
from hrrasa_spark.core.statistics import KeyedSums, Sums
from hrrasa_spark.fields.block import Block
from hrrasa_spark.fields.features import MOST_FEATURES, Features

# These columns of `workers` hold the sums, and the names of the features that they describe.
SUMS_COLUMN = "comparison_record"
NAMES_COLUMN = "compared_features"

_LEAST_PEER_WEIGHT = 1e-3  # Other answers that weigh less than this in all are nothing to compare with.


class Moments(NamedTuple):
    """Sums over each worker's answers that have a peer. Each is (workers, features).

    Attributes:
        paired: The sum of 1 − 1/p, where p is the number of peers. It is 0 if no task has two peers.
        peer_squares: The sum of the peers' mean square. Less `yy`, it says how far the peers differ.
    """

    n: Array
    paired: Array
    x: Array
    y: Array
    xx: Array
    xy: Array
    yy: Array
    peer_squares: Array

    @property
    def squared_differences(self) -> Array:
        """The sum of the mean squared difference between the worker's answer and one peer's."""
        return np.maximum(self.xx - 2 * self.xy + self.peer_squares, 0)


@dataclass(frozen=True)
class FeatureSums(KeyedSums):
    """Each worker's sums. For labels, `table[w, a, k]` sums class k's y over w's answers of class a.

    The table is kept only for three classes or more, and is otherwise (workers, 0, 0).
    """

    moments: Array  # (workers, len(Moments), features)
    table: Array  # (workers, features, features)


@dataclass(frozen=True)
class Comparisons(Sums):
    """One field's sums, with the name of each feature. Every batch of a log has the same features."""

    names: tuple[str, ...]
    sums: FeatureSums

    @property
    def moments(self) -> Moments:
        return Moments(*self.sums.moments.transpose(1, 0, 2))

    @classmethod
    def of(cls, block: Block, weight: Array, groups: Sequence[Features], workers: Array) -> Self | None:
        """Sum one block for the workers with these sorted keys. Return None if there is nothing to sum.

        `weight` has the weight of each answer.
        """
        is_kept = find(workers, block.keys) >= 0
        groups = [features for features in groups if features.names]
        if not groups or not is_kept.any():
            return None
        summers = [_Summer(block, is_kept, weight, features) for features in groups]
        moments = np.concatenate([np.stack(summer.moments(), axis=1) for summer in summers], axis=2)
        table = summers[0].table() if groups[0].are_classes else np.zeros((len(moments), 0, 0))
        names = tuple(name for features in groups for name in features.names)
        return cls(names, FeatureSums(block.keys[is_kept], moments, table))

    @classmethod
    def merge(cls, values: Sequence[Self]) -> Self:
        return cls(values[0].names, FeatureSums.merge([value.sums for value in values]))

    def split(self, pieces: int) -> list[Self]:
        return [type(self)(self.names, sums) for sums in self.sums.split(pieces)]

    @classmethod
    def read(cls, workers: pa.Table, prefix: str, keys: Array, decay: float = 1.0) -> Self | None:
        """Read a field's sums from a `workers` table whose rows have these keys, or None if it has none."""
        if prefix + SUMS_COLUMN not in workers.column_names:
            return None
        lists = cells.whole(workers[prefix + SUMS_COLUMN])
        rows = np.flatnonzero(np.asarray(lists.value_lengths()))
        if not len(rows):
            return None
        names = tuple(workers[prefix + NAMES_COLUMN][int(rows[0])].as_py())
        sums = np.asarray(lists.flatten()).reshape(len(rows), -1) * decay
        moments, table = np.split(sums, [len(Moments._fields) * len(names)], axis=1)
        side = len(names) if table.size else 0
        moments, table = moments.reshape(len(rows), -1, len(names)), table.reshape(len(rows), side, side)
        return cls(names, FeatureSums(keys[rows], moments, table))

    def columns(self, keys: Array) -> dict[str, pa.Array]:
        """Return the columns that `read` reads, for these sorted keys. Those without sums get empty lists."""
        has_sums = find(self.sums.keys, keys) >= 0
        workers = len(self.sums.keys)
        sums = np.hstack([each.reshape(workers, -1) for each in (self.sums.moments, self.sums.table)])
        offsets = offsets_of(has_sums * sums.shape[1]).astype(np.int32)
        names = pa.array([[], list(self.names)], pa.list_(pa.string())).take(has_sums.astype(np.int8))
        return {SUMS_COLUMN: pa.ListArray.from_arrays(offsets, sums.ravel()), NAMES_COLUMN: names}

    def plus(self, today: Self) -> Self:
        """Add today's sums to these earlier ones.

        Today's log may have other features. The earlier ones are kept, and new ones while there is room.
        """
        most = max(2 * MOST_FEATURES, len(today.names))
        names = tuple(dict.fromkeys(self.names + today.names))[:most]
        has_table = bool(self.sums.table.size or today.sums.table.size)
        return type(self)(names, self._laid_out(names, has_table) + today._laid_out(names, has_table))

    def _laid_out(self, names: Sequence[str], has_table: bool) -> FeatureSums:
        """Rearrange the sums for these features. A feature that the run lacks was 0 in all its answers."""
        # The position -1 picks the zeros that are padded on.
        position = np.array([self.names.index(name) if name in self.names else -1 for name in names])
        moments = np.pad(self.sums.moments, [(0, 0), (0, 0), (0, 1)])
        moments[:, :2, -1] = moments[:, :2, 0]
        table = np.zeros((len(moments), len(names) * has_table, len(names) * has_table))
        if self.sums.table.size:
            table = np.pad(self.sums.table, [(0, 0), (0, 1), (0, 1)])[:, position][:, :, position]
        return FeatureSums(self.sums.keys, moments[:, :, position], table)


class _Summer:
    """Sums one group of features, without making a dense (answers, features) matrix.

    If an answer has the weight w, its task has the total weight W, and c is the task's weighted sum of x,
    then y = (c − w x) / (W − w). So each sum is over the tasks' values, less a term for the worker's own.
    """

    def __init__(self, block: Block, is_kept: Array, weight: Array, features: Features) -> None:
        self._block, self._features, self._width = block, features, len(features.names)
        # Each answer goes to its worker's row among those who are kept. The other answers have no share.
        self._rows, self._row = int(is_kept.sum()), np.maximum(np.cumsum(is_kept) - 1, 0)[block.worker]
        is_present = True if features.is_present is None else features.is_present
        self._weight = weight * is_present
        peers_weight = self._sum_over_peers(self._weight)
        is_summed = is_kept[block.worker] & is_present & (peers_weight > _LEAST_PEER_WEIGHT)
        # An answer counts for the share of it that a history has not counted yet.
        self._share = is_summed * (1.0 if block.new_share is None else block.new_share)
        self._inverse = ratio(is_summed, peers_weight)  # This is 1 / (W − w).
        self._entry_task = block.task[features.answer]
        self._own_part = self._weight[features.answer] * features.value  # This is w x.
        self._totals = self._by_task(self._own_part)  # This is c.

    def moments(self) -> Moments:
        answer, x, own_part = self._features.answer, self._features.value, self._own_part
        for_y, for_yy = self._share * self._inverse, self._share * self._inverse**2
        total = self._totals[self._entry_task, self._features.column]
        # The effective number of peers is (Σ w)² / Σ w², by Kish's formula.
        one_over_peers = np.minimum(self._sum_over_peers(self._weight**2) * self._inverse**2, 1)
        own_x = self._of_entries(self._share[answer] * x)
        y = self._of_tasks(for_y, self._totals) - self._of_entries(for_y[answer] * own_part)
        own_squares, peer_squares = own_x, y
        if (x != 1).any():
            own_squares = self._of_entries(self._share[answer] * x**2)
            task_squares = self._of_tasks(for_y, self._by_task(own_part * x))
            peer_squares = task_squares - self._of_entries(for_y[answer] * own_part * x)
        own_term_of_yy = self._of_entries(for_yy[answer] * own_part * (2 * total - own_part))
        return Moments(
            n=self._of_answers(self._share),
            paired=self._of_answers(self._share * (1 - one_over_peers)),
            x=own_x,
            y=y,
            xx=own_squares,
            xy=self._of_entries(for_y[answer] * x * (total - own_part)),
            yy=self._of_tasks(for_yy, self._totals**2) - own_term_of_yy,
            peer_squares=peer_squares,
        )

    def table(self) -> Array:
        workers, width = self._rows, self._width
        if width < 3:
            return np.zeros((workers, 0, 0))
        for_y = (self._share * self._inverse)[self._features.answer]
        shape = (workers * width, len(self._totals))
        cells_by_task = sparse.coo_matrix((for_y, (self._worker_cell, self._entry_task)), shape)
        table: Array = (cells_by_task @ self._totals).reshape(workers, width, width)
        table[:, np.arange(width), np.arange(width)] -= self._of_entries(for_y * self._own_part)
        return table

    @cached_property
    def _worker_cell(self) -> Array:
        """Each entry's position in a flattened (workers, features) matrix."""
        return self._row[self._features.answer] * self._width + self._features.column

    def _sum_over_peers(self, of_answers: Array) -> Array:
        return np.bincount(self._block.task, of_answers)[self._block.task] - of_answers

    def _by_task(self, of_entries: Array) -> Array:
        cell, tasks = self._entry_task * self._width + self._features.column, len(self._block.overlap)
        return np.bincount(cell, of_entries, tasks * self._width).reshape(tasks, -1)

    # The next three sum by worker, and return (workers, features).

    def _of_answers(self, values: Array) -> Array:
        sums = np.bincount(self._row, values, self._rows)
        return np.repeat(sums[:, None], self._width, axis=1)

    def _of_entries(self, values: Array) -> Array:
        return np.bincount(self._worker_cell, values, self._rows * self._width).reshape(-1, self._width)

    def _of_tasks(self, factor: Array, by_task: Array) -> Array:
        """Each answer contributes its task's row, times its factor."""
        entries = (factor, self._row, offsets_of(self._block.overlap))
        return np.asarray(sparse.csc_matrix(entries, (self._rows, len(by_task))) @ by_task)
