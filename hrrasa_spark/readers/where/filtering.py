"""`--where` on files: skipping partitions, and carrying the columns that it names beside the roles."""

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
    from hrrasa_spark.readers.where.condition import Condition  # its SQL parser is slow to import

    return Condition(request.where)


def pruned(
    files: Sequence[LogFile], condition: "Condition", mask: Callable[[pa.Table], Array]
) -> Sequence[LogFile]:
    """The files that meet a condition on their partitions alone, or all of them for any other."""
    keys = list(dict.fromkeys(key for file in files for key in file.partition))
    if not condition.is_about(keys):
        return files
    partitions = pa.table(
        {key: pa.array([file.partition.get(key) or None for file in files], pa.string()) for key in keys}
    )
    if not (kept := list(compress(files, mask(partitions)))):
        raise InputError(f"The log is empty: no partition meets {condition.text!r}.")
    return kept


@dataclass(frozen=True)
class Carried:
    """The columns that a condition names. They take roles for a moment, since their names may be anything."""

    names: dict[str, str]  # by role
    schema: pa.Schema  # by name
    untyped: list[str]  # the names of those that come from a text file, where an empty cell is null

    @classmethod
    def of(cls, condition: "Condition | None", sources: Sequence[Source]) -> "Carried":
        every = (name for source in sources for name in source.columns.names)
        names = condition.mentions(every) if condition else []
        types, untyped = {}, []
        for name in names:
            holders = [source for source in sources if name in source.columns.names]
            kinds = {_carried_type(source.columns.field(name).type) for source in holders}
            types[name] = kinds.pop() if len(kinds) == 1 else pa.string()
            untyped += [name] * any(each.kind != "parquet" or name in each.constants for each in holders)
        return cls({f"where{i}": name for i, name in enumerate(names)}, pa.schema(types), untyped)

    def added_to(self, schema: pa.Schema) -> pa.Schema:
        return pa.schema([*schema, *zip(self.names, self.schema.types, strict=True)])

    def with_nulls(self, rows: pa.Table) -> pa.Table:
        for role, name in self.names.items():
            if name in self.untyped:
                emptied = pc.if_else(pc.equal(rows[role], ""), None, rows[role])
                rows = rows.set_column(rows.column_names.index(role), role, emptied)
        return rows

    def filtered(self, rows: pa.Table, condition: "Condition") -> pa.Table:
        """A row that could not be read is kept, to be rejected."""
        named = self.with_nulls(rows).select(list(self.names)).rename_columns(self.schema.names)
        kept = condition.mask(named, self.untyped) | np.asarray(rows["fault"].is_valid())
        return rows.drop(list(self.names)).filter(kept)


def _carried_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_decimal(kind):
        return pa.float64()
    return pa.timestamp("us", "UTC") if pa.types.is_timestamp(kind) else cells.portable_type(kind)
