"""Bringing the history's answers back to today's tasks, so that a late answer does not stand alone.

The earlier rows are added to the log before its one shuffle. They travel in columns of their own, as text,
since their types may not be today's. After the shuffle, each batch moves them into the log's own columns.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.reasons import STATISTICAL
from hrrasa_spark.engines.engine import Engine, Frame
from hrrasa_spark.fields.answers import AGE, is_from_history
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.names import Names
from hrrasa_spark.storage.chain import Link
from hrrasa_spark.storage.folder import ResultFolder
from hrrasa_spark.storage.manifest import Manifest
from hrrasa_spark.storage.migrations.tables import Source, sources_of
from hrrasa_spark.storage.tables import read_table

ORIGIN = "origin"
WAS_GOLD = "was gold"  # It is null if the earlier result does not say.
_EARLIER = "earlier "  # The columns that hold an earlier row's cells have this before their roles.
_SCREENED = [reason.label for reason in STATISTICAL]


class Origin(IntEnum):
    """Where a row comes from."""

    TODAY = 0
    ANSWER = 1  # It is an answer that an earlier run used.
    SCREENED = 2  # It is an answer whose worker an earlier run's screen removed.
    RESULT = 3  # It is a task's result, from a folder that kept no answers.
    GOLD = 4  # It is a task's known answer.


def with_earlier_rows(log: Frame, chain: Sequence[Link], fields: Sequence[Field], engine: Engine) -> Frame:
    """Add to the log the rows that the earlier results have for its tasks."""
    log_schema, task_ids = engine.schema(log), engine.task_ids(log)
    task_type = log_schema.field("task").type
    roles = [role for role in ("worker", "assignment", "time") if role in log_schema.names]
    roles += [role for field in fields for role in field.parser.names]
    schema = pa.schema(
        {"task": task_type, AGE: pa.int32(), ORIGIN: pa.int32(), WAS_GOLD: pa.bool_()}
        | {_EARLIER + role: pa.string() for role in roles}
    )

    frames = []
    for age, link in enumerate(chain, start=1):
        if (
            link.folder is None
            or link.manifest is None
            or not _may_share_tasks(link.folder, task_ids, engine)
        ):
            continue
        for origin, source in _sources(link.manifest, Names(fields)):
            frame = read_table(link.folder.storage, f"{link.folder.path}/{source.table}", engine.spark)
            convert = partial(_as_earlier_rows, fields, schema, age, origin, source)
            # Filtering first is far cheaper, but needs ids of the same type.
            if engine.schema(frame).field("task").type == task_type:
                frames.append(engine.map_rows(engine.matching(frame, task_ids), convert, schema))
            else:
                frames.append(engine.matching(engine.map_rows(frame, convert, schema), task_ids))
    return engine.union([log, *frames])


def _may_share_tasks(folder: ResultFolder, task_ids: Frame, engine: Engine) -> bool:
    """Most results share no task with the log. In-process, one column shows that. Spark would need a job."""
    if engine.spark is not None:
        return True
    earlier_ids = read_table(folder.storage, f"{folder.path}/tasks", None, ["task"])["task"]
    earlier_ids = cells.exactly_as(earlier_ids, engine.schema(task_ids).field("task").type)
    return len(engine.matching(pa.table({"task": earlier_ids}), task_ids)) > 0


def _sources(manifest: Manifest, names: Names) -> list[tuple[Origin, Source]]:
    stored = sources_of(manifest)
    screened = None
    has_screened_rows = any(label in manifest["counts"]["rejected_by_reason"] for label in _SCREENED)
    if has_screened_rows and stored.counted_rejects is not None:
        screened = Source(stored.counted_rejects.table, partial(_screened_only, names.added("reason")))
    by_origin = (
        (Origin.ANSWER, stored.answers),
        (Origin.RESULT, stored.results),
        (Origin.GOLD, stored.known_answers),
        (Origin.SCREENED, screened),
    )
    return [(origin, source) for origin, source in by_origin if source is not None]


def _screened_only(reason_column: str, rejected: pa.Table) -> pa.Table:
    return rejected.filter(pc.is_in(rejected[reason_column], pa.array(_SCREENED)))


def _as_earlier_rows(
    fields: Sequence[Field], schema: pa.Schema, age: int, origin: Origin, source: Source, rows: pa.Table
) -> pa.Table:
    rows, names = source.convert(rows), Names(fields)
    columns = {
        "task": cells.exactly_as(rows["task"], schema.field("task").type),
        AGE: np.full(len(rows), age),
        ORIGIN: np.full(len(rows), int(origin)),
    }
    optional = {
        _EARLIER + "worker": "worker",
        _EARLIER + "assignment": names.added("assignment"),
        _EARLIER + "time": names.added("time"),
        WAS_GOLD: names.added("is_gold"),
    }
    columns |= {column: rows[name] for column, name in optional.items() if name in rows.column_names}
    for field in fields:
        for role, name in field.parser.names.items():
            columns[_EARLIER + role] = field.parser.to_cells(rows[name])
    return cells.conform(pa.table(columns), schema)


def has_earlier_rows(rows: pa.Table) -> bool:
    return bool(is_from_history(rows).any())


def in_own_columns(rows: pa.Table, fields: Sequence[Field]) -> pa.Table:
    """Move a batch's earlier rows, if it has any, into the log's own columns."""
    columns = {name: rows[name] for name in rows.column_names if not name.startswith(_EARLIER)}
    if not has_earlier_rows(rows):
        return pa.table(columns)

    to_cells = {role: field.parser.to_cells for field in fields for role in field.parser.names}
    for role in (name.removeprefix(_EARLIER) for name in rows.column_names if name.startswith(_EARLIER)):
        today, earlier = columns[role], rows[_EARLIER + role]
        if role == "worker":
            columns[role] = pc.coalesce(today, cells.exactly_as(earlier, today.type))
        else:
            columns[role] = pc.coalesce(to_cells.get(role, cells.as_text)(today), earlier)
    return pa.table(columns)


def origins(rows: pa.Table) -> Array:
    """Return the `Origin` of each row of a batch that has earlier rows."""
    return np.asarray(rows[ORIGIN].fill_null(int(Origin.TODAY)))


def earlier_gold_rows(rows: pa.Table) -> Array:
    """Return the positions of the rows that hold a task's known answer, the latest first."""
    positions = np.flatnonzero(origins(rows) == Origin.GOLD)
    return positions[np.argsort(np.asarray(rows[AGE].take(positions)), kind="stable")]
