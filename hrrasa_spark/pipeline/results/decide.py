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
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.statistics import Several, Sums
from hrrasa_spark.engines.engine import Parts, Slot, itself
from hrrasa_spark.fields.block import Block
from hrrasa_spark.fields.broadcast import Broadcast
from hrrasa_spark.fields.class_counts import ExpectedClasses
from hrrasa_spark.fields.comparisons import Comparisons
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.difficulty import Difficulty
from hrrasa_spark.fields.features import usual_answer_feature
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.model import SecondPass, Summary
from hrrasa_spark.fields.worker_errors import ErrorRecords
from hrrasa_spark.pipeline.gold_folds import FOLDS, Fold, FoldId
from hrrasa_spark.pipeline.intake.counts import LogCounts
from hrrasa_spark.pipeline.intake.pack import REJECTED
from hrrasa_spark.pipeline.parts import BLOCKS, ROWS, BatchRows, BlockRows, Blocks
from hrrasa_spark.pipeline.results.class_sums import ClassSums, class_sums
from hrrasa_spark.pipeline.results.doubts import DoubtRule, has_differing_answers, with_doubts
from hrrasa_spark.pipeline.results.measures import Measures, measure_batch
from hrrasa_spark.pipeline.results.sample import ReportSample, sample_of
from hrrasa_spark.pipeline.results.schemas import Schemas
from hrrasa_spark.pipeline.results.slice_items import FieldAnswers
from hrrasa_spark.pipeline.results.slice_sample import Slicing
from hrrasa_spark.pipeline.results.slices import SliceSums, measure_slices
from hrrasa_spark.pipeline.results.tables import (
    DecidedAnswers,
    DecidedTasks,
    FieldColumns,
    answers_table,
    decided_tasks,
)


@dataclass(frozen=True)
class ResultSums(Sums):
    """What the last pass sends to the driver. All but the first are gathered only if errors are estimated.

    Attributes:
        decisions: Each field's `Decision.sums`.
        worker_errors: The errors of today's answers to each field.
        comparisons: How today's answers to each field compare with their peers'.
        measures: What is needed to judge each estimated result.
        slices: For each estimated result, the sums of each column of `--by`, if there are any.
    """

    decisions: tuple[Sums | None, ...]
    worker_errors: tuple[ErrorRecords | None, ...]
    comparisons: tuple[Comparisons | None, ...]
    measures: tuple[Measures, ...] | None = None
    sample: ReportSample | None = None
    classes: tuple[ClassSums | None, ...] | None = None
    slices: tuple[tuple[SliceSums, ...], ...] | None = None

    def summaries(self, fields: Sequence[Field], workers: int) -> list[Summary]:
        return [
            field.model.summarise(sums, workers) for field, sums in zip(fields, self.decisions, strict=True)
        ]


@dataclass(frozen=True)
class DecidedBatch:
    """The part that the last pass keeps of each batch."""

    tasks: DecidedTasks
    answers: DecidedAnswers
    sums: ResultSums


TASKS = Slot[DecidedTasks]("tasks")
ANSWERS = Slot[DecidedAnswers]("answers")
SUMS = Slot[ResultSums]("sums")


@dataclass(frozen=True)
class _Outcome:
    """All that is taken from one `Decision`. Unlike a decision, it does not hold on to its block."""

    columns: FieldColumns
    sums: Sums | None
    second_pass: SecondPass | None
    answer_errors: Array | None
    class_counts: ExpectedClasses | None
    difficulties: Sequence[Difficulty | None]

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
    sums: ResultSums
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
        usual_answers: The hash of each field's usual answer, if it has one.
        compared_workers: The sorted keys of the workers whose answers are compared with their peers'.
    """

    schemas: Schemas
    broadcasts: Sequence[Broadcast[Any]]
    held_out: Mapping[FoldId, Broadcast[Any]]
    counts: LogCounts
    usual_answers: Sequence[int | None]
    compared_workers: Array
    doubt_rule: DoubtRule
    slicings: Sequence[Slicing]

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
        result_sums = self._result_sums(blocks, rows, decided, held_out)
        # Only `decide` needs the models' details, so they are dropped before the batch is stored again.
        rows = None if rows is None else replace(rows, of_blocks=())
        return _PendingBatch(_Outcomes(decided, held_out, result_sums, rows, rejected), sums)

    def _result_sums(
        self,
        blocks: Blocks,
        rows: BatchRows | None,
        decided: Sequence[_Outcome],
        held_out: Sequence[_Outcome],
    ) -> ResultSums:
        errors, comparisons = {}, {}
        for outcome in decided:
            number = outcome.columns.field
            block, own_rows = blocks[number], None if rows is None else rows.of_blocks[number]
            if rows is None or block is None or own_rows is None or outcome.answer_errors is None:
                continue
            weights = self.broadcasts[number].bind(block).weights
            unaided = _unaided_errors(number, held_out, len(rows.task))[own_rows.answers]
            errors[number] = ErrorRecords.of(block, weights, outcome.answer_errors, unaided)
            comparisons[number] = self._comparisons(number, block, own_rows, weights)
        decisions = {each.columns.field: each.sums for each in decided}
        return ResultSums(self._by_field(decisions), self._by_field(errors), self._by_field(comparisons))

    def _comparisons(
        self, number: int, block: Block, rows: BlockRows, weights: AnswerWeights | None
    ) -> Comparisons | None:
        model, usual_answer = self.schemas.fields[number].model, self.usual_answers[number]
        features = model.features(block, rows.details)
        if usual_answer is not None and (hashes := model.answer_hashes(block)) is not None:
            features.append(usual_answer_feature(hashes, usual_answer))
        weight = np.ones(len(block.worker)) if weights is None else weights.weight
        return Comparisons.of(block, weight, features, self.compared_workers)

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
        bound = broadcast.bind(block)
        decision = field.model.decide(bound, rows.details)
        task_columns = decision.task_columns()
        answer_columns = decision.answer_columns() if with_answers else {}
        answer_errors = class_counts = None
        if self.schemas.mode.estimates_errors:
            errors = decision.errors()
            task_columns |= errors.of_tasks
            answer_columns["error"] = field.metric.scale.to_reported(errors.of_answers)
            answer_errors, class_counts = errors.of_answers, decision.class_counts(errors)
        winners = decision.winners() if field.model.layout.names_winner else None
        columns = FieldColumns(number, rows.tasks, rows.answers, task_columns, answer_columns, winners)
        difficulties = field.model.difficulties(bound, decision) if self.slicings and with_answers else []
        return _Outcome(
            columns, decision.sums(), decision.second_pass(), answer_errors, class_counts, difficulties
        )

    def _finish(self, log_sums: Several[Sums], outcomes: _Outcomes) -> DecidedBatch:
        schemas, rows, sums = self.schemas, outcomes.rows, outcomes.sums
        decided = [outcome.revised(log_sums) for outcome in outcomes.decided]
        held_out = [outcome.revised(log_sums) for outcome in outcomes.held_out]
        tasks = decided_tasks(schemas, decided, held_out, rows)
        if rows is None or outcomes.rejected is None or not schemas.mode.estimates_errors:
            return DecidedBatch(tasks, DecidedAnswers(schemas.answers.empty_table(), {}), sums)
        answers = answers_table(schemas, decided, rows)
        measures = measure_batch(schemas, tasks, decided, rows, outcomes.rejected, self.counts)
        doubts = self.doubt_rule.doubts(schemas, tasks, decided, rows)
        tasks = with_doubts(schemas, tasks, doubts)
        is_split = has_differing_answers(schemas.fields, decided, rows, is_wanted=doubts > 0)
        sample = sample_of(schemas, tasks, answers, rows, doubts, is_split)
        classes = class_sums(schemas, outcomes.decided, outcomes.held_out, tasks, rows.gold)
        sums = replace(sums, classes=classes)
        if self.slicings:
            judged = [_field_answers(own, outcomes.held_out, len(rows.task)) for own in outcomes.decided]
            slices = measure_slices(schemas, self.slicings, tasks, judged, rows, self.counts)
            sums = replace(sums, slices=slices)
        decided_answers = DecidedAnswers.of(schemas, answers, tasks, rows)
        return DecidedBatch(tasks, decided_answers, replace(sums, measures=measures, sample=sample))

    def _by_field(self, values: Mapping[int, Any]) -> tuple[Any, ...]:
        """Lay values out in the order of the fields, with None for a field that has no block in the batch."""
        return tuple(values.get(number) for number in range(len(self.schemas.fields)))


def _field_answers(outcome: _Outcome, held_out: Sequence[_Outcome], answers: int) -> FieldAnswers:
    columns = outcome.columns
    assert outcome.answer_errors is not None, "The run must estimate errors."
    unaided = _unaided_errors(columns.field, held_out, answers)[columns.answers]
    return FieldAnswers(columns, outcome.answer_errors, unaided, outcome.difficulties)


def _unaided_errors(field: int, held_out: Sequence[_Outcome], answers: int) -> Array:
    """Return the error that each answer of a batch had with its gold held out, or NaN if it has no gold."""
    errors = np.full(answers, np.nan)
    for outcome in held_out:
        if outcome.columns.field == field:
            errors[outcome.columns.answers] = outcome.answer_errors
    return errors
