"""Opening a log on Spark. Spark reads frames, tables and most Parquet itself."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import functions as sql
from pyspark.sql import types

from hrrasa_spark.core import cells
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.engines.spark.schemas import arrow_type
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.files.listing import LogFile, looks_like_table
from hrrasa_spark.readers.where.filtering import condition_of
from hrrasa_spark.readers.files.inspection import kind_of
from hrrasa_spark.readers.log import Log, find_files, inspect_all, named
from hrrasa_spark.readers.columns.mapping import FILE, ColumnMapping
from hrrasa_spark.readers.platforms.known import nesting
from hrrasa_spark.readers.columns.reshape import pick
from hrrasa_spark.readers.spark.files import analysis_cause, filtered, from_sources
from hrrasa_spark.storage.filesystems import is_remote, storage_for

_IDS = {"task", "worker"}


def from_names(names: Sequence[str], request: ColumnRequest, engine: Any) -> Log:
    spark = engine.spark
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
            raise InputError(f"There is no file or table {tables[0]}. {analysis_cause(error)}") from None
        return replace(from_frame(table, request, engine, tables[0]), inputs=tables, source=tables[0])
    files = find_files(names, spark)
    if all(kind_of(file.path) == "parquet" for file in files) and _suits_spark(files, request, spark):
        return _from_parquet(files, request, engine)
    return from_sources(files, request, engine)


def _suits_spark(files: Sequence[LogFile], request: ColumnRequest, spark: Any) -> bool:
    """Whether Spark's own Parquet reader is the one to use.

    It streams from any file system, lists many files side by side and pushes `where` down. But it moves
    embeddings number by number, refuses pandas' nanosecond times, wants the files to agree on names and
    types, and reads partitions below one root only.
    """
    if len({file.root for file in files}) > 1 and any(file.partition for file in files):
        return False
    first, *rest = sources = inspect_all(files, request, spark)
    if (
        first.nesting
        or FILE in first.mapping.columns.values()
        or any(each.has_nanoseconds for each in sources)
    ):
        return False
    if any(set(source.columns) != set(first.columns) for source in rest):
        return False
    return is_remote(files[0].path) or bool(request.where) or "embedding" not in first.mapping.columns


def from_frame(
    frame: Any, request: ColumnRequest, engine: Any, origin: str = "The DataFrame", source: Any = None
) -> Log:
    if request.is_log and (platform := nesting(frame.columns)) and not _names_its_own(frame.columns, request):
        raise InputError(
            f"{origin} is an export from {platform.name}, which nests its answers. Pass its files."
        )
    mapping = request.resolve(frame.columns, origin)
    if condition := condition_of(request):
        frame = filtered(frame, condition)
    sourced = [] if source is None else [source.alias("source")]
    ids = (arrow_type(frame.schema[mapping.columns[role]].dataType) for role in mapping.columns.keys() & _IDS)
    if mapping.is_plain and all(kind == cells.portable_type(kind) for kind in ids):
        picked = [_column(frame, name, role).alias(role) for role, name in mapping.columns.items()]
        return Log(frame.select(*picked, *sourced), [mapping])
    roles = {name: role for role, name in mapping.columns.items()}
    used = [_column(frame, name, roles.get(name, "")).alias(name) for name in mapping.used(frame.columns)]
    frame = frame.select(*used, *sourced)
    picker = partial(_portable_rows, mapping, {"source": "source"} if sourced else {})
    return Log(engine.map_rows(frame, picker, picker(engine.schema(frame).empty_table()).schema), [mapping])


def _names_its_own(columns: Sequence[str], request: ColumnRequest) -> bool:
    """Whether every column that is wanted is there as it is, and none of them is nested JSON."""
    wanted = [each for each in request.inputs if not each.is_optional and each.role not in _IDS]
    return all(set(each.names) & set(columns) - {"annotations"} for each in wanted)


def _column(frame: Any, name: str, role: str) -> Any:
    """As it is, since `cells` converts it after the shuffle as it would any other source's."""
    column, kind = sql.col(f"`{name.replace('`', '``')}`"), frame.schema[name].dataType
    if role == "embedding" and type(kind).__name__ == "VectorUDT":
        from pyspark.ml.functions import vector_to_array

        return vector_to_array(column)
    if role == "embedding" and isinstance(kind, types.ArrayType):
        return column if isinstance(kind.elementType, types.FloatType) else column.cast("array<double>")
    return column.cast("string") if arrow_type(kind) == pa.null() else column


def _portable_rows(mapping: ColumnMapping, carried: dict[str, str], table: pa.Table) -> pa.Table:
    rows = pick(mapping, table, carried)
    kinds = {
        each.name: each.type if each.name == "embedding" else cells.portable_type(each.type)
        for each in rows.schema
    }
    return cells.conform(rows, pa.schema(kinds))


def _from_parquet(files: Sequence[LogFile], request: ColumnRequest, engine: Any) -> Log:
    spark, first = engine.spark, files[0]
    storage = storage_for(first.root, spark)
    paths = [storage.pattern(file.path) for file in files]
    schema = spark.read.parquet(paths[0]).schema
    keys = [key for key in first.partition if key not in schema.names]
    reader = spark.read.option("basePath", storage.uri(first.root)) if keys else spark.read
    # Left to infer a partition's type, Spark would take the ids 007 and 7 for one.
    fields = [*schema, *(types.StructField(key, types.StringType()) for key in keys)]
    frame = reader.schema(types.StructType(fields)).parquet(*paths)
    if len(files) == 1:
        return replace(from_frame(frame, request, engine, first.path), inputs=named(files), source=first.path)
    # Every row carries its file through the shuffle, so leave off a folder that they all share.
    folders = {file.path.rpartition("/")[0] + "/" for file in files}
    folder, part = (folders.pop(), "file_name") if len(folders) == 1 else (None, "file_path")
    log = from_frame(frame, request, engine, first.root, sql.col(f"_metadata.{part}"))
    return replace(log, inputs=named(files), source=folder)
