"""The one reader of files. `inspect` runs on the driver; `Source.read` runs wherever the rows go."""

import gzip
import io
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hrrasa_spark.errors import InputError
from hrrasa_spark.io import cells, delimited, records
from hrrasa_spark.io.layout import Layout, Request, folded
from hrrasa_spark.io.listing import LogFile
from hrrasa_spark.io.picking import conform, pick
from hrrasa_spark.kernels.arrays import slices

_TASK_ANSWERS = "answer.taskanswers"
_SAMPLE_RECORDS = 1_000
_PIECE_BYTES = 32 * 2**20
_BATCH_ROWS = {False: 32_768, True: 2_048}  # of Parquet, by whether it has embeddings

Chunk = tuple[pa.Table, list[str]]  # rows under their own column names, and the faults among them


def kind_of(path: str, stream: IO[bytes] | None = None) -> str:
    """`parquet`, `json` or `delimited`: by the name or, if that does not say, by the first bytes."""
    name = path.lower().removesuffix(".gz")
    if name.endswith((".xlsx", ".xls", ".zip")):
        raise InputError(f"Cannot read {path}. Save its rows as CSV, TSV, JSON Lines or Parquet.")
    if name.endswith((".csv", ".tsv", ".tab")):
        return "delimited"
    if name.endswith((".json", ".jsonl", ".ndjson")):
        return "json"
    head = b""
    if stream:
        head = _unzipped(stream, path).read(4)
        stream.seek(0)
    if name.endswith((".parquet", ".pq")) or head == b"PAR1":
        return "parquet"
    return "json" if head.startswith((b"{", b"[{")) else "delimited"


@dataclass(frozen=True)
class Source:
    file: LogFile
    kind: str
    encoding: str
    header: delimited.Header | None
    columns: pa.Schema
    layout: Layout
    spans: tuple[tuple[int, int], ...] = ()  # the ways in which the file can be cut, if it can
    span: tuple[int, int] | None = None  # Parquet's row groups, or the bytes in which JSON lines start

    def pieces(self) -> list["Source"]:
        """Parts of the file that can be read side by side."""
        return [replace(self, spans=(), span=span) for span in self.spans] or [self]

    def read(self, stream: IO[bytes], schema: pa.Schema, carried: Mapping[str, str]) -> Iterator[pa.Table]:
        """The file's answers in `schema`, with a `fault` in place of each row that cannot be read."""
        with _reading(self.file.path, self.encoding):
            for table, faults in self._chunks(stream, set(carried.values())):
                for key, value in self.file.partition.items():
                    if key not in table.column_names:
                        table = table.append_column(key, pa.repeat(value, len(table)))
                answers = self._tidied(pick(self.layout, table, carried))
                for rows in (answers, pa.table({"fault": pa.array(faults, pa.string())})):
                    if len(rows):
                        yield conform(
                            rows.append_column("source", pa.repeat(self.file.path, len(rows))),
                            schema,
                        )

    def _chunks(self, stream: IO[bytes], also: set[str]) -> Iterator[Chunk]:
        def wanted(names: Sequence[str]) -> list[str]:
            return list(dict.fromkeys([*self.layout.used(names), *(name for name in names if name in also)]))

        if self.kind == "parquet":
            file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
            groups = range(*self.span or (0, file.num_row_groups))
            for batch in file.iter_batches(
                _BATCH_ROWS["embedding" in self.layout.columns],
                groups,
                wanted(file.schema_arrow.names),
                use_threads=False,
            ):
                yield pa.Table.from_batches([batch]), []
        elif self.header and not _has_task_answers(self.header):
            names = self.header.names
            for rows, faults in delimited.read_rows(self._text(stream), self.header, self._id_positions()):
                columns = {name: list(map(itemgetter(names.index(name)), rows)) for name in wanted(names)}
                yield (
                    pa.table({name: pa.array(each, pa.string()) for name, each in columns.items()}),
                    faults,
                )
        else:
            for found, faults in self.records(stream):
                names_found = wanted(list({*self.columns.names}.union(*found)))
                yield _record_table(found, names_found, self.layout.columns.get("embedding"), faults)

    def records(self, stream: IO[bytes]) -> Iterator[records.Chunk]:
        if self.header:
            chunks = delimited.read_rows(self._text(stream), self.header, self._id_positions())
            return (_with_task_answers(self.header, *chunk) for chunk in chunks)
        place = f" after byte {self.span[0]:,}" if self.span and self.span[0] else ""
        return records.read_records(self._text(stream), self.file.path, place)

    def _text(self, stream: IO[bytes]) -> IO[str]:
        if self.span:
            start, end = self.span
            stream.seek(max(start - 1, 0))
            start += len(stream.readline()) - 1 if start else 0
            stream = io.BytesIO(stream.read(end - start - 1) + stream.readline() if start < end else b"")
        return _decoded(stream, self.file.path, self.encoding)

    def _id_positions(self) -> list[int]:
        names = self.header.names if self.header else ()
        ids = (self.layout.columns.get(role) for role in ("task", "worker"))
        return [names.index(name) for name in ids if name in names] or [0]

    def _tidied(self, answers: pa.Table) -> pa.Table:
        """Undo what saving as text does to ids and numbers."""
        for position, role in enumerate(answers.column_names):
            if self.header and role in ("task", "worker"):
                answers = answers.set_column(position, role, pc.utf8_trim_whitespace(answers[role]))
            elif self.header and "rating" in role:
                points = cells.with_decimal_points(answers[role], self.header.separator == ";")
                answers = answers.set_column(position, role, points)
        return answers


def inspect(file: LogFile, stream: IO[bytes], request: Request) -> Source:
    """Find a file's format, header and columns from its first lines."""
    encoding = request.settings.encoding
    with _reading(file.path, encoding):
        source = Source(file, kind_of(file.path, stream), encoding, None, pa.schema([]), Layout({}))
        if source.kind == "parquet":
            footer = pq.read_metadata(stream)
            columns = footer.schema.to_arrow_schema()
            sizes = [footer.row_group(i).total_byte_size for i in range(footer.num_row_groups)]
            source = replace(
                source,
                spans=tuple((some.start, some.stop) for some in slices(np.array(sizes, int), _PIECE_BYTES))
                if sizes
                else (),
            )
        else:
            if source.kind == "delimited":
                text = _decoded(stream, file.path, encoding)
                source = replace(source, header=delimited.find_header(text, request, file.path))
                text.detach()
            else:
                is_lines = stream.read(64).lstrip(b"\xef\xbb\xbf").startswith(b"{")
                starts = range(0, file.size * (is_lines and _is_utf8(encoding)), _PIECE_BYTES)
                source = replace(source, spans=tuple((start, start + _PIECE_BYTES) for start in starts))
            stream.seek(0)
            columns = pa.schema([(name, pa.string()) for name in _text_columns(source, stream)])
    keys = [key for key in file.partition if key not in columns.names]
    columns = pa.schema([*columns, *((key, pa.string()) for key in keys)])
    return replace(source, columns=columns, layout=request.resolve(columns.names, file.path))


def common_schema(sources: Sequence[Source]) -> pa.Schema:
    """The roles that any of the files has. A role keeps its type only if every file agrees on it."""
    kinds: dict[str, set[pa.DataType]] = {}
    for source in sources:
        for field in pick(source.layout, source.columns.empty_table()).schema:
            kinds.setdefault(field.name, set()).add(field.type)
    schema = {}
    for role, found in kinds.items():
        kind = found.pop() if len(found) == 1 else pa.string()
        if role == "embedding":
            narrow = cells.is_vector(kind) and kind.value_type == pa.float32()
            schema[role] = pa.list_(pa.float32() if narrow else pa.float64())
        else:
            schema[role] = (
                kind if pa.types.is_primitive(kind) and not pa.types.is_temporal(kind) else pa.string()
            )
    return pa.schema(schema | {"source": pa.string(), "fault": pa.string()})


def _text_columns(source: Source, stream: IO[bytes]) -> list[str]:
    if source.header and not _has_task_answers(source.header):
        return list(source.header.names)
    names: dict[str, Any] = {}
    seen, fault = 0, None
    for found, faults in source.records(stream):
        for record in found:
            names |= record
        seen, fault = seen + len(found) + len(faults), fault or next(iter(faults), None)
        if seen >= _SAMPLE_RECORDS:
            break
    if not names:
        raise InputError(f"{source.file.path} holds no answers{f': {fault}' if fault else ''}.")
    return list(names)


def _has_task_answers(header: delimited.Header) -> bool:
    return _TASK_ANSWERS in map(folded, header.names)


def _with_task_answers(header: delimited.Header, rows: list[list[str]], faults: list[str]) -> records.Chunk:
    nested = next(name for name in header.names if folded(name) == _TASK_ANSWERS)
    found = []
    for row in rows:
        record = dict(zip(header.names, row, strict=True))
        try:
            answers = records.task_answers(record.pop(nested))
            found.append(record | answers)
        except ValueError:
            faults.append(f"{nested} of {record.get('AssignmentId', 'a row')} is not a JSON list of objects")
    return found, faults


def _record_table(
    found: list[records.Record], names: Sequence[str], embedding: str | None, faults: list[str]
) -> Chunk:
    def column(name: str) -> pa.Array:
        values = [record.get(name) for record in found]
        if name == embedding:
            return cells.vectors(values)
        plain = set(map(type, values)) <= {str, type(None)}
        return pa.array(values if plain else list(map(cells.text_of, values)), pa.string())

    try:
        return pa.table({name: column(name) for name in names}), faults
    except UnicodeEncodeError as error:  # JSON can hold half of a surrogate pair, and no text format can
        whole = [each for each in found if error.object not in map(cells.text_of, each.values())]
        faults += ["a record has half of a UTF-16 surrogate pair"] * (len(found) - len(whole))
        return _record_table(whole, names, embedding, faults)


def _is_utf8(encoding: str) -> bool:
    return encoding.lower().replace("-", "").replace("_", "") == "utf8"


def _unzipped(stream: IO[bytes], path: str) -> Any:
    return gzip.GzipFile(fileobj=stream) if path.lower().endswith(".gz") else stream


def _decoded(stream: IO[bytes], path: str, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(
        _unzipped(stream, path), "utf-8-sig" if _is_utf8(encoding) else encoding, newline=""
    )


@contextmanager
def _reading(path: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text ({getattr(error, 'reason', error)}). "
            "Name its encoding with --encoding, such as cp1252 or utf-16."
        ) from None
    except (OSError, EOFError, zlib.error, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error
