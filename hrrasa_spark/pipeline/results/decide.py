"""The last pass: from the blocks and the fitted parameters to each task's result.

If a model has a second pass, as fusion does, the decisions are kept while its statistics are reduced, and are
then revised. Either way the tables are made once and kept, so that no later action repeats the work.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import progress
from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.statistics import Several, Sums
from hrrasa_spark.engines.engine import Parts, Slot, itself
from hrrasa_spark.fields.block import Block
from hrrasa_spark.fields.broadcast import Broadcast
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.model import SecondPass, Summary
from hrrasa_spark.pipeline.gold_folds import FOLDS, Fold, FoldId
from hrrasa_spark.pipeline.history.earlier import ErrorRecords
from hrrasa_spark.pipeline.intake.counts import LogCounts
from hrrasa_spark.pipeline.intake.pack import REJECTED
from hrrasa_spark.pipeline.parts import BLOCKS, ROWS, BatchRows, BlockRows, Blocks
from hrrasa_spark.pipeline.results.measures import Measures, measure_batch
from hrrasa_spark.pipeline.results.sample import ReportSample, sample_of
from hrrasa_spark.pipeline.results.schemas import Schemas
from hrrasa_spark.pipeline.results.tables import DecidedTasks, FieldColumns, answers_table, decided_tasks


@dataclass(frozen=True)
class ResultSums(Sums):
    """What the last pass sends to the driver. The last three are gathered only if errors are estimated.

    Attributes:
        decisions: Each field's `Decision.sums`.
        worker_errors: The errors of today's answers to each field.
        measures: What is needed to judge each estimated result.
    """

    decisions: tuple[Sums | None, ...]
    worker_errors: tuple[ErrorRecords | None, ...]
    measures: tuple[Measures, ...] | None = None
    sample: ReportSample | None = None

    def summaries(self, fields: Sequence[Field], workers: int) -> list[Summary]:
        return [
            field.model.summarise(sums, workers) for field, sums in zip(fields, self.decisions, strict=True)
        ]


@dataclass(frozen=True)
class DecidedBatch:
    """The part that the last pass keeps of each batch."""

    tasks: DecidedTasks
    answers: pa.Table
    sums: ResultSums


TASKS = Slot[DecidedTasks]("tasks")
ANSWERS = Slot[pa.Table]("answers")
SUMS = Slot[ResultSums]("sums")


@dataclass(frozen=True)
class _Outcome:
    """All that is taken from one `Decision`. Unlike a decision, it does not hold on to its block."""

    columns: FieldColumns
    sums: Sums | None
    worker_errors: ErrorRecords | None
    second_pass: SecondPass | None

    def revised(self, log_sums: Several[Sums]) -> FieldColumns:
        if self.second_pass is None:
            return self.columns
        task_columns = self.columns.task_columns
        changed = self.second_pass.revised(task_columns, log_sums.items[self.columns.field])
        return replace(self.columns, task_columns=task_columns | changed)


@dataclass(frozen=True)
class _Outcomes:
    """A batch that is decided, and awaits any second pass. `held_out` has its gold tasks, held out."""

    decided: Sequence[_Outcome]
    held_out: Sequence[_Outcome]
    rows: BatchRows | None
    rejected: pa.Table | None


@dataclass(frozen=True)
class _PendingBatch:
    outcomes: _Outcomes
    second_pass_sums: Several[Sums]


_OUTCOMES = Slot[_Outcomes]("outcomes")
_SECOND_PASS_SUMS = Slot[Several[Sums]]("second_pass_sums")


@dataclass(frozen=True)
class Decider:
    """What the executors are sent for the last pass.

    Attributes:
        broadcasts: Each field's fitted parameters.
        held_out: The parameters that were fitted without each fold of the gold.
    """

    schemas: Schemas
    broadcasts: Sequence[Broadcast[Any]]
    held_out: Mapping[FoldId, Broadcast[Any]]
    counts: LogCounts

    def decide_all(self, packed: Parts) -> Parts:
        """Return a `DecidedBatch` for each batch."""
        progress.step("Choosing")
        reads: list[Slot[Any]] = [BLOCKS, ROWS, FOLDS, REJECTED]
        if not any(field.model.has_second_pass for field in self.schemas.fields):
            return packed.map(self._decide_at_once, reads, DecidedBatch)
        pending = packed.map(self._begin, reads, _PendingBatch)
        log_sums = pending.reduce(itself, _SECOND_PASS_SUMS)
        progress.step("Revising the results with what the whole log shows")
        return pending.map(partial(self._finish, log_sums), [_OUTCOMES], DecidedBatch)

    def tasks_of(self, blocks: Blocks, rows: BatchRows | None) -> pa.Table:
        """Make one batch's `tasks` afresh, without gold's folds or a second pass."""
        decided = [outcome.columns for outcome in self._decided(blocks, rows, with_answers=False)]
        return decided_tasks(self.schemas, decided, [], rows).table

    def answers_of(self, blocks: Blocks, rows: BatchRows | None) -> pa.Table:
        """Make one batch's `answers` afresh. A run that estimates no errors makes them only in this way."""
        decided = [outcome.columns for outcome in self._decided(blocks, rows, with_answers=True)]
        return answers_table(self.schemas, decided, rows)

    def _decide_at_once(
        self, blocks: Blocks, rows: BatchRows | None, folds: Sequence[Fold], rejected: pa.Table | None
    ) -> DecidedBatch:
        pending = self._begin(blocks, rows, folds, rejected)
        return self._finish(pending.second_pass_sums, pending.outcomes)

    def _begin(
        self, blocks: Blocks, rows: BatchRows | None, folds: Sequence[Fold], rejected: pa.Table | None
    ) -> _PendingBatch:
        decided = self._decided(blocks, rows, with_answers=self.schemas.mode.estimates_errors)
        held_out = [
            self._outcome(fold.id.field, self.held_out[fold.id], fold.held_out, fold.rows, with_answers=False)
            for fold in folds
        ]
        sums = Several[Sums]((None,) * len(blocks))
        for outcome in (*decided, *held_out):
            if outcome.second_pass is not None:
                sums += Several(self._by_field({outcome.columns.field: outcome.second_pass.sums()}))
        # Only `decide` needs the models' details, so they are dropped before the batch is stored again.
        rows = None if rows is None else replace(rows, of_blocks=())
        return _PendingBatch(_Outcomes(decided, held_out, rows, rejected), sums)

    def _decided(self, blocks: Blocks, rows: BatchRows | None, with_answers: bool) -> list[_Outcome]:
        if rows is None:
            return []
        return [
            self._outcome(number, self.broadcasts[number], block, own_rows, with_answers)
            for number, (block, own_rows) in enumerate(zip(blocks, rows.of_blocks, strict=True))
            if block is not None and own_rows is not None
        ]

    def _outcome(
        self, number: int, broadcast: Broadcast[Any], block: Block, rows: BlockRows, with_answers: bool
    ) -> _Outcome:
        field = self.schemas.fields[number]
        decision = field.model.decide(broadcast.bind(block), rows.details)
        task_columns = decision.task_columns()
        answer_columns = decision.answer_columns() if with_answers else {}
        worker_errors = None
        if self.schemas.mode.estimates_errors:
            errors = decision.errors()
            task_columns |= errors.of_tasks
            answer_columns["error"] = field.metric.scale.to_reported(errors.of_answers)
            worker_errors = _worker_errors(block, errors.of_answers)
        winners = decision.winners() if field.model.layout.names_winner else None
        columns = FieldColumns(number, rows.tasks, rows.answers, task_columns, answer_columns, winners)
        return _Outcome(columns, decision.sums(), worker_errors, decision.second_pass())

    def _finish(self, log_sums: Several[Sums], outcomes: _Outcomes) -> DecidedBatch:
        schemas, rows = self.schemas, outcomes.rows
        decided = [outcome.revised(log_sums) for outcome in outcomes.decided]
        held_out = [outcome.revised(log_sums) for outcome in outcomes.held_out]
        tasks = decided_tasks(schemas, decided, held_out, rows)
        sums = ResultSums(
            decisions=self._by_field({each.columns.field: each.sums for each in outcomes.decided}),
            worker_errors=self._by_field(
                {each.columns.field: each.worker_errors for each in outcomes.decided}
            ),
        )
        if rows is None or outcomes.rejected is None or not schemas.mode.estimates_errors:
            return DecidedBatch(tasks, schemas.answers.empty_table(), sums)
        answers = answers_table(schemas, decided, rows)
        measures = measure_batch(schemas, tasks, decided, rows, outcomes.rejected, self.counts)
        sample = sample_of(schemas, tasks, answers, rows)
        return DecidedBatch(tasks, answers, replace(sums, measures=measures, sample=sample))

    def _by_field(self, values: Mapping[int, Any]) -> tuple[Any, ...]:
        """Lay values out in the order of the fields, with None for a field that has no block in the batch."""
        return tuple(values.get(number) for number in range(len(self.schemas.fields)))


def _worker_errors(block: Block, errors: Array) -> ErrorRecords:
    """Sum the answers' errors by worker. A lone answer shows nothing of its worker, unless it is to gold."""
    overlap = block.overlap[block.task]
    peers_errors = ratio(np.bincount(block.task, errors)[block.task] - errors, overlap - 1)
    is_judged = (overlap > 1) | block.is_gold[block.task]
    terms = np.column_stack([np.ones(len(errors)), errors, errors**2, peers_errors]) * is_judged[:, None]
    answers, total, squares, peers = block.sum_new_by_worker(terms).T
    return ErrorRecords(
        block.own_keys(), answers=answers, errors=total, squared_errors=squares, peers_errors=peers
    )
