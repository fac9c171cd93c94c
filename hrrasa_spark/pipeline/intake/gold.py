"""The known answers to a batch's tasks. They come from a gold file, from the platform or from the history."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, find
from hrrasa_spark.fields.answers import TASK_NUMBER
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.history.rejoin import earlier_gold_rows, has_earlier_rows
from hrrasa_spark.pipeline.intake.rules import Rules
from hrrasa_spark.readers.columns.mapping import GOLD_PREFIX
from hrrasa_spark.readers.side_files import ReferenceAnswers, has_answer


def gold_of_batch(rules: Rules, rows: pa.Table, task: Array, task_keys: Array) -> pa.Table | None:
    """Return a row for each gold task, in order of task, or None if there are none.

    Where several sources know a task, the gold file goes before the platform, and that before the history.
    Only a gold file can have vectors, so the other two are not used in a log that has any.
    """
    sources = []
    if rules.gold is not None:
        sources.append(_from_file(rules.gold, task_keys))
    if not rules.vector_roles:
        if any(name.startswith(GOLD_PREFIX) for name in rows.column_names):
            sources.append(_from_platform(rules.fields, rows, task))
        if has_earlier_rows(rows) and len(positions := earlier_gold_rows(rows)):
            earlier = rows.take(positions)
            sources.append(_parsed(rules.fields, earlier["task"], task[positions], cells.columns_of(earlier)))
    if not any(map(len, sources)):
        return None
    gold = pa.concat_tables(sources)
    _, first_for_each_task = np.unique(np.asarray(gold[TASK_NUMBER]), return_index=True)
    return gold.take(first_for_each_task)


def _from_file(gold: ReferenceAnswers, task_keys: Array) -> pa.Table:
    position = find(gold.keys, task_keys)
    tasks = np.flatnonzero(position >= 0)
    return gold.table.take(position[tasks]).append_column(TASK_NUMBER, [tasks])


def _from_platform(fields: Sequence[Field], rows: pa.Table, task: Array) -> pa.Table:
    """Every row of a task repeats its gold. They are sorted, so that the least wins if they differ."""
    roles = [role for field in fields for role in field.parser.names]
    columns, nothing = cells.columns_of(rows), pa.nulls(len(rows), pa.string())
    gold = _parsed(
        fields, rows["task"], task, {role: columns.get(GOLD_PREFIX + role, nothing) for role in roles}
    )
    return gold.take(np.lexsort([cells.ranks(cells.as_text(gold[role])) for role in reversed(roles)]))


def _parsed(
    fields: Sequence[Field], task_ids: cells.Column, task: Array, columns: Mapping[str, cells.Column]
) -> pa.Table:
    """Parse columns of known answers, and keep the rows that have any."""
    values = {
        role: field.parser.parse_known(role, columns[role]).values
        for field in fields
        for role in field.parser.names
    }
    gold = pa.table({"task": cells.as_text(task_ids), **values, TASK_NUMBER: task})
    return gold.filter(has_answer(values, fields))
