"""The one reader of files. It runs wherever the rows are to go, on the driver or an executor."""

import gzip
import io
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hrrasa_spark.core import cells
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.numbers import vectors, with_decimal_commas_settled
from hrrasa_spark.readers.formats import delimited, excel, json_records, records
from hrrasa_spark.readers.files.listing import LogFile
from hrrasa_spark.readers.columns.header import Kinds
from hrrasa_spark.readers.columns.mapping import FILE, NOTE, ColumnMapping
from hrrasa_spark.readers.platforms.platform import Platform
from hrrasa_spark.readers.columns.reshape import pick

_BATCH_ROWS = {False: 32_768, True: 2_048}  # of Parquet, by whether it has embeddings

Chunk = tuple[pa.Table, list[str]]  # rows under their own column names, and the faults among them


@dataclass(frozen=True)
class Source:
    file: LogFile
    kind: str  # `parquet`, `json`, `excel` or `delimited`
    encoding: str
    quoting: str
    guesses_decimals: bool
    columns: pa.Schema = field(default_factory=lambda: pa.schema([]))
    kinds: Kinds = field(default_factory=dict)
    header: delimited.Header | None = None
    point: str = "."  # for the numbers in a workbook
    sheet: str = ""
    nesting: Platform | None = None
    mapping: ColumnMapping = field(default_factory=lambda: ColumnMapping({}))
    spans: tuple[tuple[int, int], ...] = ()  # the ways in which the file can be cut, if it can
    span: tuple[int, int] | None = None  # Parquet's row groups, or the bytes in which JSON lines start
    share: float = 1.0  # roughly how much of the file that is
    has_nanoseconds: bool = False  # which Spark's Parquet reader refuses
    is_unpacked: bool = False  # whether the stream that it is given has been gunzipped

    @property
    def constants(self) -> dict[str, str]:
        """The columns that its path gives it."""
        return self.file.partition | {FILE: self.file.name}

    def pieces(self) -> list["Source"]:
        """Parts of the file that can be read side by side."""
        return [replace(self, spans=(), span=span, share=1 / len(self.spans)) for span in self.spans] or [
            self
        ]

    def read(self, stream: IO[bytes], schema: pa.Schema, carried: Mapping[str, str]) -> Iterator[pa.Table]:
        """The file's answers in `schema`, with a `fault` in place of each row that cannot be read."""
        also = {*carried.values(), NOTE}
        with reading(self.file.path, self.encoding):
            for table, faults in self._chunks(stream, also):
                for key in self._wanted(list(self.constants), also):
                    if key not in table.column_names:
                        table = table.append_column(key, pa.repeat(self.constants[key], len(table)))
                answers = self._tidied(pick(self.mapping, table, carried))
                for rows in (answers, pa.table({"fault": pa.array(faults, pa.string())})):
                    if len(rows):
                        yield cells.conform(
                            rows.append_column("source", pa.repeat(self.file.path, len(rows))), schema
                        )

    def records(self, stream: IO[bytes]) -> Iterator[records.Chunk]:
        """The file's rows or objects, made flat if its platform nests them."""
        if self.kind == "json":
            place = f" after byte {self.span[0]:,}" if self.span and self.span[0] else ""
            chunks = json_records.read_records(self.text(stream), self.file.path, place)
        else:
            chunks = ((table.to_pylist(), faults) for table, faults in self._tables(stream, None))
        return (records.flattened(self.nesting, chunk) for chunk in chunks)

    def text(self, stream: IO[bytes]) -> IO[str]:
        if self.kind == "excel":
            return excel.as_csv(stream, self.file.path, self.sheet, point=self.point)
        if self.span:
            start, end = self.span
            stream.seek(max(start - 1, 0))
            start += len(stream.readline()) - 1 if start else 0
            stream = io.BytesIO(stream.read(end - start - 1) + stream.readline() if start < end else b"")
        return decoded(stream, "" if self.is_unpacked else self.file.path, self.encoding)

    def _wanted(self, names: Sequence[str], also: set[str]) -> list[str]:
        return list(dict.fromkeys([*self.mapping.used(names), *(name for name in names if name in also)]))

    def _chunks(self, stream: IO[bytes], also: set[str]) -> Iterator[Chunk]:
        if self.kind != "json" and not self.nesting:
            yield from self._tables(stream, also)
            return
        for chunk in self.records(stream):
            found = set().union(*chunk[0])
            names = self._wanted(sorted(found | set(self.columns.names) - set(self.constants)), also)
            yield records.record_table(chunk, names or [NOTE], self.mapping)

    def _tables(self, stream: IO[bytes], also: set[str] | None) -> Iterator[Chunk]:
        """With the columns that have a role and those in `also`, or with all of them for None."""
        if self.header:
            names = self.header.names
            ids = [
                names.index(name)
                for name in map(self.mapping.columns.get, ("task", "worker"))
                if name in names
            ]
            yield from delimited.read_rows(self.text(stream), self.header, ids or [0], self.quoting)
            return
        file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        groups = range(*self.span or (0, file.num_row_groups))
        columns = None if also is None else self._wanted(file.schema_arrow.names, also)
        rows = _BATCH_ROWS["embedding" in self.mapping.columns]
        for batch in file.iter_batches(rows, groups, columns, use_threads=False):
            yield pa.Table.from_batches([batch]), []

    def _tidied(self, answers: pa.Table) -> pa.Table:
        """Undo what saving as text does to ids, numbers and embeddings."""
        columns = cells.columns_of(answers)
        if "embedding" in columns and not cells.is_vector(columns["embedding"].type):
            columns["embedding"] = vectors(columns["embedding"].to_pylist())
        if self.header:
            columns |= {
                role: pc.utf8_trim_whitespace(columns[role]) for role in columns.keys() & {"task", "worker"}
            }
            if self.header.separator == ";" and self.guesses_decimals:
                numeric = columns.keys() & set(self.mapping.numeric)
                columns |= {
                    role: with_decimal_commas_settled(columns[role], self.file.path) for role in numeric
                }
        return pa.table(columns)


def is_utf8(encoding: str) -> bool:
    return encoding.lower().replace("-", "").replace("_", "") == "utf8"


def unzipped(stream: IO[bytes], path: str) -> Any:
    return gzip.GzipFile(fileobj=stream) if path.lower().endswith(".gz") else stream


def decoded(stream: IO[bytes], path: str, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(
        unzipped(stream, path), "utf-8-sig" if is_utf8(encoding) else encoding, newline=""
    )


@contextmanager
def reading(path: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text ({getattr(error, 'reason', error)}). "
            "Name its encoding with --encoding, such as cp1252 or utf-16."
        ) from None
    except (OSError, EOFError, zlib.error, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error
