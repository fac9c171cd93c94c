"""From a screened batch to what is kept of it: its blocks, rows, rejected rows and statistics."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, run_heads
from hrrasa_spark.core.reasons import DAMAGE, LABELS, Reason
from hrrasa_spark.core.statistics import Mergeable, Sums
from hrrasa_spark.engines.engine import Slot
from hrrasa_spark.fields.answers import TASK_NUMBER, Answers, gold_of_tasks
from hrrasa_spark.fields.block import Block
from hrrasa_spark.fields.features import BitVotes
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.learner import Statistics
from hrrasa_spark.pipeline.gold_folds import FOLD_COUNT, Fold, pack_folds
from hrrasa_spark.pipeline.history.earlier import Removed
from hrrasa_spark.pipeline.history.reused_ids import SharedTasks
from hrrasa_spark.pipeline.intake.batch import Batch, best_reason
from hrrasa_spark.pipeline.intake.counts import LogCounts, Workers
from hrrasa_spark.pipeline.intake.slices import SliceCounts, slices_of
from hrrasa_spark.pipeline.mode import Mode
from hrrasa_spark.pipeline.parts import BatchRows, BlockRows, Blocks, selected


@dataclass(frozen=True)
class FieldStatistics(Sums):
    """What the driver learns about one field.

    Attributes:
        model: The model's statistics.
        survey: The parser's survey, if it makes one.
        folds: The model's statistics of each fold of the gold, or None for a fold that has no task.
        invalid_values: The field's cells that were left out of rows that are otherwise used.
        bit_votes: What finds the log's usual answer, if the model hashes its answers.
    """

    model: Statistics
    survey: Mergeable | None = None
    folds: tuple[Statistics | None, ...] = (None,) * FOLD_COUNT
    invalid_values: int = 0
    bit_votes: BitVotes | None = None


@dataclass(frozen=True)
class LogStatistics(Sums):
    """What the driver learns from the pass that reads the log. `shared_tasks` is None without a history."""

    fields: tuple[FieldStatistics, ...]
    counts: LogCounts
    workers: Workers | None = None
    shared_tasks: SharedTasks | None = None
    slices: tuple[SliceCounts, ...] | None = None


@dataclass(frozen=True)
class PackedBatch:
    """The part that a run keeps of each batch. A pass reads only the fields of it that it needs."""

    blocks: Blocks
    rows: BatchRows | None
    folds: Sequence[Fold]
    rejected: pa.Table | None
    statistics: LogStatistics


REJECTED = Slot[pa.Table | None]("rejected")
STATISTICS = Slot[LogStatistics]("statistics")


class _PackedField(NamedTuple):
    block: Block | None
    rows: BlockRows | None
    folds: list[Fold]
    statistics: FieldStatistics


def pack(fields: Sequence[Field], mode: Mode, removed: Removed, batch: Batch | None) -> PackedBatch:
    """Pack a batch, leaving out the workers whom screening has removed."""
    if batch is None:
        nothing = tuple(FieldStatistics(field.model.empty_statistics()) for field in fields)
        return PackedBatch((None,) * len(fields), None, [], None, LogStatistics(nothing, LogCounts()))
    batch = batch.without_workers(removed)
    packed = [_pack_field(number, field, batch, mode) for number, field in enumerate(fields)]
    rows = _batch_rows(batch, tuple(each.rows for each in packed))
    statistics = LogStatistics(
        fields=tuple(each.statistics for each in packed),
        counts=LogCounts.of(batch, rows),
        workers=Workers.of(batch),
        shared_tasks=None if batch.novelty is None else _shared_tasks(fields, batch),
        slices=tuple(SliceCounts.of(*column, rows) for column in zip(batch.by, rows.slices, strict=True)),
    )
    return PackedBatch(
        blocks=tuple(each.block for each in packed),
        rows=rows,
        folds=[fold for each in packed for fold in each.folds],
        rejected=_rejected(fields, batch),
        statistics=statistics,
    )


def _pack_field(number: int, field: Field, batch: Batch, mode: Mode) -> _PackedField:
    parsed, usable, is_used = batch.parsed[number], batch.usable_rows(number), batch.reason == Reason.USED
    invalid_values = int((np.isin(parsed.reason, DAMAGE) & is_used & batch.is_today).sum())
    answers = _answers(field, batch, usable, parsed.matrix)
    values = field.parser.values(answers)
    survey = field.parser.survey(parsed, answers, values)
    if not len(usable):
        statistics = FieldStatistics(field.model.empty_statistics(), survey, invalid_values=invalid_values)
        return _PackedField(None, None, [], statistics)

    packed = field.model.pack(answers, values)
    answered_tasks = batch.task[usable][run_heads(answers.task)]
    tasks, positions = _positions(batch.is_listed)[answered_tasks], _positions(is_used)[usable]
    folds = []
    fold_statistics: list[Statistics | None] = [None] * FOLD_COUNT
    if mode.estimates_errors:
        for fold, own_statistics in pack_folds(number, field, answers, BlockRows(tasks, positions, None)):
            folds.append(fold)
            fold_statistics[fold.id.fold] = own_statistics
    hashes = field.model.answer_hashes(packed.block) if mode.estimates_errors else None
    bit_votes = None if hashes is None else BitVotes.of(hashes)
    statistics = FieldStatistics(packed.statistics, survey, tuple(fold_statistics), invalid_values, bit_votes)
    return _PackedField(
        packed.block, BlockRows(tasks, positions[packed.order], packed.details), folds, statistics
    )


def _positions(is_kept: Array) -> Array:
    """Return the position that each item has among those that a mask keeps."""
    return (np.cumsum(is_kept) - 1).astype(np.int32)


def _answers(field: Field, batch: Batch, usable: Array, matrix: Array | None) -> Answers:
    is_answered = np.bincount(batch.task[usable], minlength=len(batch.task_keys)) > 0
    gold = batch.gold
    if gold is not None:
        knows_field = np.any([np.asarray(gold[role].is_valid()) for role in field.parser.names], axis=0)
        gold = gold_of_tasks(gold.filter(knows_field), is_answered)
    table = selected(batch.rows, "worker", *(column.role for column in field.parser.inputs))
    return Answers(
        table=table if len(usable) == len(table) else table.take(usable),
        task=(np.cumsum(is_answered) - 1)[batch.task[usable]],
        worker_keys=batch.worker_keys[usable],
        task_keys=batch.task_keys[is_answered],
        batch_matrix=matrix,
        batch_rows=usable,
        gold=gold,
        novelty=None if batch.novelty is None else batch.novelty.take(usable),
    )


def _batch_rows(batch: Batch, of_blocks: tuple[BlockRows | None, ...]) -> BatchRows:
    is_used, listed_tasks = batch.reason == Reason.USED, np.flatnonzero(batch.is_listed)
    first_rows = np.flatnonzero(run_heads(batch.task))
    gold = batch.gold
    if gold is not None:
        gold = gold.take(pc.index_in(listed_tasks, cells.whole(gold[TASK_NUMBER])))
    answers = selected(batch.rows, "worker", "assignment", "time", "row")
    blanks = np.bincount(batch.task, (batch.reason == Reason.BLANK) & batch.is_today)
    return BatchRows(
        task_ids=cells.whole(batch.rows["task"].take(first_rows[listed_tasks])),
        task_keys=batch.task_keys[listed_tasks],
        kept=_kept_columns(batch),
        gold=gold,
        blanks=blanks[listed_tasks].astype(np.int32),
        answers=answers.append_column("is_earlier", [~batch.is_today]).filter(is_used),
        task=_positions(batch.is_listed)[batch.task[is_used]],
        worker_keys=batch.worker_keys[is_used],
        of_blocks=of_blocks,
        slices=slices_of(batch),
    )


def _kept_columns(batch: Batch) -> dict[str, pa.Array]:
    """Give each task one value of each carried column: the least that is not empty, in any order of rows."""
    kept = {}
    for role in batch.rows.column_names:
        if role.startswith(("part", "keep")):
            column = cells.whole(batch.rows[role])
            is_empty = cells.is_blank(column) if cells.is_text(column.type) else np.asarray(column.is_null())
            best_first = np.lexsort((cells.ranks(column), is_empty, batch.task))
            kept[role] = column.take(best_first[run_heads(batch.task)][batch.is_listed])
    return kept


def _shared_tasks(fields: Sequence[Field], batch: Batch) -> SharedTasks:
    rows = np.flatnonzero(best_reason(batch.parsed) == Reason.USED)
    answers = selected(batch.rows, *_answer_roles(fields)).take(rows)
    return SharedTasks.of(
        answers, batch.task_keys[batch.task[rows]], batch.worker_keys[rows], ~batch.is_today[rows]
    )


def _rejected(fields: Sequence[Field], batch: Batch) -> pa.Table:
    """Return today's rows that are not used, each with its reason and any detail that the reader gave."""
    positions = np.flatnonzero((batch.reason != Reason.USED) & batch.is_today)
    rows = batch.rows.take(positions)
    rejected = selected(rows, "source", "task", "worker", "assignment", *_answer_roles(fields))
    rejected = rejected.append_column("reason", pa.array(LABELS).take(batch.reason[positions]))
    details = selected(rows, "fault", "status").columns
    return rejected.append_column("detail", pc.coalesce(*details)) if details else rejected


def _answer_roles(fields: Sequence[Field]) -> list[str]:
    return [role for field in fields for role in field.parser.names]
