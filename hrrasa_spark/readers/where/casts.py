"""Write out every type conversion in a condition, so that no engine has to choose one.

Spark's implicit conversions depend on its version and on ANSI mode, and Arrow has few. The rules here are:

    age > 30     TRY_CAST(age AS DOUBLE) > 30    Text that meets a number, a date or a truth value is read as
                                                 one, and is null if it is not one.
    a < b        COALESCE(<as numbers>, a < b)   Two cells of a text file are compared as numbers if both are
                                                 numbers, and otherwise as text.
    a / b        a / NULLIF(b, 0)                Division by zero is null, as it is without ANSI mode.

Types go by their SQL names, and every number counts as a `double`. None stands for a type that is not known.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

import pyarrow as pa
from sqlglot import exp

from hrrasa_spark.core import cells
from hrrasa_spark.core.numbers import NUMBER
from hrrasa_spark.readers.where.in_process import CAST_TYPES

_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs)
# The operands of each of these must have one type.
_SAME_TYPE_OPERATORS = (*_COMPARISONS, exp.In, exp.Between, exp.Coalesce)


def with_explicit_casts(tree: exp.Expr, schema: pa.Schema, untyped: Collection[str]) -> exp.Expr:
    """Return a copy of the tree with its casts written out. `untyped` names the columns of a text file."""
    column_types = {column.name.casefold(): _sql_type(column.type) for column in schema}
    rewriter = _Rewriter(column_types, set(map(str.casefold, untyped)))
    # The brackets give the top node a parent, so that it can be replaced like any other.
    root = exp.Paren(this=tree.copy())
    # In this order, operands are rewritten before their operators.
    for node in reversed(list(root.walk(bfs=False))):
        rewriter.rewrite(node)
    return root.this


@dataclass(frozen=True)
class _Rewriter:
    """The rules, for a table whose columns are named here in lower case."""

    column_types: dict[str, str | None]
    untyped_columns: set[str]

    def rewrite(self, node: exp.Expr) -> None:
        """Add, in place, the casts that one operator needs."""
        if isinstance(node, _ARITHMETIC):
            self._rewrite_arithmetic(node)
        elif isinstance(node, _SAME_TYPE_OPERATORS):
            self._rewrite_comparison(node)
        elif isinstance(node, exp.Like | exp.ILike | exp.RegexpLike) and self._type_of(node.this) == "double":
            node.set("this", _try_cast(node.this, "string"))

    def _rewrite_arithmetic(self, node: exp.Expr) -> None:
        operands = list(node.iter_expressions())
        if not set(map(self._type_of, operands)) <= {"string", "double"}:
            return
        self._cast_text_operands(operands, "double")
        if isinstance(node, exp.Div | exp.Mod):
            node.set("expression", exp.Nullif(this=node.expression, expression=exp.Literal.number(0)))

    def _rewrite_comparison(self, node: exp.Expr) -> None:
        operands = list(node.iter_expressions())
        other_types = [each for each in map(self._type_of, operands) if each and each != "string"]
        if other_types:
            # The last in alphabetical order wins, so a timestamp wins over a date.
            self._cast_text_operands(operands, max(other_types))
        elif isinstance(node, _COMPARISONS) and all(map(self._is_untyped_column, operands)):
            left, right = operands
            as_numbers = type(node)(this=_try_cast(left, "double"), expression=_try_cast(right, "double"))
            node.replace(exp.Coalesce(this=as_numbers, expressions=[node.copy()]))

    def _is_untyped_column(self, node: exp.Expr) -> bool:
        return isinstance(node, exp.Column) and node.name.casefold() in self.untyped_columns

    def _cast_text_operands(self, operands: list[exp.Expr], sql_type: str) -> None:
        for operand in operands:
            if self._type_of(operand) != "string":
                continue
            if sql_type == "double" and operand.is_string and re.match(NUMBER, operand.name):
                # As a literal, a long integer keeps the digits that a cast to double would round.
                operand.replace(exp.Literal.number(operand.name))
            else:
                operand.replace(_try_cast(operand, sql_type))

    def _type_of(self, node: exp.Expr) -> str | None:
        node = node.unnest()
        if isinstance(node, exp.Column):
            return self.column_types.get(node.name.casefold())
        if isinstance(node, exp.Cast):
            return CAST_TYPES.get(node.to.this)
        if isinstance(node, exp.Coalesce | exp.Nullif):
            return self._type_of(node.this)
        if node.is_string or isinstance(node, exp.Lower | exp.Upper | exp.Trim):
            return "string"
        if isinstance(node, _ARITHMETIC):
            are_numbers = all(self._type_of(operand) == "double" for operand in node.iter_expressions())
            return "double" if are_numbers else None
        if node.is_number or isinstance(node, exp.Length):
            return "double"
        return "boolean" if isinstance(node, exp.Boolean) else None


def _try_cast(node: exp.Expr, sql_type: str) -> exp.Expr:
    return exp.TryCast(this=node.copy(), to=exp.DataType.build(sql_type, dialect="spark"), safe=True)


def _sql_type(arrow_type: pa.DataType) -> str | None:
    if cells.is_text(arrow_type):
        return "string"
    if pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type):
        return "double"
    if pa.types.is_boolean(arrow_type):
        return "boolean"
    if pa.types.is_date(arrow_type):
        return "date"
    if pa.types.is_timestamp(arrow_type):
        return "timestamp"
    return None
