"""The tables `classes` and `confusion`, which a run estimates and `evaluate` counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.decisions.classes.gold_cases import GoldCases
from hrrasa_spark.decisions.classes.scores import ClassScores
from hrrasa_spark.fields.class_counts import NO_CLASS, Cells
from hrrasa_spark.storage.class_tables import class_schemas
from hrrasa_spark.storage.contents import CLASSES, CONFUSION

_LEAST_TASKS = 0.005  # A pair of classes with fewer tasks than this rounds to none, and gets no row.
_MOST_CONFUSED_PAIRS = 100_000


@dataclass(frozen=True)
class FieldClasses:
    """One field's classes, by number.

    Attributes:
        labels: Each class as a result writes it. The empty label is null.
        tasks: The tasks that have each class as their result.
        gold: What a run's gold has of each class. `evaluate` has none.
        unanswered_tasks: The tasks of a run that are not gold and have no result.
    """

    name: str
    is_set: bool
    labels: pa.Array
    tasks: Array
    scores: ClassScores
    gold: GoldCases | None = None
    unanswered_tasks: int = 0

    @cached_property
    def in_order(self) -> Array:
        """The classes' numbers, in the order of their labels."""
        return np.asarray(pc.sort_indices(self.labels), np.int64)

    @cached_property
    def confused(self) -> Cells:
        """The errors by pair of classes, the commonest first. A label's error must name both."""
        errors, classes = self.scores.errors, len(self.labels)
        pairs = Cells.of(errors._replace(band=np.zeros_like(errors.band)).summed(classes), classes)
        names_both = (pairs.delivered != NO_CLASS) & (pairs.true != NO_CLASS)
        pairs = pairs.where((names_both | self.is_set) & (pairs.amount >= _LEAST_TASKS))
        return pairs.where(np.argsort(-pairs.amount.round(6), kind="stable")[:_MOST_CONFUSED_PAIRS])


def class_tables(fields: Sequence[FieldClasses]) -> dict[str, pa.Table]:
    """Labels keep their type if that is the same in every field, and are text if not."""
    types = {field.labels.type for field in fields}
    label_type = types.pop() if len(types) == 1 else pa.string()
    schemas = class_schemas(label_type)
    classes, confusion = [schemas[CLASSES].empty_table()], [schemas[CONFUSION].empty_table()]
    for field in fields:
        labels = field.labels if field.labels.type == label_type else cells.as_text(field.labels)
        classes.append(_class_rows(field, labels, schemas[CLASSES]))
        confusion.append(_confusion_rows(field, labels, schemas[CONFUSION]))
    return {CLASSES: pa.concat_tables(classes), CONFUSION: pa.concat_tables(confusion)}


def _class_rows(field: FieldClasses, labels: pa.Array, schema: pa.Schema) -> pa.Table:
    figures = (pa.array(each, from_pandas=True) for each in (*field.scores.precision, *field.scores.recall))
    columns = [pa.repeat(field.name, len(labels)), labels, field.tasks.astype(np.int64), *figures]
    return pa.table(columns, schema=schema).take(field.in_order)


def _confusion_rows(field: FieldClasses, labels: pa.Array, schema: pa.Schema) -> pa.Table:
    """List the errors first, so that the table starts with the classes that are most often confused."""
    scores, confused = field.scores, field.confused
    found = field.in_order[scores.right[field.in_order] >= _LEAST_TASKS]
    true, delivered = np.append(confused.true, found), np.append(confused.delivered, found)
    tasks = np.append(confused.amount, scores.right[found])
    columns = [
        pa.repeat(field.name, len(tasks)),
        *(labels.take(pa.array(each, mask=each == NO_CLASS)) for each in (true, delivered)),
        tasks,
        pa.array(ratio(tasks, scores.cases[true]), mask=true == NO_CLASS),
    ]
    return pa.table(columns, schema=schema)
