"""Whether tasks that have the ids of earlier ones are those tasks. Many logs number each day's from 1."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, ranges, ratio, run_heads, run_lengths
from hrrasa_spark.fields.field import Field

SHARED = "shared"  # among the stats
_TASKS = 1_000
_ANSWERS = 4  # of each task, from each side
_LEAST_TASKS = 3
_SURE = 2.5  # standard errors


@dataclass(frozen=True)
class SharedTasks:
    """A few answers to the tasks with the least hashes, from the log and from the history."""

    rows: pa.Table  # in order of `key`, then of `is earlier`

    @classmethod
    def of(cls, answers: pa.Table, task_keys: Array, worker_keys: Array, is_earlier: Array) -> "SharedTasks":
        """All is by answer."""
        at = np.flatnonzero(np.isin(task_keys, np.intersect1d(task_keys[is_earlier], task_keys[~is_earlier])))
        at = at[np.lexsort((worker_keys[at], is_earlier[at], task_keys[at]))]
        at = at[ranges(0, run_lengths(run_heads(task_keys[at]) | run_heads(is_earlier[at]))) < _ANSWERS]
        columns = cells.columns_of(answers.take(at)) | {"key": task_keys[at], "is earlier": is_earlier[at]}
        return cls.merge([cls(pa.table(columns))])

    @classmethod
    def merge(cls, values: Sequence["SharedTasks"]) -> "SharedTasks":
        rows = pa.concat_tables([each.rows for each in values])
        keys = np.asarray(rows["key"])
        order = np.argsort(keys, kind="stable")
        return cls(rows.take(order[np.cumsum(run_heads(keys[order])) <= _TASKS]))

    def split(self, pieces: int) -> list["SharedTasks"]:
        return [self]

    def are_other_tasks(self, fields: Sequence[Field]) -> bool:
        """Whether today's answers agree with each other, and no more with the earlier ones than any would.

        Late answers that are merely bad do not agree with each other, and pasted ones agree across tasks.
        """
        task = np.cumsum(run_heads(np.asarray(self.rows["key"]))) - 1
        count = task.max(initial=-1) + 1
        if count < _LEAST_TASKS:
            return False
        side = np.asarray(self.rows["is earlier"]).astype(int)
        grid = np.full((2, count, _ANSWERS), -1)
        grid[side, task, ranges(0, run_lengths(run_heads(2 * task + side)))] = np.arange(len(task))
        today, earlier = grid
        own, across = np.zeros(count), np.zeros(count)
        for field in fields:
            for role in field.names:
                values = cells.whole(field.known(role, self.rows[role])[0])
                own += _likeness(field, values, today, np.roll(today, 1, axis=1), today[:, ::-1])
                across += _likeness(field, values, today, earlier, np.roll(earlier, 1, axis=1))
        gap = own - across
        is_clear = gap.mean() > _SURE * gap.std(ddof=1) / np.sqrt(count)
        return bool(is_clear and own.mean() > 0 and across.mean() < own.mean() / 3)


def _likeness(field: Field, values: pa.Array, ours: Array, *others: Array) -> Array:
    """By task: how much nearer its answers are to these others than to the next task's, as a share."""
    left, right = np.tile(ours, len(others)), np.hstack(others)
    is_valid = np.append(values.is_valid(), False)

    def mean_errors(partners: Array) -> Array:
        task, place = np.nonzero(is_valid[left] & is_valid[partners] & (left != partners))
        errors = field.errors(values.take(left[task, place]), values.take(partners[task, place]))
        return ratio(np.bincount(task, errors, len(left)), np.bincount(task, minlength=len(left)), np.nan)

    near, far = mean_errors(right), mean_errors(np.roll(right, 1, axis=0))
    return np.nan_to_num(ratio(far - near, np.nanmean(np.append(far, 0))))
