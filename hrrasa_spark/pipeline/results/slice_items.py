"""The errors of one batch's results and answers, one by one, which slices.py sums by slice."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.difficulty import Difficulty
from hrrasa_spark.fields.error_scales import ErrorRate
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.layout import Estimated
from hrrasa_spark.pipeline.names import unaided
from hrrasa_spark.pipeline.parts import BatchRows
from hrrasa_spark.pipeline.results.schemas import Schemas
from hrrasa_spark.pipeline.results.tables import DecidedTasks, FieldColumns


class FieldAnswers(NamedTuple):
    """What one field's model made of a batch's answers. The arrays follow `columns.answers`.

    Attributes:
        errors: How wrong each answer seems to be, which for an answer to gold is how wrong it is.
        unaided_errors: How wrong it seemed with its gold held out, or NaN if it has no gold.
        difficulties: The terms for each of the field's estimated results.
    """

    columns: FieldColumns
    errors: Array
    unaided_errors: Array
    difficulties: Sequence[Difficulty | None]


class ResultErrors(NamedTuple):
    """The errors of one result of each task. A gold task's are those of its unaided result."""

    is_gold: Array
    expected: Array  # It is NaN where there is no result.
    real: Array  # It is NaN outside gold.


class AnswerErrors(NamedTuple):
    """The answers that have a value for one result. `rows` are their positions in the batch."""

    rows: Array
    values: pa.Array
    expected: Array
    real: Array  # It is NaN outside gold.
    distances: Array | None  # This is each text's error if its task's result is right. Other kinds have None.
    difficulty: Difficulty | None


def result_errors(
    schemas: Schemas, field: Field, column: Estimated, tasks: DecidedTasks, rows: BatchRows
) -> ResultErrors:
    expected = field.metric.scale.from_reported(np.asarray(tasks.table[schemas.of(field, column.error)]))
    is_gold, real = tasks.is_known[column.name], np.full(len(expected), np.nan)
    gold = np.flatnonzero(is_gold & ~np.isnan(expected))
    if rows.gold is not None and len(gold):
        given = tasks.table[schemas.of(field, unaided(column.result))].take(gold)
        real[gold] = field.metric.errors(cells.whole(given), cells.whole(rows.gold[column.answer].take(gold)))
    return ResultErrors(is_gold, expected, real)


def answer_errors(
    schemas: Schemas,
    field: Field,
    place: int,
    own: FieldAnswers,
    tasks: DecidedTasks,
    results: ResultErrors,
    rows: BatchRows,
) -> AnswerErrors:
    column, difficulty = field.model.layout.estimated[place], own.difficulties[place]
    value_type = field.parser.parse_known(column.answer, pa.array([], pa.string())).values.type
    values = cells.whole(own.columns.answer_columns[column.answer]).cast(value_type)
    task = rows.task[own.columns.answers]
    is_gold = results.is_gold[task]
    real, expected = own.errors, np.where(is_gold, own.unaided_errors, own.errors)

    def distances_from(role: str) -> Array:
        return field.metric.errors(values, cells.whole(tasks.table[schemas.of(field, role)].take(task)))

    distances = None
    if not isinstance(field.metric.scale, ErrorRate):
        real = from_result = distances_from(column.result)
        if is_gold.any():
            from_result = np.where(is_gold, distances_from(unaided(column.result)), real)
        # The model has a text share its result's errors, as it does where workers err together. Its distance
        # from the result is right where they do not. So the two are averaged.
        of_texts = (expected + from_result) / 2
        # A rater's own error leaves out their bias, and is one for all the columns. A slice's does neither.
        of_ratings = from_result + results.expected[task]
        expected, distances = (of_texts, real) if field.metric.scale.is_bounded else (of_ratings, None)
    kept = np.flatnonzero(np.asarray(values.is_valid()) | field.parser.accepts_blanks)
    return AnswerErrors(
        own.columns.answers[kept],
        values.take(kept),
        expected[kept],
        np.where(is_gold, real, np.nan)[kept],
        None if distances is None else distances[kept],
        None if difficulty is None else difficulty.take(kept),
    )
