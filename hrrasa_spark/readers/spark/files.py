"""Files that the executors read through `sources`, in place of Spark's own readers."""

import io
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from hrrasa_spark.core import cells, embedding_bytes, limits
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import InputError, SettingsError
from hrrasa_spark.engines.spark import sizing
from hrrasa_spark.engines.spark.schemas import arrow_schema
from hrrasa_spark.engines.spark.udfs import Loader
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.files.listing import LogFile
from hrrasa_spark.readers.where.filtering import Carried, condition_of, pruned
from hrrasa_spark.readers.files.inspection import common_schema
from hrrasa_spark.readers.log import Log, inspect_all, named
from hrrasa_spark.readers.files.source import Source
from hrrasa_spark.storage.filesystems import is_remote, storage_for

_GZIP_RATIO = 4

Batches = Iterable[pa.RecordBatch]

if TYPE_CHECKING:
    from hrrasa_spark.readers.where.condition import Condition


def from_sources(files: Sequence[LogFile], request: ColumnRequest, engine: Any) -> Log:
    spark = engine.spark
    if condition := condition_of(request):
        files = pruned(files, condition, partial(_mask, condition, engine))
    sources = inspect_all(files, request, spark)
    schema, carried = common_schema(sources), Carried.of(condition, sources)
    reader = _Reader(carried.added_to(schema), carried)

    local = [piece for source in sources if not is_remote(source.file.path) for piece in source.pieces()]
    remote = [source for source in sources if is_remote(source.file.path)]
    size = sum(file.size * (_GZIP_RATIO if file.path.endswith(".gz") else 1) for file in files)
    frames = []
    if local:
        tasks = min(len(local), sizing.partitions(size, engine.cores))
        udf = partial(_read, engine.ship(partial(reader.local, local)))
        frames.append(spark.range(0, len(local), 1, tasks).mapInArrow(udf, reader.spark_schema))
    if remote:
        frames.append(_through_hadoop(remote, reader, engine))
    frame = engine.union(frames)
    if condition:
        # The roles take other names for a moment, so that `where` sees the files' own columns alone.
        frame = frame.toDF(*(f"role {role}" for role in schema.names), *carried.schema.names)
        frame = filtered(frame, condition, carried.untyped, keep=sql.col("role fault").isNotNull())
        frame = frame.select(*(sql.col(f"role {role}").alias(role) for role in schema.names))
    return Log(
        frame,
        [source.mapping for source in sources],
        named(files),
        size=size,
        is_typed=all(each.kind == "parquet" for each in sources),
    )


def _through_hadoop(sources: Sequence[Source], reader: "_Reader", engine: Any) -> Any:
    """Python cannot open these paths, so Spark hands over each file whole, or if large line by line."""
    spark, storage = engine.spark, storage_for(sources[0].file.path, engine.spark)
    large = {each.file.path: each for each in sources if each.file.size > limits.WHOLE_FILE_BYTES}
    small = {each.file.path: each for each in sources if each.file.path not in large}
    for source in large.values():
        if source.kind in ("parquet", "excel"):
            raise InputError(
                f"{source.file.path} has to be read whole, and has over {limits.WHOLE_FILE_BYTES:,} bytes. "
                "Split it or, for Parquet, give all the files the same columns and no nanosecond times."
            )
    frames = []
    if small:
        contents = spark.read.format("binaryFile").load(list(map(storage.pattern, small)))
        udf = partial(_read, engine.ship(partial(reader.remote, small)))
        frames.append(contents.select("path", "content").mapInArrow(udf, reader.spark_schema))
    for path, source in large.items():
        # A quoted cell may span lines, so one task has to see them all in order. Spark keeps their bytes.
        lines = spark.read.text(storage.pattern(path), lineSep="\n").select(
            sql.col("value").cast("binary"),
            "_metadata.file_block_start",
            sql.monotonically_increasing_id().alias("line"),
        )
        lines = lines.repartition(1).sortWithinPartitions("file_block_start", "line").select("value")
        udf = partial(_read, engine.ship(partial(reader.lines, replace(source, is_unpacked=True))))
        frames.append(lines.mapInArrow(udf, reader.spark_schema))
    return engine.union(frames)


def _mask(condition: "Condition", engine: Any, table: pa.Table) -> Array:
    if not condition.needs_spark:
        return condition.mask(table, table.column_names)
    numbered = engine.native(table.append_column("row number", [np.arange(len(table))]))
    kept = filtered(numbered, condition, table.column_names).select("row number").collect()
    return np.isin(np.arange(len(table)), [row[0] for row in kept])


@dataclass(frozen=True)
class _Reader:
    schema: pa.Schema
    carried: Carried

    @property
    def spark_schema(self) -> Any:
        return from_arrow_schema(_for_shuffle(self.schema.empty_table()).schema)

    def local(self, pieces: Sequence[Source], batches: Batches) -> Iterator[pa.Table]:
        for number in (number for batch in batches for number in batch.column(0).to_pylist()):
            with open(pieces[number].file.path, "rb") as stream:
                yield from self._read(pieces[number], stream)

    def remote(self, sources: Mapping[str, Source], batches: Batches) -> Iterator[pa.Table]:
        for batch in batches:
            for path, content in zip(batch.column(0).to_pylist(), batch.column(1), strict=True):
                stream = io.BufferedReader(pa.BufferReader(content.as_buffer()))
                yield from self._read(sources.get(path) or sources[unquote(path)], stream)

    def lines(self, source: Source, batches: Batches) -> Iterator[pa.Table]:
        """Through a file on the executor's disk, so that its size costs no memory."""
        with tempfile.TemporaryFile() as stream:
            for number, batch in enumerate(batches):
                stream.write(b"\n" * bool(number) + b"\n".join(batch.column(0).to_pylist()))
            stream.seek(0)
            yield from self._read(source, stream)

    def _read(self, source: Source, stream: IO[bytes]) -> Iterator[pa.Table]:
        return map(self.carried.with_nulls, source.read(stream, self.schema, self.carried.names))


def _read(load: Loader, batches: Batches) -> Iterator[pa.RecordBatch]:
    for table in load()(batches):
        yield from _for_shuffle(table).to_batches()


def _for_shuffle(table: pa.Table) -> pa.Table:
    if "embedding" not in table.column_names:
        return table
    packed = embedding_bytes.packed(cells.whole(table["embedding"]), pa.binary())
    return table.set_column(table.column_names.index("embedding"), "embedding", packed)


def filtered(frame: Any, condition: "Condition", untyped: Sequence[str] = (), keep: Any = None) -> Any:
    try:
        meets = sql.expr(condition.for_spark(arrow_schema(frame), untyped))
        frame = frame.where(meets if keep is None else meets | keep)
        _ = frame.select("*").schema  # Spark Connect would answer for a bare filter without looking
    except AnalysisException as error:
        raise SettingsError(
            f"where is {condition.text!r}, which Spark refuses. {analysis_cause(error)}"
        ) from None
    return frame


def analysis_cause(error: Exception) -> str:
    return str(error).strip().splitlines()[0].partition("SQLSTATE")[0]
