"""The in-process shuffle, which regroups the pieces of a stream into batches of whole tasks.

It makes two passes. The first reads only the tasks' ids, and finds the row at which each task is complete.
The second reads the rows, and sends a batch out as soon as it is full and all of its tasks are complete:

    pieces read    [a a b]   [b c a]   [c d d]
    complete        none      a, b      c, d
    batches                  [a a a b b]   [c c d d]

So a log whose tasks keep roughly together is never all in memory, provided that its stream can give the ids
alone. Any other log is held once, and is freed as its batches leave.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells, vector_bytes
from hrrasa_spark.core.arrays import Array, run_heads, run_lengths, slices
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.machine import thread_map
from hrrasa_spark.engines import engine
from hrrasa_spark.engines.stream import Stream

# A batch has about this many bytes at most. Fewer batches make each round of a fit quicker, but the memory
# for a much larger batch would have to come fresh from the operating system each time.
_BATCH_BYTES = 30 * 2**20
# A batch is full when the costs of its rows add up to this. Costs are integers, so that their sums are exact.
_BATCH_COST = 2**30
# Once less than this share of a piece is still waiting, those rows are copied so that the piece can be freed.
_COMPACT_BELOW_SHARE = 0.7
_FILES_CHANGED = "The log's files changed while they were being read. Run the job again."


class Batch(NamedTuple):
    """A batch of whole tasks whose rows have not yet been copied together.

    Attributes:
        gather: Returns the rows, grouped by task. Call it once, on the thread that will work on them.
        percent: The percentage of the log's tasks that are in this batch or in an earlier one.
    """

    gather: Callable[[], pa.Table]
    percent: int


class _Selection(NamedTuple):
    """Some rows of one piece of the stream.

    Attributes:
        piece: The table that holds the rows.
        positions: The positions of the selected rows in it, with the shape (selected,).
        tasks: The number of each selected row's task, with the shape (selected,).
    """

    piece: pa.Table
    positions: Array
    tasks: Array

    @staticmethod
    def all_of(piece: pa.Table, tasks: Array) -> "_Selection":
        return _Selection(piece, np.arange(len(piece)), tasks)

    def sliced(self, part: slice) -> "_Selection":
        return _Selection(self.piece, self.positions[part], self.tasks[part])

    def table(self) -> pa.Table:
        return _rows_at(self.piece, self.positions)


def batches(stream: Stream, threads: int) -> Iterator[Batch]:
    """Yield the stream's rows in batches of whole tasks.

    Tasks are numbered in the order in which they are to leave, so each batch is a range of task numbers. A
    task costs the share of a batch that its rows fill, and a batch takes tasks until it is full.

    Raises:
        InputError: The second pass does not find the tasks that the first one did.
    """
    ids = stream.tasks()
    total_rows = len(ids)
    if not total_rows:
        return
    # Rows that are all in memory already gain nothing by leaving early, so they keep the log's order.
    window_rows = total_rows if stream.is_held else engine.BATCH_ROWS
    task_of_row, complete_at_row = _number_tasks(ids, window_rows)
    total_tasks = len(complete_at_row)

    task_costs = np.zeros(total_tasks, np.int64)
    waiting: list[_Selection] = []
    rows_read = 0
    tasks_sent = 0
    for selection in thread_map(_sorted_by_task, _numbered_pieces(stream, ids, task_of_row), threads):
        is_first_of_task = run_heads(selection.tasks)
        row_cost = _row_cost(selection.piece, total_rows, threads)
        task_costs[selection.tasks[is_first_of_task]] += run_lengths(is_first_of_task) * row_cost
        waiting.append(selection)
        rows_read += len(selection.tasks)

        tasks_complete = np.searchsorted(complete_at_row, rows_read)
        ready = slices(task_costs[tasks_sent:tasks_complete], _BATCH_COST)
        batch_ends = [tasks_sent + tasks.stop for tasks in ready]
        if rows_read < total_rows:
            batch_ends = batch_ends[:-1]  # The last batch may have room for tasks that are yet to complete.
        for end in batch_ends:
            tasks_sent = end
            yield Batch(partial(_gather, _take_tasks_before(end, waiting)), 100 * end // total_tasks)


def _number_tasks(ids: pa.ChunkedArray, window_rows: int) -> tuple[Array, Array]:
    """Number the tasks in the order in which they are to leave.

    The log is cut into windows of `window_rows` rows, and tasks are ordered by the window of their last row,
    so that a task with a late answer holds up no others. Within a window they keep the log's order.

    Returns:
        The number of each row's task, with the shape (rows,), and the row at which each task and all the
        tasks before it are complete, with the shape (tasks,).
    """
    if ids.type == pa.string():
        ids = ids.cast(pa.large_string())  # The ids may be too many bytes for one array of `string`.
    code_of_row = cells.codes(ids)
    last_row = np.zeros(code_of_row.max() + 1, np.int64)
    last_row[code_of_row] = np.arange(len(code_of_row))  # The last assignment to each task stands.
    leaving_order = np.argsort(last_row // window_rows, kind="stable")
    number_of_code = np.empty(len(leaving_order), np.int32)
    number_of_code[leaving_order] = np.arange(len(leaving_order))
    return number_of_code[code_of_row], np.maximum.accumulate(last_row[leaving_order])


def _numbered_pieces(stream: Stream, ids: pa.ChunkedArray, task_of_row: Array) -> Iterator[_Selection]:
    """Read the rows, check that they have the ids of the first pass, and give them their tasks' numbers."""
    start = 0
    for piece in filter(len, stream.pieces()):
        stop = start + len(piece)
        if not _are_same_ids(piece["task"], ids[start:stop]):
            raise InputError(_FILES_CHANGED)
        yield _Selection.all_of(piece, task_of_row[start:stop])
        start = stop
    if start < len(ids):
        raise InputError(_FILES_CHANGED)


def _are_same_ids(found: pa.ChunkedArray, expected: pa.ChunkedArray) -> bool:
    # Ids that seem to differ are compared again as text, because NaN does not equal itself.
    return bool(found.equals(expected) or cells.as_text(found).equals(cells.as_text(expected)))


def _sorted_by_task(selection: _Selection) -> _Selection:
    """Sort a whole piece by task, so that each batch takes a run of its rows."""
    piece = vector_bytes.with_packed_vectors(selection.piece, pa.large_binary())
    order = _stable_order(selection.tasks)
    tasks = selection.tasks[order]
    if piece.nbytes > _BATCH_BYTES:
        # This may be the caller's whole table, which would stay in memory beside a sorted copy.
        return _Selection(piece, order, tasks)
    return _Selection.all_of(_rows_at(piece, order), tasks)


def _row_cost(piece: pa.Table, total_rows: int, threads: int) -> int:
    """Return the cost of each row of a piece, which is that of a batch over the number of rows that fit."""
    is_small_log = total_rows <= engine.BATCH_ROWS
    # A small log is best left in one batch, since threads would only slow its rounds.
    most_bytes = 2 * _BATCH_BYTES if is_small_log else _BATCH_BYTES
    piece_bytes = piece.nbytes
    rows_that_fit = min(
        engine.batch_rows(len(piece), piece_bytes),
        1 + most_bytes * len(piece) // piece_bytes,
        # Batches do not grow past the usual size if that would leave a thread without one.
        max(engine.BATCH_ROWS, _divide_rounding_up(total_rows, threads)),
    )
    return _divide_rounding_up(_BATCH_COST, rows_that_fit)


def _divide_rounding_up(dividend: int, divisor: int) -> int:
    return (dividend + divisor - 1) // divisor


def _take_tasks_before(end: int, waiting: list[_Selection]) -> list[_Selection]:
    """Remove from `waiting` the rows whose task's number is under `end`, and return them."""
    taken = []
    remaining = []
    for selection in waiting:
        if selection.tasks[0] < end:
            # With a Python integer for the key, NumPy would first convert all the numbers to int64.
            cut = np.searchsorted(selection.tasks, np.int32(end))
            taken.append(selection.sliced(slice(cut)))
            selection = _compacted(selection.sliced(slice(cut, None)))
        if len(selection.positions):
            remaining.append(selection)
    waiting[:] = remaining
    return taken


def _compacted(selection: _Selection) -> _Selection:
    """Copy the selected rows out of their piece, if that lets enough memory be freed."""
    piece = selection.piece
    is_mostly_sent = 0 < len(selection.positions) < _COMPACT_BELOW_SHARE * len(piece)
    if is_mostly_sent and piece.nbytes <= _BATCH_BYTES:
        # `take` always copies, whereas a slice would keep the whole piece alive.
        return _Selection.all_of(piece.take(selection.positions), selection.tasks)
    return selection


def _gather(selections: list[_Selection]) -> pa.Table:
    """Join the rows of a batch, grouped by task. The list is emptied, so that its pieces can be freed."""
    rows = pa.concat_tables([selection.table() for selection in selections])
    tasks = np.concatenate([selection.tasks for selection in selections])
    selections.clear()
    return _rows_at(rows, _stable_order(tasks))


def _rows_at(table: pa.Table, positions: Array) -> pa.Table:
    """Return the rows at these positions, without a copy if they are consecutive."""
    are_consecutive = (np.diff(positions) == 1).all()
    return table.slice(positions[0], len(positions)) if are_consecutive else table.take(positions)


def _stable_order(tasks: Array) -> Array:
    """Return `np.argsort(tasks, kind="stable")`, several times more quickly than NumPy does.

    Each task's number goes in the high 32 bits of an integer and its position in the low 32, so a plain sort
    of those integers leaves the positions in order.
    """
    task_and_position = (tasks.astype(np.int64) << 32) | np.arange(len(tasks))
    return np.sort(task_and_position) & (2**32 - 1)
