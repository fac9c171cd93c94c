"""The one place where a cell changes its type, whichever file, frame or engine it came from.

Numbers, truth values, dates and times keep their types. Anything else, or a mix of types, becomes text. The
same log therefore gives the same ids and answers as CSV, as Parquet and as a DataFrame.
"""

import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import Array, stable_hash
from hrrasa_spark.core.errors import InputError

Column: TypeAlias = pa.Array | pa.ChunkedArray

# These characters take no space: the soft hyphen, zero-width spaces, and marks for the direction of text.
INVISIBLE = "\u00ad\u200b\u200e\u200f\u202a\u202b\u202c\u2060\ufeff"
_BLANK = rf"^[\s\pZ\x0b\x1c-\x1f\x85{INVISIBLE}]*$"
# Arrow's `string` has 32-bit offsets, so an array of it holds fewer bytes than this.
_STRING_BYTES_LIMIT = 2**31
# A whole float fits in an int64 if its size is under this.
_INT64_LIMIT = 2.0**63


def whole(column: Column) -> pa.Array:
    """Return the column as one array. It is copied only if it has several chunks."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def columns_of(table: pa.Table) -> dict[str, Any]:
    return dict(zip(table.column_names, table.columns, strict=True))


def with_column(table: pa.Table, name: str, column: Column) -> pa.Table:
    """Replace the table's column of this name, in its place."""
    return table.set_column(table.column_names.index(name), name, column)


def is_text(arrow_type: pa.DataType) -> bool:
    return bool(pa.types.is_string(arrow_type) or pa.types.is_large_string(arrow_type))


def is_vector(arrow_type: pa.DataType) -> bool:
    """Tell whether this is any of Arrow's list types."""
    return bool(
        pa.types.is_list(arrow_type)
        or pa.types.is_large_list(arrow_type)
        or pa.types.is_fixed_size_list(arrow_type)
    )


def vector_number_type(arrow_type: pa.DataType) -> pa.DataType:
    """Return the type for the numbers of vectors that come in this type. Only float32 is not widened."""
    is_float32 = is_vector(arrow_type) and arrow_type.value_type == pa.float32()
    return pa.float32() if is_float32 else pa.float64()


def is_blank(texts: Column) -> Array:
    """Flag the cells that are null or have no visible character."""
    return np.asarray(pc.fill_null(pc.match_substring_regex(texts, _BLANK), True))


def portable_type(arrow_type: pa.DataType) -> pa.DataType:
    """Return the type in which such cells reach Spark, and a result's files, with their meaning unchanged."""
    if pa.types.is_dictionary(arrow_type):
        return portable_type(arrow_type.value_type)
    if pa.types.is_unsigned_integer(arrow_type):  # Spark has only signed integers.
        return pa.int64() if arrow_type.bit_width < 64 else pa.string()
    if pa.types.is_integer(arrow_type) or arrow_type in (pa.float32(), pa.float64(), pa.bool_(), pa.date32()):
        return arrow_type
    return pa.string()


def converted(column: Column, arrow_type: pa.DataType) -> Column:
    """Cast a column. Text is written by `as_text`, and a time may lose digits that the type cannot hold."""
    if is_text(arrow_type):
        return as_text(column).cast(arrow_type)
    return column.cast(arrow_type, safe=not pa.types.is_timestamp(arrow_type))


def plain(column: Column) -> Column:
    """Return numbers, truth values, dates and times as they are, and any other column as text."""
    if pa.types.is_dictionary(column.type):
        return plain(column.cast(column.type.value_type))
    if pa.types.is_primitive(column.type) and column.type != pa.null():
        return column
    return as_text(column)


def as_text(column: Column) -> Column:
    """Write each cell as a person would. A list or a struct is written as JSON.

    Raises:
        InputError: The column holds bytes that are not UTF-8.
    """
    arrow_type = column.type
    if pa.types.is_dictionary(arrow_type):
        return as_text(column.cast(arrow_type.value_type))
    is_extension = isinstance(arrow_type, pa.BaseExtensionType)
    if is_extension or pa.types.is_nested(arrow_type) or pa.types.is_decimal(arrow_type):
        return from_values(column.to_pylist())
    if pa.types.is_floating(arrow_type):
        return _floats_as_text(column)
    if pa.types.is_timestamp(arrow_type):
        return _timestamps_as_text(column)
    if pa.types.is_large_string(arrow_type) and column.nbytes >= _STRING_BYTES_LIMIT:
        return column
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        raise InputError("A column holds bytes that are not UTF-8 text. Decode it first.") from None


def _floats_as_text(column: Column) -> Column:
    """Write 7.0 as 7 and NaN as null, because one missing value turns pandas' integers into floats."""
    is_integer = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), _INT64_LIMIT))
    integers = pc.if_else(is_integer, column, None).cast(pa.int64(), safe=False)
    floats = pc.if_else(pc.is_nan(column), None, column)
    return pc.coalesce(integers.cast(pa.string()), floats.cast(pa.string()))


def _timestamps_as_text(column: Column) -> Column:
    """Write times without a fraction of a second if it is zero. A time with a zone is written in UTC."""
    without_zone = column.cast(pa.timestamp(column.type.unit))
    return pc.replace_substring_regex(without_zone.cast(pa.string()), r"\.0+$", "")


def distinct_texts(column: Column) -> tuple[pa.Array, Array]:
    """Return the distinct cells as text, and each cell's position among them. A null is the empty text.

    Answers repeat, so a parser saves time by reading each distinct text once.
    """
    encoded = pc.fill_null(whole(as_text(column)), "").dictionary_encode()
    return encoded.dictionary, np.asarray(encoded.indices)


def text_of(value: Any) -> str | None:
    """Write one JSON or Python value as `as_text` would write it in a column."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, np.ndarray | np.bool_):
        value = value.tolist()
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=_for_json)
    if isinstance(value, Decimal):
        return f"{value.normalize():f}"
    if isinstance(value, float) and np.isnan(value):
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < _INT64_LIMIT:
        return str(int(value))
    return str(value)


def _for_json(value: Any) -> Any:
    """Convert a value that the `json` module cannot write to one that it can."""
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return text_of(value)


def from_values(values: Sequence[Any]) -> pa.Array:
    """Make a column of text from JSON or Python values of any types."""
    is_all_text = set(map(type, values)) <= {str, type(None)}
    return pa.array(values if is_all_text else list(map(text_of, values)), pa.string())


def from_pandas(values: "pd.Series[Any]") -> pa.Array:
    """Convert a pandas column as `plain` would. A column of mixed or nested values becomes text."""
    try:
        column = pa.array(values, from_pandas=True)
        # Nested values are written one by one below, since Arrow would give every dict the keys of all.
        if not pa.types.is_nested(column.type):
            return whole(plain(column))
    except UnicodeEncodeError as error:
        raise InputError(
            f"The column {values.name!r} has {error.object!r:.60}, which is not Unicode text."
        ) from None
    except (pa.ArrowException, OverflowError):
        pass  # No one Arrow type holds all the values.
    return from_values(values.astype(object).where(values.notna(), None).tolist())


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Convert the table to exactly this schema, with nulls for the columns that it lacks."""
    columns = [
        converted(table[name], arrow_type) if name in table.column_names else pa.nulls(len(table), arrow_type)
        for name, arrow_type in zip(schema.names, schema.types, strict=True)
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def codes(column: Column) -> Array:
    """Number the values from 0 in order of first appearance: [b, a, b] → [0, 1, 0]. Null is a value too."""
    return np.asarray(whole(column).dictionary_encode(null_encoding="encode").indices)


def ranks(column: Column) -> Array:
    """Number the values from 1 in sorted order: [b, a, b] → [2, 1, 2]."""
    return np.asarray(pc.rank(whole(column), sort_keys="ascending", tiebreaker="dense"))


def id_keys(ids: Column) -> Array:
    """Return the 64-bit key by which each id is known. It is a hash of the text, so 7 and "7" are one id."""
    encoded = whole(ids).dictionary_encode(null_encoding="encode")
    distinct_ids = pc.fill_null(as_text(encoded.dictionary), "")
    distinct_keys = stable_hash(distinct_ids.to_numpy(zero_copy_only=False))
    return np.asarray(distinct_keys[np.asarray(encoded.indices)])


def as_lists(rows: Array) -> pa.Array:
    """Return a matrix as an Arrow list for each of its rows, without a copy."""
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
    return pa.ListArray.from_arrays(offsets, rows.ravel())


def exactly_as(ids: Column, arrow_type: pa.DataType) -> Column:
    """Convert ids to another type, with null for any whose text would change: `007` is not the number 7."""
    if ids.type == arrow_type:
        return ids
    texts = as_text(ids)
    cast_ids = _cast_or_null(texts, arrow_type)
    return pc.if_else(pc.equal(as_text(cast_ids), texts), cast_ids, None)


def _cast_or_null(texts: Column, arrow_type: pa.DataType) -> Column:
    try:
        return texts.cast(arrow_type)
    except pa.ArrowInvalid:
        # Arrow refuses the whole column for one bad cell, so cast the distinct cells one by one.
        encoded = whole(texts).dictionary_encode()
        values = [_cast_cell_or_none(text, arrow_type) for text in encoded.dictionary]
        return pa.array(values, arrow_type).take(encoded.indices)


def _cast_cell_or_none(text: pa.Scalar, arrow_type: pa.DataType) -> Any:
    try:
        return text.cast(arrow_type).as_py()
    except pa.ArrowInvalid:
        return None
