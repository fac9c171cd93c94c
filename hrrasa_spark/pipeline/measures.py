"""What the last pass gathers for judging the batch: expected errors, the errors on gold, and some answers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, ranges, run_heads, run_lengths, scramble
from hrrasa_spark.core.reasons import SCREENING, Reason
from hrrasa_spark.core.tally import Bundle, Rows, Tally
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.handover import Assessed
from hrrasa_spark.pipeline.pack import BatchRows
from hrrasa_spark.pipeline.schemas import Schemas, unaided
from hrrasa_spark.pipeline.tables import Outcome

# Among the sums, each paired with a column's name, or the last with a field's number.
ERRORS, ANSWERS, WORKERS = "errors", "answers", "workers"
KNOWN = -1.0  # in place of an expected error, until that is calibrated
_MOST_GOLD = 50_000  # tasks whose errors go to the driver
_LEAST_TASKS = 200  # on which agreement is measured, however many answers each has
_SCREENED = pa.array([reason.label for reason in SCREENING])


def of_batch(
    schemas: Schemas,
    tasks: pa.Table,
    outcomes: Sequence[Outcome],
    rows: BatchRows,
    rejected: pa.Table,
    totals: Mapping[Any, int],
) -> Bundle:
    found = Bundle()
    for field in schemas.fields:
        for each in field.assessed:
            found[ERRORS, each.name] = _errors(schemas, field, each, tasks, rows, totals["gold tasks"])
    screened = rejected.filter(pc.is_in(rejected["reason"], _SCREENED))
    screened = screened.filter(np.isin(cells.id_keys(screened["task"]), rows.task_keys))
    read = totals[Reason.USED] + sum(totals[reason] for reason in SCREENING)
    for outcome in outcomes:
        field = schemas.fields[outcome.field]
        share = max(field.compared_answers / max(read, 1), _LEAST_TASKS / totals["tasks"])
        most = max(field.compared_answers // min(totals["tasks"], _LEAST_TASKS), 2)
        for each in field.assessed:
            found[ANSWERS, each.name] = _answers(field, each, outcome, rows, screened, share, most)
    return found


def with_known_marked(schemas: Schemas, tasks: pa.Table, gold: pa.Table) -> pa.Table:
    marked = {
        (name := schemas.of(field, each.error)): pc.if_else(gold[each.answer].is_valid(), KNOWN, tasks[name])
        for field in schemas.fields
        for each in field.assessed
    }
    return pa.table(cells.columns_of(tasks) | marked)


def _errors(
    schemas: Schemas, field: Field, column: Assessed, tasks: pa.Table, rows: BatchRows, gold_tasks: int
) -> Tally:
    """By gold task, its expected and its real error. The totals are of the open tasks."""
    expected = np.asarray(tasks[schemas.of(field, column.error)]) ** field.unit.power
    is_known = (
        np.zeros(len(tasks), bool) if rows.gold is None else np.asarray(rows.gold[column.answer].is_valid())
    )
    is_answered = ~np.isnan(expected)
    own = expected[is_answered & ~is_known]
    totals = Counter(tasks=len(own), expected=own.sum(), unanswered=int((~is_answered & ~is_known).sum()))
    at = np.flatnonzero(is_known & is_answered & _is_drawn(rows.task_keys, _MOST_GOLD / max(gold_tasks, 1)))
    if rows.gold is None or not len(at):
        return Tally(totals=totals)
    at = at[np.argsort(rows.task_keys[at])]
    given, true = tasks[schemas.of(field, unaided(column.result))], rows.gold[column.answer]
    real = field.errors(cells.whole(given.take(at)), cells.whole(true.take(at)))
    return Tally(rows.task_keys[at], {"expected": expected[at], "real": real}, totals)


def _answers(
    field: Field,
    column: Assessed,
    outcome: Outcome,
    rows: BatchRows,
    screened: pa.Table,
    share: float,
    most: int,
) -> Rows:
    """Those to a share of the tasks, and at most so many to each, with the answers of removed workers."""
    task, worker = rows.task_keys[rows.task[outcome.places.answers]], rows.worker_keys[outcome.places.answers]
    at = np.flatnonzero(_is_drawn(task, share))
    screened = screened.filter(_is_drawn(cells.id_keys(screened["task"]), share))
    others = cells.whole(field.known(column.answer, screened[column.answer])[0])
    values = [cells.whole(outcome.described[column.answer]).take(at), others.drop_null()]
    screened = screened.filter(others.is_valid())
    task = np.append(task[at], cells.id_keys(screened["task"]))
    worker = np.append(worker[at], cells.id_keys(screened["worker"]))
    table = pa.table(
        {
            "task": task,
            "value": pa.concat_arrays([values[0].cast(others.type), values[1]]),
            "is used": np.arange(len(task)) < len(at),
        }
    )
    order = np.lexsort((scramble(worker + task), task))
    return Rows(table.take(order[ranges(0, run_lengths(run_heads(task[order]))) < most]))


def _is_drawn(keys: Array, share: float) -> Array:
    return keys / 2.0**64 <= share
