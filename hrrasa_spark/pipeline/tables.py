"""A batch's rows of `tasks`, `answers` and `rejected`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.engines.engine import Frame, Parts
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.handover import Columns, Decision
from hrrasa_spark.pipeline.pack import BatchRows, FieldRows
from hrrasa_spark.pipeline.schemas import Schemas, unaided

_IDS = ("worker", "row")

Makers = dict[str, Callable[[], Frame]]  # by table


@dataclass(frozen=True)
class TableInParts:
    """A maker of a table whose rows are a function of one value of each part."""

    parts: Parts
    function: Callable[..., pa.Table]
    schema: pa.Schema
    reads: str

    def __call__(self) -> Frame:
        return self.parts.rows(self.function, self.schema, self.reads)


@dataclass(frozen=True)
class Outcome:
    """What one field makes of one block."""

    field: int
    places: FieldRows
    decision: Decision
    described: Columns  # by answer
    errors: Tally  # by worker
    is_blind: bool = False  # of gold tasks, as if their answers were not known


def task_table(schemas: Schemas, outcomes: Sequence[Outcome], rows: BatchRows | None) -> pa.Table:
    """A gold task's expected error is still that of its unaided result."""
    if rows is None:
        return schemas.tasks.empty_table()
    count = len(rows.tasks)
    columns: Columns = {"task": rows.tasks, schemas.own("n_answers"): np.bincount(rows.task, minlength=count)}
    columns |= {name: rows.kept[role] for role, name in schemas.kept.items()}
    for each in outcomes:
        field = schemas.fields[each.field]
        decided = _unaided(field, each) if each.is_blind else _decided(field, each, rows)
        for name, column in schemas.named(field, spread(decided, each.places.tasks, count)).items():
            columns[name] = overlaid(column, columns[name]) if each.is_blind and name in columns else column
    columns = cells.columns_of(cells.conform(pa.table(columns), schemas.tasks))

    gold = rows.gold if schemas.is_assessed else None  # crowd-kit's classes return the nearest worker's
    columns[schemas.own("is_gold")] = np.zeros(count, bool) if gold is None else gold["number"].is_valid()
    confidences = [schemas.of(field, "confidence") for field in schemas.fields]
    columns |= {name: pc.fill_null(columns[name], 0) for name in confidences}
    if gold is not None:
        columns |= _known(schemas, columns, gold)
    columns[schemas.own("confidence")] = reduce(pc.min_element_wise, map(columns.get, confidences))
    return cells.conform(pa.table(columns), schemas.tasks)


def _decided(field: Field, outcome: Outcome, rows: BatchRows) -> Columns:
    decided, places = dict(outcome.decision.columns), outcome.places
    if field.is_defended:  # a blank is no vote, but it is one more worker who saw no answer
        answers = np.bincount(rows.task[places.answers])[places.tasks]
        decided["confidence"] = decided["confidence"] * answers / (answers + rows.blanks[places.tasks])
    if outcome.decision.chosen is not None:
        chosen = rows.answers.select(
            [role for role in ("worker", "row") if role in rows.answers.column_names]
        )
        decided |= cells.columns_of(chosen.take(places.answers[outcome.decision.chosen]))
    return decided


def _unaided(field: Field, outcome: Outcome) -> Columns:
    columns = outcome.decision.columns
    errors = {each.error: columns[each.error] for each in field.assessed}
    return errors | {unaided(role): columns[role] for role in field.delivered}


def _known(schemas: Schemas, columns: Columns, gold: pa.Table) -> Columns:
    known = {}
    for field in schemas.fields:
        is_known = reduce(pc.or_, (gold[role].is_valid() for role in field.names))
        for role, truth in field.delivered.items():
            name = schemas.of(field, role)
            known[name] = overlaid(
                cells.converted(field.as_result(gold[truth]), columns[name].type), columns[name]
            )
        for role, value in (("confidence", 1.0), ("worker", None)):
            if role in field.task_types:
                name = schemas.of(field, role)
                known[name] = pc.if_else(is_known, value, columns[name])
    return known


def answer_table(schemas: Schemas, outcomes: Sequence[Outcome], rows: BatchRows | None) -> pa.Table:
    if rows is None:
        return schemas.answers.empty_table()
    is_gold = (
        np.zeros(len(rows.tasks), bool) if rows.gold is None else np.asarray(rows.gold["number"].is_valid())
    )
    columns = cells.columns_of(rows.answers) | {"is_gold": is_gold[rows.task]}
    columns = {name if name in _IDS else schemas.own(name): each for name, each in columns.items()}
    columns["task"] = rows.tasks.take(rows.task)
    for each in outcomes:
        columns |= schemas.named(
            schemas.fields[each.field], spread(each.described, each.places.answers, len(rows.task))
        )
    return cells.conform(pa.table(columns), schemas.answers)


def rejected_table(schemas: Schemas, source: str | None, rejected: pa.Table | None) -> pa.Table:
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


def overlaid(over: cells.Column, under: cells.Column) -> pa.Array:
    """`pc.coalesce`, for lists too."""
    both = pa.concat_arrays([cells.whole(over), cells.whole(under)])
    return both.take(np.arange(len(over)) + len(over) * np.asarray(over.is_null()))


def spread(columns: Columns, at: Array, count: int) -> Columns:
    """Columns of `count` rows, with the given ones at these positions and nulls between."""
    table = pa.table(columns)
    if len(at) < count or (np.diff(at) < 0).any():
        source = np.full(count, -1)
        source[at] = np.arange(len(at))
        table = table.take(pa.array(source, mask=source < 0))
    return cells.columns_of(table)
