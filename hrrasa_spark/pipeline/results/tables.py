"""One batch's rows of the tables `tasks`, `answers`, `rejected` and `known_answers`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.engines.engine import Frame, Parts, Slot
from hrrasa_spark.fields.answers import TASK_NUMBER
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.layout import CONFIDENCE, Columns
from hrrasa_spark.pipeline.names import unaided
from hrrasa_spark.pipeline.parts import BatchRows, selected
from hrrasa_spark.pipeline.results.schemas import Schemas

Makers = dict[str, Callable[[], Frame]]  # For each table, a function that makes it.


@dataclass(frozen=True)
class TableInParts:
    """The maker of a table whose rows are a function of one value of each part."""

    parts: Parts
    function: Callable[[Any], pa.Table]
    schema: pa.Schema
    reads: Slot[Any]

    def __call__(self) -> Frame:
        return self.parts.rows(self.function, self.schema, self.reads)


@dataclass(frozen=True)
class FieldColumns:
    """What one field's model made of one block, with its columns named by role.

    Attributes:
        field: The field's number.
        tasks: The position of each of the block's tasks among the batch's.
        answers: The same for its answers.
        winners: Each task's winning answer, as a position in the block, if the result names a winner.
    """

    field: int
    tasks: Array
    answers: Array
    task_columns: Columns
    answer_columns: Columns
    winners: Array | None


@dataclass(frozen=True)
class DecidedTasks:
    """One batch's rows of `tasks`, before gold has calibrated their expected errors.

    Attributes:
        table: The rows. A gold task's expected error is still that of its unaided result.
        is_known: For each estimated result, by name, whether each task's is a known answer.
    """

    table: pa.Table
    is_known: dict[str, Array]


@dataclass(frozen=True)
class DecidedAnswers:
    """One batch's rows of `answers`, before gold has calibrated their probabilities.

    Attributes:
        task_errors: For each result that has probabilities, by name, the expected error of each answer's
            task. It is NaN where the result is a known answer.
    """

    table: pa.Table
    task_errors: dict[str, Array]

    @classmethod
    def of(cls, schemas: Schemas, table: pa.Table, tasks: DecidedTasks, rows: BatchRows) -> Self:
        task_errors = {}
        for field, column in schemas.estimated:
            if field.model.layout.even_probability is not None:
                expected = np.asarray(tasks.table[schemas.of(field, column.error)])
                task_errors[column.name] = np.where(tasks.is_known[column.name], np.nan, expected)[rows.task]
        return cls(table, task_errors)


def decided_tasks(
    schemas: Schemas,
    decided: Sequence[FieldColumns],
    held_out: Sequence[FieldColumns],
    rows: BatchRows | None,
) -> DecidedTasks:
    """Put the fields' results side by side. `held_out` has the gold tasks, decided as if they were open."""
    if rows is None:
        is_known = {column.name: np.zeros(0, bool) for _, column in schemas.estimated}
        return DecidedTasks(schemas.tasks.empty_table(), is_known)
    count = len(rows.task_ids)
    columns: Columns = {
        "task": rows.task_ids,
        schemas.added("n_answers"): np.bincount(rows.task, minlength=count),
    }
    columns |= {name: rows.kept[role] for role, name in schemas.kept.items()}
    for own in decided:
        field = schemas.fields[own.field]
        columns |= schemas.renamed(field, _scattered(_results(field, own, rows), own.tasks, count))
    for own in held_out:
        field = schemas.fields[own.field]
        for name, column in schemas.renamed(
            field, _scattered(_unaided_results(field, own), own.tasks, count)
        ).items():
            columns[name] = _overlaid(column, columns[name]) if name in columns else column
    columns = cells.columns_of(cells.conform(pa.table(columns), schemas.tasks))

    confidences = [schemas.of(field, CONFIDENCE) for field in schemas.fields]
    columns |= {name: pc.fill_null(columns[name], 0) for name in confidences}
    columns[schemas.added("is_gold")] = np.zeros(count, bool)
    is_known = {column.name: np.zeros(count, bool) for _, column in schemas.estimated}
    if rows.gold is not None and schemas.mode.delivers_gold:
        columns |= _known_results(schemas, columns, rows.gold)
        is_known = {
            column.name: np.asarray(rows.gold[column.answer].is_valid()) for _, column in schemas.estimated
        }
    # A form is as sure as the least sure of its fields.
    columns[schemas.added(CONFIDENCE)] = reduce(pc.min_element_wise, [columns[name] for name in confidences])
    return DecidedTasks(cells.conform(pa.table(columns), schemas.tasks), is_known)


def _results(field: Field, own: FieldColumns, rows: BatchRows) -> Columns:
    columns = dict(own.task_columns)
    if field.model.is_defended and field.model.layout.even_probability is None:
        # A blank is not a vote, but it is one more worker who found no answer, so it lowers the agreement.
        answers = np.bincount(rows.task[own.answers])[own.tasks]
        columns[CONFIDENCE] = columns[CONFIDENCE] * answers / (answers + rows.blanks[own.tasks])
    if own.winners is not None:
        columns |= cells.columns_of(selected(rows.answers, "worker", "row").take(own.answers[own.winners]))
    return columns


def _unaided_results(field: Field, own: FieldColumns) -> Columns:
    layout = field.model.layout
    errors = {column.error: own.task_columns[column.error] for column in layout.estimated}
    return errors | {unaided(role): own.task_columns[role] for role in layout.delivered}


def _known_results(schemas: Schemas, columns: Columns, gold: pa.Table) -> Columns:
    """Return the columns that gold changes. A known answer has a confidence of 1, and is no worker's."""
    changed = {schemas.added("is_gold"): gold[TASK_NUMBER].is_valid()}
    for field in schemas.fields:
        layout = field.model.layout
        for role, answer in layout.delivered.items():
            name = schemas.of(field, role)
            known = cells.converted(field.parser.to_result(gold[answer]), columns[name].type)
            changed[name] = _overlaid(known, columns[name])
        is_known = reduce(pc.or_, [gold[role].is_valid() for role in field.parser.names])
        confidence, worker = schemas.of(field, CONFIDENCE), schemas.of(field, "worker")
        changed[confidence] = pc.if_else(is_known, 1.0, columns[confidence])
        if layout.names_winner:
            changed[worker] = pc.if_else(is_known, None, columns[worker])
    return changed


def known_answers_table(schemas: Schemas, tasks: DecidedTasks) -> pa.Table:
    """Return the gold tasks, with null for each result that gold did not give."""
    gold_rows = np.flatnonzero(np.asarray(tasks.table[schemas.added("is_gold")]))
    columns = {"task": tasks.table["task"].take(gold_rows)}
    for name, is_known in tasks.is_known.items():
        columns[name] = tasks.table[name].take(pa.array(gold_rows, mask=~is_known[gold_rows]))
    return pa.table(columns, schema=schemas.known_answers)


def answers_table(schemas: Schemas, decided: Sequence[FieldColumns], rows: BatchRows | None) -> pa.Table:
    if rows is None:
        return schemas.answers.empty_table()
    is_gold = np.zeros(len(rows.task_ids), bool)
    if rows.gold is not None:
        is_gold = np.asarray(rows.gold[TASK_NUMBER].is_valid())
    columns = {"task": rows.task_ids.take(rows.task), schemas.added("is_gold"): is_gold[rows.task]}
    for role, column in cells.columns_of(rows.answers).items():
        columns[role if role in ("worker", "row") else schemas.added(role)] = column
    for own in decided:
        own_columns = _scattered(own.answer_columns, own.answers, len(rows.task))
        columns |= schemas.renamed(schemas.fields[own.field], own_columns)
    return cells.conform(pa.table(columns), schemas.answers)


def rejected_table(schemas: Schemas, source: str | None, rejected: pa.Table | None) -> pa.Table:
    """`source` is what every row's own `source` starts with, or all of it if the rows have none."""
    if rejected is None:
        return schemas.rejected.empty_table()
    columns = cells.columns_of(rejected)
    if source:
        own_sources = columns.get("source", pa.repeat("", len(rejected)))
        columns["source"] = pc.binary_join_element_wise(source, own_sources, "")
    answer_names = {role: name for field in schemas.fields for role, name in field.parser.names.items()}
    named = {answer_names.get(role) or schemas.added(role): column for role, column in columns.items()}
    return cells.conform(pa.table(named), schemas.rejected)


def _overlaid(over: cells.Column, under: cells.Column) -> pa.Array:
    """Take each value from `over`, or from `under` where that is null. `pc.coalesce` fails on lists."""
    both = pa.concat_arrays([cells.whole(over), cells.whole(under)])
    return both.take(np.arange(len(over)) + len(over) * np.asarray(over.is_null()))


def _scattered(columns: Columns, positions: Array, length: int) -> Columns:
    """Lengthen columns, putting their rows at the given positions and nulls between."""
    table = pa.table(columns)
    is_in_place = len(positions) == length and (np.diff(positions) >= 0).all()
    if not is_in_place:
        source = np.full(length, -1)
        source[positions] = np.arange(len(positions))
        table = table.take(pa.array(source, mask=source < 0))
    return cells.columns_of(table)
