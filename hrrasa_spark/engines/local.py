"""The in-process engine: a list of parts, and a thread for each core. It needs no JVM and no pyspark."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells, embedding_bytes, progress
from hrrasa_spark.core.arrays import Array, offsets_of, slices
from hrrasa_spark.core.machine import cores, side_by_side
from hrrasa_spark.engines import engine
from hrrasa_spark.engines.engine import M, Part

# Batches here cross no socket and share no worker's memory, and fewer of them make quicker rounds.
_BATCH_BYTES = 64 * 2**20


@dataclass(frozen=True)
class LocalParts:
    parts: list[Part]
    threads: int

    def map(self, function: Callable[..., Part], reads: Sequence[str], makes: Sequence[str]) -> "LocalParts":
        return LocalParts(self._each(function, reads), self.threads)

    def reduce(self, function: Callable[..., M], *reads: str, then: Callable[[M], M] = engine.itself) -> M:
        values: list[M] = self._each(function, reads)
        return then(engine.merged(values))

    def rows(self, function: Callable[..., pa.Table], schema: pa.Schema, *reads: str) -> pa.Table:
        return pa.concat_tables([schema.empty_table(), *self._each(function, reads)])

    def sized_for(self, answers: int) -> "LocalParts":
        return self

    def _each(self, function: Callable[..., Any], reads: Sequence[str]) -> list[Any]:
        values = side_by_side(
            lambda part: function(*(part[name] for name in reads)), self.parts, self.threads
        )
        return list(progress.counted(values, len(self.parts)))


@dataclass
class LocalEngine:
    threads: int = field(default_factory=cores)
    spark: Any = None

    def by_task(
        self,
        frame: pa.Table,
        function: Callable[[pa.Table], Part],
        makes: Sequence[str],
        size: int | None = None,
        keep: bool = True,
    ) -> LocalParts:
        batches = _batches(frame, self.threads)
        parts = side_by_side(lambda gather: function(gather()), batches, self.threads)
        return LocalParts(list(progress.counted(parts, len(batches))), self.threads)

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

    def matching(self, frame: pa.Table, ids: pa.Table) -> pa.Table:
        return frame.filter(pc.is_in(frame[ids.column_names[0]], cells.whole(ids[0])))

    def schema(self, frame: pa.Table) -> pa.Schema:
        return frame.schema

    def task_rows(self, frame: pa.Table, task: str) -> pa.Table:
        return frame.filter(pc.equal(cells.as_text(frame["task"]), task))

    def pieces(self, frame: pa.Table, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        frame = frame if columns is None else frame.select(columns)
        return iter([frame[:0], frame])

    def native(self, frame: pa.Table) -> Any:
        return frame.to_pandas()

    def release(self) -> None:
        """Nothing is held but what the result refers to."""


def _batches(frame: pa.Table, threads: int) -> list[Callable[[], pa.Table]]:
    """For each batch of whole tasks, a function that gathers its rows."""
    if not frame.num_rows:
        return []
    columns = {role: _Column(each, role == "embedding") for role, each in cells.columns_of(frame).items()}
    task = cells.codes(columns["task"].whole)
    order, sizes = np.argsort(task, kind="stable"), np.bincount(task)
    starts, size = offsets_of(sizes), frame.nbytes - (frame["source"].nbytes if "source" in columns else 0)
    budget = min(engine.batch_rows(len(frame), size), 1 + _BATCH_BYTES * len(frame) // size)
    budget = min(budget, max(engine.BATCH_ROWS, -(-len(frame) // threads)))

    def gather(some: slice) -> pa.Table:
        rows = order[starts[some.start] : starts[some.stop]]
        return pa.table({role: column.take(rows) for role, column in columns.items()})

    return [partial(gather, some) for some in slices(sizes, budget)]


class _Column:
    """Arrow's `take` would join a column's chunks on every call. Embeddings are too large to join at all."""

    def __init__(self, column: pa.ChunkedArray, is_embedding: bool) -> None:
        self._type, self._chunks = column.type, []
        if is_embedding and cells.is_vector(column.type):
            self._chunks = [embedding_bytes.packed(chunk, pa.large_binary()) for chunk in column.chunks]
            self._starts = offsets_of(np.array(list(map(len, self._chunks))))
        else:
            self.whole = cells.whole(column.cast(pa.large_string()) if self._type == pa.string() else column)

    def take(self, rows: Array) -> cells.Column:
        if not self._chunks:
            return self.whole.take(rows).cast(self._type)
        ordered = np.sort(rows)
        cuts = np.searchsorted(ordered, self._starts)
        spans = ((i, ordered[cuts[i] : cuts[i + 1]] - self._starts[i]) for i in np.flatnonzero(np.diff(cuts)))
        pieces = [
            self._chunks[i][at[0] : at[-1] + 1] if at[-1] - at[0] < len(at) else self._chunks[i].take(at)
            for i, at in spans
        ]
        joined = pieces[0] if len(pieces) == 1 else pa.concat_arrays(pieces)
        return joined if (ordered == rows).all() else joined.take(np.searchsorted(ordered, rows))
