"""The one place where a cell changes its type, whichever file, frame or engine it came from.

Numbers, truth values, dates and times keep their types. Anything else, or a mix, becomes text.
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

INVISIBLE = "\u00ad\u200b\u200e\u200f\u202a\u202b\u202c\u2060\ufeff"
_BLANK = rf"^[\s\pZ\x0b\x1c-\x1f\x85{INVISIBLE}]*$"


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


def is_blank(texts: Column) -> Array:
    """True for null and for text with nothing to see."""
    return np.asarray(pc.fill_null(pc.match_substring_regex(texts, _BLANK), True))


def portable_type(kind: pa.DataType) -> pa.DataType:
    """The type in which such cells reach Spark, and a result's files, with their meaning unchanged."""
    if pa.types.is_dictionary(kind):
        return portable_type(kind.value_type)
    if pa.types.is_unsigned_integer(kind):
        return pa.int64() if kind.bit_width < 64 else pa.string()
    is_kept = pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64(), pa.bool_(), pa.date32())
    return kind if is_kept else pa.string()


def converted(column: Column, kind: pa.DataType) -> Column:
    return (
        as_text(column).cast(kind)
        if is_text(kind)
        else column.cast(kind, safe=not pa.types.is_timestamp(kind))
    )


def plain(column: Column) -> Column:
    """The column as it is, if its type is one that is kept, and otherwise as text."""
    if pa.types.is_dictionary(column.type):
        return plain(column.cast(column.type.value_type))
    return column if pa.types.is_primitive(column.type) and column.type != pa.null() else as_text(column)


def as_text(column: Column) -> Column:
    """Each cell as a person would write it. A list or a struct is written as JSON.

    One missing value turns a pandas column of integers into floats, so 7.0 is 7.
    """
    kind = column.type
    if pa.types.is_dictionary(kind):
        return as_text(column.cast(kind.value_type))
    if pa.types.is_nested(kind) or pa.types.is_decimal(kind) or isinstance(kind, pa.BaseExtensionType):
        return from_values(column.to_pylist())
    if pa.types.is_floating(kind):
        is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        wholes = pc.if_else(is_whole, column, None).cast(pa.int64(), safe=False).cast(pa.string())
        return pc.coalesce(wholes, pc.if_else(pc.is_nan(column), None, column).cast(pa.string()))
    if pa.types.is_timestamp(kind):  # one with a zone is written in UTC
        return pc.replace_substring_regex(
            column.cast(pa.timestamp(kind.unit)).cast(pa.string()), r"\.0+$", ""
        )
    if pa.types.is_large_string(kind) and column.nbytes >= 2**31:
        return column
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        raise InputError("A column holds bytes that are not UTF-8 text. Decode it first.") from None


def distinct_texts(column: Column) -> tuple[pa.Array, Array]:
    """Return the distinct cells as text, and each cell's position among them. A null is the empty text.

    Answers repeat, so a parser saves time by reading each distinct text once.
    """
    encoded = pc.fill_null(whole(as_text(column)), "").dictionary_encode()
    return encoded.dictionary, np.asarray(encoded.indices)


def text_of(value: Any) -> str | None:
    """`as_text` for one JSON or Python value."""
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
    if isinstance(value, float) and (np.isnan(value) or (value.is_integer() and abs(value) < 2**63)):
        return None if np.isnan(value) else str(int(value))
    return str(value)


def _for_json(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else text_of(value)


def from_values(values: Sequence[Any]) -> pa.Array:
    """JSON or Python values of any types, as text."""
    is_all_text = set(map(type, values)) <= {str, type(None)}
    return pa.array(values if is_all_text else list(map(text_of, values)), pa.string())


def from_pandas(values: "pd.Series[Any]") -> pa.Array:
    try:
        column = pa.array(values, from_pandas=True)
        if not pa.types.is_nested(column.type):  # Arrow would give every dict the keys of all
            return whole(plain(column))
    except UnicodeEncodeError as error:
        raise InputError(
            f"The column {values.name!r} has {error.object!r:.60}, which is not Unicode text."
        ) from None
    except (pa.ArrowException, OverflowError):
        pass
    return from_values(values.astype(object).where(values.notna(), None).tolist())


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with exactly this schema, and nulls for the columns that it lacks."""
    columns = [
        converted(table[name], kind) if name in table.column_names else pa.nulls(len(table), kind)
        for name, kind in zip(schema.names, schema.types, strict=True)
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def codes(column: Column) -> Array:
    """A number for each value, counted from 0 in order of first appearance."""
    return np.asarray(whole(column).dictionary_encode(null_encoding="encode").indices)


def id_keys(ids: Column) -> Array:
    """The hash by which an id is known everywhere: that of its text, so 7 and "7" are one id."""
    coded = whole(ids).dictionary_encode(null_encoding="encode")
    distinct = pc.fill_null(as_text(coded.dictionary), "")
    return np.asarray(stable_hash(distinct.to_numpy(zero_copy_only=False))[np.asarray(coded.indices)])


def as_lists(rows: Array) -> pa.Array:
    """A matrix as an Arrow list for each row, without a copy."""
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
    return pa.ListArray.from_arrays(offsets, rows.ravel())


def ranks(column: Column) -> Array:
    """A number for each cell, in the order of their values. Equal cells share one."""
    return np.asarray(pc.rank(whole(column), sort_keys="ascending", tiebreaker="dense"))


def exactly_as(ids: Column, kind: pa.DataType) -> Column:
    """Ids in another type, with null for one that it cannot hold: `007` is not the number 7."""
    if ids.type == kind:
        return ids
    texts = as_text(ids)
    try:
        cast = texts.cast(kind)
    except pa.ArrowInvalid:
        coded = whole(texts).dictionary_encode()
        cast = pa.array([_as_type(text, kind) for text in coded.dictionary], kind).take(coded.indices)
    return pc.if_else(pc.equal(as_text(cast), texts), cast, None)


def _as_type(text: pa.Scalar, kind: pa.DataType) -> Any:
    try:
        return text.cast(kind).as_py()
    except pa.ArrowInvalid:
        return None
