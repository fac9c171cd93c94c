"""Open a log, in whatever form it comes and whichever engine is to read it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.errors import SetupError
from hrrasa_spark.core.machine import cores, thread_map
from hrrasa_spark.core.parsers import is_table
from hrrasa_spark.engines.engine import Engine, Frame, is_spark_frame
from hrrasa_spark.engines.stream import Stream
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.readers.columns.mapping import ColumnMapping
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.files.inspection import common_schema
from hrrasa_spark.readers.files.listing import LogFile
from hrrasa_spark.readers.files.memory import memory_shortfall
from hrrasa_spark.readers.files.source import Source
from hrrasa_spark.readers.frames import read_frame
from hrrasa_spark.readers.log import Log, as_names, find_files, mapped_sources, named_paths, read_on_driver
from hrrasa_spark.readers.where.filtering import ConditionColumns, condition_of, prune_partitions

if TYPE_CHECKING:
    from hrrasa_spark.readers.where.condition import Condition

# A piece under this size is read ahead, whole. Several larger ones at a time would take too much memory.
_READ_AHEAD_BYTES = 100 * 2**20


def open_log(data: Any, request: ColumnRequest, engine: Engine) -> Log:
    """Find the requested columns in a log, and return its rows in the form that the engine takes.

    Args:
        data: A DataFrame or an Arrow table, or the names of one or more files, folders, globs or tables.
        request: The columns to read.
        engine: The engine that will read the rows. The rows of files are not read until it asks for them.
    """
    return replace(_open(data, request, engine), reopen=partial(_reopen, data, request, engine))


def _reopen(data: Any, request: ColumnRequest, engine: Engine, more_names: Sequence[str]) -> Frame:
    more = [Input(f"more{i}", name, (), "--keep-cols", is_optional=True) for i, name in enumerate(more_names)]
    return _open(data, replace(request, inputs=[*request.inputs, *more]), engine).frame


def _open(data: Any, request: ColumnRequest, engine: Engine) -> Log:
    if engine.spark is not None and (is_spark_frame(data) or not is_table(data)):
        from hrrasa_spark.readers.spark import frames as spark_frames  # Only this path may import pyspark.

        if is_spark_frame(data):
            return spark_frames.open_frame(data, request, engine)
        return spark_frames.open_names(as_names(data), request, engine)
    if is_table(data):
        table, mapping = read_frame(data, request)
        return Log(table if engine.spark is None else engine.native(table), [mapping])
    return _open_in_process(find_files(as_names(data), None), request)


def _open_in_process(files: Sequence[LogFile], request: ColumnRequest) -> Log:
    condition = condition_of(request)
    if condition:
        files = prune_partitions(files, condition, lambda table: condition.mask(table, table.column_names))
    _refuse_if_too_large(files, request)
    sources = mapped_sources(files, request, None)
    return Log(
        _stream_of(sources, condition),
        [source.mapping for source in sources],
        named_paths(files),
        is_typed=all(source.format == "parquet" for source in sources),
    )


def _refuse_if_too_large(files: Sequence[LogFile], request: ColumnRequest) -> None:
    """Refuse a log that will not fit in memory, unless the user has chosen the engine."""
    if not request.is_log or request.settings.engine != "auto":
        return
    if shortfall := memory_shortfall(files, request.settings):
        raise SetupError(
            f"This run needs Spark, since {shortfall}. Pass engine='spark', or 'local' to try all the same."
        )


def _stream_of(sources: Sequence[Source], condition: "Condition | None") -> Stream:
    """Make a stream of the rows that meet the condition, which reads the files when it is asked to."""
    schema = common_schema(sources)
    condition_columns = ConditionColumns.of(condition, sources)
    if condition:
        condition.check({name for source in sources for name in source.columns.names})

    def read_rows(piece: Source) -> Iterator[pa.Table]:
        extended_schema = condition_columns.added_to(schema)
        for rows in read_on_driver([piece], extended_schema, None, condition_columns.name_of_role):
            yield _with_encoded_source(condition_columns.filter(rows, condition) if condition else rows)

    def read_tasks(piece: Source) -> Iterator[pa.Table]:
        tasks_only = replace(piece, mapping=ColumnMapping({"task": piece.mapping.columns["task"]}))
        return read_on_driver([tasks_only], pa.schema([schema.field("task")]), None)

    # Only Parquet can give one column cheaply, and that helps only if no row is filtered or reshaped.
    can_read_tasks_alone = not condition and all(
        source.format == "parquet" and source.mapping.only_renames for source in sources
    )
    return Stream(
        _with_encoded_source(schema.empty_table()).schema,
        partial(_read_ahead, read_rows, sources),
        partial(_read_ahead, read_tasks, sources) if can_read_tasks_alone else None,
    )


def _read_ahead(
    read: Callable[[Source], Iterator[pa.Table]], sources: Sequence[Source]
) -> Iterator[pa.Table]:
    """Yield the chunks in order. Small pieces are read in parallel, and a large one as it is used."""

    def start_reading(piece: Source) -> Iterable[pa.Table]:
        is_small = piece.file.size * piece.share < _READ_AHEAD_BYTES
        return list(read(piece)) if is_small else read(piece)

    pieces = []
    for source in sources:
        pieces += source.pieces() if source.format == "parquet" else [source]
    return chain.from_iterable(thread_map(start_reading, pieces, cores()))


def _with_encoded_source(rows: pa.Table) -> pa.Table:
    """Dictionary-encode the column `source`, or the file's path would take much of each row's memory."""
    return cells.with_column(rows, "source", rows["source"].dictionary_encode())
