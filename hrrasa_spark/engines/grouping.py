"""The in-process shuffle: from a stream's pieces to batches of whole tasks.

The tasks are read first, and show the row at which each is whole. A batch leaves as soon as its tasks are.
So where a stream gives its tasks alone, and they keep roughly together, it is never all in memory. Any other
is held once, and freed as its batches leave.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells, embedding_bytes
from hrrasa_spark.core.arrays import Array, run_heads, run_lengths, slices
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.machine import side_by_side
from hrrasa_spark.engines import engine
from hrrasa_spark.engines.stream import Stream

# Fewer batches make quicker rounds, but memory for a much larger one comes fresh from the system each time.
_BATCH_BYTES = 30 * 2**20
_WORTH_KEEPING = 0.7  # the share of a piece that must be left for its memory to stay as it is
_FULL = 2**30  # the cost of a batch
_CHANGED = "The log's files changed while they were being read. Run the job again."


class Batch(NamedTuple):
    gather: Callable[[], pa.Table]  # for the thread that is to work on the rows
    percent: int  # of the log's tasks, up to and with this batch


class _Waiting(NamedTuple):
    """What is left of one piece: the rows at some positions of a table, in order of task."""

    rows: pa.Table
    at: Array
    task: Array

    def part(self, some: slice) -> "_Waiting":
        return _Waiting(self.rows, self.at[some], self.task[some])

    def table(self) -> pa.Table:
        return _rows_at(self.rows, self.at)


def batches(stream: Stream, threads: int) -> Iterator[Batch]:
    """Each task has a cost, by its rows and their bytes, and a batch takes tasks until it is full."""
    ids = stream.tasks()
    if not len(ids):
        return
    task, ends = _numbered(ids, len(ids) if stream.is_held else engine.BATCH_ROWS)
    most_rows = max(engine.BATCH_ROWS, -(-len(ids) // threads))
    # A small log is best left whole, since threads would only slow its rounds.
    most_bytes = _BATCH_BYTES * (2 if len(ids) <= engine.BATCH_ROWS else 1)
    cost, waiting, read, sent = np.zeros(len(ends), np.int64), list[_Waiting](), 0, 0
    for piece in side_by_side(_sorted, _with_tasks(stream, ids, task), threads):
        count, size, heads = len(piece.task), piece.rows.nbytes, run_heads(piece.task)
        fitting = min(engine.batch_rows(count, size), 1 + most_bytes * count // size, most_rows)
        cost[piece.task[heads]] += run_lengths(heads) * -(-_FULL // fitting)
        waiting.append(piece)
        read += count

        full = [sent + some.stop for some in slices(cost[sent : np.searchsorted(ends, read)], _FULL)]
        for sent in full if read == len(ids) else full[:-1]:
            yield Batch(partial(_gathered, _taken(waiting, sent)), 100 * sent // len(ends))


def _numbered(ids: pa.ChunkedArray, stretch: int) -> tuple[Array, Array]:
    """Each row's task, and by task the row after which it and all before it are whole.

    Tasks go by the stretch of rows in which they end, so a late answer holds up no others. Within a
    stretch they keep the log's order.
    """
    code = cells.codes(ids.cast(pa.large_string()) if ids.type == pa.string() else ids)
    last = np.zeros(code.max() + 1, np.int64)
    last[code] = np.arange(len(code))
    order = np.argsort(last // stretch, kind="stable")
    number = np.empty(len(order), np.int32)
    number[order] = np.arange(len(order))
    return number[code], np.maximum.accumulate(last[order])


def _with_tasks(stream: Stream, ids: pa.ChunkedArray, task: Array) -> Iterator[_Waiting]:
    read = 0
    for rows in filter(len, stream.pieces()):
        found, expected = rows["task"], ids[read : read + len(rows)]
        # As text too, since NaN does not equal itself.
        if not (found.equals(expected) or cells.as_text(found).equals(cells.as_text(expected))):
            raise InputError(_CHANGED)
        yield _Waiting(rows, np.arange(len(rows)), task[read : read + len(rows)])
        read += len(rows)
    if read < len(ids):
        raise InputError(_CHANGED)


def _sorted(piece: _Waiting) -> _Waiting:
    rows = piece.rows
    if "embedding" in rows.column_names and cells.is_vector(rows["embedding"].type):
        packed = embedding_bytes.packed(cells.whole(rows["embedding"]), pa.large_binary())
        rows = rows.set_column(rows.column_names.index("embedding"), "embedding", packed)
    order = _order(piece.task)
    piece = _Waiting(rows, order, piece.task[order])
    if rows.nbytes > _BATCH_BYTES:  # such as a caller's whole table, of which a copy would free nothing
        return piece
    return _Waiting(piece.table(), np.arange(len(order)), piece.task)


def _rows_at(rows: pa.Table, at: Array) -> pa.Table:
    return rows.slice(at[0], len(at)) if (np.diff(at) == 1).all() else rows.take(at)


def _order(task: Array) -> Array:
    """A stable argsort, several times quicker than NumPy's."""
    return np.sort(task.astype(np.int64) << 32 | np.arange(len(task))) & (2**32 - 1)


def _taken(waiting: list[_Waiting], stop: int) -> list[_Waiting]:
    """Take the tasks before `stop` out of `waiting`. What is left is at times copied, to free its piece."""
    taken, left = [], []
    for piece in waiting:
        if piece.task[0] < stop:
            cut = np.searchsorted(piece.task, np.int32(stop))
            taken.append(piece.part(slice(cut)))
            piece = piece.part(slice(cut, None))
            if 0 < len(piece.at) < _WORTH_KEEPING * len(piece.rows) and piece.rows.nbytes <= _BATCH_BYTES:
                piece = _Waiting(piece.rows.take(piece.at), np.arange(len(piece.at)), piece.task)
        if len(piece.at):
            left.append(piece)
    waiting[:] = left
    return taken


def _gathered(taken: list[_Waiting]) -> pa.Table:
    """`taken` is emptied, so that its pieces are not kept while the batch is worked on."""
    rows = pa.concat_tables([each.table() for each in taken])
    task = np.concatenate([each.task for each in taken])
    taken.clear()
    return _rows_at(rows, _order(task))
