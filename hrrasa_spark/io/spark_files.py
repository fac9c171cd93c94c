"""Files that the executors read through `sources`, in place of Spark's own readers."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import AnalysisException
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from hrrasa_spark import limits
from hrrasa_spark.errors import InputError, SettingsError
from hrrasa_spark.io import cells
from hrrasa_spark.io.inspection import common_schema
from hrrasa_spark.io.layout import Request, folded
from hrrasa_spark.io.listing import LogFile
from hrrasa_spark.io.log import Log, inspect_all, named, read_on_driver
from hrrasa_spark.io.sources import Source
from hrrasa_spark.io.storage import is_remote, storage_for
from hrrasa_spark.kernels import wire
from hrrasa_spark.kernels.text import is_blank
from hrrasa_spark.runners import sizing
from hrrasa_spark.runners.udfs import Loader

_GZIP_RATIO = 4
_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d*)?([eE][+-]?\d+)?$"


def from_sources(files: Sequence[LogFile], request: Request, runner: Any) -> Log:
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
        numeric = _numeric(sources[0], reader, spark)
        typed = (
            f"try_cast({role} AS double)" if role in numeric else f"nullif({role}, '')" for role in carried
        )
        frame = frame.selectExpr(*(f"`{role}`" for role in schema.names), *typed)
        frame = frame.toDF(*(f"role {role}" for role in schema.names), *mentioned)
        frame = filtered(frame, where, keep=sql.col("role fault").isNotNull())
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


def _numeric(source: Source, reader: "_Reader", spark: Any) -> list[str]:
    """Which of the carried columns hold only numbers in a file's first rows. `007` is not a number."""
    rows = next(read_on_driver([source], reader.schema, spark, reader.carried), reader.schema.empty_table())
    filled = {
        role: rows[role].filter(~is_blank(rows[role]))
        for role, name in reader.carried.items()
        if name not in source.file.partition
    }
    return [
        role
        for role, column in filled.items()
        if pc.all(pc.match_substring_regex(column, _PLAIN_NUMBER)).as_py()
    ]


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
        kept = filtered(listing, where)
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


def _read(load: Loader, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    read = load()
    for batch in batches:
        for table in read(batch):
            yield from _for_shuffle(table).to_batches()


def _for_shuffle(table: pa.Table) -> pa.Table:
    if "embedding" not in table.column_names:
        return table
    packed = wire.packed(cells.whole(table["embedding"]), pa.binary())
    return table.set_column(table.column_names.index("embedding"), "embedding", packed)


def filtered(frame: Any, condition: str, keep: Any = None) -> Any:
    try:
        frame = frame.where(sql.expr(condition) if keep is None else sql.expr(condition) | keep)
        _ = frame.select("*").schema  # Spark Connect would answer for a bare filter without looking
    except AnalysisException as error:
        raise SettingsError(f"where is {condition!r}, which Spark refuses. {analysis_cause(error)}") from None
    return frame


def analysis_cause(error: Exception) -> str:
    return str(error).strip().splitlines()[0].partition("SQLSTATE")[0]
