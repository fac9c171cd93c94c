"""A log's files as the in-process engine has them: read when they are wanted, and let go once used."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Self

import pyarrow as pa

from hrrasa_spark.core import cells

Read = Callable[[], Iterator[pa.Table]]


class Stream:
    """`read` gives the rows a piece at a time. `read_tasks` gives their tasks alone, if that costs less."""

    def __init__(self, schema: pa.Schema, read: Read, read_tasks: Read | None = None) -> None:
        self.schema, self._read, self._read_tasks = schema, read, read_tasks
        self._held: deque[pa.Table] = deque()

    @staticmethod
    def of(frame: "pa.Table | Stream") -> "Stream":
        if isinstance(frame, Stream):
            return frame
        return Stream(frame.schema, lambda: (pa.Table.from_batches([each]) for each in frame.to_batches()))

    @classmethod
    def joined(cls, streams: Sequence[Self]) -> Self:
        """With nulls for the columns that a stream lacks."""
        schema = pa.unify_schemas([each.schema for each in streams])

        def read() -> Iterator[pa.Table]:
            return (cells.conform(piece, schema) for each in streams for piece in each.pieces())

        return cls(schema, read, lambda: (pa.table({"task": each.tasks()}) for each in streams))

    @property
    def is_held(self) -> bool:
        return bool(self._held)

    def tasks(self) -> pa.ChunkedArray:
        """Every row's. Rows that have to be read for it are held for `pieces`."""
        if not self._read_tasks and not self._held:
            self._held.extend(self._read())
        pieces = self._read_tasks() if self._read_tasks else self._held
        chunks = chain.from_iterable(piece["task"].chunks for piece in pieces)
        return pa.chunked_array(list(chunks), self.schema.field("task").type)

    def pieces(self) -> Iterator[pa.Table]:
        if not self._held:
            yield from self._read()
        while self._held:
            yield self._held.popleft()

    def table(self) -> pa.Table:
        return pa.concat_tables([self.schema.empty_table(), *self.pieces()])
