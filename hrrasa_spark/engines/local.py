"""The in-process engine: a list of parts, and a thread for each core. It needs no JVM and no pyspark."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells, progress
from hrrasa_spark.core.machine import cores, thread_map
from hrrasa_spark.engines import engine, grouping
from hrrasa_spark.engines.engine import M, Part, Slot, T
from hrrasa_spark.engines.stream import Stream

Frame: TypeAlias = pa.Table | Stream


@dataclass(frozen=True)
class LocalParts:
    """The in-process form of `Parts`, which describes each method."""

    parts: list[Any]
    threads: int

    def map(
        self, function: Callable[..., Part], reads: Sequence[Slot[Any]], makes: type[Part]
    ) -> "LocalParts":
        return LocalParts(self._each(function, reads), self.threads)

    def reduce(self, function: Callable[[T], M], reads: Slot[T], then: Callable[[M], M] = engine.itself) -> M:
        values: list[M] = self._each(function, [reads])
        return then(engine.merged(values))

    def rows(self, function: Callable[..., pa.Table], schema: pa.Schema, *reads: Slot[Any]) -> pa.Table:
        return pa.concat_tables([schema.empty_table(), *self._each(function, reads)])

    def sized_for(self, answers: int) -> "LocalParts":
        return self

    def _each(self, function: Callable[..., Any], reads: Sequence[Slot[Any]]) -> list[Any]:
        def apply(part: Any) -> Any:
            return function(*(getattr(part, slot.name) for slot in reads))

        values = thread_map(apply, self.parts, self.threads)
        return list(progress.counted(values, len(self.parts)))


@dataclass
class LocalEngine:
    """The in-process form of `Engine`, which describes each method."""

    threads: int = field(default_factory=cores)
    spark: Any = None

    def by_task(
        self,
        frame: Frame,
        function: Callable[[pa.Table], Part],
        makes: type[Part],
        size: int | None = None,
        keep: bool = True,
    ) -> LocalParts:
        def make_part(batch: Any) -> tuple[Part, int]:
            return function(batch.gather()), batch.percent

        parts = []
        progress.advance(0, 100)
        batches = grouping.batches(Stream.of(frame), self.threads)
        for part, percent in thread_map(make_part, batches, self.threads):
            parts.append(part)
            progress.advance(percent, 100)
        return LocalParts(parts, self.threads)

    def map_rows(self, frame: Frame, function: Callable[[pa.Table], pa.Table], schema: pa.Schema) -> pa.Table:
        return function(_table(frame))

    def union(self, frames: Sequence[Frame]) -> Stream:
        """Put the tables before the streams, so that no task of a file has to wait for a table's rows."""
        tables_first = sorted(frames, key=lambda frame: isinstance(frame, Stream))
        return Stream.joined([Stream.of(frame) for frame in tables_first])

    def without(self, frame: pa.Table, columns: Collection[str]) -> pa.Table:
        return frame.select([name for name in frame.column_names if name not in columns])

    def task_ids(self, frame: Frame) -> pa.Table:
        return pa.table({"task": pc.unique(Stream.of(frame).tasks()).drop_null()})

    def matching(self, frame: pa.Table, ids: pa.Table) -> pa.Table:
        return frame.filter(pc.is_in(frame[ids.column_names[0]], cells.whole(ids[0])))

    def schema(self, frame: Frame) -> pa.Schema:
        return frame.schema

    def task_rows(self, frame: Frame, task: str) -> pa.Table:
        found = (
            rows.filter(pc.equal(cells.as_text(rows["task"]), task)) for rows in Stream.of(frame).pieces()
        )
        return pa.concat_tables([frame.schema.empty_table(), *found])

    def pieces(self, frame: pa.Table, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        frame = frame if columns is None else frame.select(columns)
        return iter([frame[:0], frame])

    def native(self, frame: Frame) -> Any:
        return _table(frame).to_pandas()

    def release(self) -> None:
        """Nothing is held but what the result refers to."""


def _table(frame: Frame) -> pa.Table:
    return frame.table() if isinstance(frame, Stream) else frame
