"""From a screened batch to what is kept of it: a block, its answers, its tasks, its rejects and a census."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.io import cells
from hrrasa_spark.kernels.arrays import Array, run_heads
from hrrasa_spark.kernels.tally import Tally
from hrrasa_spark.runners.base import Part
from hrrasa_spark.stages.intake import Batch, Removed, Rules, take_in
from hrrasa_spark.stages.kind import Kind, Used
from hrrasa_spark.stages.reasons import LABELS, Reason

PACKED = ("block", "answers", "roll", "rejected", "census")


@dataclass(frozen=True)
class Roll:
    """Every task of a batch that gets a row in `tasks`, answered or not."""

    ids: pa.Array
    answered: Array  # whether it is in the block, which has them in this order
    gold: pa.Table | None  # with nulls for the tasks that have no true answer


def take_in_and_pack(rules: Rules, rows: pa.Table) -> Part:
    return pack(rules.kind, {}, take_in(rules, rows))


def pack(kind: Kind, removed: Removed, batch: Batch | None) -> Part:
    if batch is None:
        return dict.fromkeys(PACKED) | {"census": Tally()}
    batch = batch.without(removed)
    at = np.flatnonzero(batch.reason == Reason.USED)
    answered = np.bincount(batch.task[at], minlength=len(batch.listed)) > 0
    roll = _roll(batch, answered)
    census = _census(batch, roll)
    block = answers = None
    if len(at):
        block, answers, gold_scores = kind.pack(_used(kind, batch, at, answered))
        judged = ~np.isnan(gold_scores)
        sums = {"n_answers": np.bincount(block.worker), **block.census()}
        if judged.any():
            sums["gold_seen"] = np.bincount(block.worker, judged)
            sums["gold_score"] = np.bincount(block.worker, np.nan_to_num(gold_scores))
        census = census.plus(
            Tally(block.keys, sums, Counter({"lone tasks": int((block.overlap == 1).sum())}))
        )
    return {
        "block": block,
        "answers": answers,
        "roll": roll,
        "rejected": _rejected(kind, batch),
        "census": census,
    }


def _used(kind: Kind, batch: Batch, at: Array, answered: Array) -> Used:
    number = np.cumsum(answered) - 1
    gold = batch.gold
    if gold is not None:
        gold = gold.filter(answered[np.asarray(gold["number"])])
        gold = (
            gold.drop(["number"]).append_column("number", [number[np.asarray(gold["number"])]])
            if len(gold)
            else None
        )
    table = batch.rows.select(
        [role for role in ("worker", *kind.names, "row") if role in batch.rows.column_names]
    )
    table = table if len(at) == len(table) else table.take(at)
    return Used(table, number[batch.task[at]], batch.keys[at], batch.values, at, gold)


def _roll(batch: Batch, answered: Array) -> Roll:
    ids = cells.whole(batch.rows["task"].take(np.flatnonzero(run_heads(batch.task))[batch.listed]))
    gold = None
    if batch.gold is not None:
        gold = batch.gold.take(pc.index_in(np.flatnonzero(batch.listed), cells.whole(batch.gold["number"])))
    return Roll(ids, answered[batch.listed], gold)


def _census(batch: Batch, roll: Roll) -> Tally:
    """Every worker with their id, and the batch's counts."""
    named = np.flatnonzero(batch.has_worker)
    keys, first = np.unique(batch.keys[named], return_index=True)
    totals: Counter[Any] = batch.totals + Counter({"tasks": len(roll.ids)})
    totals.update({Reason(why): int(count) for why, count in enumerate(np.bincount(batch.reason)) if count})
    if roll.gold is not None:
        totals["gold tasks"] = len(roll.ids) - roll.gold["number"].null_count
    if totals[Reason.UNREADABLE]:
        row = batch.rows.slice(int(batch.reason.argmin()), 1).to_pylist()[0]
        totals["fault", f"in {row['source']}, {row['fault']}"] = 1
    return Tally(keys, {}, totals, cells.whole(batch.rows["worker"].take(named[first])))


def _rejected(kind: Kind, batch: Batch) -> pa.Table:
    at = np.flatnonzero(batch.reason != Reason.USED)
    rows = batch.rows.take(at)
    details = [rows[role] for role in ("fault", "status") if role in rows.column_names]
    kept = rows.select(
        [role for role in ("source", "task", "worker", *kind.names) if role in rows.column_names]
    )
    kept = kept.append_column("reason", pa.array(LABELS).take(batch.reason[at]))
    return kept.append_column("detail", pc.coalesce(*details)) if details else kept
