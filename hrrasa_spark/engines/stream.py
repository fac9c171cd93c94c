"""The rows of a log as the in-process engine has them: read when they are wanted, and freed once used."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import pyarrow as pa

from hrrasa_spark.core import cells

Read = Callable[[], Iterator[pa.Table]]


class Stream:
    """Rows that can be read a piece at a time, as often as they are needed.

    Grouping needs the task of every row before it needs the rows. If the tasks cannot be read alone, then the
    rows that are read for them are held in memory until `pieces` gives them out, to be parsed only once.

    Args:
        schema: The schema of every piece.
        read: Reads the rows from the start, a piece at a time.
        read_tasks: Reads only the column `task`, in the same order. Give it if that costs less than `read`.
    """

    def __init__(self, schema: pa.Schema, read: Read, read_tasks: Read | None = None) -> None:
        self.schema = schema
        self._read = read
        self._read_tasks = read_tasks
        self._held: deque[pa.Table] = deque()

    @staticmethod
    def of(frame: "pa.Table | Stream") -> "Stream":
        """Return a stream as it is, and a table as a stream of its chunks."""
        if isinstance(frame, Stream):
            return frame
        return Stream(frame.schema, lambda: (pa.Table.from_batches([batch]) for batch in frame.to_batches()))

    @classmethod
    def joined(cls, streams: Sequence[Self]) -> Self:
        """Put streams one after another, with nulls for the columns that any of them lacks."""
        schema = pa.unify_schemas([stream.schema for stream in streams])

        def read() -> Iterator[pa.Table]:
            return (cells.conform(piece, schema) for stream in streams for piece in stream.pieces())

        def read_tasks() -> Iterator[pa.Table]:
            return (pa.table({"task": stream.tasks()}) for stream in streams)

        return cls(schema, read, read_tasks)

    @property
    def is_held(self) -> bool:
        """Whether rows that `tasks` had to read are still in memory."""
        return bool(self._held)

    def tasks(self) -> pa.ChunkedArray:
        """Return the task of every row, in order."""
        if not self._read_tasks and not self._held:
            self._held.extend(self._read())
        pieces = self._read_tasks() if self._read_tasks else self._held
        chunks = [chunk for piece in pieces for chunk in piece["task"].chunks]
        return pa.chunked_array(chunks, self.schema.field("task").type)

    def pieces(self) -> Iterator[pa.Table]:
        """Yield the rows a piece at a time. The stream keeps no reference to a piece that it has yielded."""
        if not self._held:
            yield from self._read()
        while self._held:
            yield self._held.popleft()

    def table(self) -> pa.Table:
        """Return all the rows at once."""
        return pa.concat_tables([self.schema.empty_table(), *self.pieces()])
