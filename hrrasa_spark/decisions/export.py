"""Exporting a table as CSV or as an Excel workbook, in which no text can become a formula.

The text in a result was typed by strangers. A spreadsheet that opens a CSV file runs any cell that starts
like a formula, so such a cell is written with an apostrophe in front.
"""

import os
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from hrrasa_spark.core import cells, formulas
from hrrasa_spark.core.errors import ResultError
from hrrasa_spark.decisions.workbook import write_workbook
from hrrasa_spark.storage.contents import MANIFEST, SUMMARY_TABLES, TABLES

# An Excel sheet has 2**20 rows, and the header takes one.
_SHEET_ROWS = 2**20 - 1
# Excel takes a CSV file for UTF-8 only if it starts with this mark.
_BYTE_ORDER_MARK = "\ufeff".encode()
# Arrow writes a float of ten digits or so with an exponent, which would disguise an id or an amount.
_LARGE_NUMBER = 1e9


def check_target(path: str, overwrite: bool, rows: int = 0) -> None:
    """Refuse a path to which a table of this many rows cannot or must not be exported."""
    if not path.lower().endswith((".csv", ".xlsx")) or "://" in path:
        raise ResultError(f"Cannot export to {path}. Name a local file that ends in .csv or .xlsx.")
    folder = Path(path).resolve().parent
    if folder.name in (*TABLES, *SUMMARY_TABLES) and (folder.parent / MANIFEST).exists():
        raise ResultError(f"{folder} is a table of a result. Export to another folder.")
    if os.path.lexists(path) and not overwrite:
        raise ResultError(f"{path} exists. Pass --overwrite to replace it.")
    if path.lower().endswith(".xlsx") and rows > _SHEET_ROWS:
        raise ResultError(
            f"The table has {rows:,} rows, and a sheet holds {_SHEET_ROWS:,}. Export it as .csv."
        )


def write_file(path: str, pieces: Iterable[pa.Table], sheet: str) -> None:
    """Write a table, given as one or more pieces, in the format that the path's suffix names.

    The file is written under a hidden name and then renamed, so it appears only once it is whole.
    """
    unfinished = Path(path).with_name(f".{uuid.uuid4().hex}.partial")
    try:
        unfinished.parent.mkdir(parents=True, exist_ok=True)
        with unfinished.open("wb") as stream:
            if path.lower().endswith(".csv"):
                stream.write(_BYTE_ORDER_MARK)
                write_csv(stream, pieces)
            else:
                write_workbook(stream, map(_flattened, pieces), sheet)
        unfinished.replace(path)
    except OSError as error:
        raise ResultError(f"Cannot write {path}: {error}") from error
    finally:
        if unfinished.exists():
            unfinished.unlink()


def write_csv(stream: IO[bytes], pieces: Iterable[pa.Table]) -> None:
    """Write the pieces of a table as CSV, with an apostrophe before any text that looks like a formula."""
    writer = None
    for piece in pieces:
        table = _without_formulas(_flattened(piece))
        if writer is None:
            writer = csv.CSVWriter(stream, table.schema)
        for batch in table.to_batches():
            # Given an empty batch, Arrow writes whatever was left in its buffer.
            if len(batch):
                writer.write_batch(batch)


def _without_formulas(table: pa.Table) -> pa.Table:
    """Escape the formulas in a table's text columns, and in the names of its columns."""
    columns = [formulas.escaped(column) if cells.is_text(column.type) else column for column in table.columns]
    names = formulas.escaped(pa.array(table.column_names, pa.string()))
    return pa.table(columns, names.to_pylist())


def _flattened(table: pa.Table) -> pa.Table:
    """Give every cell a single value. A list becomes its JSON, which the readers can read back.

    A worker's `record` is left out. It holds sums that only a later run reads, as its history.
    """
    columns = {}
    for name, column in cells.columns_of(table).items():
        if name.endswith("record") and column.type == pa.list_(pa.float64()):
            continue
        if pa.types.is_nested(column.type):
            columns[name] = cells.as_text(column)
        else:
            columns[name] = _as_integers_if_large(column)
    return pa.table(columns)


def _as_integers_if_large(column: cells.Column) -> cells.Column:
    """Cast a column of floats to integers if one is large and all are whole, so that every digit shows."""
    if column.type != pa.float64():
        return column
    largest = pc.max(pc.abs(column)).as_py() or 0
    if largest >= _LARGE_NUMBER:
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())
    return column
