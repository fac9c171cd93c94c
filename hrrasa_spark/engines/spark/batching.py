"""Arrow cuts a partition into batches anywhere. This cuts it between tasks."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import run_heads
from hrrasa_spark.engines.engine import batch_rows, task_heads

ORDER = "task_hash"  # the column by which a partition is sorted
_BATCH_BYTES = 24 * 2**20


def whole_tasks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        held.append(batch)
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows < batch_rows(rows, size) and size < _BATCH_BYTES:
            continue
        no_task = np.asarray(batch.column("task").is_null())
        starts = np.flatnonzero(run_heads(np.asarray(batch.column(ORDER))) | no_task)[1:]
        if len(starts):
            held[-1] = batch.slice(0, starts[-1])
            yield _hand_over(held)
            held.append(batch.slice(starts[-1]))
            rows, size = held[0].num_rows, held[0].nbytes
    if rows:
        yield _hand_over(held)


def _hand_over(held: list[pa.RecordBatch]) -> pa.Table:
    """Empty `held` into one table, in which each task's rows are together."""
    table = pa.Table.from_batches(held)
    held.clear()
    new_task = task_heads(table["task"]) & np.asarray(table["task"].is_valid())
    if (new_task & ~run_heads(np.asarray(table[ORDER]))).any():  # two tasks have one hash
        table = table.sort_by("task")
    return table.drop([ORDER])
