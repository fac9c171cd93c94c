"""Cells as numbers, and as vectors of numbers."""

import re
from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import Array, offsets_of
from hrrasa_spark.core.cells import Column, as_text, whole
from hrrasa_spark.core.errors import InputError

NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
MISSING = ("", "na", "n/a", "nan", "nat", "null", "none", "#n/a")
_THOUSANDS = r"[+-]?[1-9]\d{0,2}(?:[%s]\d{3})+"
_EITHER = r"^\s*[+-]?[1-9]\d{0,2}[%s]\d{3}\s*$"
_OTHER_DIGITS = str.maketrans("０１２３４５６７８９．－−", "0123456789.--")


def numbers(column: Column, decimal: str = "auto") -> Array:
    """float64, with NaN where a value is missing and infinity where it is not a finite number.

    Each cell is read on its own. `decimal` settles `1,250` and `1.250`: under `auto` a point is decimal,
    and such a comma makes no number.
    """
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return np.asarray(pc.fill_null(column.cast(pa.float64(), safe=False), np.nan))
    if pa.types.is_boolean(column.type):
        return numbers(column.cast(pa.int8()))
    coded = pc.fill_null(whole(as_text(column)), "").dictionary_encode()
    cells = pc.utf8_trim_whitespace(coded.dictionary)
    if decimal == "comma" or not pc.all(pc.match_substring_regex(cells, NUMBER + "|^$")).as_py():
        cells = pa.array([_plain(cell, decimal) for cell in cells.to_pylist()], pa.string())
    values = pc.if_else(pc.match_substring_regex(cells, NUMBER), cells, "inf").cast(pa.float64())
    missing = np.asarray(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING)))
    return np.asarray(np.where(missing, np.nan, np.asarray(values))[np.asarray(coded.indices)])


def is_either(column: Column, mark: str) -> Array:
    """Where a cell could be a thousand and more, or just over one, by this mark."""
    return np.asarray(pc.match_substring_regex(as_text(column), _EITHER % mark).fill_null(False))


def with_decimal_commas_settled(column: Column, origin: str) -> Column:
    """For a file whose cells are separated by semicolons, as they are where the comma is decimal."""
    has_commas = pc.any(pc.match_substring_regex(column, r"\d,\d+\s*$")).as_py()
    if has_commas and (unsure := is_either(column, ".")).any():
        raise InputError(
            f"{origin} has decimal commas, and {column[int(unsure.argmax())].as_py()!r}, whose point may "
            "mark thousands. Pass --decimal comma if it does, or --decimal point if not."
        )
    return pc.if_else(is_either(column, ","), pc.replace_substring(column, ",", "."), column)


@lru_cache(maxsize=100_000)
def _plain(cell: str, decimal: str) -> str:
    """With a decimal point, and no marks for thousands."""
    cell = cell.translate(_OTHER_DIGITS)
    if re.match(_EITHER % ".,", cell):
        if decimal == "auto":
            return cell
        is_decimal = (cell[-4] == ",") == (decimal == "comma")
        return cell[:-4] + "." * is_decimal + cell[-3:]
    for marks, point in ((", '\xa0\u202f", "."), (". '\xa0\u202f", ",")):
        if re.fullmatch(rf"{_THOUSANDS % marks}(?:[{point}]\d+)?", cell):
            return re.sub(f"[{marks}]", "", cell).replace(",", ".")
    return cell.replace(",", ".") if re.fullmatch(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?", cell) else cell


def vectors(cells: Iterable[Any]) -> pa.Array:
    """Lists, arrays, or text such as `[0.1, 0.2]`, as lists of numbers. Anything else is an empty list."""
    rows = list(cells)
    forms = set(map(type, rows)) == {np.ndarray} and set(map(attrgetter("dtype", "ndim"), rows))
    if forms not in ({(np.dtype("f4"), 1)}, {(np.dtype("f8"), 1)}):
        rows = list(map(_vector, rows))
    values = np.concatenate([np.zeros(0, np.float32), *rows])
    offsets = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
    return pa.LargeListArray.from_arrays(offsets, values)


def _vector(cell: Any) -> Array:
    if isinstance(cell, str):
        has_decimal_commas = re.search(r"\d[\s;]+[-\d]", cell)  # something else separates the numbers
        cell = (
            cell.strip("[]() \r\n").replace(",", "." if has_decimal_commas else " ").replace(";", " ").split()
        )
    try:
        vector = np.asarray(cell, np.float32 if getattr(cell, "dtype", None) == np.float32 else np.float64)
    except (TypeError, ValueError):
        return np.zeros(0, np.float32)
    return vector if vector.ndim == 1 else np.zeros(0, np.float32)


def written(column: Column, decimal: str) -> Column:
    """Cells as text that `numbers` reads as the same values."""
    texts = as_text(column)
    return (
        pc.replace_substring(texts, ".", ",") if decimal == "comma" and texts.type != column.type else texts
    )
