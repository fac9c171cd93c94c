"""A table as CSV or as an Excel workbook, in which no text can become a formula."""

import os
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from hrrasa_spark.core import cells
from hrrasa_spark.core.errors import ResultError
from hrrasa_spark.core.numbers import NUMBER
from hrrasa_spark.decisions.workbook import write_workbook
from hrrasa_spark.storage.folder import MANIFEST, TABLES

_FORMULA = r"^(?:[\t\r]|[\s\pZ]*[=+\-@＝＋－＠])"
_SHEET_ROWS = 2**20 - 1


def check_target(path: str, overwrite: bool, rows: int = 0) -> None:
    if not path.lower().endswith((".csv", ".xlsx")) or "://" in path:
        raise ResultError(f"Cannot export to {path}. Name a local file that ends in .csv or .xlsx.")
    if (folder := Path(path).resolve().parent).name in TABLES and (folder.parent / MANIFEST).exists():
        raise ResultError(f"{folder} is a table of a result. Export to another folder.")
    if os.path.lexists(path) and not overwrite:
        raise ResultError(f"{path} exists. Pass --overwrite to replace it.")
    if path.lower().endswith(".xlsx") and rows > _SHEET_ROWS:
        raise ResultError(
            f"The table has {rows:,} rows, and a sheet holds {_SHEET_ROWS:,}. Export it as .csv."
        )


def write_file(path: str, pieces: Iterable[pa.Table], sheet: str) -> None:
    """The file appears only once it is whole. There must be at least one piece."""
    partial = Path(path).with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as stream:
            if path.lower().endswith(".csv"):
                stream.write("\ufeff".encode())  # or Excel would not take it for UTF-8
                write_csv(stream, pieces)
            else:
                write_workbook(stream, map(_flat, pieces), sheet)
        partial.replace(path)
    except OSError as error:
        raise ResultError(f"Cannot write {path}: {error}") from error
    finally:
        if partial.exists():
            partial.unlink()


def write_csv(stream: IO[bytes], pieces: Iterable[pa.Table]) -> None:
    """Text that a spreadsheet would take for a formula gets a `'` in front."""
    writer = None
    for table in map(_flat, pieces):
        columns = [_defused(each) if cells.is_text(each.type) else each for each in table.columns]
        table = pa.table(columns, _defused(pa.array(table.column_names, pa.string())).to_pylist())
        writer = writer or csv.CSVWriter(stream, table.schema)
        for batch in filter(len, table.to_batches()):  # for an empty one Arrow writes stale memory
            writer.write_batch(batch)


def _defused(texts: cells.Column) -> cells.Column:
    is_formula = pc.match_substring_regex(texts, _FORMULA)
    if not pc.any(is_formula).as_py():
        return texts
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(texts, NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)


def _flat(table: pa.Table) -> pa.Table:
    """A list is written as JSON, which the readers take back. The sums that only a history reads go."""
    return pa.table(
        {
            name: cells.as_text(column) if pa.types.is_nested(column.type) else _whole_if_large(column)
            for name, column in cells.columns_of(table).items()
            if not (name.endswith("record") and column.type == pa.list_(pa.float64()))
        }
    )


def _whole_if_large(column: cells.Column) -> cells.Column:
    """Or CSV would have them with an exponent."""
    if column.type == pa.float64() and (pc.max(pc.abs(column)).as_py() or 0) >= 1e9:
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())
    return column
