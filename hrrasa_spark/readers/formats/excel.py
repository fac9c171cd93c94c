"""An Excel workbook's one sheet of answers, as the CSV that it would be saved as."""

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


def sheet_of(stream: IO[bytes], origin: str, recognises: Callable[[Iterable[str]], int]) -> str:
    """The sheet whose first rows have the most of the names that are looked for."""
    scores = {
        sheet.title: max((recognises(map(_text, row)) for row in islice(sheet.values, 30)), default=-1)
        for sheet in _workbook(stream, origin).worksheets
    }
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and scores[best[0]] > 0:
        raise InputError(
            f"{origin} has answers in the sheets {', '.join(best)}. Save each as a file of its own."
        )
    return best[0]


def as_csv(stream: IO[bytes], origin: str, name: str, rows: int | None = None, point: str = ".") -> IO[str]:
    """`point` is how a number is to be written, so that it is read as the cells of text are."""
    text = io.StringIO(newline="")
    csv.writer(text).writerows(
        [_text(cell).replace(".", point) if isinstance(cell, float) else _text(cell) for cell in row]
        for row in islice(_workbook(stream, origin)[name].values, rows)
    )
    text.seek(0)
    return text


def _workbook(stream: IO[bytes], origin: str) -> Any:
    from openpyxl import load_workbook  # it is slow to import

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which mean nothing here
            workbook = load_workbook(stream, read_only=True, data_only=True)
    except (BadZipFile, KeyError, ValueError) as error:
        raise InputError(f"Cannot read {origin} as an Excel workbook: {error}") from error
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # some programs state a size that leaves rows out
    return workbook


def _text(value: Any) -> str:
    return text_of(value.date() if isinstance(value, datetime) and value.time() == time() else value) or ""
