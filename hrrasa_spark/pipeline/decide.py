"""The last pass: from the blocks and the fitted parameters to each task's result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import progress
from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.tally import Bundle, Tally
from hrrasa_spark.engines.engine import Part, Parts, itself
from hrrasa_spark.fields.blocks import Block, Parameters
from hrrasa_spark.fields.handover import Columns, Decision
from hrrasa_spark.pipeline import measures
from hrrasa_spark.pipeline.blind import Key
from hrrasa_spark.pipeline.pack import BatchRows, Blocks, FieldRows, Fold
from hrrasa_spark.pipeline.sample import SAMPLE, sample_of
from hrrasa_spark.pipeline.schemas import Schemas
from hrrasa_spark.pipeline.tables import Outcome, answer_table, task_table

_READ = ("blocks", "rows", "folds", "rejected")
_DECIDED = ("tasks", "answers", "sums")


@dataclass(frozen=True)
class Decider:
    schemas: Schemas
    parameters: Sequence[Parameters]  # by field
    blind: Mapping[Key, Parameters]
    totals: Mapping[Any, int]  # of the log

    def run(self, packed: Parts) -> Parts:
        """Parts with the `tasks` and `answers` tables, and the `sums`. They are made once, and kept."""
        progress.step("Choosing")
        if not any(field.finishes_later for field in self.schemas.fields):
            return packed.map(self._at_once, _READ, _DECIDED)
        begun = packed.map(self._begin, _READ, ("held", "sums"))
        sums = begun.reduce(itself, "sums")
        progress.step("Fusing")
        return begun.map(partial(self._finish, sums), ["held"], _DECIDED)

    def outcomes(
        self, blocks: Blocks, rows: BatchRows | None, folds: Sequence[Fold], describes: bool
    ) -> list[Outcome]:
        if rows is None:
            return []
        found = [
            self._outcome(i, block, rows.fields[i], self.parameters[i], describes)
            for i, block in blocks.items()
        ]
        for fold in (fold for fold in folds if (fold.field, fold.number) in self.blind):
            blind = self._outcome(
                fold.field, fold.blind, fold.places, self.blind[fold.field, fold.number], True
            )
            found.append(replace(blind, is_blind=True))
        return found

    def _outcome(
        self, number: int, block: Block, places: FieldRows, parameters: Parameters, describes: bool
    ) -> Outcome:
        field, parameters, details = self.schemas.fields[number], parameters.of(block.keys), places.details
        decision: Decision = field.decide(block, details, parameters)
        described: Columns = {}
        errors = Tally()
        if describes:
            described = field.given(block, details, np.arange(len(block.worker)), parameters)
            described |= field.describe(block, details, parameters, decision)
        if describes and self.schemas.is_assessed:
            assessment = field.assess(block, details, parameters, decision, described)
            decision = replace(decision, columns=decision.columns | assessment.tasks)
            described["error"] = assessment.answers ** (1 / field.unit.power)
            errors = _worker_errors(block, assessment.answers)
        return Outcome(
            number, replace(places, details=None), replace(decision, working=None), described, errors
        )

    def _begin(
        self, blocks: Blocks, rows: BatchRows | None, folds: Sequence[Fold], rejected: pa.Table
    ) -> Part:
        outcomes = self.outcomes(blocks, rows, folds, self.schemas.is_assessed)
        sums = Bundle.merge([Bundle({each.field: each.decision.sums}) for each in outcomes])
        return {"held": (outcomes, rows and replace(rows, fields={}), rejected), "sums": sums}

    def _at_once(self, *read: Any) -> Part:
        return self._finish(Bundle(), self._begin(*read)["held"])

    def _finish(self, whole: Bundle, held: tuple[list[Outcome], BatchRows | None, pa.Table]) -> Part:
        (outcomes, rows, rejected), schemas = held, self.schemas
        outcomes = [self._finished(each, whole[each.field]) for each in outcomes]
        sighted = [each for each in outcomes if not each.is_blind]
        tasks, answers = task_table(schemas, outcomes, rows), schemas.answers.empty_table()
        sums = Bundle({each.field: each.decision.sums for each in sighted})
        if rows is not None and schemas.is_assessed:
            answers = answer_table(schemas, sighted, rows)
            sums |= {(measures.WORKERS, each.field): each.errors for each in sighted}
            sums |= measures.of_batch(schemas, tasks, sighted, rows, rejected, self.totals)
            if rows.gold is not None:
                tasks = measures.with_known_marked(schemas, tasks, rows.gold)
            sums[SAMPLE] = sample_of(schemas, tasks, answers, rows)
        return {"tasks": tasks, "answers": answers, "sums": sums}

    def _finished(self, outcome: Outcome, sums: Tally) -> Outcome:
        decision = outcome.decision
        if decision.pending is None:
            return outcome
        changed = self.schemas.fields[outcome.field].finish(decision.columns, decision.pending, sums)
        kept = Tally(totals=decision.sums.totals)  # its keys have served
        return replace(outcome, decision=replace(decision, columns=decision.columns | changed, sums=kept))


def _worker_errors(block: Block, errors: Array) -> Tally:
    """A lone answer shows nothing of its worker, unless there is gold for it."""
    overlap = block.overlap[block.task]
    peers = ratio(np.bincount(block.task, errors)[block.task] - errors, overlap - 1)
    is_judged = (overlap > 1) | block.is_gold[block.task]
    terms = np.column_stack([np.ones(len(errors)), errors, errors**2, peers]) * is_judged[:, None]
    return block.tally(record=block.recorded(terms))
