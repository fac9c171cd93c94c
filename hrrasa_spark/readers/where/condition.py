"""The condition of `--where`: parse it, check it, and apply it in this process or hand it to Spark."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import sqlglot
from sqlglot import exp

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import SettingsError, suggest
from hrrasa_spark.readers.where import in_process
from hrrasa_spark.readers.where.casts import with_explicit_casts

_STRING_LITERAL = r"'(?:[^'\\]|\\.)*'"
_QUOTED_OR_BARE_NAME = r"`([^`]+)`|(\w+)"


@dataclass(frozen=True)
class Condition:
    """A SQL condition. Like Spark, it ignores the case of column names.

    Where a method takes `untyped`, that names the columns which come from a text file. Their cells are text
    whatever they mean, so they may be numbers.
    """

    text: str

    @cached_property
    def _tree(self) -> exp.Expr | None:
        """The syntax tree, or None if sqlglot cannot parse the text. Spark may still be able to."""
        try:
            return sqlglot.condition(self.text, dialect="spark")
        except sqlglot.errors.SqlglotError:
            return None

    @property
    def needs_spark(self) -> bool:
        """Whether the condition is valid SQL that cannot be evaluated in this process."""
        return self._tree is not None and in_process.first_unsupported(self._tree) is not None

    def mentioned_columns(self, names: Iterable[str]) -> list[str]:
        """Return those of the columns whose names appear in the text, even if it cannot be parsed."""
        without_strings = re.sub(_STRING_LITERAL, "", self.text)
        words = {
            (quoted or bare).casefold() for quoted, bare in re.findall(_QUOTED_OR_BARE_NAME, without_strings)
        }
        name_of_word = {name.casefold(): name for name in names if name.casefold() in words}
        return list(name_of_word.values())

    def uses_only(self, names: Iterable[str]) -> bool:
        """Tell whether the condition refers to some of these columns, and to no others."""
        if self._tree is None:
            return False
        used = {column.name.casefold() for column in self._tree.find_all(exp.Column)}
        return bool(used) and used <= set(map(str.casefold, names))

    def for_spark(self, schema: pa.Schema, untyped: Collection[str] = ()) -> str:
        """Return the SQL for Spark to evaluate, which is the user's own text unless it needs casts."""
        if self._tree is None:
            return self.text
        explicit = with_explicit_casts(self._tree, schema, untyped)
        return self.text if explicit == self._tree else explicit.sql("spark")

    def check(self, names: Collection[str]) -> exp.Expr:
        """Return the syntax tree, or refuse it if this process cannot evaluate it on these columns."""
        if self._tree is None:
            raise SettingsError(f"where is {self.text!r}, which is not a SQL condition.")
        if unsupported := in_process.first_unsupported(self._tree):
            raise SettingsError(
                f"where has {unsupported.sql('spark')!r}, which only Spark can work out. Use --engine spark."
            )
        for column in self._tree.find_all(exp.Column):
            if column.name.casefold() not in map(str.casefold, names):
                raise SettingsError(
                    f"where is {self.text!r}, and the log has no column {column.name!r}."
                    + suggest(column.name, names)
                )
        return self._tree

    def mask(self, table: pa.Table, untyped: Collection[str] = ()) -> Array:
        """Flag the rows that meet the condition."""
        tree = with_explicit_casts(self.check(table.column_names), table.schema, untyped)
        try:
            return in_process.mask(tree, table)
        except (pa.ArrowException, TypeError) as error:
            raise SettingsError(f"where is {self.text!r}, which does not suit its columns: {error}") from None
