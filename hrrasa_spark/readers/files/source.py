"""Read the rows of one file. The same code runs on the driver and on Spark's executors.

`inspection` looks at each file once, on the driver, and describes it in a `Source`. A `Source` is small and
holds no open file, so it can be sent to wherever the rows are wanted.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import IO, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hrrasa_spark.core import cells
from hrrasa_spark.core.numbers import NumberFormat, vectors
from hrrasa_spark.readers.columns.header import ColumnKinds
from hrrasa_spark.readers.columns.mapping import FILE, NOTE, ColumnMapping
from hrrasa_spark.readers.columns.reshape import to_roles
from hrrasa_spark.readers.files import streams
from hrrasa_spark.readers.files.listing import LogFile
from hrrasa_spark.readers.formats import delimited, excel, json_records
from hrrasa_spark.readers.formats.records import RecordChunk, TableChunk, flattened, to_table
from hrrasa_spark.readers.platforms.platform import Platform

FileFormat = Literal["parquet", "json", "excel", "delimited"]

# Parquet is read this many rows at a time. A row with a vector is far larger, so fewer of those are.
_PARQUET_ROWS = 32_768
_PARQUET_ROWS_WITH_VECTORS = 2_048
# With a buffer, Arrow reads a column a part at a time, and does not load all of it first.
_PARQUET_BUFFER_BYTES = 2**20


class Span(NamedTuple):
    """A part of a file: a range of Parquet's row groups, or the bytes in which some JSON lines start."""

    start: int
    stop: int


@dataclass(frozen=True)
class Source:
    """One file, or one piece of it, and all that is needed to read it.

    Attributes:
        file: The file.
        format: Its format.
        encoding: The encoding of its text.
        quoting: The setting `--quotes`.
        number_format: How it writes numbers.
        columns: Its own columns, and those that its path gives it.
        kinds: The kind of each column, as far as the export states it.
        layout: The header and the separator, if it is a delimited file or a workbook.
        sheet: The name of the sheet to read, if it is a workbook.
        nesting_platform: The platform whose nested records it holds, if any.
        mapping: The role of each column.
        spans: The parts into which it can be cut, if it can.
        span: The part to read, or None for the whole file.
        share: Roughly what share of the file that part is.
        has_nanoseconds: Whether it has times in nanoseconds, which Spark's Parquet reader refuses.
        is_already_unzipped: Whether the stream that it will be read from has been gunzipped.
    """

    file: LogFile
    format: FileFormat
    encoding: str
    quoting: str
    number_format: NumberFormat
    columns: pa.Schema = field(default_factory=lambda: pa.schema([]))
    kinds: ColumnKinds = field(default_factory=dict)
    layout: delimited.Layout | None = None
    sheet: str = ""
    nesting_platform: Platform | None = None
    mapping: ColumnMapping = field(default_factory=lambda: ColumnMapping({}))
    spans: tuple[Span, ...] = ()
    span: Span | None = None
    share: float = 1.0
    has_nanoseconds: bool = False
    is_already_unzipped: bool = False

    @property
    def path_columns(self) -> dict[str, str]:
        """The value of each column that the file's path gives it: its partitions, and its name."""
        return self.file.partition | {FILE: self.file.name}

    def pieces(self) -> list["Source"]:
        """Cut the file into parts that can be read in parallel."""
        if not self.spans:
            return [self]
        return [replace(self, spans=(), span=span, share=1 / len(self.spans)) for span in self.spans]

    def read(self, stream: IO[bytes], schema: pa.Schema, extra: Mapping[str, str]) -> Iterator[pa.Table]:
        """Yield the file's answers in chunks. A row that cannot be read has only a `fault` and a `source`.

        Args:
            stream: The open file.
            schema: The roles and types that every chunk is to have.
            extra: Further columns to bring along, by the role that each is to have.
        """
        extra_names = {*extra.values(), NOTE}
        with streams.explaining_read_errors(self.file.path, self.encoding):
            for table, faults in self._chunks(stream, extra_names):
                table = self._with_path_columns(table, extra_names)
                answers = self._cleaned(to_roles(self.mapping, table, extra))
                fault_rows = pa.table({"fault": pa.array(faults, pa.string())})
                for rows in (answers, fault_rows):
                    if len(rows):
                        paths = pa.repeat(self.file.path, len(rows))
                        yield cells.conform(rows.append_column("source", paths), schema)

    def records(self, stream: IO[bytes]) -> Iterator[RecordChunk]:
        """Yield the file's rows or objects as records, which are flattened if its platform nests them."""
        for chunk in self._raw_records(stream):
            yield flattened(self.nesting_platform, chunk)

    def _raw_records(self, stream: IO[bytes]) -> Iterator[RecordChunk]:
        if self.format == "json":
            start_byte = self.span.start if self.span else 0
            return json_records.read_records(self._text(stream), self.file.path, start_byte)
        chunks = self._delimited_chunks(stream, self.layout) if self.layout else self._parquet_chunks(stream)
        return (RecordChunk(table.to_pylist(), faults) for table, faults in chunks)

    def _chunks(self, stream: IO[bytes], extra_names: set[str]) -> Iterator[TableChunk]:
        """Read chunks that have at least the columns which are wanted, under their own names."""
        if self.format == "json" or self.nesting_platform:
            return (self._table_of_records(chunk, extra_names) for chunk in self.records(stream))
        if self.layout:
            return self._delimited_chunks(stream, self.layout)
        return self._parquet_chunks(stream, extra_names)

    def _table_of_records(self, chunk: RecordChunk, extra_names: set[str]) -> TableChunk:
        # A later record may have keys that the sampled ones lacked, and a `*` may match them.
        keys = set().union(*chunk.records)
        sampled_keys = set(self.columns.names) - set(self.path_columns)
        names = self._wanted(sorted(keys | sampled_keys), extra_names)
        # A table needs at least one column in order to have any rows.
        return to_table(chunk, names or [NOTE], self.mapping)

    def _delimited_chunks(self, stream: IO[bytes], layout: delimited.Layout) -> Iterator[TableChunk]:
        id_positions = [layout.names.index(name) for name in self.mapping.id_columns if name in layout.names]
        yield from delimited.read_rows(self._text(stream), layout, id_positions or [0], self.quoting)

    def _parquet_chunks(self, stream: IO[bytes], extra_names: set[str] | None = None) -> Iterator[TableChunk]:
        """Read the columns that have a role and those in `extra_names`, or every column if that is None."""
        file = pq.ParquetFile(stream, buffer_size=_PARQUET_BUFFER_BYTES, pre_buffer=False)
        row_groups = range(self.span.start, self.span.stop) if self.span else range(file.num_row_groups)
        names = None if extra_names is None else self._wanted(file.schema_arrow.names, extra_names)
        rows = _PARQUET_ROWS_WITH_VECTORS if self.mapping.vector_columns else _PARQUET_ROWS
        for batch in file.iter_batches(rows, row_groups, names, use_threads=False):
            yield TableChunk(pa.Table.from_batches([batch]), [])

    def _text(self, stream: IO[bytes]) -> IO[str]:
        if self.format == "excel":
            return excel.as_csv(stream, self.file.path, self.sheet, number_format=self.number_format)
        if self.span:
            stream = streams.lines_starting_in(stream, self.span.start, self.span.stop)
        if not self.is_already_unzipped:
            stream = streams.unzipped(stream, self.file.path)
        return streams.decoded(stream, self.encoding)

    def _wanted(self, names: Sequence[str], extra_names: set[str]) -> list[str]:
        """Keep the names that have a role or are among the extra names, each once."""
        extras = [name for name in names if name in extra_names]
        return list(dict.fromkeys([*self.mapping.used_columns(names), *extras]))

    def _with_path_columns(self, table: pa.Table, extra_names: set[str]) -> pa.Table:
        values = self.path_columns
        for name in self._wanted(list(values), extra_names):
            if name not in table.column_names:
                table = table.append_column(name, pa.repeat(values[name], len(table)))
        return table

    def _cleaned(self, answers: pa.Table) -> pa.Table:
        """Undo what being saved as text does to vectors, ids and numbers."""
        columns = cells.columns_of(answers)
        for role in self.mapping.vector_roles:
            if role in columns and not cells.is_vector(columns[role].type):
                columns[role] = vectors(columns[role].to_pylist())
        if self.layout:
            for role in columns.keys() & {"task", "worker"}:
                columns[role] = pc.utf8_trim_whitespace(columns[role])
        if self.layout and self.layout.separator == ";":
            for role in columns.keys() & set(self.mapping.number_roles):
                columns[role] = self.number_format.settle_for_semicolon_file(columns[role], self.file.path)
        return pa.table(columns)
