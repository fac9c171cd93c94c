"""What the last pass gathers about each class: the open tasks' expected errors, and gold's real ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array, find
from hrrasa_spark.core.cells import Column
from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.fields.class_counts import ClassCounts, ExpectedClasses, Memberships, real_errors
from hrrasa_spark.fields.class_list import HasClasses
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.names import unaided
from hrrasa_spark.pipeline.results.schemas import Schemas
from hrrasa_spark.pipeline.results.tables import DecidedTasks, FieldColumns


@dataclass(frozen=True)
class ClassSums(Sums):
    """One field's counts. Their number grows with the classes, and not with the tasks.

    Attributes:
        expected: The tasks that are not gold, with the errors that the model expects.
        gold: The gold tasks' unaided results, with their real errors.
        known: The gold tasks whose known answer has each class.
        unanswered_tasks: The tasks that are not gold and have no result.
    """

    expected: ClassCounts
    gold: ClassCounts
    known: Array  # (classes,)
    unanswered_tasks: int


class Outcome(Protocol):
    """What one field's model made of one block."""

    @property
    def columns(self) -> FieldColumns: ...

    @property
    def class_counts(self) -> ExpectedClasses | None: ...


def class_sums(
    schemas: Schemas,
    decided: Sequence[Outcome],
    held_out: Sequence[Outcome],
    tasks: DecidedTasks,
    gold: pa.Table | None,
) -> tuple[ClassSums | None, ...]:
    """Return one batch's counts for each field, or None for one with no classes. `gold` has every task."""
    expected = {each.columns.field: each.class_counts.counts for each in decided if each.class_counts}
    gold_bands = np.zeros((len(schemas.fields), len(tasks.table)), np.int64)
    for each in held_out:
        if each.class_counts:
            gold_bands[each.columns.field, each.columns.tasks] = each.class_counts.band
    return tuple(
        _of_field(schemas, field, expected.get(number, ClassCounts.none()), gold_bands[number], tasks, gold)
        for number, field in enumerate(schemas.fields)
    )


def _of_field(
    schemas: Schemas,
    field: Field,
    expected: ClassCounts,
    gold_band: Array,
    tasks: DecidedTasks,
    gold: pa.Table | None,
) -> ClassSums | None:
    parser = field.parser
    if not isinstance(parser, HasClasses) or (keys := parser.known_class_keys) is None:
        return None
    (column,) = field.model.layout.estimated
    expected_error = np.asarray(tasks.table[schemas.of(field, column.error)])
    is_known, has_result = tasks.is_known[column.name], ~np.isnan(expected_error)
    unanswered = int((~has_result & ~is_known).sum())
    if gold is None or not is_known.any():
        return ClassSums(expected, ClassCounts.none(), np.zeros(len(keys)), unanswered)

    def memberships(values: Column) -> Memberships:
        rows, spellings = parser.spellings(values)
        return Memberships(rows, find(keys, parser.class_keys(spellings)))

    known = memberships(gold[column.answer].filter(is_known)).number
    scored = np.flatnonzero(is_known & has_result)
    results = memberships(tasks.table[schemas.of(field, unaided(column.result))].take(scored))
    errors = real_errors(results, memberships(gold[column.answer].take(scored)), len(keys), parser.is_set)
    on_gold = ClassCounts.of(len(keys), gold_band[scored], np.ones(len(scored), bool), results, errors)
    return ClassSums(expected, on_gold, np.bincount(known[known >= 0], minlength=len(keys)), unanswered)
