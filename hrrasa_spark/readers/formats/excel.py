"""Read the sheet of answers in an Excel workbook, by turning it into the CSV that it would be saved as."""

import csv
import io
import warnings
from collections.abc import Callable, Iterable
from datetime import datetime, time
from itertools import islice
from typing import IO, Any
from zipfile import BadZipFile

from hrrasa_spark.core.cells import text_of
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.numbers import NumberFormat
from hrrasa_spark.readers.formats.delimited import HEADER_SEARCH_LINES

_POINTS = NumberFormat()  # It writes decimal points.


def find_sheet(stream: IO[bytes], origin: str, count_known_names: Callable[[Iterable[str]], int]) -> str:
    """Return the name of the sheet whose header has the most of the names that are looked for.

    Raises:
        InputError: Several sheets have equally good headers.
    """
    scores = {}
    for sheet in _open_workbook(stream, origin).worksheets:
        first_rows = islice(sheet.values, HEADER_SEARCH_LINES)
        # An empty sheet scores less than one that has rows but none of the names.
        scores[sheet.title] = max((count_known_names(map(_text, row)) for row in first_rows), default=-1)
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and scores[best[0]] > 0:
        raise InputError(
            f"{origin} has answers in the sheets {', '.join(best)}. Save each as a file of its own."
        )
    return best[0]


def as_csv(
    stream: IO[bytes],
    origin: str,
    sheet: str,
    most_rows: int | None = None,
    number_format: NumberFormat = _POINTS,
) -> IO[str]:
    """Write a sheet as CSV. Its numbers are written in the format in which its text cells are read."""
    text = io.StringIO(newline="")
    rows = islice(_open_workbook(stream, origin)[sheet].values, most_rows)
    csv.writer(text).writerows([_text(cell, number_format) for cell in row] for row in rows)
    text.seek(0)
    return text


def _open_workbook(stream: IO[bytes], origin: str) -> Any:
    from openpyxl import load_workbook  # It is slow to import, and most runs do not need it.

    try:
        with warnings.catch_warnings(action="ignore"):  # The warnings are about styles, which are not read.
            workbook = load_workbook(stream, read_only=True, data_only=True)
    except (BadZipFile, KeyError, ValueError) as error:
        raise InputError(f"Cannot read {origin} as an Excel workbook: {error}") from error
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # Some programs state a size that leaves rows out.
    return workbook


def _text(cell: Any, number_format: NumberFormat = _POINTS) -> str:
    if isinstance(cell, datetime) and cell.time() == time():
        cell = cell.date()  # Excel stores a date as its midnight.
    return number_format.write_float(cell) if isinstance(cell, float) else text_of(cell) or ""
