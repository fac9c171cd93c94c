"""Cross-validation on gold: the workers' parameters as they would be had some of the gold not been known.

Gold shapes the workers' weights, so a gold task that is decided with those weights would look better than an
open task does. The gold is therefore split into two *folds*. Each fold in turn is taken out of the last
round's sums, put back as if its tasks were open, and fitted for two more rounds. Its tasks are then decided
*held out*, and compared with their known answers.

The sums of the rest of the log are reused, so these rounds read nothing but the gold tasks.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hrrasa_spark.core import progress
from hrrasa_spark.core.statistics import Several, Sums
from hrrasa_spark.engines.engine import Parts, Slot
from hrrasa_spark.fields.answers import Answers
from hrrasa_spark.fields.block import Block
from hrrasa_spark.fields.broadcast import Broadcast
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.learner import StartingPoint, Statistics
from hrrasa_spark.pipeline.fitting.loop import Fit
from hrrasa_spark.pipeline.parts import BlockRows

FOLD_COUNT = 2
_HELD_OUT_ROUNDS = 2


class FoldId(NamedTuple):
    field: int
    fold: int


@dataclass(frozen=True)
class Fold:
    """One fold's tasks in one batch, packed twice.

    Attributes:
        in_fold: Their block with the known answers, as the fit saw them.
        held_out: Their block as if they were open tasks.
        rows: Where the tasks and the answers of `held_out` are in the batch.
    """

    id: FoldId
    in_fold: Block
    held_out: Block
    rows: BlockRows


FOLDS = Slot[Sequence[Fold]]("folds")


def pack_folds(
    number: int, field: Field, answers: Answers, rows: BlockRows
) -> Iterator[tuple[Fold, Statistics]]:
    """Pack each fold that has any of a batch's tasks, and give the statistics that its gold contributes.

    `rows` says where the tasks and the answers of `answers` are in the batch. A task's hash picks its fold.
    """
    if answers.gold is None:
        return
    is_gold = np.isin(np.arange(len(answers.task_keys)), answers.gold_tasks)
    for fold in range(FOLD_COUNT):
        is_member = is_gold & (answers.task_keys % np.uint64(FOLD_COUNT) == fold)
        if not is_member.any():
            continue
        own_answers, positions = answers.of_tasks(is_member)
        values = field.parser.values(own_answers)
        in_fold = field.model.pack(own_answers, values)
        held_out = field.model.pack(replace(own_answers, gold=None), values)
        own_rows = BlockRows(rows.tasks[is_member], rows.answers[positions[held_out.order]], held_out.details)
        yield Fold(FoldId(number, fold), in_fold.block, held_out.block, own_rows), in_fold.statistics


class _HeldOutFit:
    """A copy of one field's learner that has forgotten one fold's gold."""

    def __init__(self, field: int, fitted: Fit, start: StartingPoint[Any], statistics: Statistics) -> None:
        self._field, self._defences = field, fitted.defences
        gold_left = start.gold.without(fitted.fields[field].model.gold_sums(statistics))
        self.learner = fitted.learners[field].held_out_copy(statistics, gold_left)
        self.worker_keys = statistics.counts.keys
        self._gold_trust = self.learner.trust_from(gold_left)

    def broadcast(self, is_final: bool = False) -> Broadcast[Any]:
        """Return the parameters of the fold's own workers, for another round or for the decision."""
        rings, learner = self._defences.rings, self.learner
        parameters = rings.final_parameters(self._field, learner) if is_final else learner.parameters
        defences = self._defences.of_field(self._field, self._gold_trust)
        return Broadcast(learner.keys, parameters, defences).for_workers(self.worker_keys)


def fit_without_each_fold(
    parts: Parts, fitted: Fit, starts: Sequence[StartingPoint[Any]], folds: Mapping[FoldId, Statistics]
) -> dict[FoldId, Broadcast[Any]]:
    """Return the parameters with which each fold's tasks are to be decided."""
    fits = {fold: _HeldOutFit(fold.field, fitted, starts[fold.field], each) for fold, each in folds.items()}
    # A field that had nothing to learn from ran no round, so only its trust changes without the fold.
    last_rounds = {fold: last for fold in folds if (last := fitted.last_rounds[fold.field]) is not None}

    def sums_by_fold(broadcasts: dict[FoldId, Broadcast[Any]], is_held_out: bool) -> dict[FoldId, Sums]:
        sums = parts.reduce(partial(_e_steps, broadcasts, is_held_out), FOLDS)
        return {fold: sums[position] for position, fold in enumerate(broadcasts)}

    if last_rounds:
        progress.step("Hiding the gold")
        as_in_last_round = {
            fold: last.broadcast.for_workers(fits[fold].worker_keys) for fold, last in last_rounds.items()
        }
        in_fold = sums_by_fold(as_in_last_round, is_held_out=False)
        rest_of_log = {fold: last.sums - in_fold[fold] for fold, last in last_rounds.items()}
        # The first step leaves the fold out altogether, or what its gold taught would confirm itself.
        for fold, rest in rest_of_log.items():
            fits[fold].learner.m_step(rest)
        for _ in range(_HELD_OUT_ROUNDS):
            held_out = sums_by_fold({fold: fits[fold].broadcast() for fold in rest_of_log}, is_held_out=True)
            for fold, rest in rest_of_log.items():
                fits[fold].learner.m_step(rest + held_out[fold])
    return {fold: each.broadcast(is_final=True) for fold, each in fits.items()}


def _e_steps(
    broadcasts: Mapping[FoldId, Broadcast[Any]], is_held_out: bool, folds: Sequence[Fold]
) -> Several[Sums]:
    blocks = {fold.id: fold.held_out if is_held_out else fold.in_fold for fold in folds}
    return Several(
        tuple(
            broadcast.bind(blocks[fold]).e_step() if fold in blocks else None
            for fold, broadcast in broadcasts.items()
        )
    )
