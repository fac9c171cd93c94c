"""What the last pass gathers so that the driver can judge the batch: errors, and a sample of the answers.

Samples are drawn by the hash of a task's id, so they are the same on any engine and in any order of rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, ranges, run_heads, run_lengths, scramble
from hrrasa_spark.core.reasons import SCREENING, Reason
from hrrasa_spark.core.statistics import KeyedSums, Rows, Sums
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.layout import Estimated
from hrrasa_spark.pipeline.intake.counts import LogCounts
from hrrasa_spark.pipeline.names import unaided
from hrrasa_spark.pipeline.parts import BatchRows
from hrrasa_spark.pipeline.results.schemas import Schemas
from hrrasa_spark.pipeline.results.strata import Strata, class_numbers
from hrrasa_spark.pipeline.results.tables import DecidedTasks, FieldColumns

_MOST_GOLD_TASKS = 50_000  # The errors of about this many go to the driver.
_LEAST_AGREEMENT_TASKS = 200  # Agreement is measured on this many tasks, however many answers each has.


@dataclass(frozen=True)
class GoldErrors(KeyedSums):
    """For each gold task's unaided result: the error that the model expected, the real one, and its class."""

    expected: Array
    real: Array
    result_class: Array


@dataclass(frozen=True)
class ErrorSums(Sums):
    """The errors of one estimated result, in the terms of the field's metric.

    Attributes:
        open_tasks: The tasks that are not gold and have a result.
        unanswered_tasks: The tasks that are not gold and have no result.
    """

    open_tasks: Strata
    unanswered_tasks: int
    gold: GoldErrors


@dataclass(frozen=True)
class Measures(Sums):
    """All that is gathered for one estimated result.

    Attributes:
        answers: A sample for measuring agreement, with the columns `task`, `worker`, `value` and `is_used`.
            The last is False for a removed worker's answers. It is None if the field has no usable answer.
    """

    errors: ErrorSums
    answers: Rows | None


def measure_batch(
    schemas: Schemas,
    tasks: DecidedTasks,
    decided: Sequence[FieldColumns],
    rows: BatchRows,
    rejected: pa.Table,
    counts: LogCounts,
) -> tuple[Measures, ...]:
    """Return the measures of each of `schemas.estimated`."""
    screened = rejected.filter(pc.is_in(rejected["reason"], pa.array([reason.label for reason in SCREENING])))
    screened = screened.filter(np.isin(cells.id_keys(screened["task"]), rows.task_keys))
    decided_by_field = {own.field: own for own in decided}
    measures = []
    for number, field in enumerate(schemas.fields):
        own = decided_by_field.get(number)
        for column in field.model.layout.estimated:
            errors = _error_sums(schemas, field, column, tasks, rows, counts.gold_tasks)
            answers = None if own is None else _sampled_answers(field, column, own, rows, screened, counts)
            measures.append(Measures(errors, answers))
    return tuple(measures)


def _error_sums(
    schemas: Schemas, field: Field, column: Estimated, tasks: DecidedTasks, rows: BatchRows, gold_tasks: int
) -> ErrorSums:
    expected = field.metric.scale.from_reported(np.asarray(tasks.table[schemas.of(field, column.error)]))
    is_known, has_result = tasks.is_known[column.name], ~np.isnan(expected)
    is_drawn = _is_drawn(rows.task_keys, _MOST_GOLD_TASKS / max(gold_tasks, 1))
    gold = np.flatnonzero(is_known & has_result & is_drawn)
    gold = gold[np.argsort(rows.task_keys[gold])]
    real, gold_class = np.zeros(0), np.zeros(0, np.int64)
    if rows.gold is not None and len(gold):
        given = cells.whole(tasks.table[schemas.of(field, unaided(column.result))].take(gold))
        real = field.metric.errors(given, cells.whole(rows.gold[column.answer].take(gold)))
        gold_class = class_numbers(field.metric.class_hashes(given))
    is_open = has_result & ~is_known
    result_class = class_numbers(field.metric.class_hashes(tasks.table[schemas.of(field, column.result)]))
    return ErrorSums(
        open_tasks=Strata.of(expected[is_open], result_class[is_open], field.metric.scale),
        unanswered_tasks=int((~has_result & ~is_known).sum()),
        gold=GoldErrors(rows.task_keys[gold], expected[gold], real, gold_class),
    )


def _sampled_answers(
    field: Field, column: Estimated, own: FieldColumns, rows: BatchRows, screened: pa.Table, counts: LogCounts
) -> Rows:
    """Draw a share of the tasks, and a bounded number of answers to each, including removed workers'."""
    sample_size = field.metric.agreement_sample_size
    answers_in_log = counts.rows_with([Reason.USED, *SCREENING])
    share = max(sample_size / max(answers_in_log, 1), _LEAST_AGREEMENT_TASKS / counts.tasks)
    most_in_a_task = max(sample_size // min(counts.tasks, _LEAST_AGREEMENT_TASKS), 2)

    task_keys = rows.task_keys[rows.task[own.answers]]
    used = np.flatnonzero(_is_drawn(task_keys, share))
    screened = screened.filter(_is_drawn(cells.id_keys(screened["task"]), share))
    screened_values = cells.whole(field.parser.parse_known(column.answer, screened[column.answer]).values)
    screened = screened.filter(screened_values.is_valid())
    used_values = cells.whole(own.answer_columns[column.answer]).take(used).cast(screened_values.type)

    task = np.append(task_keys[used], cells.id_keys(screened["task"]))
    worker = np.append(rows.worker_keys[own.answers][used], cells.id_keys(screened["worker"]))
    values = pa.concat_arrays([used_values, screened_values.drop_null()])
    table = pa.table(
        {"task": task, "worker": worker, "value": values, "is_used": np.arange(len(task)) < len(used)}
    )
    shuffled_within_tasks = np.lexsort((scramble(worker + task), task))
    rank_in_task = ranges(0, run_lengths(run_heads(task[shuffled_within_tasks])))
    return Rows(table.take(shuffled_within_tasks[rank_in_task < most_in_a_task]))


def _is_drawn(keys: Array, share: float) -> Array:
    return keys / 2.0**64 <= share
