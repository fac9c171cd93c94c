"""Take a first look at each file, on the driver, to find its format, its columns and where it can be cut."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import slices
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.numbers import NumberFormat
from hrrasa_spark.readers.columns.mapping import ColumnMapping
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.columns.reshape import to_roles
from hrrasa_spark.readers.files import streams
from hrrasa_spark.readers.files.listing import LogFile
from hrrasa_spark.readers.files.source import FileFormat, Source, Span
from hrrasa_spark.readers.formats import delimited, excel
from hrrasa_spark.readers.formats.json_records import is_indented
from hrrasa_spark.readers.formats.records import column_kinds, widest_kind
from hrrasa_spark.readers.platforms.known import nesting_platform
from hrrasa_spark.readers.platforms.platform import Record

# JSON has no header, so its columns are the keys of at least this many of its first records.
_SAMPLE_RECORDS = 1_000
# A file that can be cut is read in pieces of about this size, so that several cores can share it.
_PIECE_BYTES = 32 * 2**20
# This many bytes are enough to tell a file's format, and then whether it is JSON Lines.
_FORMAT_HEAD_BYTES = 256
_JSON_HEAD_BYTES = 64
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_JSON_START = re.compile(rb"(%s)?\s*(\[\s*)?\{" % _BYTE_ORDER_MARK)


def format_of(path: str, stream: IO[bytes] | None = None) -> FileFormat:
    """Tell a file's format from its name or, if that does not say, from its first bytes."""
    name = path.lower().removesuffix(".gz")
    if name.endswith((".xls", ".zip", ".ods")):
        raise InputError(f"Cannot read {path}. Save its rows as CSV, Excel's .xlsx, JSON Lines or Parquet.")
    if name.endswith((".xlsx", ".xlsm")):
        return "excel"
    if name.endswith((".csv", ".tsv", ".tab")):
        return "delimited"
    if name.endswith((".json", ".jsonl", ".ndjson")):
        return "json"
    head = b""
    if stream:
        head = streams.unzipped(stream, path).read(_FORMAT_HEAD_BYTES)
        stream.seek(0)
    if name.endswith((".parquet", ".pq")) or head.startswith(b"PAR1"):
        return "parquet"
    return "json" if _JSON_START.match(head) else "delimited"


def inspect(file: LogFile, stream: IO[bytes], request: ColumnRequest) -> Source | None:
    """Describe a file in all but its mapping, which `with_mappings` adds. An empty file gives None."""
    settings = request.settings
    file_format = format_of(file.path, stream)
    source = Source(file, file_format, settings.encoding, settings.quotes, NumberFormat(settings.decimal))
    if file_format == "parquet":
        source = _inspect_parquet(source, stream)
    elif file_format == "json":
        source = _inspect_json(source, stream)
    elif file_format == "excel":
        source = _inspect_workbook(source, stream, request)
    else:
        source = _inspect_delimited(source, stream, request)

    if request.is_log and (platform := nesting_platform(source.columns.names)):
        # If no record is laid out as the platform's are, then the file has the platform's keys by chance.
        with suppress(InputError):
            source = _with_sampled_columns(replace(source, nesting_platform=platform), stream)
    if not source.columns.names:
        return None
    path_columns = _text_schema(name for name in source.path_columns if name not in source.columns.names)
    return replace(source, columns=pa.schema([*source.columns, *path_columns]))


def _text_schema(names: Iterable[str]) -> pa.Schema:
    return pa.schema([(name, pa.string()) for name in names])


def _inspect_parquet(source: Source, stream: IO[bytes]) -> Source:
    footer = pq.read_metadata(stream)
    group_bytes = np.array([footer.row_group(i).total_byte_size for i in range(footer.num_row_groups)])
    return replace(
        source,
        columns=footer.schema.to_arrow_schema(),
        spans=tuple(Span(groups.start, groups.stop) for groups in slices(group_bytes, _PIECE_BYTES)),
        # Arrow's schema cannot tell, because it also gives Spark's own INT96 times as nanoseconds.
        has_nanoseconds="timeUnit=nanoseconds" in str(footer.schema),
    )


def _inspect_json(source: Source, stream: IO[bytes]) -> Source:
    """Sample the file's keys. Only JSON Lines in UTF-8 that are not zipped can be cut into pieces."""
    head = stream.read(_JSON_HEAD_BYTES).lstrip(_BYTE_ORDER_MARK)
    is_json_lines = head.startswith(b"{") and not is_indented(head.decode("latin-1"))
    if is_json_lines and streams.is_utf8(source.encoding):
        starts = range(0, source.file.size, _PIECE_BYTES)
        source = replace(source, spans=tuple(Span(start, start + _PIECE_BYTES) for start in starts))
    return _with_sampled_columns(source, stream)


def _inspect_workbook(source: Source, stream: IO[bytes], request: ColumnRequest) -> Source:
    path = source.file.path
    sheet = excel.find_sheet(stream, path, request.count_known_names)
    text = excel.as_csv(stream, path, sheet, most_rows=delimited.HEADER_SEARCH_LINES)
    layout = delimited.find_layout(text, request, path)
    return replace(source, sheet=sheet, layout=layout, columns=_text_schema(layout.names))


def _inspect_delimited(source: Source, stream: IO[bytes], request: ColumnRequest) -> Source:
    path = source.file.path
    text = streams.decoded(streams.unzipped(streams.KeptOpen(stream), path), source.encoding)
    layout = delimited.find_layout(text, request, path)
    return replace(source, layout=layout, columns=_text_schema(layout.names))


def _with_sampled_columns(source: Source, stream: IO[bytes]) -> Source:
    """Take the keys of the file's first records for its columns.

    Raises:
        InputError: None of the sampled records can be read.
    """
    stream.seek(0)
    records: list[Record] = []
    faults: list[str] = []
    for chunk in source.records(streams.KeptOpen(stream)):
        records += chunk.records
        faults += chunk.faults
        if len(records) + len(faults) >= _SAMPLE_RECORDS:
            break
    if faults and not records:
        raise InputError(f"{source.file.path} holds no answers: {faults[0]}.")
    if source.nesting_platform:
        kinds = column_kinds(records)
    else:
        kinds = dict.fromkeys(key for record in records for key in record)
    return replace(source, kinds=kinds, columns=_text_schema(kinds))


def with_mappings(sources: Sequence[Source], request: ColumnRequest) -> list[Source]:
    """Give each source the roles of its columns. Sources that have the same columns share one mapping."""
    mapping_of_names: dict[tuple[str, ...], ColumnMapping] = {}
    mapped = []
    for source in _with_pooled_columns(sources):
        names = tuple(source.columns.names)
        if names not in mapping_of_names:
            mapping_of_names[names] = request.resolve(names, source.file.path, source.kinds)
        mapped.append(replace(source, mapping=mapping_of_names[names]))
    return mapped


def _with_pooled_columns(sources: Sequence[Source]) -> list[Source]:
    """Give each file of a nested export the columns of them all, since one may hold only a skipped answer."""
    kinds_of_platform: dict[str, dict[str, str | None]] = {}
    for source in sources:
        if source.nesting_platform:
            kinds = kinds_of_platform.setdefault(source.nesting_platform.name, {})
            for name in source.columns.names:
                kinds[name] = widest_kind([kinds.get(name), source.kinds.get(name)])
    pooled = []
    for source in sources:
        if source.nesting_platform:
            kinds = kinds_of_platform[source.nesting_platform.name]
            source = replace(source, kinds=kinds, columns=_text_schema(kinds))
        pooled.append(source)
    return pooled


def common_schema(sources: Sequence[Source]) -> pa.Schema:
    """Return the schema in which to read all the files, with every role that any of them has.

    A role keeps its type if every file agrees on it, and is otherwise read as text.
    """
    vector_roles = {role for source in sources for role in source.mapping.vector_roles}
    schema = {}
    for role, types in _types_by_role(sources).items():
        arrow_type = types.pop() if len(types) == 1 else pa.string()
        if role in vector_roles:
            schema[role] = pa.list_(cells.vector_number_type(arrow_type))
        else:
            schema[role] = cells.portable_type(arrow_type)
    if any(source.layout for source in sources):
        schema["note"] = pa.string()
    return pa.schema(schema | {"source": pa.string(), "fault": pa.string()})


def _types_by_role(sources: Sequence[Source]) -> dict[str, set[pa.DataType]]:
    # There may be thousands of files, so reshape an empty table for only one of each sort.
    distinct_sources = {(id(source.mapping), source.columns): source for source in sources}
    types: dict[str, set[pa.DataType]] = {}
    for source in distinct_sources.values():
        for column in to_roles(source.mapping, source.columns.empty_table()).schema:
            types.setdefault(column.name, set()).add(column.type)
    return types
