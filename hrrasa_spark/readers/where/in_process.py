"""Evaluate a common part of Spark SQL without Spark, on Arrow columns.

As in SQL, a null makes a comparison null, and a row is kept only if its condition is true. The tree must
have its casts written out already, by `casts.with_explicit_casts`.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.numbers import NUMBER

# A cast can be evaluated here if it is to one of these types.
CAST_TYPES = {
    exp.DataType.Type.DOUBLE: "double",
    exp.DataType.Type.TEXT: "string",
    exp.DataType.Type.BOOLEAN: "boolean",
    exp.DataType.Type.DATE: "date",
    exp.DataType.Type.TIMESTAMP: "timestamp",
    exp.DataType.Type.TIMESTAMPTZ: "timestamp",
}
_TIMESTAMP = pa.timestamp("us", "UTC")
_ARROW_TYPES = {
    "double": pa.float64(),
    "string": pa.string(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": _TIMESTAMP,
}
# Spark casts these texts to truth values, and text of this form to dates and times.
_TRUE_TEXTS = ("t", "true", "y", "yes", "1")
_FALSE_TEXTS = ("f", "false", "n", "no", "0")
_ISO_TIME = r"^\d{4}(-\d\d?(-\d\d?([ T].*)?)?)?$"


def _null_safe_equal(left: pa.Array, right: pa.Array) -> pa.Array:
    return pc.coalesce(pc.equal(left, right), pc.and_(pc.is_null(left), pc.is_null(right)))


def _between(value: pa.Array, low: pa.Array, high: pa.Array) -> pa.Array:
    return pc.and_kleene(pc.greater_equal(value, low), pc.less_equal(value, high))


def _is_in(value: pa.Array, *options: pa.Array) -> pa.Array:
    return reduce(pc.or_kleene, (pc.equal(value, option) for option in options))


def _remainder(left: pa.Array, right: pa.Array) -> pa.Array:
    """Compute `%` with the sign of the left operand, as Spark does."""
    remainders = np.fmod(left.to_numpy(zero_copy_only=False), right.to_numpy(zero_copy_only=False))
    return pa.array(remainders, from_pandas=True)


# Each of these takes its operands in the order in which they are written.
_OPERATORS: dict[type, Callable[..., Any]] = {
    exp.Paren: lambda value: value,
    exp.Not: pc.invert,
    exp.And: pc.and_kleene,
    exp.Or: pc.or_kleene,
    exp.EQ: pc.equal,
    exp.NEQ: pc.not_equal,
    exp.GT: pc.greater,
    exp.GTE: pc.greater_equal,
    exp.LT: pc.less,
    exp.LTE: pc.less_equal,
    exp.NullSafeEQ: _null_safe_equal,
    exp.Is: _null_safe_equal,
    exp.Between: _between,
    exp.In: _is_in,
    exp.Add: pc.add_checked,
    exp.Sub: pc.subtract_checked,
    exp.Mul: pc.multiply_checked,
    exp.Div: lambda left, right: pc.divide(left.cast(pa.float64(), safe=False), right),
    exp.Mod: _remainder,
    exp.Neg: pc.negate,
    exp.Abs: pc.abs,
    exp.Lower: pc.utf8_lower,
    exp.Upper: pc.utf8_upper,
    exp.Trim: lambda text: pc.utf8_trim(text, " "),
    exp.Length: lambda text: pc.utf8_length(cells.as_text(text)),
    exp.Coalesce: pc.coalesce,
    exp.Nullif: lambda value, other: pc.if_else(pc.equal(value, other).fill_null(False), None, value),
}
# Each of these takes a column of text and a constant pattern.
_PATTERN_OPERATORS: dict[type, Callable[..., Any]] = {
    exp.Like: pc.match_like,
    exp.ILike: lambda text, pattern: pc.match_like(text, pattern, ignore_case=True),
    exp.RegexpLike: pc.match_substring_regex,
    exp.StartsWith: pc.starts_with,
}
_LEAVES = (exp.Literal, exp.Boolean, exp.Null, exp.Identifier, exp.DataType)


def first_unsupported(tree: exp.Expr) -> exp.Expr | None:
    """Return the first node that cannot be evaluated here, if there is one."""
    return next((node for node in tree.walk() if not _is_supported(node)), None)


def _is_supported(node: exp.Expr) -> bool:
    if isinstance(node, exp.Cast):
        return node.to.this in CAST_TYPES
    if isinstance(node, exp.Column):
        return not node.table  # A name such as `a.b` is a field of a struct.
    if isinstance(node, exp.Trim):
        return not (node.expression or node.args.get("position"))  # It trims only spaces, at both ends.
    if type(node) in _PATTERN_OPERATORS:
        return bool(node.expression.is_string)
    return type(node) in _OPERATORS or type(node) in _LEAVES


def mask(tree: exp.Expr, table: pa.Table) -> Array:
    """Flag the rows for which the condition is true."""
    columns = {name.casefold(): cells.whole(column) for name, column in cells.columns_of(table).items()}
    values = _evaluate(tree, columns, len(table))
    # `and_` changes no value, but it raises if the expression is not a condition.
    return np.asarray(pc.and_(values, True).fill_null(False))


def _evaluate(node: exp.Expr, columns: dict[str, pa.Array], rows: int) -> pa.Array:
    """Compute the value of an expression in each row."""
    if isinstance(node, exp.Column):
        column = columns[node.name.casefold()]
        return column.cast(_TIMESTAMP, safe=False) if pa.types.is_timestamp(column.type) else column
    if isinstance(node, exp.Literal | exp.Boolean | exp.Null):
        is_fraction = node.is_number and not node.is_int
        return pa.repeat(float(node.name) if is_fraction else node.to_py(), rows)
    if isinstance(node, exp.Cast):
        return _try_cast(_evaluate(node.this, columns, rows), CAST_TYPES[node.to.this])
    if type(node) in _PATTERN_OPERATORS:
        values = _PATTERN_OPERATORS[type(node)](_evaluate(node.this, columns, rows), node.expression.name)
    else:
        operands = [_evaluate(operand, columns, rows) for operand in node.iter_expressions()]
        values = _OPERATORS[type(node)](*operands)
    return pc.invert(values) if node.args.get("negate") else values


def _try_cast(column: pa.Array, sql_type: str) -> pa.Array:
    """Cast a column. Text that is not of the type becomes null."""
    arrow_type = _ARROW_TYPES[sql_type]
    if not cells.is_text(column.type) or sql_type == "string":
        return column.cast(arrow_type, safe=False)
    encoded = pc.utf8_trim_whitespace(column).dictionary_encode()
    if sql_type == "double":
        values = _parse_doubles(encoded.dictionary)
    elif sql_type == "boolean":
        values = _parse_booleans(encoded.dictionary)
    else:
        values = _parse_timestamps(encoded.dictionary).cast(arrow_type, safe=False)
    return values.take(encoded.indices)


def _parse_doubles(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(texts, NUMBER), texts, None).cast(pa.float64())


def _parse_booleans(texts: pa.Array) -> pa.Array:
    value_of_text = dict.fromkeys(_TRUE_TEXTS, True) | dict.fromkeys(_FALSE_TEXTS, False)
    return pa.array([value_of_text.get(text.lower()) for text in texts.to_pylist()], pa.bool_())


def _parse_timestamps(texts: pa.Array) -> pa.Array:
    iso_texts = pc.if_else(pc.match_substring_regex(texts, _ISO_TIME), texts, None).to_pylist()
    times = [pd.to_datetime(text, utc=True, errors="coerce") for text in iso_texts]
    return pa.array(times, _TIMESTAMP, from_pandas=True)
