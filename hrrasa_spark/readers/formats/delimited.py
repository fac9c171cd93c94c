"""Read CSV and TSV. Arrow parses them on both engines, because Spark's reader silently damages free text.

`find_layout` finds the header and the separator. `read_rows` then has `quotes` cut the file into pieces, and
parses those on several threads, with every cell as text.
"""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.machine import cores, thread_map
from hrrasa_spark.readers.columns.mapping import NOTE, normalized_name
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.formats import quotes
from hrrasa_spark.readers.formats.records import TableChunk

# A title or notes may come before the header, which is looked for in this many lines.
HEADER_SEARCH_LINES = 30
# No more of a line than this is read in that search, in case the file is not text.
_LONGEST_HEADER = 100_000
_SEPARATORS = ",\t;|"
_BYTE_ORDER_MARK = "\ufeff"
# One thread cuts the file into pieces, and it cannot keep more parsing threads than this busy.
_MOST_THREADS = 4

# A quoted cell seems to have swallowed rows if more than this share of its lines have a row's width.
_ROW_LIKE_SHARE = 0.8
# The user is warned at this many such rows, which is more than an answer with separators is likely to have.
_MANY_SWALLOWED_ROWS = 10
_SWALLOWED_ROWS_NOTE = (
    "A quoted answer has many lines that look like rows. If workers typed those quotes, pass --quotes none."
)


@dataclass(frozen=True)
class Layout:
    """How a delimited file is laid out.

    Attributes:
        names: The names of its columns.
        separator: The character between cells.
        lines_before_rows: The number of lines up to and including the header.
        is_padded: Whether a space follows each separator.
    """

    names: tuple[str, ...]
    separator: str
    lines_before_rows: int
    is_padded: bool = False


class _HeaderCandidate(NamedTuple):
    """One of the first lines, numbered from 1, as one of the separators would split it."""

    cells: list[str]
    separator: str
    line_number: int


class _ParsedPiece(NamedTuple):
    chunk: TableChunk
    was_repaired: bool
    swallowed_rows: Array  # (rows,)


def find_layout(text: IO[str], request: ColumnRequest, origin: str) -> Layout:
    """Choose the line and the separator that give the most known names, or else the most cells."""
    lines = [text.readline(_LONGEST_HEADER) for _ in range(HEADER_SEARCH_LINES)]
    if "\0" in lines[0]:
        raise InputError(
            f"{origin} is not {request.settings.encoding} text. Name its encoding with --encoding, "
            "or save it as CSV, TSV, JSON Lines or Parquet."
        )
    candidates = [
        _HeaderCandidate(next(csv.reader([line], delimiter=separator), []), separator, number)
        for number, line in enumerate(lines, 1)
        for separator in _SEPARATORS
    ]
    header = max(candidates, key=lambda candidate: request.count_known_names(candidate.cells))
    if not request.count_known_names(header.cells):
        header = _split_of_first_line(lines, candidates)
        if request.may_lack_header and len(header.cells) == len(request.inputs):
            return Layout(tuple(wanted.names[0] for wanted in request.inputs), header.separator, 0)
    names = tuple(cell.strip().strip('"') for cell in header.cells)
    is_padded = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    return Layout(names, header.separator, header.line_number, is_padded)


def _split_of_first_line(lines: list[str], candidates: list[_HeaderCandidate]) -> _HeaderCandidate:
    """Split the first line that is not blank at its tabs if it has any, or else into the most cells."""
    first_number = next((number for number, line in enumerate(lines, 1) if line.strip()), 1)
    splits = [candidate for candidate in candidates if candidate.line_number == first_number]
    tab_splits = [split for split in splits if split.separator == "\t" and len(split.cells) > 1]
    return max(tab_splits or splits, key=lambda split: len(split.cells))


def read_rows(
    text: IO[str], layout: Layout, id_positions: Sequence[int], quoting: str
) -> Iterator[TableChunk]:
    """Yield the file's rows in chunks, with every column.

    Args:
        text: The whole file.
        layout: What `find_layout` found.
        id_positions: The positions of the task and worker columns. A row that stops before them is a fault.
        quoting: The setting `--quotes`, which is `auto`, `csv` or `none`.

    Raises:
        InputError: Under `auto`, the file shows that workers typed quotes, and a pair of them may have
            swallowed rows.
    """
    any_repaired = False
    any_swallowed = False
    for piece in _parsed_pieces(text, layout, id_positions, has_quoting=quoting != "none"):
        table, faults = piece.chunk
        if quoting == "auto":
            any_repaired = any_repaired or piece.was_repaired
            any_swallowed = any_swallowed or bool(piece.swallowed_rows.any())
            if any_repaired and any_swallowed:
                raise InputError(
                    "A file has quotes that break CSV's rules, and a quoted cell whose lines look like rows. "
                    "Pass --quotes none if workers typed every quote, or --quotes csv if it is one cell."
                )
            is_suspect = piece.swallowed_rows >= _MANY_SWALLOWED_ROWS
            if is_suspect.any():
                table = table.append_column(NOTE, pc.if_else(is_suspect, _SWALLOWED_ROWS_NOTE, None))
        yield TableChunk(table, faults)


def _parsed_pieces(
    text: IO[str], layout: Layout, id_positions: Sequence[int], has_quoting: bool
) -> Iterator[_ParsedPiece]:
    """Cut the file into pieces on this thread, and parse them on others."""
    for _ in range(layout.lines_before_rows):
        text.readline()

    def pieces_with_first_lines() -> Iterator[tuple[quotes.Piece, int]]:
        first_line = layout.lines_before_rows + 1
        for piece in quotes.pieces(text, layout.separator, layout.is_padded, has_quoting):
            yield piece, first_line
            first_line += len(quotes.line_ends(piece.data))

    def parse(numbered_piece: tuple[quotes.Piece, int]) -> _ParsedPiece:
        piece, first_line = numbered_piece
        chunk = _parse_piece(piece.data, layout, id_positions, has_quoting, first_line)
        return _ParsedPiece(chunk, piece.was_repaired, _count_swallowed_rows(chunk.table, layout))

    return thread_map(parse, pieces_with_first_lines(), min(cores(), _MOST_THREADS))


def _parse_piece(
    data: bytes, layout: Layout, id_positions: Sequence[int], has_quoting: bool, first_line: int
) -> TableChunk:
    """Parse valid CSV whose first line has the number `first_line` in its file."""
    table, ragged_rows = _parse_with_arrow(data, layout, has_quoting)
    faults: list[str] = []
    if ragged_rows:
        csv.field_size_limit(max(csv.field_size_limit(), len(data)))
        line_of_row = first_line + _lines_before_each_row(data, has_quoting)
        fitted_rows, faults = _fit_ragged_rows(ragged_rows, line_of_row, layout, id_positions, has_quoting)
        if fitted_rows:
            columns = [list(column) for column in zip(*fitted_rows, strict=True)]
            table = pa.concat_tables([table, pa.table(columns, table.column_names)])
    table = table.filter(~_is_empty_or_header(table, layout))
    return TableChunk(table.rename_columns(layout.names), faults)


def _parse_with_arrow(data: bytes, layout: Layout, has_quoting: bool) -> tuple[pa.Table, list[Any]]:
    """Return the rows that have as many cells as the header, and Arrow's `InvalidRow` for each other row."""
    ragged_rows = []

    def set_aside(row: Any) -> str:
        ragged_rows.append(row)
        return "skip"

    # The columns go by their positions for now, because a header may repeat a name.
    positions = [str(position) for position in range(len(layout.names))]
    table = arrow_csv.read_csv(
        # Without an empty line in front, Arrow would take a row's leading U+FEFF for a byte order mark.
        pa.BufferReader(b"\n" + data),
        arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 2, column_names=positions),
        arrow_csv.ParseOptions(
            delimiter=layout.separator,
            quote_char='"' if has_quoting else False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string()), check_utf8=False),
    )
    return table, ragged_rows


def _lines_before_each_row(data: bytes, has_quoting: bool) -> Array:
    """Count the lines of a piece that come before each of its rows. A quoted cell may take several."""
    last_line_of_row = np.searchsorted(quotes.line_ends(data), quotes.row_ends(data, has_quoting))
    return np.append(0, last_line_of_row + 1)


def _fit_ragged_rows(
    ragged_rows: list[Any], line_of_row: Array, layout: Layout, id_positions: Sequence[int], has_quoting: bool
) -> tuple[list[list[str]], list[str]]:
    """Pad or trim each row to the header's width. Return those rows, and a fault for each that cannot fit.

    A fault gives the line's number and not its text, which may have private columns, such as addresses.
    """
    width = len(layout.names)
    style: Any = csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE
    fitted_rows = []
    faults = []
    for row in ragged_rows:
        cells = next(csv.reader([row.text], delimiter=layout.separator, quoting=style), [])
        has_extra_text = "".join(cells[width:]).strip()
        lacks_ids = len(cells) <= max(id_positions) and "".join(cells).strip()
        position = row.number - 2  # Arrow counts from 1, and counts the empty line that was put in front.
        if row.text.encode() == quotes.UNCLOSED_ROW:
            faults.append(f"line {line_of_row[position]} has a quote that is not closed")
        elif has_extra_text or lacks_ids:
            faults.append(f"line {line_of_row[position]} has {len(cells)} cells, and the header has {width}")
        else:
            fitted_rows.append((cells + [""] * width)[:width])
    return fitted_rows, faults


def _is_empty_or_header(table: pa.Table, layout: Layout) -> Array:
    """Flag the rows that are empty, or that repeat the header because several files were joined."""
    names = list(map(normalized_name, layout.names))
    # Arrow checks the first cell of every row, so that only a few rows need to be checked in Python.
    first_cells = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_ltrim(table.column(0), _BYTE_ORDER_MARK)))
    candidates = np.flatnonzero(pc.is_in(first_cells, pa.array(["", *names])))
    flags = np.zeros(len(table), bool)
    for position, row in zip(candidates, table.take(candidates).to_pylist(), strict=True):
        cells = [normalized_name(cell.lstrip(_BYTE_ORDER_MARK)) for cell in row.values()]
        if not any(cells) or cells == names:
            flags[position] = True
        elif sorted(cells) == sorted(names):
            raise InputError(
                "A file has its header again, in another order. Give the job the separate files, and it will "
                "match their columns by name."
            )
    return flags


def _count_swallowed_rows(table: pa.Table, layout: Layout) -> Array:
    """Count, for each row, how many more rows it would be if its quotes were typed and not meant as CSV.

    If one worker starts an answer with a quote and a later worker ends one with a quote, the file is still
    valid CSV, but all the rows between the two are read as one cell.
    """
    separators_in_row = len(layout.names) - 1
    counts = np.zeros(len(table), int)
    for position, column in enumerate(table.columns):
        separators = pc.count_substring(column, layout.separator)
        has_enough_separators = pc.greater_equal(separators, max(separators_in_row, 1))
        candidates = np.flatnonzero(pc.and_(pc.match_substring(column, "\n"), has_enough_separators))
        for row, cell in zip(candidates, column.take(candidates).to_pylist(), strict=True):
            # Put back the separators of the row's other cells, which complete the first and last lines.
            text = layout.separator * position + cell + layout.separator * (separators_in_row - position)
            separators_by_line = [line.count(layout.separator) for line in text.splitlines() if line.strip()]
            if separators_by_line.count(separators_in_row) > _ROW_LIKE_SHARE * len(separators_by_line):
                counts[row] += len(separators_by_line) - 1
    return counts
