"""The answers that the pipeline hands to a field: those of one batch of whole tasks."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array

# A table of gold has a column for each role, and this column for the number of each row's task.
TASK_NUMBER = "number"
# In a run with a history, the rows have this column. It says how many results back a row comes from,
# counting from 1, and it is null for a row of today's log.
AGE = "age"


@dataclass(frozen=True)
class Novelty:
    """How much of each answer is new to its worker's record, in a run that has a history.

    A record must count an answer once, however often it is sent. A share is 1 for an answer that the
    history never counted, 0 for one that it did, and in between where the history has decayed since.

    Attributes:
        is_earlier: Whether the answer comes from the history, and not from today's log.
        is_seen: Whether the history has this answer, or an earlier one by its worker to its task.
        fit_share: The share that is new to the model's record. An answer that was alone in its task was
            never compared with another, so all of it is new.
        gold_share: The share that is new to the record of answers to gold. All of it is new if the task
            has become gold since.
    """

    is_earlier: Array
    is_seen: Array
    fit_share: Array
    gold_share: Array

    def take(self, positions: Array) -> Self:
        return type(self)(
            self.is_earlier[positions],
            self.is_seen[positions],
            self.fit_share[positions],
            self.gold_share[positions],
        )


@dataclass(frozen=True)
class Answers:
    """The usable answers to one field in one batch, in order of task.

    Attributes:
        table: A row for each answer, with `worker` and every column that the field's parser reads.
        task: The number of each answer's task, counted from 0.
        worker_keys: The hash of each answer's worker.
        task_keys: The hash of each task's id.
        batch_matrix: The `Parsed.matrix` of the whole batch. Embeddings are too large to copy, so the
            answers only point into it.
        batch_rows: Each answer's row in the batch, and so in `batch_matrix`.
        gold: The known answers, in order of task, or None if no task here has one.
        novelty: None unless the history has some of the batch's tasks.
    """

    table: pa.Table
    task: Array  # (answers,)
    worker_keys: Array  # (answers,)
    task_keys: Array  # (tasks,)
    batch_matrix: Array | None
    batch_rows: Array  # (answers,)
    gold: pa.Table | None
    novelty: Novelty | None = None

    @property
    def gold_tasks(self) -> Array:
        """The numbers of the tasks whose answers are known, in order."""
        return np.zeros(0, np.int64) if self.gold is None else np.asarray(self.gold[TASK_NUMBER])

    @property
    def fit_shares(self) -> Array | None:
        """The share of each answer that is new to its worker's record, or None if all of them are."""
        return None if self.novelty is None else self.novelty.fit_share

    def of_tasks(self, is_kept: Array) -> tuple["Answers", Array]:
        """Return the answers to the tasks in a mask, numbered afresh, and their positions among these."""
        positions = np.flatnonzero(is_kept[self.task])
        new_number = np.cumsum(is_kept) - 1
        kept = Answers(
            table=self.table.take(positions),
            task=new_number[self.task[positions]],
            worker_keys=self.worker_keys[positions],
            task_keys=self.task_keys[is_kept],
            batch_matrix=self.batch_matrix,
            batch_rows=self.batch_rows[positions],
            gold=None if self.gold is None else gold_of_tasks(self.gold, is_kept),
            novelty=None if self.novelty is None else self.novelty.take(positions),
        )
        return kept, positions


def gold_of_tasks(gold: pa.Table, is_kept: Array) -> pa.Table | None:
    """Keep the gold of the tasks in a mask, and number those tasks afresh. Return None if none is left."""
    gold = gold.filter(is_kept[np.asarray(gold[TASK_NUMBER], np.int64)])
    if not len(gold):
        return None
    new_number = (np.cumsum(is_kept) - 1)[np.asarray(gold[TASK_NUMBER], np.int64)]
    return gold.drop([TASK_NUMBER]).append_column(TASK_NUMBER, [new_number])


def is_from_history(rows: pa.Table) -> Array:
    """Say whether each row of a batch is an earlier answer that has rejoined its task."""
    return np.asarray(rows[AGE].is_valid()) if AGE in rows.column_names else np.zeros(len(rows), bool)
