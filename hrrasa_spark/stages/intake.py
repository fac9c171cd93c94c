"""The first look at a batch: which answers are set aside, for reasons that need no other batch."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.errors import InputError
from hrrasa_spark.io import cells
from hrrasa_spark.io.known import Known
from hrrasa_spark.kernels.arrays import MIXER, Array, find, run_heads, stable_hash
from hrrasa_spark.kernels.text import is_blank
from hrrasa_spark.runners.base import Part, task_heads
from hrrasa_spark.stages.kind import Kind
from hrrasa_spark.stages.reasons import Reason

Removed = Mapping[Reason, Array]  # the sorted keys of the workers who are removed for each reason


@dataclass(frozen=True)
class Rules:
    kind: Kind
    removed: Removed = field(default_factory=dict)
    gold: Known | None = None
    checkpoints: Known | None = None
    tolerance: float = 0.0
    strict: bool = False  # raise on a row that cannot be used, as the estimators do

    @property
    def banned(self) -> Removed:
        return {why: keys for why, keys in self.removed.items() if why == Reason.BANNED}


@dataclass(frozen=True)
class Batch:
    rows: pa.Table
    task: Array  # by row: numbered from 0, in order
    keys: Array  # by row: its worker's hash
    has_worker: Array  # by row
    reason: Array  # by row
    failed: Array  # by row: whether it is a checkpoint that was failed
    values: Array | None  # by row: its embedding or ratings
    listed: Array  # by task: whether it gets a row in `tasks`
    gold: pa.Table | None  # with the tasks' `number`, in order
    totals: Counter[Any]

    def without(self, removed: Removed) -> "Batch":
        return replace(self, reason=_remove_workers(self.reason, self.keys, removed))


def take_in(rules: Rules, rows: pa.Table) -> Batch | None:
    """`rows` are whole tasks. Returns None if none of them is an answer."""
    reading = rules.kind.read(rows)
    task = np.cumsum(task_heads(rows["task"])) - 1
    if "slot" in rows.column_names:
        unfilled = np.bincount(task, reading.fault != Reason.BLANK)[task] == 0
        unfilled &= np.asarray(pc.fill_null(rows["slot"], False))
        if rules.checkpoints:  # to leave one of these blank is to fail it
            unfilled &= find(rules.checkpoints.keys, cells.id_keys(rows["task"])) < 0
        if unfilled.any():
            return None if unfilled.all() else take_in(rules, rows.filter(~unfilled))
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
        _refuse_unusable(rows, np.minimum(reason, reading.fault))
    reason = _remove_workers(reason, keys, rules.removed)
    eligible = np.flatnonzero(reason == Reason.USED)
    reason[_repeats(rows, eligible, task, keys, reading.fault, reading.values)] = Reason.REPEAT

    task_keys = cells.id_keys(ids) if rules.checkpoints or rules.gold else None
    listed, failed, totals = has_task, np.zeros(len(rows), bool), reading.totals
    if rules.checkpoints and task_keys is not None:
        checkpoint = find(rules.checkpoints.keys, task_keys)
        listed = has_task & (checkpoint < 0)
        totals["checkpoints"] = int((checkpoint >= 0).sum())
        checks = np.flatnonzero((checkpoint[task] >= 0) & (reason == Reason.USED))
        expected = rules.checkpoints.table.take(checkpoint[task[checks]])
        reason[checks] = Reason.CHECKPOINT
        failed[checks] = ~rules.kind.passes(rows.take(checks), expected, rules.tolerance)

    gold = _gold(rules, rows, task, task_keys, use_platform=not has_embeddings)
    reason = np.minimum(reason, reading.fault).astype(np.int8)
    return Batch(rows, task, keys, has_worker, reason, failed, reading.values, listed, gold, totals)


def keep_batch(rules: Rules, rows: pa.Table) -> Part:
    """For a run that screens workers, and so has to come back to the batch."""
    return {"batch": take_in(rules, rows)}


def _is_id(ids: Any) -> Array:
    return ~(is_blank(ids) if cells.is_text(ids.type) else np.asarray(pc.is_null(ids, nan_is_null=True)))


def _has(rows: pa.Table, role: str) -> Array:
    return np.asarray(rows[role].is_valid()) if role in rows.column_names else np.zeros(len(rows), bool)


def _left_out(rows: pa.Table, task: Array, keys: Array) -> Array:
    """What the platform left out, and the copies of it in exports from before it did."""
    left_out = _has(rows, "status")
    if "attempt" not in rows.column_names or not left_out.any():
        return left_out
    attempt = cells.id_keys(rows["attempt"]) * MIXER + keys + task.astype(np.uint64)
    return left_out | (np.isin(attempt, attempt[left_out]) & ~is_blank(rows["attempt"]))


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


def _repeats(
    rows: pa.Table, eligible: Array, task: Array, keys: Array, fault: Array, values: Array | None
) -> Array:
    """The rows that lose to another by the same worker in the same task.

    A usable answer beats one that is not, then the latest wins, then an order that depends on content alone.
    """
    pair = keys[eligible] + task[eligible].astype(np.uint64)
    ordered = np.sort(pair)
    rivals = eligible[find(ordered[~run_heads(ordered)], pair) >= 0]
    if not len(rivals):
        return rivals
    table = rows.take(rivals)
    content = [_ranks(table[role]) for role in ("row", "source", "output") if role in table.column_names]
    if values is not None:
        content.append(stable_hash(np.array([row.tobytes() for row in values[rivals]], object)))

    def losers(times: Array) -> Array:
        order = rivals[np.lexsort((*content, -times, -fault[rivals], keys[rivals], task[rivals]))]
        return np.sort(order[~(run_heads(task[order]) | run_heads(keys[order]))])

    if "time" not in table.column_names:
        return losers(np.zeros(len(rivals)))
    lost = losers(cells.instants(table["time"], day_first=False))
    if unsure := np.setxor1d(lost, losers(cells.instants(table["time"], day_first=True))).tolist():
        raise InputError(
            f"The time {rows['time'][unsure[0]].as_py()!r} could have the day or the month first, and that "
            "decides which of a worker's answers is the latest. Write times as 2026-03-01 09:30:00."
        )
    return lost


def _ranks(column: Any) -> Array:
    return np.asarray(pc.rank(cells.whole(column), sort_keys="ascending", tiebreaker="dense"))


def _gold(
    rules: Rules, rows: pa.Table, task: Array, task_keys: Array | None, use_platform: bool
) -> pa.Table | None:
    """The true answers of the batch's tasks. A gold file has the last word over the platform."""
    found = []
    if rules.gold and task_keys is not None:
        at = find(rules.gold.keys, task_keys)
        found.append(rules.gold.table.take(at[at >= 0]).append_column("number", [np.flatnonzero(at >= 0)]))
    golden = [role for role in rules.kind.names if f"true_{role}" in rows.column_names]
    if golden and use_platform:
        nothing = pa.nulls(len(rows), pa.string())
        columns = {
            role: rules.kind.true_values(rows[f"true_{role}"] if role in golden else nothing)
            for role in rules.kind.names
        }
        given = np.any([np.asarray(column.is_valid()) for column in columns.values()], axis=0)
        table = pa.table({"task": cells.id_text(rows["task"]), **columns, "number": task}).filter(given)
        found.append(table.sort_by([(role, "ascending") for role in columns]))
    if not sum(map(len, found)):
        return None
    gold = pa.concat_tables(found)
    return gold.take(np.unique(np.asarray(gold["number"]), return_index=True)[1])
