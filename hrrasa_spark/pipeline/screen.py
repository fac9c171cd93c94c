"""Removing workers, which takes a reduction over the whole log: checkpoints, then each field's screen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hrrasa_spark.core import progress
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.engines.engine import Parts
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.handover import Screening
from hrrasa_spark.pipeline.history import History
from hrrasa_spark.pipeline.intake import Batch
from hrrasa_spark.pipeline.rules import Removed

_A_CROWD = 5  # among fewer workers, a majority that fails proves nothing about the checkpoints


@dataclass(frozen=True)
class Verdicts:
    removed: Removed
    checkpoints: Tally  # `seen` and `failed`
    screenings: Sequence[Screening]  # by field

    @classmethod
    def none(cls, fields: Sequence[Field]) -> "Verdicts":
        return cls({}, Tally(), [Screening() for _ in fields])


def is_needed(fields: Sequence[Field], settings: Settings) -> bool:
    return settings.checkpoints is not None or any(field.is_screened for field in fields)


def screen(batches: Parts, fields: Sequence[Field], history: History, settings: Settings) -> Verdicts:
    removed: dict[Reason, Array] = {}
    checkpoints = Tally()
    if settings.checkpoints is not None:
        progress.step("Checking the checkpoints")
        checkpoints = batches.reduce(_checkpoint_sums, "batch")
        fails = checkpoints["failed"] > settings.checkpoint_failures * checkpoints["seen"] + 1e-9
        _refuse_wrong_checkpoints(checkpoints, fails)
        removed[Reason.FAILED_CHECKPOINT] = checkpoints.keys[fails]

    progress.step("Screening the workers")
    screenings = [
        field.screen(partial(_reduce, batches, dict(removed), number), history.record(field))
        for number, field in enumerate(fields)
    ]
    for why, keys in (item for screening in screenings for item in screening.removed.items()):
        removed[why] = np.union1d(removed.get(why, keys), keys)
    return Verdicts(removed, checkpoints, screenings)


def _refuse_wrong_checkpoints(checkpoints: Tally, fails: Array) -> None:
    if not checkpoints.totals["tasks"]:
        raise InputError(
            "None of the checkpoints is a task of the log, so they would screen nobody. "
            "Check that they have the log's task ids."
        )
    met, failed = len(fails), int(fails.sum())
    if (2 * failed > met >= _A_CROWD) or failed == met > 1:
        raise InputError(
            f"The checkpoints would remove {failed:,} of the {met:,} workers who met them, so they are more "
            "likely wrong than the workers. Check their answers, allow more with --checkpoint-tolerance or "
            "--checkpoint-failures, or remove those workers with --banned."
        )


def _checkpoint_sums(batch: Batch | None) -> Tally:
    if batch is None:
        return Tally()
    at = np.flatnonzero(batch.reason == Reason.CHECKPOINT)
    sums = Tally.by_key(batch.keys[at], seen=np.ones(len(at)), failed=batch.failed[at])
    sums.totals["tasks"] = batch.checkpoints
    return sums


def _reduce(batches: Parts, removed: Removed, field: int, function: Callable[..., Tally]) -> Tally:
    return batches.reduce(partial(_field_sums, removed, field, function), "batch")


def _field_sums(removed: Removed, field: int, function: Callable[..., Tally], batch: Batch | None) -> Tally:
    if batch is None or (values := batch.parsed[field].values) is None:
        return Tally()
    at = batch.without(removed).usable(field)
    novelty = batch.novelty.fit[at] if batch.novelty else np.ones(len(at))
    return function(batch.task[at], batch.keys[at], values[at], novelty) if len(at) else Tally()
