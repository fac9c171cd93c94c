"""Writing a table as an Excel workbook of one sheet.

rustpy-xlsxwriter writes the file, a row at a time and in constant memory. It stores every string as text, so
none becomes a formula or a link, and it escapes the characters that XML cannot hold. This module gives it
each cell as a Python value, and as a string wherever a spreadsheet would change the value.
"""

from collections.abc import Iterable, Iterator
from datetime import date
from typing import IO, Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from rustpy_xlsxwriter import write_worksheet

from hrrasa_spark.core import cells
from hrrasa_spark.core.errors import ResultError

Cell: TypeAlias = str | bool | int | float | date | None

# Only this many rows are held as Python objects at a time.
_ROWS_AT_ONCE = 2_000
# This is the most that Excel allows in a cell.
_CELL_CHARACTERS = 32_767
# Excel keeps 15 digits of a number, so it would round an integer of this size or more.
_FIRST_INEXACT_INTEGER = 10**15
# Excel takes 1900 for a leap year and other spreadsheets do not, so they disagree on any earlier date.
_FIRST_SAFE_DATE = date(1900, 3, 1)
# Excel shows a date as #### if its column is too narrow, and its default is under a date's ten characters.
_COLUMN_CHARACTERS = 12


def write_workbook(stream: IO[bytes], pieces: Iterable[pa.Table], title: str) -> None:
    """Write the pieces of a table, which has no nested columns, under a header that stays in view."""
    # The library's stubs ask for narrower types than it takes.
    rows: Any = _rows(pieces)
    target: Any = stream
    try:
        write_worksheet(
            rows,
            target,
            sheet_name=title,
            freeze_row=1,
            datetime_format="yyyy-mm-dd",
            column_width=_COLUMN_CHARACTERS,
        )
    except BaseException as error:
        # The library keeps the rows in a temporary file, and panics if that cannot be written, as on a full
        # disk. A panic is no `Exception`, and its class cannot be imported.
        if type(error).__name__ == "PanicException":
            raise OSError(str(error)) from error
        raise


def _rows(pieces: Iterable[pa.Table]) -> Iterator[dict[str, Cell]]:
    """Yield each row as its cells by column name."""
    names: list[str] = []
    row_count = 0
    for piece in pieces:
        names = piece.column_names
        row_count += len(piece)
        for batch in piece.to_batches(_ROWS_AT_ONCE):
            columns = [_cells(name, column) for name, column in zip(names, batch.columns, strict=True)]
            for row in zip(*columns, strict=True):
                yield dict(zip(names, row, strict=True))
    if not row_count:
        # The library takes the header from the first row, so an empty table needs a row of empty cells.
        yield dict.fromkeys(names)


def _cells(name: str, column: pa.Array) -> list[Cell]:
    """Convert a column to its cells, with None for an empty one."""
    if pa.types.is_boolean(column.type):
        return column.to_pylist()
    if pa.types.is_floating(column.type):
        is_safe = pc.is_finite(column)
    elif pa.types.is_integer(column.type):
        is_safe = pc.less(pc.abs(column.cast(pa.float64(), safe=False)), _FIRST_INEXACT_INTEGER)
    elif pa.types.is_date32(column.type):
        is_safe = pc.greater_equal(column, _FIRST_SAFE_DATE)
    else:
        return _text_cells(name, column)

    values = column.to_pylist()
    if not is_safe.false_count:
        return values
    choices = zip(is_safe.to_pylist(), values, _text_cells(name, column), strict=True)
    return [value if safe else text for safe, value, text in choices]


def _text_cells(name: str, column: pa.Array) -> list[Cell]:
    """Convert a column to strings, and refuse it if one is too long for a cell."""
    texts = cells.as_text(column)
    longest = pc.max(pc.utf8_length(texts)).as_py() or 0
    if longest > _CELL_CHARACTERS:
        raise ResultError(
            f"The column {name} has a cell of over {_CELL_CHARACTERS:,} characters, which is Excel's limit. "
            "Export it as .csv."
        )
    return texts.to_pylist()
