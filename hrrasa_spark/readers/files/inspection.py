"""A first look at each file, on the driver: its format, header and columns, and where it can be cut."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import slices
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.readers.formats import delimited, excel
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.files.listing import LogFile
from hrrasa_spark.readers.formats.json_records import is_indented
from hrrasa_spark.readers.columns.mapping import ColumnMapping
from hrrasa_spark.readers.platforms.known import nesting
from hrrasa_spark.readers.platforms.platform import Record
from hrrasa_spark.readers.formats.records import kinds_in, widest
from hrrasa_spark.readers.columns.reshape import pick
from hrrasa_spark.readers.files.source import Source, decoded, is_utf8, unzipped

_SAMPLE_RECORDS = 1_000
_PIECE_BYTES = 32 * 2**20


def kind_of(path: str, stream: IO[bytes] | None = None) -> str:
    """A `Source.kind`: by the name or, if that does not say, by the first bytes."""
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
        head = unzipped(stream, path).read(256)
        stream.seek(0)
    if name.endswith((".parquet", ".pq")) or head.startswith(b"PAR1"):
        return "parquet"
    return "json" if re.match(rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{", head) else "delimited"


def inspect(file: LogFile, stream: IO[bytes], request: ColumnRequest) -> Source | None:
    """All but its mapping. Returns None for a file with nothing in it."""
    settings = request.settings
    source = Source(
        file, kind_of(file.path, stream), settings.encoding, settings.quotes, settings.decimal == "auto"
    )
    source = _parquet(source, stream) if source.kind == "parquet" else _text(source, stream, request)
    if source.kind == "json":
        source = _sampled(source, stream)
    if request.is_log and (platform := nesting(source.columns.names)):
        with suppress(InputError):  # no record is laid out as the platform's, so the keys were chance
            source = _sampled(replace(source, nesting=platform), stream)
    if not source.columns.names:
        return None
    keys = [key for key in source.constants if key not in source.columns.names]
    return replace(source, columns=pa.schema([*source.columns, *((key, pa.string()) for key in keys)]))


def with_mappings(sources: Sequence[Source], request: ColumnRequest) -> list[Source]:
    """A nesting platform's files are matched together, since one may hold a single, skipped answer."""
    kinds: dict[str, dict[str, str | None]] = {}
    for source in sources:
        if source.nesting:
            own = kinds.setdefault(source.nesting.name, {})
            own |= {name: widest([own.get(name), source.kinds.get(name)]) for name in source.columns.names}
    known: dict[tuple[str, ...], ColumnMapping] = {}
    mapped = []
    for source in sources:
        if source.nesting:
            own = kinds[source.nesting.name]
            source = replace(source, kinds=own, columns=pa.schema(dict.fromkeys(own, pa.string())))
        names = tuple(source.columns.names)
        if names not in known:
            known[names] = request.resolve(names, source.file.path, source.kinds)
        mapped.append(replace(source, mapping=known[names]))
    return mapped


def common_schema(sources: Sequence[Source]) -> pa.Schema:
    """The roles that any of the files has. A role keeps its type only if every file agrees on it."""
    kinds: dict[str, set[pa.DataType]] = {}
    for source in {(id(each.mapping), each.columns): each for each in sources}.values():
        for field in pick(source.mapping, source.columns.empty_table()).schema:
            kinds.setdefault(field.name, set()).add(field.type)
    notes = {"note": pa.string()} if any(source.header for source in sources) else {}
    schema = {}
    for role, found in kinds.items():
        kind = found.pop() if len(found) == 1 else pa.string()
        if role == "embedding":
            narrow = cells.is_vector(kind) and kind.value_type == pa.float32()
            schema[role] = pa.list_(pa.float32() if narrow else pa.float64())
        else:
            schema[role] = cells.portable_type(kind)
    return pa.schema(schema | notes | {"source": pa.string(), "fault": pa.string()})


def _parquet(source: Source, stream: IO[bytes]) -> Source:
    footer = pq.read_metadata(stream)
    nanoseconds = "timeUnit=nanoseconds" in str(footer.schema)  # Spark's INT96 looks the same to Arrow
    sizes = np.array([footer.row_group(i).total_byte_size for i in range(footer.num_row_groups)])
    spans = tuple((some.start, some.stop) for some in slices(sizes, _PIECE_BYTES))
    return replace(source, columns=footer.schema.to_arrow_schema(), spans=spans, has_nanoseconds=nanoseconds)


def _text(source: Source, stream: IO[bytes], request: ColumnRequest) -> Source:
    path = source.file.path
    if source.kind == "excel":
        source = replace(
            source,
            sheet=excel.sheet_of(stream, path, request.recognises),
            point="," if request.settings.decimal == "comma" else ".",
        )
        header = delimited.find_header(excel.as_csv(stream, path, source.sheet, rows=30), request, path)
    elif source.kind == "delimited":
        header = delimited.find_header(decoded(_Unclosed(stream), path, source.encoding), request, path)
    else:
        head = stream.read(64).lstrip(b"\xef\xbb\xbf")
        if not (is_utf8(source.encoding) and head.startswith(b"{")) or is_indented(head.decode("latin-1")):
            return source
        return replace(
            source, spans=tuple((at, at + _PIECE_BYTES) for at in range(0, source.file.size, _PIECE_BYTES))
        )
    return replace(source, header=header, columns=pa.schema([(name, pa.string()) for name in header.names]))


def _sampled(source: Source, stream: IO[bytes]) -> Source:
    """With the keys of its first records as its columns."""
    stream.seek(0)
    sample: list[Record] = []
    faults: list[str] = []
    for records, wrong in source.records(_Unclosed(stream)):
        sample, faults = sample + records, faults + wrong
        if len(sample) + len(faults) >= _SAMPLE_RECORDS:
            break
    if faults and not sample:
        raise InputError(f"{source.file.path} holds no answers: {faults[0]}.")
    kinds = kinds_in(sample) if source.nesting else dict.fromkeys(key for record in sample for key in record)
    return replace(source, kinds=kinds, columns=pa.schema(dict.fromkeys(kinds, pa.string())))


class _Unclosed(io.BufferedReader):
    """A stream that outlives the text readers laid over it."""

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)

    def close(self) -> None:
        """Whoever opened it closes it."""
