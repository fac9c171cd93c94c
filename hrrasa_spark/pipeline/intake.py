"""The first look at a batch: which answers are set aside, for reasons that need no other batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import MIXER, Array, find, run_heads
from hrrasa_spark.core.cells import is_blank
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.engines.engine import Part, task_heads
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.handover import Novelty, Parsed
from hrrasa_spark.pipeline import rejoin
from hrrasa_spark.pipeline.repeats import Repeats, find_repeats
from hrrasa_spark.pipeline.rules import Removed, Rules
from hrrasa_spark.readers.side_files import has_answer

_MOST_REJOINING_GOLD = 10


@dataclass(frozen=True)
class Batch:
    rows: pa.Table
    task: Array  # by row: numbered from 0, in order
    keys: Array  # by row: its worker's hash
    task_keys: Array  # by task
    has_worker: Array  # by row
    reason: Array  # by row
    failed: Array  # by row: whether it is a checkpoint that was failed
    parsed: Sequence[Parsed]  # by field
    listed: Array  # by task: whether it gets a row in `tasks`
    gold: pa.Table | None  # with the tasks' `number`, in order
    checkpoints: int  # how many of its tasks are
    differing: Array  # the repeats whose answer is not the one that was kept
    novelty: Novelty | None  # by row, if some are from the history

    @property
    def is_today(self) -> Array:
        """By row."""
        return ~self.novelty.is_earlier if self.novelty else np.ones(len(self.task), bool)

    def usable(self, field: int) -> Array:
        """The rows whose answer to this field goes into the fit."""
        return np.flatnonzero((self.reason == Reason.USED) & (self.parsed[field].fault == Reason.USED))

    def without(self, removed: Removed) -> "Batch":
        return replace(self, reason=_remove_workers(self.reason, self.keys, removed))


def take_in(rules: Rules, rows: pa.Table) -> Batch | None:
    """`rows` are whole tasks. Returns None if none of them is an answer."""
    rows = rejoin.merged(_with_plain_cells(rows, rules.worker_type), rules.fields)
    parsed = [field.parse(rows) for field in rules.fields]
    fault = np.max([each.fault for each in parsed], axis=0)  # a row is used if any of its fields is
    task = np.cumsum(task_heads(rows["task"])) - 1
    if "slot" in rows.column_names:
        unfilled = np.bincount(task, fault != Reason.BLANK)[task] == 0
        unfilled &= np.asarray(pc.fill_null(rows["slot"], False))
        if rules.checkpoints:  # to leave one of these blank is to fail it
            unfilled &= find(rules.checkpoints.keys, cells.id_keys(rows["task"])) < 0
        if unfilled.any():
            return None if unfilled.all() else take_in(rules, rows.filter(~unfilled))
    parsed = [
        _with_blanks(field, each, fault, rules) for field, each in zip(rules.fields, parsed, strict=True)
    ]
    fault = np.max([each.fault for each in parsed], axis=0)
    has_embeddings = "embedding" in rows.column_names
    rows = rows.drop(["embedding"] * has_embeddings).combine_chunks()
    ids = rows["task"].filter(run_heads(task))
    has_task, has_worker = _is_id(ids), _is_id(rows["worker"])
    keys = cells.id_keys(rows["worker"])

    reason = np.select(
        [_has(rows, "fault"), ~(has_task[task] & has_worker), _left_out(rows, task, keys)],
        [Reason.UNREADABLE, Reason.MISSING_ID, Reason.PLATFORM_STATUS],
        Reason.USED,
    ).astype(np.int8)
    if rules.strict:
        _refuse_unusable(rows, np.minimum(reason, fault))
    reason = _remove_workers(reason, keys, rules.removed)
    task_keys, novelty = cells.id_keys(ids), None
    gold = _gold(rules, rows, task, task_keys, use_platform=not has_embeddings)
    if "age" in rows.column_names:
        novelty, is_spent = rejoin.recognise(rows, keys, rules.fields, rules.decay, rules.anonymous)
        if gold is not None:  # which may be given every day, and would gather answers without end
            is_full = np.bincount(task, novelty.is_earlier & ~is_spent) > _MOST_REJOINING_GOLD
            is_spent |= novelty.is_earlier & is_full[task] & np.isin(task, gold["number"])
        reason[is_spent] = np.minimum(reason[is_spent], Reason.REPEAT)
    repeats = (
        Repeats.none()
        if rules.anonymous
        else find_repeats(
            rows, np.flatnonzero(reason == Reason.USED), task, keys, fault, rules.fields, parsed
        )
    )
    reason[repeats.lost] = Reason.REPEAT

    # A line such as `Total`, which no worker stands behind, is no task.
    listed = has_task & (np.bincount(task, has_worker) > 0)
    failed, checkpoints = np.zeros(len(rows), bool), 0
    if rules.checkpoints:
        checkpoint = find(rules.checkpoints.keys, task_keys)
        listed &= checkpoint < 0
        checkpoints = int((checkpoint >= 0).sum())
        checks = np.flatnonzero((checkpoint[task] >= 0) & (reason == Reason.USED))
        expected = rules.checkpoints.table.take(checkpoint[task[checks]])
        reason[checks] = Reason.CHECKPOINT
        for field in rules.fields:
            failed[checks] |= ~field.passes(rows.take(checks), expected, rules.tolerance)

    reason = np.minimum(reason, fault).astype(np.int8)
    return Batch(
        rows,
        task,
        keys,
        task_keys,
        has_worker,
        reason,
        failed,
        parsed,
        listed,
        gold,
        checkpoints,
        repeats.differing,
        novelty,
    )


def keep_batch(rules: Rules, rows: pa.Table) -> Part:
    """For a run that screens workers, and so has to come back to the batch."""
    return {"batch": take_in(rules, rows)}


def _with_plain_cells(rows: pa.Table, worker_type: pa.DataType) -> pa.Table:
    """Spark's columns arrive in their own types."""
    columns = cells.columns_of(rows)
    if cells.is_text(worker_type):
        columns["worker"] = cells.as_text(columns["worker"])
    return pa.table(
        {role: each if role == "embedding" else cells.plain(each) for role, each in columns.items()}
    )


def _with_blanks(field: Field, parsed: Parsed, row_fault: Array, rules: Rules) -> Parsed:
    """An empty field is an answer in a row that has other fields filled, and in any row if blanks vote."""
    if not field.takes_blanks:
        return parsed
    votes = (parsed.fault == Reason.BLANK) & ((row_fault == Reason.USED) | rules.blanks_vote)
    return replace(parsed, fault=np.where(votes, Reason.USED, parsed.fault))


def _is_id(ids: Any) -> Array:
    return ~(is_blank(ids) if cells.is_text(ids.type) else np.asarray(pc.is_null(ids, nan_is_null=True)))


def _has(rows: pa.Table, role: str) -> Array:
    return np.asarray(rows[role].is_valid()) if role in rows.column_names else np.zeros(len(rows), bool)


def _left_out(rows: pa.Table, task: Array, keys: Array) -> Array:
    """What the platform left out, and the copies of it in exports from before it did."""
    left_out = _has(rows, "status")
    if "is_approved" not in rows.column_names or not left_out.any():
        return left_out
    work = cells.id_keys(rows["assignment"]) * MIXER + keys + task.astype(np.uint64)
    is_open = ~is_blank(rows["assignment"]) & ~np.asarray(rows["is_approved"].fill_null(False))
    return left_out | (np.isin(work, work[left_out]) & is_open)


def _remove_workers(reason: Array, keys: Array, removed: Removed) -> Array:
    for why, workers in removed.items():
        reason = np.where(find(workers, keys) >= 0, np.minimum(reason, int(why)), reason).astype(np.int8)
    return reason


def _refuse_unusable(rows: pa.Table, reason: Array) -> None:
    faults = {
        Reason.MISSING_ID: "has no task or no worker",
        Reason.INVALID_EMBEDDING: "has an embedding that is null, not finite, or not sized like the others",
    }
    for why, fault in faults.items():
        if (reason == why).any():
            row = rows.slice(int((reason == why).argmax()), 1).to_pylist()[0]
            which = f"Row {row['row']}" if "row" in row else "A row"
            raise InputError(f"{which} (task {row['task']!r}, worker {row['worker']!r}) {fault}.")


def _gold(rules: Rules, rows: pa.Table, task: Array, task_keys: Array, use_platform: bool) -> pa.Table | None:
    """The tasks' true answers. A gold file goes before the platform, and that before a history."""
    found = []
    if rules.gold:
        at = find(rules.gold.keys, task_keys)
        found.append(rules.gold.table.take(at[at >= 0]).append_column("number", [np.flatnonzero(at >= 0)]))
    golden = {
        name.removeprefix("true_"): rows[name] for name in rows.column_names if name.startswith("true_")
    }
    if golden and use_platform:
        nothing = pa.nulls(len(rows), pa.string())
        columns = {
            role: field.known(role, golden.get(role, nothing))[0]
            for field in rules.fields
            for role in field.names
        }
        table = pa.table({"task": cells.as_text(rows["task"]), **columns, "number": task})
        table = table.filter(has_answer(columns, rules.fields))
        found.append(
            table.take(np.lexsort([cells.ranks(cells.as_text(table[role])) for role in reversed(columns)]))
        )
    if use_platform and "age" in rows.column_names and len(at := rejoin.gold_rows(rows)):
        earlier = rows.take(at)
        columns = {
            role: field.known(role, earlier[role])[0] for field in rules.fields for role in field.names
        }
        table = pa.table({"task": cells.as_text(earlier["task"]), **columns, "number": task[at]})
        found.append(table.filter(has_answer(columns, rules.fields)))
    if not sum(map(len, found)):
        return None
    gold = pa.concat_tables(found)
    return gold.take(np.unique(np.asarray(gold["number"]), return_index=True)[1])
