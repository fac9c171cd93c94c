"""CSV and TSV, parsed by Arrow, because Spark's reader damages free text in silence."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.machine import cores, side_by_side
from hrrasa_spark.readers.formats import quotes
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.columns.mapping import NOTE, folded

_SEPARATORS = ",\t;|"
_THREADS = 4  # as many as one that cuts the file into pieces can feed
_TITLE_LINES = 30
_MANY_ROWS = 10  # more than an answer that merely has separators in its lines would make
_SWALLOWED = (
    "A quoted answer has many lines that look like rows. If workers typed those quotes, pass --quotes none."
)


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    separator: str
    lines: int  # how many lines come before the first row
    padded: bool = False  # a space follows each separator


def find_header(text: IO[str], request: ColumnRequest, origin: str) -> Header:
    """The first line and separator that give the most names we know, or else the most cells."""
    lines = [text.readline(100_000) for _ in range(_TITLE_LINES)]
    if "\0" in lines[0]:
        raise InputError(
            f"{origin} is not {request.settings.encoding} text. Name its encoding with --encoding, "
            "or save it as CSV, TSV, JSON Lines or Parquet."
        )
    options = [
        (next(csv.reader([line], delimiter=separator), []), separator, number)
        for number, line in enumerate(lines, 1)
        for separator in _SEPARATORS
    ]
    names, separator, number = max(options, key=lambda option: request.recognises(option[0]))
    if not request.recognises(names):
        first = next((number for number, line in enumerate(lines, 1) if line.strip()), 1)
        rivals = [option for option in options if option[2] == first]
        tabbed = [option for option in rivals if option[1] == "\t" and len(option[0]) > 1]
        names, separator, number = max(tabbed or rivals, key=lambda option: len(option[0]))
        if request.may_lack_header and len(names) == len(request.inputs):
            return Header(tuple(each.names[0] for each in request.inputs), separator, 0)
    padded = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
    return Header(tuple(name.strip().strip('"') for name in names), separator, number, padded)


def read_rows(
    text: IO[str], header: Header, ids: Sequence[int], quoting: str
) -> Iterator[tuple[pa.Table, list[str]]]:
    """Chunks of rows with every column, and what was wrong with each row that is not one.

    `ids` are the positions of the task and worker columns, without which a row means nothing.
    """
    for _ in range(header.lines):
        text.readline()
    has_typed_quotes, suspect = False, None

    def numbered() -> Iterator[tuple[bytes, bool, int]]:
        line = header.lines + 1
        for piece, is_mended in quotes.pieces(text, header.separator, header.padded, quoting != "none"):
            yield piece, is_mended, line
            line += len(quotes.line_ends(piece))

    def parse(each: tuple[bytes, bool, int]) -> tuple[pa.Table, list[str], bool, Array]:
        table, faults = _parsed(each[0], header, ids, quoting != "none", each[2])
        return table, faults, each[1], _row_like_lines(table, header)

    for table, faults, is_mended, swallowed in side_by_side(parse, numbered(), min(cores(), _THREADS)):
        if quoting == "auto":
            has_typed_quotes, suspect = has_typed_quotes or is_mended, suspect or swallowed.any()
            if has_typed_quotes and suspect:
                raise InputError(
                    "A file has quotes that break CSV's rules, and a quoted cell whose lines look like rows. "
                    "Pass --quotes none if workers typed every quote, or --quotes csv if it is one cell."
                )
            if (swallowed >= _MANY_ROWS).any():
                table = table.append_column(NOTE, pc.if_else(swallowed >= _MANY_ROWS, _SWALLOWED, None))
        yield table, faults


def _parsed(
    piece: bytes, header: Header, ids: Sequence[int], has_quoting: bool, line: int
) -> tuple[pa.Table, list[str]]:
    width, ragged = len(header.names), []
    numbers = list(map(str, range(width)))
    table = arrow_csv.read_csv(
        pa.BufferReader(b"\n" + piece),  # or Arrow would take a row's leading U+FEFF for the file's
        arrow_csv.ReadOptions(use_threads=False, block_size=len(piece) + 2, column_names=numbers),
        arrow_csv.ParseOptions(
            delimiter=header.separator,
            quote_char='"' if has_quoting else False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: ragged.append(row) or "skip",  # type: ignore[func-returns-value]
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.string()), check_utf8=False),
    )
    padded, faults = [], []
    if ragged:
        csv.field_size_limit(max(csv.field_size_limit(), len(piece)))
        lines = line + np.append(
            0, np.searchsorted(quotes.line_ends(piece), quotes.row_ends(piece, has_quoting)) + 1
        )
    for row in ragged:
        style: Any = csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE
        found = next(csv.reader([row.text], delimiter=header.separator, quoting=style), [])
        # Not the line itself: it may hold addresses and other columns that must not reach a result.
        if row.text.encode() == quotes.CUT_SHORT:
            faults.append(f"line {lines[row.number - 2]} has a quote that is not closed")
        elif "".join(found[width:]).strip() or (len(found) <= max(ids) and "".join(found).strip()):
            faults.append(f"line {lines[row.number - 2]} has {len(found)} cells, and the header has {width}")
        else:
            padded.append((found + [""] * width)[:width])
    if padded:
        table = pa.concat_tables([table, pa.table(list(map(list, zip(*padded, strict=True))), numbers)])
    return table.filter(~_is_no_row(table, header)).rename_columns(header.names), faults


def _is_no_row(table: pa.Table, header: Header) -> Array:
    """An empty row, or the header again where files were joined."""
    names = list(map(folded, header.names))
    first = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_ltrim(table.column(0), "\ufeff")))
    is_none = np.zeros(len(table), bool)
    odd = np.flatnonzero(pc.is_in(first, pa.array(["", *names])))
    for at, row in zip(odd, table.take(odd).to_pylist(), strict=True):
        cells = [folded(cell.lstrip("\ufeff")) for cell in row.values()]
        is_none[at] = not any(cells) or cells == names
        if not is_none[at] and sorted(cells) == sorted(names):
            raise InputError(
                "A file has its header again, in another order. Give the job the separate files, and it will "
                "match their columns by name."
            )
    return is_none


def _row_like_lines(table: pa.Table, header: Header) -> Array:
    """For each row: how many more rows it would be, had its quotes been typed and not meant as CSV."""
    counts, width = np.zeros(len(table), int), len(header.names)
    for place, column in enumerate(table.columns):
        many = pc.greater_equal(pc.count_substring(column, header.separator), max(width - 1, 1))
        at = np.flatnonzero(pc.and_(pc.match_substring(column, "\n"), many))
        for row, cell in zip(at, column.take(at).to_pylist(), strict=True):
            whole = header.separator * place + cell + header.separator * (width - place - 1)
            lines = [line.count(header.separator) for line in whole.splitlines() if line.strip()]
            counts[row] += (len(lines) - 1) * (lines.count(width - 1) > 0.8 * len(lines))
    return counts
