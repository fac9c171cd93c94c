"""Open a log on Spark. Spark reads DataFrames, tables and most Parquet itself, and `files` reads the rest."""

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
from hrrasa_spark.readers.columns.mapping import FILE, ColumnMapping
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.columns.reshape import to_roles
from hrrasa_spark.readers.files.inspection import format_of
from hrrasa_spark.readers.files.listing import LogFile, looks_like_table
from hrrasa_spark.readers.log import Log, find_files, mapped_sources, named_paths
from hrrasa_spark.readers.platforms.known import nesting_platform
from hrrasa_spark.readers.spark.files import open_files
from hrrasa_spark.readers.spark.filtering import analysis_cause, filter_frame
from hrrasa_spark.readers.where.filtering import condition_of
from hrrasa_spark.storage.filesystems import is_remote, storage_for


def open_names(names: Sequence[str], request: ColumnRequest, engine: Any) -> Log:
    """Open one catalog table, or any number of files, folders and globs."""
    tables = [name for name in names if looks_like_table(name) and not os.path.exists(name)]
    if tables and len(names) > 1:
        raise InputError(
            f"There is no file {tables[0]}. A table must be the only input: join several in a view."
        )
    if tables:
        return _open_table(tables[0], request, engine)
    files = find_files(names, engine.spark)
    are_parquet = all(format_of(file.path) == "parquet" for file in files)
    if are_parquet and _suits_sparks_reader(files, request, engine.spark):
        return _open_parquet(files, request, engine)
    return open_files(files, request, engine)


def open_frame(
    frame: Any, request: ColumnRequest, engine: Any, origin: str = "The DataFrame", source: Any = None
) -> Log:
    """Open a Spark DataFrame.

    Args:
        frame: The log, under its own column names.
        request: The columns to read.
        engine: The Spark engine.
        origin: What error messages call the frame.
        source: A Spark column that gives each row's file, if the rows come from several.
    """
    _refuse_nested_export(frame.columns, request, origin)
    mapping = request.resolve(frame.columns, origin)
    if condition := condition_of(request):
        frame = filter_frame(frame, condition)
    source_columns = [] if source is None else [source.alias("source")]

    if mapping.only_renames and _has_portable_ids(frame, mapping):
        # The JVM can do this alone, which saves a pass through Python.
        renamed = [_column(frame, name, mapping).alias(role) for role, name in mapping.columns.items()]
        return Log(frame.select(*renamed, *source_columns), [mapping])

    used = [_column(frame, name, mapping).alias(name) for name in mapping.used_columns(frame.columns)]
    frame = frame.select(*used, *source_columns)
    reshape = partial(_portable_rows, mapping, {} if source is None else {"source": "source"})
    schema = reshape(engine.schema(frame).empty_table()).schema
    return Log(engine.map_rows(frame, reshape, schema), [mapping])


def _open_table(name: str, request: ColumnRequest, engine: Any) -> Log:
    try:
        table = engine.spark.table(name)
        _ = table.schema  # Spark Connect does not look the name up until the schema is asked for.
    except AnalysisException as error:
        raise InputError(f"There is no file or table {name}. {analysis_cause(error)}") from None
    return replace(open_frame(table, request, engine, name), inputs=[name], source=name)


def _suits_sparks_reader(files: Sequence[LogFile], request: ColumnRequest, spark: Any) -> bool:
    """Tell whether Spark's own Parquet reader is the one to use for these files.

    It streams from any file system, lists many files in parallel and pushes `--where` down. But it reads
    partitions below only one root, refuses pandas' nanosecond times, needs the files to agree on names and
    types, and is slow to move vectors, which it does number by number.
    """
    if len({file.root for file in files}) > 1 and any(file.partition for file in files):
        return False
    sources = mapped_sources(files, request, spark)
    first = sources[0]
    if first.nesting_platform or FILE in first.mapping.columns.values():
        return False
    if any(source.has_nanoseconds for source in sources):
        return False
    if any(set(source.columns) != set(first.columns) for source in sources[1:]):
        return False
    return is_remote(files[0].path) or bool(request.where) or not first.mapping.vector_columns


def _open_parquet(files: Sequence[LogFile], request: ColumnRequest, engine: Any) -> Log:
    frame = _read_parquet(files, engine.spark)
    first = files[0]
    if len(files) == 1:
        log = open_frame(frame, request, engine, first.path)
        return replace(log, inputs=named_paths(files), source=first.path)
    # Every row carries its file's name through the shuffle, so leave off a folder that all the files share.
    folders = {file.path.rpartition("/")[0] + "/" for file in files}
    shared_folder = folders.pop() if len(folders) == 1 else None
    source = sql.col("_metadata.file_name" if shared_folder else "_metadata.file_path")
    log = open_frame(frame, request, engine, first.root, source)
    return replace(log, inputs=named_paths(files), source=shared_folder)


def _read_parquet(files: Sequence[LogFile], spark: Any) -> Any:
    """Read files that have one schema, with a column of text for each key of their partitions."""
    first = files[0]
    storage = storage_for(first.root, spark)
    paths = [storage.pattern(file.path) for file in files]
    schema = spark.read.parquet(paths[0]).schema
    keys = [key for key in first.partition if key not in schema.names]
    reader = spark.read.option("basePath", storage.uri(first.root)) if keys else spark.read
    # If it were left to infer a partition's type, Spark would take the ids 007 and 7 for one.
    partition_columns = [types.StructField(key, types.StringType()) for key in keys]
    return reader.schema(types.StructType([*schema, *partition_columns])).parquet(*paths)


def _refuse_nested_export(columns: Sequence[str], request: ColumnRequest, origin: str) -> None:
    """Refuse an export that would have to be flattened, which is done only for files."""
    platform = nesting_platform(columns) if request.is_log else None
    if platform is None:
        return
    # An export needs no flattening if each answer is a column already. The column `annotations` is nested.
    flat_columns = set(columns) - {"annotations"}
    needed = [each for each in request.inputs if not each.is_optional and each.role not in ("task", "worker")]
    if not all(flat_columns.intersection(wanted.names) for wanted in needed):
        raise InputError(
            f"{origin} is an export from {platform.name}, which nests its answers. Pass its files."
        )


def _has_portable_ids(frame: Any, mapping: ColumnMapping) -> bool:
    """Tell whether the ids can be shuffled in their own types, without first being written as text."""
    id_types = [arrow_type(frame.schema[name].dataType) for name in mapping.id_columns]
    return all(id_type == cells.portable_type(id_type) for id_type in id_types)


def _column(frame: Any, name: str, mapping: ColumnMapping) -> Any:
    """Select a column, in its own type if Arrow has one for it.

    `cells` converts it after the shuffle, by the same rules as for any other source.
    """
    column = sql.col(f"`{name.replace('`', '``')}`")
    spark_type = frame.schema[name].dataType
    if name in mapping.vector_columns:
        if type(spark_type).__name__ == "VectorUDT":
            from pyspark.ml.functions import vector_to_array

            return vector_to_array(column)
        if isinstance(spark_type, types.ArrayType):
            is_float32 = isinstance(spark_type.elementType, types.FloatType)
            return column if is_float32 else column.cast("array<double>")
    return column.cast("string") if arrow_type(spark_type) == pa.null() else column


def _portable_rows(mapping: ColumnMapping, extra: dict[str, str], table: pa.Table) -> pa.Table:
    """Reshape rows on an executor, and convert every role but the vectors to a portable type."""
    rows = to_roles(mapping, table, extra)
    portable_types = {
        column.name: column.type if column.name in mapping.vector_roles else cells.portable_type(column.type)
        for column in rows.schema
    }
    return cells.conform(rows, pa.schema(portable_types))
