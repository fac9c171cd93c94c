"""An Excel workbook of one sheet. openpyxl makes all of it but the rows, which are made a column at a time.

Cell by cell, a table took longer to export than its log did to aggregate. Text is written as an inline
string, which no spreadsheet takes for a formula.
"""

import io
import re
from collections.abc import Iterable, Iterator
from datetime import date
from html import escape
from tempfile import TemporaryDirectory
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.errors import ResultError
from hrrasa_spark.core.machine import cores, side_by_side

_SHEET = "xl/worksheets/sheet1.xml"
_ROWS_AT_ONCE = 2_000
_CELL_CHARACTERS = 32_767
_EXACT_DIGITS = 10**15  # Excel rounds a longer number
_FIRST_DAY = date(1900, 3, 1)  # before it, spreadsheets disagree on a date's number
_DAYS_TO_1970 = 25_569
# What XML cannot hold, or Excel would read as an escape.
_ODD = r"[\x00-\x08\x0b-\x1f" + "\ufffe\uffff]"
_UNWRITABLE = re.compile(_ODD + "|_(?=x[0-9A-Fa-f]{4}_)")


def write_workbook(stream: IO[bytes], pieces: Iterable[pa.Table], title: str) -> None:
    empty, date_style = _empty_workbook(title)
    with (
        ZipFile(empty) as parts,
        ZipFile(stream, "w", ZIP_DEFLATED, compresslevel=1) as book,
        TemporaryDirectory() as folder,
    ):
        before, after = re.split(rb"<sheetData\s*/>|<sheetData>.*</sheetData>", parts.read(_SHEET))
        with open(f"{folder}/sheet", "wb") as sheet:  # a zip has to know a large part's size beforehand
            sheet.write(re.sub(rb"<dimension [^>]*/>", b"", before) + b"<sheetData>")
            sheet.writelines(
                side_by_side(lambda rows: _rows_xml(rows, date_style), _with_header(pieces), cores())
            )
            sheet.write(b"</sheetData>" + after)
        for name in parts.namelist():
            if name == _SHEET:
                book.write(f"{folder}/sheet", name)
            else:
                book.writestr(name, parts.read(name))


def _empty_workbook(title: str) -> tuple[IO[bytes], int]:
    """And the number of its style for dates."""
    from openpyxl import Workbook  # which is slow to import

    book, stream = Workbook(), io.BytesIO()
    book.active.title, book.active.freeze_panes = title, "A2"
    book.active["A1"] = _FIRST_DAY
    book.save(stream)
    return stream, book.active["A1"].style_id


def _with_header(pieces: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    for number, table in enumerate(pieces):
        if not number:
            yield pa.RecordBatch.from_pydict({name: [name] for name in table.column_names})
        yield from filter(len, table.to_batches(_ROWS_AT_ONCE))


def _rows_xml(rows: pa.RecordBatch, date_style: int) -> pa.Buffer:
    columns = [
        _cells(name, column, date_style).fill_null("<c/>")
        for name, column in zip(rows.schema.names, rows.columns, strict=True)
    ]
    lines = _joined("<row>", *columns, "</row>")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()


def _cells(name: str, column: pa.Array, date_style: int) -> pa.Array:
    """Null for an empty one. A value that a spreadsheet would change is written as text."""
    kind = column.type
    if pa.types.is_boolean(kind):
        return pc.if_else(column, '<c t="b"><v>1</v></c>', '<c t="b"><v>0</v></c>')
    opening, number = "<c>", column
    if pa.types.is_floating(kind):
        fits = pc.is_finite(column)
    elif pa.types.is_integer(kind):
        fits = pc.less(pc.abs(column.cast(pa.float64(), safe=False)), _EXACT_DIGITS)
    elif pa.types.is_date32(kind):
        opening, number = f'<c s="{date_style}">', pc.add(column.cast(pa.int32()), _DAYS_TO_1970)
        fits = pc.greater_equal(column, _FIRST_DAY)
    else:
        return _text_cells(name, column)
    numbers = _joined(f"{opening}<v>", number.cast(pa.string()), "</v></c>")
    return pc.if_else(fits, numbers, _text_cells(name, column)) if fits.false_count else numbers


def _text_cells(name: str, column: pa.Array) -> pa.Array:
    texts = cells.as_text(column)
    if (pc.max(pc.utf8_length(texts)).as_py() or 0) > _CELL_CHARACTERS:
        raise ResultError(
            f"The column {name} has a cell of over {_CELL_CHARACTERS:,} characters, which is Excel's limit. "
            "Export it as .csv."
        )
    is_odd = pc.match_substring_regex(texts, f"{_ODD}|_x|[&<>]").fill_null(False)
    if is_odd.true_count:
        texts = pc.replace_with_mask(
            texts, is_odd, pa.array(map(_escaped, texts.filter(is_odd).to_pylist()), pa.string())
        )
    return _joined('<c t="inlineStr"><is><t xml:space="preserve">', texts, "</t></is></c>")


def _escaped(text: str) -> str:
    return escape(_UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", text), quote=False)


def _joined(*parts: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
