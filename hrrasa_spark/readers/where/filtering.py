"""Apply `--where` to files: skip whole partitions, and read the columns that it names beside the roles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.files.listing import LogFile
from hrrasa_spark.readers.files.source import Source

if TYPE_CHECKING:
    from hrrasa_spark.readers.where.condition import Condition


def condition_of(request: ColumnRequest) -> "Condition | None":
    if not request.where:
        return None
    from hrrasa_spark.readers.where.condition import Condition  # Its SQL parser is slow to import.

    return Condition(request.where)


def prune_partitions(
    files: Sequence[LogFile], condition: "Condition", evaluate: Callable[[pa.Table], Array]
) -> Sequence[LogFile]:
    """Drop the files that fail a condition which is on their partitions alone. Any other keeps them all.

    `evaluate` gets a table with each file's partition in a row, and flags the rows that meet the condition.
    """
    keys = list(dict.fromkeys(key for file in files for key in file.partition))
    if not condition.uses_only(keys):
        return files
    partitions = pa.table(
        {key: pa.array([file.partition.get(key) or None for file in files], pa.string()) for key in keys}
    )
    kept = list(compress(files, evaluate(partitions)))
    if not kept:
        raise InputError(f"The log is empty: no partition meets {condition.text!r}.")
    return kept


@dataclass(frozen=True)
class ConditionColumns:
    """The columns that a condition names.

    They are read under the temporary roles `where0`, `where1` and so on, because their own names could be
    those of other roles.

    Attributes:
        name_of_role: The column's own name for each of those roles.
        schema: The columns' own names, and the types in which they are read.
        untyped: The names of those that come from a text file or a path, where an empty cell means null.
    """

    name_of_role: dict[str, str]
    schema: pa.Schema
    untyped: list[str]

    @classmethod
    def of(cls, condition: "Condition | None", sources: Sequence[Source]) -> "ConditionColumns":
        all_names = (name for source in sources for name in source.columns.names)
        names = condition.mentioned_columns(all_names) if condition else []
        types = {}
        untyped = []
        for name in names:
            having = [source for source in sources if name in source.columns.names]
            found_types = {_type_for_condition(source.columns.field(name).type) for source in having}
            types[name] = found_types.pop() if len(found_types) == 1 else pa.string()
            if any(source.format != "parquet" or name in source.path_columns for source in having):
                untyped.append(name)
        return cls({f"where{i}": name for i, name in enumerate(names)}, pa.schema(types), untyped)

    def added_to(self, schema: pa.Schema) -> pa.Schema:
        """Append the temporary roles to a schema."""
        return pa.schema([*schema, *zip(self.name_of_role, self.schema.types, strict=True)])

    def with_nulls(self, rows: pa.Table) -> pa.Table:
        """Replace the empty cells of the untyped columns with nulls."""
        for role, name in self.name_of_role.items():
            if name in self.untyped:
                rows = cells.with_column(rows, role, pc.if_else(pc.equal(rows[role], ""), None, rows[role]))
        return rows

    def filter(self, rows: pa.Table, condition: "Condition") -> pa.Table:
        """Keep the rows that meet the condition, and drop the temporary roles.

        A row that could not be read is kept too, so that it is reported among the rejected rows.
        """
        roles = list(self.name_of_role)
        own_columns = self.with_nulls(rows).select(roles).rename_columns(self.schema.names)
        is_kept = condition.mask(own_columns, self.untyped) | np.asarray(rows["fault"].is_valid())
        return rows.drop(roles).filter(is_kept)


def _type_for_condition(arrow_type: pa.DataType) -> pa.DataType:
    """Return the portable type, except that decimals and times stay comparable and do not become text."""
    if pa.types.is_decimal(arrow_type):
        return pa.float64()
    if pa.types.is_timestamp(arrow_type):
        return pa.timestamp("us", "UTC")
    return cells.portable_type(arrow_type)
