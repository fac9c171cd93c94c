"""From a screened batch to what is kept of it: each field's block, its rows, its rejects and their counts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, numbered, run_heads
from hrrasa_spark.core.reasons import DAMAGE, LABELS, Reason
from hrrasa_spark.core.tally import Bundle, Tally
from hrrasa_spark.engines.engine import Part
from hrrasa_spark.fields.blocks import Block
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.handover import Answers, gold_among
from hrrasa_spark.pipeline.intake import Batch, take_in
from hrrasa_spark.pipeline.reuse import SHARED, SharedTasks
from hrrasa_spark.pipeline.rules import Removed, Rules

PACKED = ("blocks", "rows", "folds", "rejected", "stats")
FOLDS = 2  # in which gold is hidden by turns
LOG = "log"  # among the stats, which are otherwise by the number of a field

Blocks = dict[int, Block]  # by the number of each field that has an answer in the batch


@dataclass(frozen=True)
class FieldRows:
    """Where a block's tasks and answers are among the batch's."""

    tasks: Array
    answers: Array
    details: Any


@dataclass(frozen=True)
class Fold:
    """A share of one field's gold tasks, packed again: with their known answers, and without."""

    field: int
    number: int
    sighted: Block
    blind: Block
    places: FieldRows  # of the blind block


@dataclass(frozen=True)
class BatchRows:
    """What the last pass needs beside the blocks."""

    tasks: pa.Array  # the id of every task that gets a row in `tasks`, answered or not
    kept: dict[str, pa.Array]  # by role: the tasks' own columns
    gold: pa.Table | None  # by task, with nulls where there is no true answer
    answers: pa.Table  # by answer used: its worker, and whatever else belongs to no field
    task: Array  # by answer used: a position in `tasks`
    task_keys: Array  # by task
    worker_keys: Array  # by answer used
    blanks: Array  # by task: how many workers left it blank
    fields: dict[int, FieldRows]


def take_in_and_pack(rules: Rules, rows: pa.Table) -> Part:
    return pack(rules.fields, {}, take_in(rules, rows))


def pack(fields: Sequence[Field], removed: Removed, batch: Batch | None) -> Part:
    if batch is None:
        return {"blocks": {}, "rows": None, "folds": [], "rejected": None, "stats": Bundle()}
    batch = batch.without(removed)
    is_used = batch.reason == Reason.USED
    answer_number, task_number = ((np.cumsum(each) - 1).astype(np.int32) for each in (is_used, batch.listed))
    blocks, places, folds, stats = {}, {}, [], Bundle()
    for number, field in enumerate(fields):
        at, stats[number] = batch.usable(number), Tally(totals=batch.parsed[number].totals.copy())
        is_invalid = np.isin(batch.parsed[number].fault, DAMAGE)
        stats[number].totals["invalid"] = int((is_used & is_invalid & batch.is_today).sum())
        if len(at):
            packed = field.pack(own := _answers(field, batch, at, batch.parsed[number].values))
            tasks, at = task_number[batch.task[at][run_heads(batch.task[at])]], answer_number[at]
            blocks[number] = packed.block
            places[number] = FieldRows(tasks, at[packed.order], packed.details)
            stats[number] = Tally.merge([stats[number], packed.stats])
            for fold, is_kept in _gold_by_fold(own):
                some, within = own.of_tasks(is_kept)
                sighted, blind = field.pack(some), field.pack(replace(some, gold=None))
                where = FieldRows(tasks[is_kept], at[within[blind.order]], blind.details)
                folds.append(Fold(number, fold, sighted.block, blind.block, where))
                stats[number, fold] = sighted.stats

    ids = cells.whole(batch.rows["task"].take(np.flatnonzero(run_heads(batch.task))[batch.listed]))
    gold = batch.gold
    if gold is not None:
        gold = gold.take(pc.index_in(np.flatnonzero(batch.listed), cells.whole(gold["number"])))
    answers = _selected(batch.rows, "worker", "assignment", "time", "row")
    answers = answers.append_column("is_earlier", [~batch.is_today]).filter(is_used)
    blanks = np.bincount(batch.task, (batch.reason == Reason.BLANK) & batch.is_today)[batch.listed].astype(
        np.int32
    )
    rows = BatchRows(
        ids,
        _kept(batch),
        gold,
        answers,
        task_number[batch.task[is_used]],
        batch.task_keys[batch.listed],
        batch.keys[is_used],
        blanks,
        places,
    )
    stats[LOG] = _counts(batch, rows)
    if batch.novelty:
        at = np.flatnonzero(np.max([each.fault for each in batch.parsed], axis=0) == Reason.USED)
        given = _selected(batch.rows, *(role for field in fields for role in field.names)).take(at)
        stats[SHARED] = SharedTasks.of(
            given, batch.task_keys[batch.task[at]], batch.keys[at], ~batch.is_today[at]
        )
    return {
        "blocks": blocks,
        "rows": rows,
        "folds": folds,
        "rejected": _rejected(fields, batch),
        "stats": stats,
    }


def _answers(field: Field, batch: Batch, at: Array, values: Array | None) -> Answers:
    answered = np.bincount(batch.task[at], minlength=len(batch.listed)) > 0
    number = np.cumsum(answered) - 1
    gold = batch.gold
    if gold is not None:
        is_known = np.any([np.asarray(gold[role].is_valid()) for role in field.names], axis=0)
        gold = gold_among(gold.filter(is_known), answered)
    table = _selected(batch.rows, "worker", *field.names)
    table = table if len(at) == len(table) else table.take(at)
    novelty, task_keys = batch.novelty and batch.novelty.take(at), batch.task_keys[answered]
    return Answers(table, number[batch.task[at]], batch.keys[at], task_keys, values, at, gold, novelty)


def _gold_by_fold(answers: Answers) -> Iterator[tuple[int, Array]]:
    """Each fold that has any of these tasks, and which they are."""
    if answers.gold is not None:
        is_gold = np.isin(np.arange(len(answers.task_keys)), answers.gold["number"])
        for fold in range(FOLDS):
            if (is_kept := is_gold & (answers.task_keys % np.uint64(FOLDS) == fold)).any():
                yield fold, is_kept


def _kept(batch: Batch) -> dict[str, pa.Array]:
    """Where a task's rows differ in such a column, the least value, so that their order does not matter."""
    kept = {}
    for role in (role for role in batch.rows.column_names if role.startswith(("part", "keep"))):
        column = cells.whole(batch.rows[role])
        is_empty = cells.is_blank(column) if cells.is_text(column.type) else np.asarray(column.is_null())
        order = np.lexsort((cells.ranks(column), is_empty, batch.task))
        kept[role] = column.take(order[run_heads(batch.task)][batch.listed])
    return kept


def _counts(batch: Batch, rows: BatchRows) -> Tally:
    """Every worker with their id and their number of answers, and the batch's totals."""
    named = np.flatnonzero(batch.has_worker)
    keys, worker = numbered(batch.keys[named])
    one_row = np.empty(len(keys), np.int64)
    one_row[worker] = named
    totals: Counter[Any] = Counter({"tasks": len(rows.tasks), "checkpoints": batch.checkpoints})
    overlap = np.bincount(rows.task, minlength=len(rows.tasks))
    is_open = True if rows.gold is None else np.asarray(rows.gold["number"].is_null())
    totals.update(
        {"lone tasks": int((overlap == 1).sum()), "empty tasks": int(((overlap == 0) & is_open).sum())}
    )
    reasons, is_used = np.bincount(batch.reason[batch.is_today]), batch.reason == Reason.USED
    totals.update({Reason(why): int(count) for why, count in enumerate(reasons) if count})
    if batch.novelty:
        totals["rejoined"] = int((is_used & ~batch.is_today).sum())
        totals["seen before"] = int((is_used & batch.is_today & batch.novelty.is_seen).sum())
        totals["earlier tasks"] = len(np.unique(batch.task[~batch.is_today]))
    if rows.gold is not None:
        totals["gold tasks"] = len(rows.tasks) - rows.gold["number"].null_count
    if totals[Reason.UNREADABLE]:
        row = batch.rows.slice(int(batch.reason.argmin()), 1).to_pylist()[0]
        totals["fault", f"in {row['source']}, {row['fault']}"] = 1
    totals["differing repeats"] = len(batch.differing)
    if len(batch.differing):
        totals["repeated task", min(cells.as_text(batch.rows["task"].take(batch.differing)).to_pylist())] = 1
    for role in {"note", "section"} & set(batch.rows.column_names):
        totals.update((role, each) for each in batch.rows[role].drop_null().unique().to_pylist())
    sums = {"n_answers": np.bincount(worker, (is_used & batch.is_today)[named])}
    return Tally(keys, sums, totals, cells.whole(batch.rows["worker"].take(one_row)))


def _rejected(fields: Sequence[Field], batch: Batch) -> pa.Table:
    at = np.flatnonzero((batch.reason != Reason.USED) & batch.is_today)
    rows = batch.rows.take(at)
    kept = _selected(
        rows, "source", "task", "worker", "assignment", *(role for field in fields for role in field.names)
    )
    kept = kept.append_column("reason", pa.array(LABELS).take(batch.reason[at]))
    details = _selected(rows, "fault", "status").columns
    return kept.append_column("detail", pc.coalesce(*details)) if details else kept


def _selected(rows: pa.Table, *roles: str) -> pa.Table:
    return rows.select([role for role in roles if role in rows.column_names])
