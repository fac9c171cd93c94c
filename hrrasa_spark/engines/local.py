"""The in-process engine: a list of parts and a plain loop. It needs no JVM and no pyspark."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells, embedding_bytes, progress
from hrrasa_spark.core.arrays import offsets_of, slices
from hrrasa_spark.engines import engine
from hrrasa_spark.engines.engine import M, Part

# Batches here cross no socket and share no worker's memory, and fewer of them make quicker rounds.
_BATCH_BYTES = 64 * 2**20


@dataclass(frozen=True)
class LocalParts:
    parts: list[Part]

    def map(self, function: Callable[..., Part], reads: Sequence[str], makes: Sequence[str]) -> "LocalParts":
        return LocalParts(self._each(function, reads))

    def reduce(self, function: Callable[..., M], *reads: str, then: Callable[[M], M] = engine.itself) -> M:
        values: list[M] = self._each(function, reads)
        return then(engine.merged(values))

    def rows(self, function: Callable[..., pa.Table], schema: pa.Schema, *reads: str) -> pa.Table:
        return pa.concat_tables([schema.empty_table(), *self._each(function, reads)])

    def sized_for(self, answers: int) -> "LocalParts":
        return self

    def _each(self, function: Callable[..., Any], reads: Sequence[str]) -> list[Any]:
        parts = progress.counted(self.parts, len(self.parts))
        return [function(*(part[name] for name in reads)) for part in parts]


class LocalEngine:
    spark = None

    def by_task(
        self,
        frame: pa.Table,
        function: Callable[[pa.Table], Part],
        makes: Sequence[str],
        size: int | None = None,
        keep: bool = True,
    ) -> LocalParts:
        return LocalParts([function(batch) for batch in _batches(frame)])

    def map_rows(
        self, frame: pa.Table, function: Callable[[pa.Table], pa.Table], schema: pa.Schema
    ) -> pa.Table:
        return function(frame)

    def union(self, frames: Sequence[pa.Table]) -> pa.Table:
        return pa.concat_tables(frames, promote_options="default")

    def without(self, frame: pa.Table, columns: Collection[str]) -> pa.Table:
        return frame.select([name for name in frame.column_names if name not in columns])

    def task_ids(self, frame: pa.Table) -> pa.Table:
        return pa.table({"task": pc.unique(frame["task"]).drop_null()})

    def matching(self, frame: pa.Table, tasks: pa.Table) -> pa.Table:
        return frame.filter(pc.is_in(frame["task"], cells.whole(tasks["task"])))

    def schema(self, frame: pa.Table) -> pa.Schema:
        return frame.schema

    def task_rows(self, frame: pa.Table, task: str) -> pa.Table:
        return frame.filter(pc.equal(cells.as_text(frame["task"]), task))

    def native(self, frame: pa.Table) -> Any:
        return frame.to_pandas()

    def release(self) -> None:
        """Nothing is held but what the result refers to."""


def _batches(frame: pa.Table) -> Iterator[pa.Table]:
    if not frame.num_rows:
        return
    # `take` joins a column's chunks every time it is called, so join them once, past 2 GiB if need be.
    joined = pa.table(
        [_widened(*each) for each in cells.columns_of(frame).items()], frame.column_names
    ).combine_chunks()
    schema = pa.schema(
        [
            ours if pa.types.is_struct(ours.type) else theirs
            for ours, theirs in zip(joined.schema, frame.schema, strict=True)
        ]
    )
    task = cells.codes(joined["task"])
    order, sizes = np.argsort(task, kind="stable"), np.bincount(task)
    starts = offsets_of(sizes)
    budget = min(engine.BATCH_ROWS, 1 + _BATCH_BYTES * frame.num_rows // frame.nbytes)
    is_grouped = (np.diff(task) >= 0).all()
    batches = list(slices(sizes, budget))
    for some in progress.counted(batches, len(batches)):
        rows = slice(starts[some.start], starts[some.stop])
        yield (joined[rows] if is_grouped else joined.take(order[rows])).cast(schema)


def _widened(role: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    if role == "embedding" and cells.is_vector(column.type):
        return pa.chunked_array([embedding_bytes.packed(chunk, pa.large_binary()) for chunk in column.chunks])
    return column.cast(pa.large_string()) if pa.types.is_string(column.type) else column
