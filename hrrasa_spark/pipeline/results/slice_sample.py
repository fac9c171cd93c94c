"""The slices of a column of `--by`, and the sample of each that goes to the driver.

Tasks are drawn by the hash of their ids, at a rate of each slice's own, so that a small slice of a large log
is kept whole. The size of the sample depends on the number of slices, and not on that of the answers.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, ranges, run_heads, run_lengths, scramble
from hrrasa_spark.core.statistics import Rows
from hrrasa_spark.fields.difficulty import Difficulty
from hrrasa_spark.pipeline.intake.counts import LogCounts
from hrrasa_spark.pipeline.intake.slices import SliceCounts
from hrrasa_spark.pipeline.parts import NO_SLICE, BatchRows, BatchSlices
from hrrasa_spark.pipeline.results.slice_items import AnswerErrors

# However many slices there are, the sample of each has about this many answers and this many tasks at least.
_LEAST_ANSWERS = 300
_LEAST_TASKS = 50
_LEAST_ANSWERS_IN_A_TASK = 32  # A task that has very many answers is cut down, but never below this.


@dataclass(frozen=True)
class Slicing:
    """One column of `--by`, as the whole log shows it. A slice's number is its position in `values`.

    Attributes:
        tasks: The number of tasks that each slice has a part in.
        answers: The number of answers to those tasks.
    """

    name: str
    values: pa.Array  # (slices,)
    describes_tasks: bool
    tasks: Array  # (slices,)
    answers: Array  # (slices,)

    @classmethod
    def of(cls, counts: SliceCounts) -> Self:
        values = sorted(counts.tasks)
        tasks, answers = (
            np.array([each[value] for value in values]) for each in (counts.tasks, counts.answers)
        )
        return cls(min(counts.name), pa.array(values, pa.string()), not counts.mixed_tasks, tasks, answers)

    def numbered(self, slices: BatchSlices, rows: BatchRows) -> tuple[Array, Array]:
        """Return the slice of each task and of each answer of a batch.

        The history keeps no values, so an earlier answer has a slice only if the column describes tasks.
        """
        number = np.append(np.asarray(pc.index_in(slices.values, self.values)), NO_SLICE)
        of_tasks = number[slices.of_tasks]
        return of_tasks, of_tasks[rows.task] if self.describes_tasks else number[slices.of_answers]

    def sampling(self, size: int, counts: LogCounts) -> tuple[Array, int]:
        """Return the share of each slice's tasks to draw, and the most answers to draw from one task.

        Each slice gets an equal part of `size` answers, and at least the rate of the whole log.
        """
        quota = max(size / len(self.values), _LEAST_ANSWERS)
        shares = np.maximum(quota / np.maximum(self.answers, 1), _LEAST_TASKS / self.tasks)
        shares = np.clip(shares, min(size / counts.answers_in_fit, 1), 1)
        if counts.answers_in_fit <= size:
            return shares, size
        drawn_tasks = min(float(shares @ self.tasks), counts.tasks)
        return shares, max(int(2 * size / drawn_tasks), _LEAST_ANSWERS_IN_A_TASK)


def drawn_sample(
    answers: AnswerErrors, of_answers: Array, is_gold: Array, rows: BatchRows, sampling: tuple[Array, int]
) -> tuple[Rows | None, Difficulty | None]:
    """Draw each slice's answers to a share of its tasks, and with them the other answers to those tasks."""
    if not len(answers.rows):
        return None, None
    (shares, most), task = sampling, rows.task[answers.rows]
    task_keys = rows.task_keys[task]
    is_drawn = (of_answers != NO_SLICE) & (scramble(task_keys) / 2.0**64 <= shares[of_answers])
    in_drawn_task = np.flatnonzero(np.bincount(task, is_drawn)[task])

    # An anonymous log has one worker, so the values tell its answers apart.
    values = answers.values.take(in_drawn_task)
    of_worker = scramble(rows.worker_keys[answers.rows] + task_keys)[in_drawn_task]
    order = scramble(
        of_worker + cells.id_keys(cells.as_text(values)) + of_answers[in_drawn_task].astype(np.uint64)
    )
    task, slice_numbers = task[in_drawn_task].astype(np.int64), of_answers[in_drawn_task]
    is_drawn = is_drawn[in_drawn_task] & (_ranks(task * (len(shares) + 1) + slice_numbers, order) < most)
    kept = np.flatnonzero(is_drawn | (_ranks(task, order) < most))
    positions = in_drawn_task[kept]
    columns = {
        "task": task_keys[positions],
        "order": order[kept],
        "slice": slice_numbers[kept].astype(np.int16),
        "value": values.take(kept),
        "is_gold": is_gold[positions],
        "is_drawn": is_drawn[kept],
    }
    if answers.difficulty is None:
        return Rows(pa.table(columns)), None
    return Rows(pa.table(columns)), replace(answers.difficulty.take(positions), task_id=task_keys[positions])


def _ranks(group: Array, order: Array) -> Array:
    """Number the items of each group from 0, in the given order."""
    by_group = np.lexsort((order, group))
    ranks = np.empty(len(group), np.int64)
    ranks[by_group] = ranges(0, run_lengths(run_heads(group[by_group])))
    return ranks
