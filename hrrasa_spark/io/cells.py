"""Reading a column's cells as text, numbers, vectors or times."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser as dates

from hrrasa_spark.errors import InputError
from hrrasa_spark.kernels.arrays import Array, offsets_of, stable_hash

Column: TypeAlias = pa.Array | pa.ChunkedArray

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_MISSING = ("", "na", "n/a", "nan", "nat", "null", "none", "#n/a")
_THOUSANDS = r"[+-]?[1-9]\d{0,2}(?:[%s]\d{3})+"
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # a thousand and more, or just over one
_OTHER_DIGITS = str.maketrans("０１２３４５６７８９．－−", "0123456789.--")
_US_ZONES = {"P": -8, "M": -7, "C": -6, "E": -5}
_ZONES = {f"{z}{kind}T": (hours + (kind == "D")) * 3600 for z, hours in _US_ZONES.items() for kind in "SD"}


def whole(column: Column) -> pa.Array:
    """One array, without a copy where there is one chunk."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def columns_of(table: pa.Table) -> dict[str, Any]:
    return dict(zip(table.column_names, table.columns, strict=True))


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_vector(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def text_of(value: Any) -> str | None:
    """A JSON or Python value as a cell's text."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if isinstance(value, float) and np.isnan(value) else str(value)


def from_pandas(values: "pd.Series[Any]") -> pa.Array:
    """Numbers, times and text keep their type. Anything else, or a mix, becomes text."""
    try:
        column = whole(pa.array(values, from_pandas=True))
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        if is_text(column.type) or pa.types.is_null(column.type):
            return column.cast(pa.string() if column.nbytes < 2**31 else pa.large_string())
        if pa.types.is_primitive(column.type):
            return column
    except UnicodeEncodeError as error:
        raise InputError(
            f"The column {values.name!r} has {error.object!r:.60}, which is not Unicode text."
        ) from None
    except (pa.ArrowException, OverflowError):
        pass
    texts = np.where(values.isna(), None, values.astype(object).map(text_of))
    return pa.array(texts, pa.string())


def id_text(ids: Column) -> Column:
    """Ids as text. One missing id turns a pandas column of integers into floats, so 7.0 is 7."""
    if not pa.types.is_floating(ids.type):
        return ids.cast(pa.string())
    is_whole = pc.and_(pc.equal(pc.floor(ids), ids), pc.less(pc.abs(ids), 2.0**63))
    return pc.coalesce(
        pc.if_else(is_whole, ids, None).cast(pa.int64(), safe=False).cast(pa.string()), ids.cast(pa.string())
    )


def codes(column: Column) -> Array:
    """A number for each value, counted from 0 in order of first appearance."""
    return np.asarray(whole(column).dictionary_encode(null_encoding="encode").indices)


def id_keys(ids: Column) -> Array:
    """The hash by which an id is known everywhere: that of its text, so 7 and "7" are one id."""
    coded = whole(ids).dictionary_encode(null_encoding="encode")
    distinct = pc.fill_null(id_text(coded.dictionary), "")
    return np.asarray(stable_hash(distinct.to_numpy(zero_copy_only=False))[np.asarray(coded.indices)])


def with_decimal_points(columns: Sequence[Column], semicolons: bool) -> list[pa.Array]:
    """Numbers as a spreadsheet saves them, rewritten with a decimal point and no marks for thousands.

    `1,250` and `1.250` follow the other numbers. With none to go by, a point is decimal, and so is a comma
    where semicolons separate the cells. Any other comma stays, and so rejects its row.
    """
    coded = [pc.fill_null(whole(column), "").dictionary_encode() for column in columns]
    distinct = [[cell.strip() for cell in each.dictionary.to_pylist()] for each in coded]
    telling = (
        re.search(r"[.,](?=\d+$)", cell)
        for cells in distinct
        for cell in cells
        if not _EITHER.fullmatch(cell)
    )
    decimal = {match[0] for match in telling if match and match.string.count(match[0]) == 1}

    def plain(cell: str) -> str:
        if _EITHER.fullmatch(cell):
            if decimal == {"." if cell[-4] == "," else ","}:
                return cell[:-4] + cell[-3:]
            return cell.replace(",", ".") if semicolons or decimal == {","} else cell
        for marks, point in ((", '\xa0\u202f", "."), (". '\xa0\u202f", ",")):
            if re.fullmatch(rf"{_THOUSANDS % marks}(?:[{point}]\d+)?", cell):
                return re.sub(f"[{marks}]", "", cell).replace(",", ".")
        return cell.replace(",", ".") if re.fullmatch(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?", cell) else cell

    return [
        pa.array(list(map(plain, cells)), pa.string()).take(each.indices)
        for cells, each in zip(distinct, coded, strict=True)
    ]


def numbers(column: Column) -> Array:
    """float64, with NaN where a value is missing and infinity where it is not a finite number."""
    if not is_text(column.type):
        return np.asarray(pc.fill_null(column.cast(pa.float64(), safe=False), np.nan))
    coded = pc.fill_null(whole(column), "").dictionary_encode()
    cells = pc.utf8_trim_whitespace(coded.dictionary)
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pa.array([cell.translate(_OTHER_DIGITS) for cell in cells.to_pylist()], pa.string())
    values = pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, "inf").cast(pa.float64())
    missing = np.asarray(pc.is_in(pc.utf8_lower(cells), pa.array(_MISSING)))
    return np.asarray(np.where(missing, np.nan, np.asarray(values))[np.asarray(coded.indices)])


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


def instants(column: Column, day_first: bool) -> Array:
    """Numbers that order these times. A missing time comes before all others."""
    if not is_text(column.type):
        kind = pa.int32() if pa.types.is_date32(column.type) else pa.int64()
        counted = column.cast(kind) if pa.types.is_temporal(column.type) else column
        return np.asarray(np.nan_to_num(numbers(counted), nan=-np.inf))
    coded = pc.fill_null(whole(column), "").dictionary_encode()
    distinct: Sequence[str] = coded.dictionary.to_pylist()
    return np.array([_instant(cell.strip(), day_first) for cell in distinct])[np.asarray(coded.indices)]


def _instant(cell: str, day_first: bool) -> float:
    if cell.lower() in _MISSING:
        return -np.inf
    if re.match(_NUMBER, cell):
        return float(cell)
    try:
        time = datetime.fromisoformat(cell)
    except ValueError:
        day_first = bool(re.match(r"\d\d?\.\d", cell) or (day_first and re.match(r"\d\d?[/-]", cell)))
        try:
            time = dates.parse(cell, dayfirst=day_first, tzinfos=_ZONES)
        except (ValueError, OverflowError):
            raise InputError(f"Cannot read the time {cell!r:.60}. Write it as 2026-03-01 09:30:00.") from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
