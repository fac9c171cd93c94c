"""The Spark engine. A part is a row, with a column of pickles for each slot, so a pass reads only its own.

It uses nothing that Spark Connect lacks but broadcasts, sets no conf, and with a scratch folder it
caches nothing.
"""

import pickle
import secrets
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.errors import InputError, SetupError
from hrrasa_spark.core.spark_errors import plain_errors
from hrrasa_spark.engines.engine import M, Part, Slot, T, itself, merged
from hrrasa_spark.engines.spark import blobs, sizing, udfs
from hrrasa_spark.engines.spark.batching import TASK_HASH
from hrrasa_spark.engines.spark.schemas import arrow_schema
from hrrasa_spark.storage.filesystems import is_connect, storage_for

# The driver takes a value from each of this many partitions. More are merged on the executors first,
# so what reaches the driver grows with the workers and not with the partitions.
FAN_IN = 4
_PIECES = "piece int, value binary"
_ROWS_A_PIECE = 50_000


class SparkEngine:
    """The Spark form of `Engine`, which describes each of the methods that they share."""

    def __init__(self, spark: Any, scratch: str | None = None, partitions: int | None = None) -> None:
        self.spark = spark
        self._scratch = scratch
        self._partitions = partitions
        self._held = ExitStack()
        # Parts in a scratch folder are signed with this key, so that nobody else's pickle is ever loaded.
        self.key = secrets.token_bytes(32) if scratch else b""

    @cached_property
    def cores(self) -> int:
        return sizing.cores(self.spark)

    def by_task(
        self,
        frame: Any,
        function: Callable[[pa.Table], Part],
        makes: type[Part],
        size: int | None = None,
        keep: bool = True,
    ) -> "SparkParts":
        count = self._partitions or sizing.partitions(size or sizing.source_bytes(frame), self.cores)
        # Rows are sorted by a hash of the task, which Spark does with a radix sort. Ids often share long
        # prefixes, so that comparing them would take longer than the shuffle.
        grouped = (
            frame.repartition(count, "task")
            .withColumn(TASK_HASH, sql.xxhash64("task"))
            .sortWithinPartitions(TASK_HASH)
        )
        # This pass uses Arrow, since pandas would make a Python object of every id, text and vector.
        udf = partial(udfs.make_from_tasks, self.ship(function), self.key)
        made = grouped.mapInArrow(udf, _blob_columns(makes))
        return self.keep(made, count) if keep else SparkParts(self, made, count)

    def map_rows(self, frame: Any, function: Callable[[pa.Table], pa.Table], schema: pa.Schema) -> Any:
        # `mapInArrow` takes a dot in a column's name for a field of a struct.
        numbered = frame.toDF(*(f"c{i}" for i in range(len(frame.columns))))
        udf = partial(udfs.map_rows, self.ship(function), frame.columns)
        return numbered.mapInArrow(udf, from_arrow_schema(schema))

    def union(self, frames: Sequence[Any]) -> Any:
        if len(frames) == 1:
            return frames[0]
        # The unions form a balanced tree, since Spark analyses the whole plan afresh for each one.
        half = len(frames) // 2
        return self.union(frames[:half]).unionByName(self.union(frames[half:]), allowMissingColumns=True)

    def without(self, frame: Any, columns: Collection[str]) -> Any:
        return frame.drop(*columns)

    def task_ids(self, frame: Any) -> Any:
        return frame.select("task").distinct()

    def matching(self, frame: Any, ids: Any) -> Any:
        ids = self.native(ids)
        return frame.join(ids, ids.columns[0], "left_semi")

    def schema(self, frame: Any) -> pa.Schema:
        return arrow_schema(frame)

    def task_rows(self, frame: Any, task: str) -> pa.Table:
        is_float = dict(frame.dtypes)["task"] in ("float", "double")
        rows = frame.where(
            sql.col("task").cast("string").isin(task, f"{task}.0" if is_float else task)
        ).collect()
        return pa.Table.from_pylist([row.asDict(recursive=True) for row in rows], self.schema(frame))

    def pieces(self, frame: Any, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        frame = self.native(frame)
        if columns is not None:
            frame = frame.drop(*set(frame.columns) - set(columns))
        schema = self.schema(frame)
        schema = schema if columns is None else pa.schema(map(schema.field, columns))
        yield schema.empty_table()
        carried = self.map_rows(frame, udfs.as_one_cell, pa.schema({"rows": pa.binary()}))
        with plain_errors():
            for row in carried.toLocalIterator():
                yield cells.conform(pa.ipc.open_stream(bytes(row[0])).read_all(), schema)

    def native(self, frame: Any) -> Any:
        if not isinstance(frame, pa.Table):
            return frame
        # The table is sent as pickles, since what `createDataFrame` does with nulls and integers depends on
        # the version and the conf.
        schema = pa.schema([(field.name, _for_spark(field.type)) for field in frame.schema])
        # `take` copies, where the pickle of a slice would hold all that it was cut from.
        batches = (batch.take(np.arange(len(batch))) for batch in frame.to_batches(_ROWS_A_PIECE))
        pieces = [
            (blobs.dumps(cells.conform(pa.Table.from_batches([each]), schema)).tobytes(),) for each in batches
        ]
        carried = self.spark.createDataFrame(pieces, "piece binary")
        return carried.mapInArrow(
            partial(udfs.rows_from_parts, self.ship(itself), b""), from_arrow_schema(schema)
        )

    def release(self) -> None:
        self._held.close()

    def ship(self, function: Callable[..., Any], held: ExitStack | None = None) -> udfs.Loader:
        """Send a function, with the β or other values bound to it, to every executor."""
        payload = blobs.dumps(function, pickler=cloudpickle.dumps).tobytes()
        if is_connect(self.spark):
            if len(payload) > limits.CONNECT_MESSAGE_BYTES:
                raise InputError(
                    f"The executors need {len(payload) / 2**20:.0f} MiB about the workers and the gold, "
                    "and Spark Connect carries 128 MiB, which is 4 or 5 million workers. Use classic Spark."
                )
            # Two equal plans share one cache, which would serve a changed file's old rows.
            return partial(udfs.load_payload, payload + uuid.uuid4().bytes)
        broadcast = self.spark.sparkContext.broadcast(payload)
        (held or self._held).callback(broadcast.destroy)
        return partial(udfs.load_broadcast, broadcast)

    def keep(self, frame: Any, partitions: int) -> "SparkParts":
        """Store parts for later passes.

        Spark 3 sends up to 10,000 rows to Python at once, however large, so there the parts are spread over
        enough partitions to bound the bytes of each.
        """
        kept = self._stored(frame, partitions)
        if not self._has_unbounded_batches:
            return SparkParts(self, kept, partitions)
        with plain_errors():
            sizes = sizing.bytes_by_partition(kept)
        least = sizing.partitions_for_batches(sum(sizes))
        if sizing.partitions_for_batches(max(sizes, default=0)) > 2:
            partitions = max(partitions, least)
            kept = self._stored(kept.repartition(partitions), partitions)
        return SparkParts(self, kept, partitions, least)

    @cached_property
    def _has_unbounded_batches(self) -> bool:
        return self.spark.version.startswith("3.")

    def _stored(self, frame: Any, partitions: int) -> Any:
        """Cache a frame or, if there is a scratch folder, write it there and read it back."""
        if self._scratch is None:
            try:
                frame.persist()
            except Exception as error:
                raise SetupError(
                    "This Spark refuses to cache, as serverless does. Name a folder for the working "
                    f"data with --scratch. It said: {str(error).splitlines()[0]}"
                ) from error
            self._held.callback(frame.unpersist)
            return frame
        storage = storage_for(self._scratch, self.spark)
        folder = f"{storage.resolve(self._scratch)}/hrrasa-spark-{uuid.uuid4().hex}"
        try:
            storage.make_private(folder)  # It will hold workers' answers.
        except OSError as error:
            raise SetupError(f"Cannot write to the scratch folder {self._scratch}: {error}") from error
        self._held.callback(storage.delete_tree, folder)
        folder += "/parts"
        with plain_errors():
            frame.write.parquet(storage.uri(folder), compression="uncompressed")
        kept = self.spark.read.schema(frame.schema).parquet(storage.pattern(folder))
        return kept.coalesce(partitions)


@dataclass(frozen=True)
class SparkParts:
    """The Spark form of `Parts`. They may be merged into fewer partitions, down to `least_partitions`."""

    engine: SparkEngine
    frame: Any
    partitions: int
    least_partitions: int = 1

    def map(
        self, function: Callable[..., Part], reads: Sequence[Slot[Any]], makes: type[Part]
    ) -> "SparkParts":
        udf = partial(udfs.make_from_parts, self.engine.ship(function), self.engine.key)
        made = self._selected(reads).mapInArrow(udf, _blob_columns(makes))
        return self.engine.keep(made, self.partitions)

    def reduce(self, function: Callable[[T], M], reads: Slot[T], then: Callable[[M], M] = itself) -> M:
        pieces = 1 if self.partitions <= FAN_IN else min(self.partitions, self.engine.cores)
        with ExitStack() as held, plain_errors():
            udf = partial(udfs.merge_partition, self.engine.ship(function, held), self.engine.key, pieces)
            partials = self._selected([reads]).mapInPandas(udf, _PIECES)
            if self.partitions > FAN_IN:
                udf = partial(udfs.merge_pieces, self.engine.ship(then, held))
                partials = partials.repartition(pieces, "piece").mapInPandas(udf, _PIECES)
            values: list[M] = list(map(pickle.loads, _collected(partials, "value")))
        return merged(values) if self.partitions > FAN_IN else then(merged(values))

    def rows(self, function: Callable[..., pa.Table], schema: pa.Schema, *reads: Slot[Any]) -> Any:
        udf = partial(udfs.rows_from_parts, self.engine.ship(function), self.engine.key)
        return self._selected(reads).mapInArrow(udf, from_arrow_schema(schema))

    def sized_for(self, answers: int) -> "SparkParts":
        count = max(sizing.partitions_for_rounds(answers, self.engine.cores), self.least_partitions)
        if count >= self.partitions:
            return self
        return replace(self, frame=self.frame.coalesce(count), partitions=count)

    def _selected(self, slots: Sequence[Slot[Any]]) -> Any:
        return self.frame.select(*(slot.name for slot in slots))


def _collected(frame: Any, name: str) -> list[bytes]:
    """Bring a binary column to the driver. `collect` copies byte by byte, unlike Spark 4's `toArrow`."""
    if hasattr(type(frame), "toArrow"):
        return frame.toArrow()[name].to_pylist()
    return [row[name] for row in frame.collect()]


def _blob_columns(part_type: Any) -> str:
    """Return Spark's schema for parts of this dataclass."""
    return ", ".join(f"`{slot.name}` binary" for slot in fields(part_type))


def _for_spark(kind: pa.DataType) -> pa.DataType:
    """Return the nearest type that the JVM takes from Arrow."""
    return pa.list_(kind.value_type) if cells.is_vector(kind) else cells.portable_type(kind)
