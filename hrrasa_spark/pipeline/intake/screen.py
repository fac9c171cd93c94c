"""Removing workers, which takes a reduction over the whole log: checkpoints, then each field's screen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from hrrasa_spark.core import progress
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.statistics import KeyedSums, Several, Sums
from hrrasa_spark.engines.engine import Parts, Slot
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.screen import M, ScreenedAnswers, Screening
from hrrasa_spark.pipeline.history.earlier import History, Removed
from hrrasa_spark.pipeline.intake.batch import Batch

# Among fewer workers than this, a majority that fails proves nothing about the checkpoints.
_LEAST_CROWD = 5


@dataclass(frozen=True)
class KeptBatch:
    """The part that a run keeps of each batch until its workers have been screened."""

    batch: Batch | None


BATCH = Slot[Batch | None]("batch")


@dataclass(frozen=True)
class CheckpointCounts(KeyedSums):
    """How many checkpoints each worker has answered, and how many of those they failed."""

    seen: Array
    failed: Array

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, np.uint64), np.zeros(0), np.zeros(0))


@dataclass(frozen=True)
class _CheckpointSums(Sums):
    workers: CheckpointCounts
    tasks: int


@dataclass(frozen=True)
class Screened:
    """The outcome of screening. `screenings` has an entry for each field: None if it has no screen."""

    removed: Removed
    checkpoints: CheckpointCounts
    screenings: Sequence[Screening | None]

    @classmethod
    def nobody(cls, fields: Sequence[Field]) -> Self:
        return cls({}, CheckpointCounts.none(), [None] * len(fields))


def needs_screening(fields: Sequence[Field], settings: Settings) -> bool:
    return settings.checkpoints is not None or any(field.screen is not None for field in fields)


def screen(batches: Parts, fields: Sequence[Field], history: History, settings: Settings) -> Screened:
    checkpoints = CheckpointCounts.none()
    by_checkpoints: dict[Reason, Array] = {}
    if settings.checkpoints is not None:
        progress.step("Checking the checkpoints")
        sums = batches.reduce(_checkpoint_sums, BATCH)
        checkpoints = sums.workers
        fails = checkpoints.failed > settings.checkpoint_failures * checkpoints.seen + 1e-9
        _refuse_wrong_checkpoints(sums.tasks, fails)
        by_checkpoints[Reason.FAILED_CHECKPOINT] = checkpoints.keys[fails]

    progress.step("Screening the workers")
    removed = dict(by_checkpoints)
    screenings: list[Screening | None] = [None] * len(fields)
    for number, field in enumerate(fields):
        if field.screen is None:
            continue
        earlier = history.screen_records(field, field.screen.record_width)
        screening = field.screen.run(partial(_reduce_answers, batches, by_checkpoints, number), earlier)
        screenings[number] = screening
        for reason, keys in screening.removed.items():
            removed[reason] = np.union1d(removed.get(reason, keys), keys)
    return Screened(removed, checkpoints, screenings)


def _checkpoint_sums(batch: Batch | None) -> _CheckpointSums:
    if batch is None:
        return _CheckpointSums(CheckpointCounts.none(), 0)
    checkpoints = batch.checkpoints
    keys = batch.worker_keys[checkpoints.is_answer]
    by_answer = CheckpointCounts(keys, np.ones(len(keys)), checkpoints.is_failure[checkpoints.is_answer])
    return _CheckpointSums(by_answer.summed(), int(checkpoints.is_checkpoint.sum()))


def _refuse_wrong_checkpoints(checkpoint_tasks: int, fails: Array) -> None:
    """`fails` has an entry for each worker who met a checkpoint."""
    if not checkpoint_tasks:
        raise InputError(
            "None of the checkpoints is a task of the log, so they would screen nobody. "
            "Check that they have the log's task ids."
        )
    met, failed = len(fails), int(fails.sum())
    most_of_a_crowd_fail = met >= _LEAST_CROWD and 2 * failed > met
    all_fail = met > 1 and failed == met
    if most_of_a_crowd_fail or all_fail:
        raise InputError(
            f"The checkpoints would remove {failed:,} of the {met:,} workers who met them, so they are more "
            "likely wrong than the workers. Check their answers, allow more with --checkpoint-tolerance or "
            "--checkpoint-failures, or remove those workers with --banned."
        )


def _reduce_answers(
    batches: Parts, removed: Removed, field: int, function: Callable[[ScreenedAnswers], M]
) -> M | None:
    return batches.reduce(partial(_applied_to_answers, removed, field, function), BATCH).items[0]


def _applied_to_answers(
    removed: Removed, field: int, function: Callable[[ScreenedAnswers], M], batch: Batch | None
) -> Several[M]:
    if batch is None:
        return Several((None,))
    rows, matrix = batch.without_workers(removed).usable_rows(field), batch.parsed[field].matrix
    if not len(rows) or matrix is None:
        return Several((None,))
    new_share = np.ones(len(rows)) if batch.novelty is None else batch.novelty.fit_share[rows]
    answers = ScreenedAnswers(batch.task[rows], batch.worker_keys[rows], matrix[rows], new_share)
    return Several((function(answers),))
