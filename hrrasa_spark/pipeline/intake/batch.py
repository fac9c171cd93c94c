"""The first look at a batch of whole tasks: which rows are set aside, for reasons that need no other batch.

Every row gets a `Reason`. Where several apply, the least is given, and `Reason.USED` is the greatest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import HASH_MULTIPLIER, Array, find, run_heads
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.engines.engine import task_heads
from hrrasa_spark.fields.answers import TASK_NUMBER, Novelty
from hrrasa_spark.fields.parser import Parsed
from hrrasa_spark.pipeline.history import rejoin
from hrrasa_spark.pipeline.history.earlier import Removed
from hrrasa_spark.pipeline.history.novelty import Recognised, recognise
from hrrasa_spark.pipeline.intake.gold import gold_of_batch
from hrrasa_spark.pipeline.intake.repeats import Repeats, find_repeats
from hrrasa_spark.pipeline.intake.rules import Rules

# A gold task may be given out every day. Past this many earlier answers none rejoins it, or it would gather
# them without end.
_MOST_REJOINING_GOLD = 10


@dataclass(frozen=True)
class Checkpoints:
    """Which of a batch's tasks are checkpoints, which rows answer one, and which of those fail."""

    is_checkpoint: Array  # (tasks,)
    is_answer: Array  # (rows,)
    is_failure: Array  # (rows,)


@dataclass(frozen=True)
class Batch:
    """A batch that has been taken in. Its rows are in order of task.

    Attributes:
        task: The number of each row's task, counted from 0.
        has_worker: Whether each row has a worker id.
        reason: Each row's `Reason`. A row is used if any of its fields can be.
        parsed: What each field's parser made of the rows.
        is_listed: Whether each task gets a row in the table `tasks`.
        gold: The known answers, in order of task, or None if there are none.
        differing_repeats: The rows that are repeats, and whose answer is not the one that was kept.
        novelty: None unless some of the rows come from the history.
        by: The names of the columns of `--by`.
    """

    rows: pa.Table
    task: Array  # (rows,)
    worker_keys: Array  # (rows,)
    has_worker: Array  # (rows,)
    reason: Array  # (rows,)
    parsed: Sequence[Parsed]
    task_keys: Array  # (tasks,)
    is_listed: Array  # (tasks,)
    gold: pa.Table | None
    checkpoints: Checkpoints
    differing_repeats: Array
    novelty: Novelty | None
    by: Sequence[str]

    @property
    def is_today(self) -> Array:
        """Whether each row comes from today's log."""
        return np.ones(len(self.task), bool) if self.novelty is None else ~self.novelty.is_earlier

    def usable_rows(self, field: int) -> Array:
        """Return the positions of the rows whose answer to one field goes to its model."""
        return np.flatnonzero((self.reason == Reason.USED) & (self.parsed[field].reason == Reason.USED))

    def without_workers(self, removed: Removed) -> Self:
        return replace(self, reason=_with_removals(self.reason, self.worker_keys, removed))


def take_in(rules: Rules, rows: pa.Table) -> Batch | None:
    """Give every row its reason. Return None if no row of the batch is an answer at all."""
    rows = rejoin.in_own_columns(_with_plain_cells(rows, rules), rules.fields)
    for field in rules.fields:
        rows = field.parser.combine_rows(rows)
    parsed = [field.parser.parse(rows) for field in rules.fields]
    is_unused_slot = _is_unused_slot(rows, parsed, rules)
    if is_unused_slot.all():
        return None
    if is_unused_slot.any():
        rows = rows.filter(~is_unused_slot)
        parsed = [field.parser.parse(rows) for field in rules.fields]
    parsed = _with_blanks_as_answers(parsed, rules)
    rows = rows.drop(list(rules.vector_roles)).combine_chunks()  # The parsers have taken the vectors.

    task = _task_numbers(rows)
    task_ids = rows["task"].filter(run_heads(task))
    task_keys, worker_keys = cells.id_keys(task_ids), cells.id_keys(rows["worker"])
    has_task, has_worker = _is_id(task_ids), _is_id(rows["worker"])
    reason_in_fields = best_reason(parsed)
    reason = np.select(
        [
            _is_filled(rows, "fault"),
            ~(has_task[task] & has_worker),
            _is_refused_work(rows, task, worker_keys),
        ],
        [Reason.UNREADABLE, Reason.MISSING_ID, Reason.PLATFORM_STATUS],
        Reason.USED,
    ).astype(np.int8)
    rules.mode.refuse_bad_rows(rows, np.minimum(reason, reason_in_fields))
    reason = _with_removals(reason, worker_keys, rules.removed)

    gold, novelty = gold_of_batch(rules, rows, task, task_keys), None
    if rejoin.has_earlier_rows(rows):
        novelty, is_left_out = _recognised(rules, rows, task, worker_keys, gold)
        reason[is_left_out] = np.minimum(reason[is_left_out], Reason.REPEAT)
    repeats = Repeats.none()
    if not rules.anonymous:
        eligible = np.flatnonzero(reason == Reason.USED)
        repeats = find_repeats(rows, eligible, task, worker_keys, reason_in_fields, rules.fields, parsed)
    reason[repeats.dropped] = Reason.REPEAT
    checkpoints = _checkpoints(rules, rows, task, task_keys, reason == Reason.USED)
    reason[checkpoints.is_answer] = Reason.CHECKPOINT

    # A line such as `Total`, which no worker stands behind, is not a task.
    is_listed = has_task & (np.bincount(task, has_worker) > 0) & ~checkpoints.is_checkpoint
    return Batch(
        rows=rows,
        task=task,
        worker_keys=worker_keys,
        has_worker=has_worker,
        reason=np.minimum(reason, reason_in_fields).astype(np.int8),
        parsed=parsed,
        task_keys=task_keys,
        is_listed=is_listed,
        gold=gold,
        checkpoints=checkpoints,
        differing_repeats=repeats.differing,
        novelty=novelty,
        by=rules.by,
    )


def best_reason(parsed: Sequence[Parsed]) -> Array:
    """Return each row's greatest reason over the fields, which is `Reason.USED` if any field is usable."""
    return np.max([each.reason for each in parsed], axis=0)


def _task_numbers(rows: pa.Table) -> Array:
    return np.cumsum(task_heads(rows["task"])) - 1


def _with_plain_cells(rows: pa.Table, rules: Rules) -> pa.Table:
    """Spark's columns arrive in Spark's own types. Give them the types that a file's columns would have."""
    columns = cells.columns_of(rows)
    if cells.is_text(rules.worker_type):
        columns["worker"] = cells.as_text(columns["worker"])
    return pa.table(
        {
            role: column if role in rules.vector_roles else cells.plain(column)
            for role, column in columns.items()
        }
    )


def _is_unused_slot(rows: pa.Table, parsed: Sequence[Parsed], rules: Rules) -> Array:
    """Find the rows that are only padding.

    A wide file has a *slot* for each of a fixed number of items in a row. A slot that every worker left
    blank held no item. A checkpoint is the exception, since to leave that blank is to fail it.
    """
    if "slot" not in rows.column_names:
        return np.zeros(len(rows), bool)
    task = _task_numbers(rows)
    is_all_blank = np.bincount(task, best_reason(parsed) != Reason.BLANK)[task] == 0
    is_unused = is_all_blank & np.asarray(pc.fill_null(rows["slot"], False))
    if rules.checkpoints is not None:
        is_unused &= find(rules.checkpoints.keys, cells.id_keys(rows["task"])) < 0
    return is_unused


def _with_blanks_as_answers(parsed: Sequence[Parsed], rules: Rules) -> list[Parsed]:
    """An empty field is an answer in a row that has another field filled, and in any row if blanks vote."""
    may_be_blank = (best_reason(parsed) == Reason.USED) | rules.blanks_vote
    changed = []
    for field, own in zip(rules.fields, parsed, strict=True):
        if field.parser.accepts_blanks:
            is_answer = (own.reason == Reason.BLANK) & may_be_blank
            changed.append(replace(own, reason=np.where(is_answer, Reason.USED, own.reason)))
        else:
            changed.append(own)
    return changed


def _is_id(ids: cells.Column) -> Array:
    if cells.is_text(ids.type):
        return ~cells.is_blank(ids)
    return ~np.asarray(pc.is_null(ids, nan_is_null=True))


def _is_filled(rows: pa.Table, role: str) -> Array:
    return np.asarray(rows[role].is_valid()) if role in rows.column_names else np.zeros(len(rows), bool)


def _is_refused_work(rows: pa.Table, task: Array, worker_keys: Array) -> Array:
    """Find the work that the platform rejected, and the copies of it in exports from before it did so."""
    is_refused = _is_filled(rows, "status")
    if "is_approved" not in rows.column_names or not is_refused.any():
        return is_refused
    work = cells.id_keys(rows["assignment"]) * HASH_MULTIPLIER + worker_keys + task.astype(np.uint64)
    is_unreviewed = ~cells.is_blank(rows["assignment"]) & ~np.asarray(rows["is_approved"].fill_null(False))
    return is_refused | (is_unreviewed & np.isin(work, work[is_refused]))


def _with_removals(reason: Array, worker_keys: Array, removed: Removed) -> Array:
    for removal, keys in removed.items():
        is_removed = find(keys, worker_keys) >= 0
        reason = np.where(is_removed, np.minimum(reason, int(removal)), reason).astype(np.int8)
    return reason


def _recognised(
    rules: Rules, rows: pa.Table, task: Array, worker_keys: Array, gold: pa.Table | None
) -> Recognised:
    novelty, is_left_out = recognise(
        rows, task, worker_keys, rules.fields, rules.history_decay, rules.anonymous
    )
    if gold is not None:
        has_too_many = np.bincount(task, novelty.is_earlier & ~is_left_out) > _MOST_REJOINING_GOLD
        is_left_out |= novelty.is_earlier & has_too_many[task] & np.isin(task, gold[TASK_NUMBER])
    return Recognised(novelty, is_left_out)


def _checkpoints(
    rules: Rules, rows: pa.Table, task: Array, task_keys: Array, is_eligible: Array
) -> Checkpoints:
    """An answer fails its checkpoint if any one of its fields does."""
    is_failure = np.zeros(len(rows), bool)
    if rules.checkpoints is None:
        return Checkpoints(np.zeros(len(task_keys), bool), np.zeros(len(rows), bool), is_failure)
    position = find(rules.checkpoints.keys, task_keys)
    is_answer = (position[task] >= 0) & is_eligible
    answers = np.flatnonzero(is_answer)
    given, expected = rows.take(answers), rules.checkpoints.table.take(position[task[answers]])
    for field in rules.fields:
        is_failure[answers] |= ~field.metric.passes(given, expected, rules.checkpoint_tolerance)
    return Checkpoints(position >= 0, is_answer, is_failure)
