"""Read files on the executors with `Source.read`, in place of Spark's own readers.

A file then gives the same rows on both engines. Its bytes reach Python in one of three ways:

- Python opens a local file itself, and each task reads some of its pieces.
- Python cannot open a remote file, so Spark reads a small one and hands it over whole.
- Spark hands over a large remote text file line by line, all to one task.
"""

import io
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from hrrasa_spark.core import limits, vector_bytes
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.engines.spark import sizing
from hrrasa_spark.engines.spark.udfs import Loader
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.files.inspection import common_schema
from hrrasa_spark.readers.files.listing import GZIP_RATIO, LogFile
from hrrasa_spark.readers.files.source import Source
from hrrasa_spark.readers.log import Log, mapped_sources, named_paths
from hrrasa_spark.readers.spark.filtering import filter_frame, partition_mask
from hrrasa_spark.readers.where.filtering import ConditionColumns, condition_of, prune_partitions
from hrrasa_spark.storage.filesystems import is_remote, storage_for

if TYPE_CHECKING:
    from hrrasa_spark.readers.where.condition import Condition

Batches = Iterable[pa.RecordBatch]


def open_files(files: Sequence[LogFile], request: ColumnRequest, engine: Any) -> Log:
    """Inspect the files on the driver, and return a DataFrame that reads them on the executors."""
    condition = condition_of(request)
    if condition:
        files = prune_partitions(files, condition, partial(partition_mask, condition, engine))
    sources = mapped_sources(files, request, engine.spark)
    schema = common_schema(sources)
    condition_columns = ConditionColumns.of(condition, sources)
    reader = _ExecutorReader(condition_columns.added_to(schema), condition_columns)
    size = sum(file.size * (GZIP_RATIO if file.path.endswith(".gz") else 1) for file in files)

    frames = []
    if local := [source for source in sources if not is_remote(source.file.path)]:
        frames.append(_local_frame(local, size, reader, engine))
    if remote := [source for source in sources if is_remote(source.file.path)]:
        frames.append(_remote_frame(remote, reader, engine))
    frame = engine.union(frames)
    if condition:
        frame = _filtered(frame, schema.names, condition, condition_columns)
    return Log(
        frame,
        [source.mapping for source in sources],
        named_paths(files),
        size=size,
        is_typed=all(source.format == "parquet" for source in sources),
    )


@dataclass(frozen=True)
class _ExecutorReader:
    """The code that runs on the executors, with a method for each way in which a file's bytes arrive."""

    schema: pa.Schema
    condition_columns: ConditionColumns

    @property
    def spark_schema(self) -> Any:
        return from_arrow_schema(_for_shuffle(self.schema.empty_table()).schema)

    def read_local(self, pieces: Sequence[Source], batches: Batches) -> Iterator[pa.Table]:
        """Read the pieces whose positions are in the batches."""
        for batch in batches:
            for position in batch.column(0).to_pylist():
                piece = pieces[position]
                with open(piece.file.path, "rb") as stream:
                    yield from self._read(piece, stream)

    def read_contents(self, source_of_path: Mapping[str, Source], batches: Batches) -> Iterator[pa.Table]:
        """Read the files whose paths and whole contents are in the batches."""
        for batch in batches:
            for path, content in zip(batch.column(0).to_pylist(), batch.column(1), strict=True):
                # Spark may have percent-encoded the path.
                source = source_of_path.get(path) or source_of_path[unquote(path)]
                yield from self._read(source, io.BufferedReader(pa.BufferReader(content.as_buffer())))

    def read_lines(self, source: Source, batches: Batches) -> Iterator[pa.Table]:
        """Read the one file whose lines are in the batches. It is joined on disk, to take no memory."""
        with tempfile.TemporaryFile() as stream:
            for number, batch in enumerate(batches):
                if number:
                    stream.write(b"\n")
                stream.write(b"\n".join(batch.column(0).to_pylist()))
            stream.seek(0)
            yield from self._read(source, stream)

    def _read(self, source: Source, stream: IO[bytes]) -> Iterator[pa.Table]:
        tables = source.read(stream, self.schema, self.condition_columns.name_of_role)
        return map(self.condition_columns.with_nulls, tables)


def _local_frame(sources: Sequence[Source], log_size: int, reader: _ExecutorReader, engine: Any) -> Any:
    pieces = [piece for source in sources for piece in source.pieces()]
    partitions = min(len(pieces), sizing.partitions(log_size, engine.cores))
    positions = engine.spark.range(0, len(pieces), 1, partitions)
    return _map_on_executors(positions, partial(reader.read_local, pieces), reader, engine)


def _remote_frame(sources: Sequence[Source], reader: _ExecutorReader, engine: Any) -> Any:
    storage = storage_for(sources[0].file.path, engine.spark)
    small = {source.file.path: source for source in sources if source.file.size <= limits.WHOLE_FILE_BYTES}
    large = [source for source in sources if source.file.path not in small]
    for source in large:
        if source.format in ("parquet", "excel"):
            raise InputError(
                f"{source.file.path} has to be read whole, and has over {limits.WHOLE_FILE_BYTES:,} bytes. "
                "Split it or, for Parquet, give all the files the same columns and no nanosecond times."
            )
    frames = []
    if small:
        files = engine.spark.read.format("binaryFile").load(list(map(storage.pattern, small)))
        read = partial(reader.read_contents, small)
        frames.append(_map_on_executors(files.select("path", "content"), read, reader, engine))
    for source in large:
        lines = _lines_in_order(engine.spark, storage.pattern(source.file.path))
        read = partial(reader.read_lines, replace(source, is_already_unzipped=True))
        frames.append(_map_on_executors(lines, read, reader, engine))
    return engine.union(frames)


def _lines_in_order(spark: Any, path: str) -> Any:
    """Return a file's lines as bytes, in order and in one partition, since a quoted cell may span lines.

    Spark gunzips the file if need be, and keeps the bytes of each line whatever their encoding.
    """
    lines = spark.read.text(path, lineSep="\n").select(
        sql.col("value").cast("binary"),
        "_metadata.file_block_start",
        sql.monotonically_increasing_id().alias("line"),
    )
    return lines.repartition(1).sortWithinPartitions("file_block_start", "line").select("value")


def _map_on_executors(
    frame: Any, read: Callable[[Batches], Iterator[pa.Table]], reader: _ExecutorReader, engine: Any
) -> Any:
    return frame.mapInArrow(partial(_read_udf, engine.ship(read)), reader.spark_schema)


def _read_udf(load_read: Loader, batches: Batches) -> Iterator[pa.RecordBatch]:
    read = load_read()
    for table in read(batches):
        yield from _for_shuffle(table).to_batches()


def _for_shuffle(table: pa.Table) -> pa.Table:
    return vector_bytes.with_packed_vectors(table, pa.binary())


def _filtered(
    frame: Any, roles: Sequence[str], condition: "Condition", condition_columns: ConditionColumns
) -> Any:
    """Keep the rows that meet the condition or could not be read, and drop the condition's columns."""
    # Rename the roles for a moment, so that the condition sees only the files' own column names.
    frame = frame.toDF(*(f"role {role}" for role in roles), *condition_columns.schema.names)
    is_fault = sql.col("role fault").isNotNull()
    frame = filter_frame(frame, condition, condition_columns.untyped, also_keep=is_fault)
    return frame.select(*(sql.col(f"role {role}").alias(role) for role in roles))
