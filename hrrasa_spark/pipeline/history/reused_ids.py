"""Whether tasks that have the ids of earlier ones really are those tasks. Many logs number each day's from 1.

The test is on *likeness*: how much nearer two groups of answers are when they share a task id than when they
do not. Today's tasks are new ones if their answers are like each other, and far less like the earlier ones.
Late answers that are merely bad are not like each other, and pasted ones are equally near across all tasks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.arrays import Array, ranges, ratio, run_heads, run_lengths
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.metric import Metric

# The driver tests this many tasks, with this many answers to each from today and as many from the history.
_MOST_TASKS = 1_000
_MOST_ANSWERS = 4
_LEAST_TASKS = 3
_STANDARD_ERRORS = 2.5
_NO_ANSWER = -1
_TASK_KEY, _IS_EARLIER = "task key", "is earlier"


@dataclass(frozen=True)
class SharedTasks:
    """A sample of the answers to tasks that are both in today's log and in the history.

    The tasks with the least hashes are kept. `rows` is in order of task, with today's answers first.
    """

    rows: pa.Table

    @classmethod
    def of(cls, answers: pa.Table, task_keys: Array, worker_keys: Array, is_earlier: Array) -> Self:
        """Sample one batch. Every argument has an entry for each answer."""
        shared_keys = np.intersect1d(task_keys[is_earlier], task_keys[~is_earlier])
        kept = np.flatnonzero(np.isin(task_keys, shared_keys))
        kept = kept[np.lexsort((worker_keys[kept], is_earlier[kept], task_keys[kept]))]
        rank_on_its_side = ranges(0, run_lengths(run_heads(task_keys[kept]) | run_heads(is_earlier[kept])))
        kept = kept[rank_on_its_side < _MOST_ANSWERS]
        columns = cells.columns_of(answers.take(kept)) | {
            _TASK_KEY: task_keys[kept],
            _IS_EARLIER: is_earlier[kept],
        }
        return cls.merge([cls(pa.table(columns))])

    @classmethod
    def merge(cls, values: Sequence[Self]) -> Self:
        rows = pa.concat_tables([value.rows for value in values])
        keys = np.asarray(rows[_TASK_KEY])
        order = np.argsort(keys, kind="stable")
        return cls(rows.take(order[np.cumsum(run_heads(keys[order])) <= _MOST_TASKS]))

    def split(self, pieces: int) -> list[Self]:
        return [self, *[type(self)(self.rows.schema.empty_table())] * (pieces - 1)]

    def are_other_tasks(self, fields: Sequence[Field], share_of_tasks: float) -> bool:
        """Say whether today's tasks are new. `share_of_tasks` is the part of them that have an earlier id."""
        today, earlier = self._positions()
        tasks = len(today)
        if tasks < _LEAST_TASKS:
            return False
        within_today, within_earlier, across, between_tasks = np.zeros((4, tasks))
        first_answers = today[:, :1]
        for field in fields:
            for role in field.parser.names:
                values, metric = self._values(field, role), field.metric
                within_today += _likeness(metric, values, today, today)
                within_earlier += _likeness(metric, values, earlier, earlier)
                across += _likeness(metric, values, today, earlier)
                from_neighbour = _mean_errors(
                    metric, values, first_answers, np.roll(first_answers, 1, axis=0)
                )
                between_tasks += np.nan_to_num(from_neighbour)

        has_several_answers = today[:, 1] != _NO_ANSWER
        if has_several_answers.mean() > 0.5:
            return _is_positive(within_today) and across.mean() < within_today.mean() / 2
        # With one answer each, new tasks cannot be told from bad late answers.
        if share_of_tasks > 0.5 and between_tasks.any() and _is_positive(within_earlier / 4 - across):
            raise InputError(
                "Today's tasks have the ids of earlier ones, and one answer each, which is unrelated to the "
                "earlier answers. Pass --rejoin never if they are new tasks, or --rejoin always if not."
            )
        return False

    def _positions(self) -> tuple[Array, Array]:
        """Return the rows of today's and of the earlier answers, as (tasks, 4) padded with `_NO_ANSWER`."""
        task = np.cumsum(run_heads(np.asarray(self.rows[_TASK_KEY]))) - 1
        side = np.asarray(self.rows[_IS_EARLIER]).astype(int)
        rank_on_its_side = ranges(0, run_lengths(run_heads(2 * task + side)))
        positions = np.full((2, task.max(initial=-1) + 1, _MOST_ANSWERS), _NO_ANSWER)
        positions[side, task, rank_on_its_side] = np.arange(len(task))
        return positions[0], positions[1]

    def _values(self, field: Field, role: str) -> pa.Array:
        values = cells.whole(field.parser.parse_known(role, self.rows[role]).values)
        if cells.is_text(values.type):
            return pc.utf8_slice_codeunits(values, 0, limits.COMPARED_CHARACTERS)
        return values


def _is_positive(values: Array) -> bool:
    """Say whether the mean is significantly greater than 0."""
    return bool(values.mean() > _STANDARD_ERRORS * values.std(ddof=1) / np.sqrt(len(values)) + 1e-9)


def _likeness(metric: Metric, values: pa.Array, first: Array, second: Array) -> Array:
    """Return how much nearer each task's `first` answers are to its `second` ones than to other tasks'.

    The result is a share of the mean distance between tasks, so that all fields count alike.
    """
    left, right = np.repeat(first, _MOST_ANSWERS, axis=1), np.tile(second, _MOST_ANSWERS)
    tasks = len(first)
    # Each column is rotated by a different number of tasks, so that a task is set against several others.
    other_tasks = np.column_stack([np.roll(column, 1 + i % (tasks - 1)) for i, column in enumerate(right.T)])
    near, far = _mean_errors(metric, values, left, right), _mean_errors(metric, values, left, other_tasks)
    return np.nan_to_num(ratio(far - near, np.nanmean(np.append(far, 0))))


def _mean_errors(metric: Metric, values: pa.Array, left: Array, right: Array) -> Array:
    """Average the distances along each row of two arrays of positions. A row with no valid pair gets NaN."""
    is_valid = np.append(values.is_valid(), False)  # `_NO_ANSWER` picks the appended value.
    task, place = np.nonzero(is_valid[left] & is_valid[right] & (left != right))
    errors = metric.errors(values.take(left[task, place]), values.take(right[task, place]))
    return ratio(np.bincount(task, errors, len(left)), np.bincount(task, minlength=len(left)), np.nan)
