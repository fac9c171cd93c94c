"""Opening a log, whatever it comes as and whichever engine is to read it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from hrrasa_spark.core.errors import SetupError
from hrrasa_spark.core.machine import cores, side_by_side
from hrrasa_spark.core.parsers import is_table
from hrrasa_spark.engines.engine import Engine, Frame, is_spark_frame
from hrrasa_spark.engines.stream import Stream
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.files.listing import LogFile
from hrrasa_spark.readers.where.filtering import Carried, condition_of, pruned
from hrrasa_spark.readers.files.memory import memory_shortfall
from hrrasa_spark.readers.frames import read_frame
from hrrasa_spark.readers.files.inspection import common_schema
from hrrasa_spark.readers.log import Log, as_names, find_files, inspect_all, named, read_on_driver
from hrrasa_spark.readers.columns.mapping import ColumnMapping
from hrrasa_spark.readers.files.source import Source

if TYPE_CHECKING:
    from hrrasa_spark.readers.where.condition import Condition

_READ_WHOLE_BYTES = 100 * 2**20


def open_log(data: Any, request: ColumnRequest, engine: Engine) -> Log:
    """`data` is a DataFrame or an Arrow table, or one or more files, folders, globs or tables."""
    return replace(_open(data, request, engine), reopen=partial(_with_columns, data, request, engine))


def _with_columns(data: Any, request: ColumnRequest, engine: Engine, names: Sequence[str]) -> Frame:
    more = [Input(f"more{i}", name, (), "--keep-cols", is_optional=True) for i, name in enumerate(names)]
    return _open(data, replace(request, inputs=[*request.inputs, *more]), engine).frame


def _open(data: Any, request: ColumnRequest, engine: Engine) -> Log:
    if engine.spark is not None and (is_spark_frame(data) or not is_table(data)):
        from hrrasa_spark.readers.spark import frames as spark_frames

        if is_spark_frame(data):
            return spark_frames.from_frame(data, request, engine)
        return spark_frames.from_names(as_names(data), request, engine)
    if is_table(data):
        table, mapping = read_frame(data, request)
        return Log(table if engine.spark is None else engine.native(table), [mapping])

    files: Sequence[LogFile] = find_files(as_names(data), None)
    if condition := condition_of(request):
        files = pruned(
            files, condition, lambda partitions: condition.mask(partitions, partitions.column_names)
        )
    if (
        request.is_log
        and request.settings.engine == "auto"
        and (why := memory_shortfall(files, request.settings))
    ):
        raise SetupError(
            f"This run needs Spark, since {why}. Pass engine='spark', or 'local' to try all the same."
        )
    sources = inspect_all(files, request, None)
    schema, carried = common_schema(sources), Carried.of(condition, sources)
    if condition:
        condition.check({name for source in sources for name in source.columns.names})

    return Log(
        _stream(sources, schema, carried, condition),
        [source.mapping for source in sources],
        named(files),
        is_typed=all(source.kind == "parquet" for source in sources),
    )


def _stream(
    sources: Sequence[Source], schema: pa.Schema, carried: Carried, condition: "Condition | None"
) -> Stream:
    def rows(piece: Source) -> Iterator[pa.Table]:
        for table in read_on_driver([piece], carried.added_to(schema), None, carried.names):
            yield _with_coded_source(carried.filtered(table, condition) if condition else table)

    def tasks(piece: Source) -> Iterator[pa.Table]:
        alone = replace(piece, mapping=ColumnMapping({"task": piece.mapping.columns["task"]}))
        return read_on_driver([alone], pa.schema([schema.field("task")]), None)

    has_task_column = not condition and all(
        each.kind == "parquet" and each.mapping.is_plain for each in sources
    )
    return Stream(
        _with_coded_source(schema.empty_table()).schema,
        partial(_read_ahead, rows, sources),
        partial(_read_ahead, tasks, sources) if has_task_column else None,
    )


def _read_ahead(
    read: Callable[[Source], Iterator[pa.Table]], sources: Sequence[Source]
) -> Iterator[pa.Table]:
    """Small pieces are read side by side. A large one is left to be read as it is used."""

    def begun(piece: Source) -> Iterable[pa.Table]:
        return list(read(piece)) if piece.file.size * piece.share < _READ_WHOLE_BYTES else read(piece)

    pieces = [
        each for source in sources for each in (source.pieces() if source.kind == "parquet" else [source])
    ]
    return chain.from_iterable(side_by_side(begun, pieces, cores()))


def _with_coded_source(rows: pa.Table) -> pa.Table:
    """Its file's path would be much of a row."""
    return rows.set_column(rows.column_names.index("source"), "source", rows["source"].dictionary_encode())
