"""Regroup the rows of a Spark partition into tables that hold whole tasks.

Spark hands a partition to Python as Arrow batches, and may cut it in the middle of a task. The models
need all of a task's answers together. The partition is sorted by a hash of the task, so it is safe to cut
wherever the hash changes:

    from Spark    [a a b]  [b b c]  [c d d]
    regrouped     [a a b b b]  [c c d d]
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array, run_heads
from hrrasa_spark.engines.engine import batch_rows, task_heads

# The engine adds a column of this name, and sorts each partition by it.
TASK_HASH = "task_hash"
# A table is cut at this size even if it has few rows, so that wide rows do not exhaust a worker's memory.
_BATCH_BYTES = 24 * 2**20


def whole_tasks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Collect batches until they are large enough, and yield all but their last task as one table.

    The last task may go on in the next batch, so it is held over. The tables have no `TASK_HASH` column.
    """
    held: list[pa.RecordBatch] = []
    held_rows = 0
    held_bytes = 0
    for batch in batches:
        held.append(batch)
        held_rows += batch.num_rows
        held_bytes += batch.nbytes
        if held_rows < batch_rows(held_rows, held_bytes) and held_bytes < _BATCH_BYTES:
            continue
        cuts = _safe_cuts(batch)
        if not len(cuts):
            continue
        held[-1] = batch.slice(0, cuts[-1])
        yield _drain(held)

        last_task = batch.slice(cuts[-1])
        held.append(last_task)
        held_rows = last_task.num_rows
        held_bytes = last_task.nbytes
    if held_rows:
        yield _drain(held)


def _safe_cuts(batch: pa.RecordBatch) -> Array:
    """Return the rows before which a batch can be cut: those with a new hash, and those with no task.

    The first row is never one of them, since it may continue a task of the batch before.
    """
    has_no_task = np.asarray(batch.column("task").is_null())
    has_new_hash = run_heads(np.asarray(batch.column(TASK_HASH)))
    return np.flatnonzero(has_new_hash | has_no_task)[1:]


def _drain(held: list[pa.RecordBatch]) -> pa.Table:
    """Move the batches into one table, in which each task's rows are together.

    The list is emptied, so that it does not keep the rows in memory after the table has been used.
    """
    table = pa.Table.from_batches(held)
    held.clear()
    has_new_task = task_heads(table["task"]) & np.asarray(table["task"].is_valid())
    has_new_hash = run_heads(np.asarray(table[TASK_HASH]))
    if (has_new_task & ~has_new_hash).any():
        # Two tasks share a hash, so their rows may be interleaved.
        table = table.sort_by("task")
    return table.drop([TASK_HASH])
