"""The rows of `tasks`, `answers` and `rejected`, which are made only when they are wanted."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.tally import Bundle
from hrrasa_spark.engines.engine import Frame, Parts
from hrrasa_spark.pipeline.decide import Decider, Pending, spread
from hrrasa_spark.pipeline.pack import BatchRows, Blocks
from hrrasa_spark.pipeline.schemas import Schemas

_IDS = ("worker", "assignment", "row")

Makers = dict[str, Callable[[], Frame]]  # by table


def table_makers(decider: Decider, packed: Parts, decided: Parts, sums: Bundle, source: str | None) -> Makers:
    schemas = decider.schemas
    return {
        "tasks": partial(decided.rows, partial(_task_rows, schemas, sums), schemas.tasks, "tasks", "pending"),
        "answers": partial(packed.rows, partial(answer_rows, decider), schemas.answers, "blocks", "rows"),
        "rejected": partial(
            packed.rows, partial(_rejected_rows, schemas, source), schemas.rejected, "rejected"
        ),
    }


def _task_rows(schemas: Schemas, sums: Bundle, tasks: pa.Table, pending: Pending) -> pa.Table:
    columns = cells.columns_of(tasks)
    for number, (at, waiting) in pending.items():
        field = schemas.fields[number]
        decided = {role: cells.whole(tasks[schemas.of(field, role)]).take(at) for role in field.task_types}
        finished = spread(field.finish(decided, waiting, sums[number]), at, len(tasks))
        columns |= {
            name: pc.coalesce(each, columns[name]) for name, each in schemas.named(field, finished).items()
        }
    return cells.conform(pa.table(columns), schemas.tasks)


def answer_rows(decider: Decider, blocks: Blocks, rows: BatchRows | None) -> pa.Table:
    schemas = decider.schemas
    if rows is None:
        return schemas.answers.empty_table()
    is_gold = (
        np.zeros(len(rows.tasks), bool) if rows.gold is None else np.asarray(rows.gold["number"].is_valid())
    )
    columns = cells.columns_of(rows.answers) | {"is_gold": is_gold[rows.task]}
    columns = {name if name in _IDS else schemas.own(name): each for name, each in columns.items()}
    columns["task"] = rows.tasks.take(rows.task)
    for number, block in blocks.items():
        field, places = schemas.fields[number], rows.fields[number]
        parameters = decider.parameters[number].of(block.keys)
        described = field.given(block, places.details, np.arange(len(block.worker)), parameters)
        described |= field.describe(block, places.details, parameters)
        columns |= schemas.named(field, spread(described, places.answers, len(rows.task)))
    return cells.conform(pa.table(columns), schemas.answers)


def _rejected_rows(schemas: Schemas, source: str | None, rejected: pa.Table | None) -> pa.Table:
    if rejected is None:
        return schemas.rejected.empty_table()
    columns = cells.columns_of(rejected)
    if source:
        columns["source"] = pc.binary_join_element_wise(
            source, columns.get("source", pa.repeat("", len(rejected))), ""
        )
    answers = {role: name for field in schemas.fields for role, name in field.names.items()}
    named = {answers.get(role) or schemas.own(role): column for role, column in columns.items()}
    return cells.conform(pa.table(named), schemas.rejected)
