"""Opening a log on Spark. Executors read files through `sources`, and Spark reads the rest itself."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import functions as sql
from pyspark.sql import types
from pyspark.sql.pandas.types import from_arrow_schema

from hrrasa_spark import limits
from hrrasa_spark.errors import InputError, SettingsError
from hrrasa_spark.io import cells
from hrrasa_spark.io.layout import Request, folded
from hrrasa_spark.io.listing import LogFile, looks_like_table
from hrrasa_spark.io.log import Log, find_files, inspect_all, named
from hrrasa_spark.io.picking import pick
from hrrasa_spark.io.sources import Source, common_schema, kind_of
from hrrasa_spark.io.storage import is_remote, storage_for
from hrrasa_spark.kernels import wire
from hrrasa_spark.runners import sizing

_KEPT_TYPES = (
    types.StringType,
    types.IntegralType,
    types.FloatType,
    types.DoubleType,
    types.DateType,
)
_GZIP_RATIO = 4
_MOST_FOOTERS = 1_000  # that the driver reads by itself


def from_names(names: Sequence[str], request: Request, runner: Any) -> Log:
    spark = runner.spark
    tables = [name for name in names if looks_like_table(name) and not os.path.exists(name)]
    if tables and len(names) > 1:
        raise InputError(
            f"There is no file {tables[0]}. A table must be the only input: join several in a view."
        )
    if tables:
        try:
            table = spark.table(tables[0])
            _ = table.schema  # Spark Connect looks the name up only now
        except AnalysisException as error:
            raise InputError(f"There is no file or table {tables[0]}. {_cause(error)}") from None
        return replace(from_frame(table, request, runner, tables[0]), inputs=tables, source=tables[0])
    files = find_files(names, spark)
    if all(kind_of(file.path) == "parquet" for file in files) and _suits_spark(files, request):
        return _from_parquet(files, request, runner)
    return _from_sources(files, request, runner)


def _suits_spark(files: Sequence[LogFile], request: Request) -> bool:
    """Whether Spark's own Parquet reader is the one to use.

    It streams from any file system, lists many files side by side and pushes `where` down. But it moves
    embeddings number by number, and it reads partitions below one root only.
    """
    if len({file.root for file in files}) > 1 and any(file.partition for file in files):
        return False
    if request.settings.where or is_remote(files[0].path) or len(files) > _MOST_FOOTERS:
        return True
    return "embedding" not in inspect_all(files[:1], request, None)[0].layout.columns


def from_frame(
    frame: Any, request: Request, runner: Any, origin: str = "The DataFrame", source: Any = None
) -> Log:
    layout = request.resolve(frame.columns, origin)
    if request.is_log and request.settings.where:
        frame = _filtered(frame, request.settings.where)
    sourced = [] if source is None else [source.alias("source")]
    if layout.is_plain:
        picked = [_typed(frame, name, role).alias(role) for role, name in layout.columns.items()]
        return Log(frame.select(*picked, *sourced), [layout])
    roles = {name: role for role, name in layout.columns.items()}
    used = [_typed(frame, name, roles.get(name, "")).alias(name) for name in layout.used(frame.columns)]
    frame = frame.select(*used, *sourced)
    picker = partial(pick, layout, carried={"source": "source"} if sourced else {})
    return Log(runner.map_rows(frame, picker, picker(runner.schema(frame).empty_table()).schema), [layout])


def _typed(frame: Any, name: str, role: str) -> Any:
    column, kind = sql.col(f"`{name.replace('`', '``')}`"), frame.schema[name].dataType
    if role == "embedding" and type(kind).__name__ == "VectorUDT":
        from pyspark.ml.functions import vector_to_array

        return vector_to_array(column)
    if role == "embedding" and isinstance(kind, types.ArrayType):
        return column if isinstance(kind.elementType, types.FloatType) else column.cast("array<double>")
    return column if isinstance(kind, _KEPT_TYPES) else column.cast("string")


def _filtered(frame: Any, condition: str, keep: Any = None) -> Any:
    try:
        frame = frame.where(sql.expr(condition) if keep is None else sql.expr(condition) | keep)
        _ = frame.schema
    except AnalysisException as error:
        raise SettingsError(f"where is {condition!r}, which Spark refuses. {_cause(error)}") from None
    return frame


def _cause(error: Exception) -> str:
    return str(error).strip().splitlines()[0].partition("SQLSTATE")[0]


def _from_parquet(files: Sequence[LogFile], request: Request, runner: Any) -> Log:
    spark, first = runner.spark, files[0]
    storage = storage_for(first.root, spark)
    paths = [storage.pattern(file.path) for file in files]
    schema = spark.read.option("mergeSchema", True).parquet(*paths).schema
    keys = [key for key in first.partition if key not in schema.names]
    reader = spark.read.option("basePath", storage.uri(first.root)) if keys else spark.read
    # Left to infer a partition's type, Spark would take the ids 007 and 7 for one.
    fields = [*schema, *(types.StructField(key, types.StringType()) for key in keys)]
    frame = reader.schema(types.StructType(fields)).parquet(*paths)
    if len(files) == 1:
        return replace(from_frame(frame, request, runner, first.path), inputs=named(files), source=first.path)
    log = from_frame(frame, request, runner, first.root, sql.col("_metadata.file_path"))
    return replace(log, inputs=named(files))


def _from_sources(files: Sequence[LogFile], request: Request, runner: Any) -> Log:
    spark = runner.spark
    where = request.settings.where if request.is_log else None
    if where:
        files = _pruned(files, where, spark)
    sources = inspect_all(files, request, spark)
    schema = common_schema(sources)
    mentioned = _mentioned(where or "", (name for source in sources for name in source.columns.names))
    # The roles take other names for a moment, so that `where` sees the files' own columns alone.
    carried = {f"where{i}": name for i, name in enumerate(mentioned)}
    reader = _Reader(pa.schema([*schema, *((role, pa.string()) for role in carried)]), carried)

    local = [piece for source in sources if not is_remote(source.file.path) for piece in source.pieces()]
    remote = [source for source in sources if is_remote(source.file.path)]
    size = sum(file.size * (_GZIP_RATIO if file.path.endswith(".gz") else 1) for file in files)
    frames = []
    if local:
        tasks = min(len(local), sizing.partitions(size, runner.cores))
        udf = partial(_read, runner.ship(partial(reader.local, local)))
        frames.append(spark.range(0, len(local), 1, tasks).mapInArrow(udf, reader.spark_schema))
    if remote:
        frames.append(_through_hadoop(remote, reader, runner))
    frame = runner.union(frames)
    if where:
        frame = frame.toDF(*(f"role {role}" for role in schema.names), *mentioned)
        frame = _filtered(frame, where, keep=sql.col("role fault").isNotNull())
        frame = frame.select(*(sql.col(f"role {role}").alias(role) for role in schema.names))
    return Log(frame, [source.layout for source in sources], named(files), size=size)


def _through_hadoop(sources: Sequence[Source], reader: "_Reader", runner: Any) -> Any:
    """Python cannot open these paths, so Spark hands over each file's bytes whole."""
    for source in sources:
        if source.file.size > limits.WHOLE_FILE_BYTES:
            raise InputError(
                f"{source.file.path} has {source.file.size:,} bytes, and a text file on a Hadoop file system "
                f"may have {limits.WHOLE_FILE_BYTES:,}. Split it, gzip it or convert it to Parquet."
            )
    storage = storage_for(sources[0].file.path, runner.spark)
    contents = runner.spark.read.format("binaryFile").load(
        [storage.pattern(each.file.path) for each in sources]
    )
    udf = partial(_read, runner.ship(partial(reader.remote, {each.file.path: each for each in sources})))
    return contents.select("path", "content").mapInArrow(udf, reader.spark_schema)


def _mentioned(condition: str, names: Iterable[str]) -> list[str]:
    """The names that a SQL condition may refer to."""
    bare = re.sub(r"'(?:[^'\\]|\\.)*'", "", condition)
    words = {folded(quoted or word) for quoted, word in re.findall(r"`([^`]+)`|(\w+)", bare)}
    return list({folded(name): name for name in names if folded(name) in words}.values())


def _pruned(files: Sequence[LogFile], where: str, spark: Any) -> Sequence[LogFile]:
    """The files that meet a condition on their partitions alone, or all of them for any other."""
    keys = list(dict.fromkeys(key for file in files for key in file.partition))
    if not _mentioned(where, keys):
        return files
    rows = [(i, *map(file.partition.get, keys)) for i, file in enumerate(files)]
    listing = spark.createDataFrame(
        rows, ", ".join(["`file number` int", *(f"`{key}` string" for key in keys)])
    )
    try:
        kept = _filtered(listing, where)
    except SettingsError:
        return files
    if not (numbers := [row[0] for row in kept.collect()]):
        raise InputError(f"The log is empty: no partition meets {where!r}.")
    return [files[number] for number in numbers]


@dataclass(frozen=True)
class _Reader:
    schema: pa.Schema
    carried: Mapping[str, str]

    @property
    def spark_schema(self) -> Any:
        return from_arrow_schema(_for_shuffle(self.schema.empty_table()).schema)

    def local(self, pieces: Sequence[Source], batch: pa.RecordBatch) -> Iterator[pa.Table]:
        for number in batch.column(0).to_pylist():
            with open(pieces[number].file.path, "rb") as stream:
                yield from pieces[number].read(stream, self.schema, self.carried)

    def remote(self, sources: Mapping[str, Source], batch: pa.RecordBatch) -> Iterator[pa.Table]:
        for path, content in zip(batch.column(0).to_pylist(), batch.column(1), strict=True):
            stream = io.BufferedReader(pa.BufferReader(content.as_buffer()))
            yield from (sources.get(path) or sources[unquote(path)]).read(stream, self.schema, self.carried)


def _read(load: Any, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    read = load()
    for batch in batches:
        for table in read(batch):
            yield from _for_shuffle(table).to_batches()


def _for_shuffle(table: pa.Table) -> pa.Table:
    if "embedding" not in table.column_names:
        return table
    packed = wire.packed(cells.whole(table["embedding"]), pa.binary())
    return table.set_column(table.column_names.index("embedding"), "embedding", packed)
