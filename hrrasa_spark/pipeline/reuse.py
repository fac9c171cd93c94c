"""Whether tasks that have the ids of earlier ones are those tasks. Many logs number each day's from 1."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.arrays import Array, ranges, ratio, run_heads, run_lengths
from hrrasa_spark.core.errors import InputError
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

    def are_other_tasks(self, fields: Sequence[Field], share: float) -> bool:
        """Whether today's answers agree with each other, and far less with the earlier ones.

        Late answers that are merely bad do not agree with each other, and pasted ones agree across tasks.
        `share` is the part of today's tasks that have an earlier id.
        """
        task = np.cumsum(run_heads(np.asarray(self.rows["key"]))) - 1
        count = task.max(initial=-1) + 1
        if count < _LEAST_TASKS:
            return False
        side = np.asarray(self.rows["is earlier"]).astype(int)
        grid = np.full((2, count, _ANSWERS), -1)
        grid[side, task, ranges(0, run_lengths(run_heads(2 * task + side)))] = np.arange(len(task))
        today, earlier = grid
        own, theirs, across, variety = np.zeros((4, count))
        for field, role in ((one, each) for one in fields for each in one.names):
            values = cells.whole(field.known(role, self.rows[role])[0])
            if cells.is_text(values.type):
                values = pc.utf8_slice_codeunits(values, 0, limits.COMPARED_CHARACTERS)
            own += _likeness(field, values, today, today)
            theirs += _likeness(field, values, earlier, earlier)
            across += _likeness(field, values, today, earlier)
            variety += np.nan_to_num(
                _mean_errors(field, values, today[:, :1], np.roll(today[:, :1], 1, axis=0))
            )
        if (today[:, 1] >= 0).mean() > 0.5:
            return _is_shown(own) and across.mean() < own.mean() / 2
        if share > 0.5 and variety.any() and _is_shown(theirs / 4 - across):
            raise InputError(
                "Today's tasks have the ids of earlier ones, and one answer each, which is unrelated to the "
                "earlier answers. Pass --rejoin never if they are new tasks, or --rejoin always if not."
            )
        return False


def _is_shown(values: Array) -> bool:
    """Whether their mean is over 0 by more than chance."""
    return bool(values.mean() > _SURE * values.std(ddof=1) / np.sqrt(len(values)) + 1e-9)


def _likeness(field: Field, values: pa.Array, ours: Array, others: Array) -> Array:
    """By task: how much nearer its answers are to these others than to other tasks', as a share."""
    left, right = np.repeat(ours, _ANSWERS, axis=1), np.tile(others, _ANSWERS)
    strangers = np.column_stack([np.roll(each, 1 + i % (len(each) - 1)) for i, each in enumerate(right.T)])
    near, far = (_mean_errors(field, values, left, each) for each in (right, strangers))
    return np.nan_to_num(ratio(far - near, np.nanmean(np.append(far, 0))))


def _mean_errors(field: Field, values: pa.Array, left: Array, right: Array) -> Array:
    """By row of these positions in `values`, in which -1 is for none."""
    is_valid = np.append(values.is_valid(), False)
    task, place = np.nonzero(is_valid[left] & is_valid[right] & (left != right))
    errors = field.errors(values.take(left[task, place]), values.take(right[task, place]))
    return ratio(np.bincount(task, errors, len(left)), np.bincount(task, minlength=len(left)), np.nan)
