"""Removing workers, which takes a reduction over the whole log: checkpoints first, then correlation."""

import logging
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from hrrasa_spark.config import Settings
from hrrasa_spark.errors import InputError
from hrrasa_spark.kernels import correlation
from hrrasa_spark.kernels.arrays import Array
from hrrasa_spark.kernels.tally import Tally
from hrrasa_spark.runners.base import Parts
from hrrasa_spark.stages.intake import Batch, Removed
from hrrasa_spark.stages.reasons import Reason

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdicts:
    removed: dict[Reason, Array] = field(default_factory=dict)
    checkpoints: Tally = field(default_factory=Tally)  # `seen` and `failed`
    correlations: Tally = field(default_factory=Tally)  # `r`, for the workers who have one


def is_needed(settings: Settings) -> bool:
    return settings.checkpoints is not None or bool(settings.ratings)


def screen(batches: Parts, settings: Settings) -> Verdicts:
    removed: dict[Reason, Array] = {}
    checkpoints = correlations = Tally()
    if settings.checkpoints is not None:
        log.info("Checking the checkpoints")
        checkpoints = batches.reduce(_checkpoint_sums, "batch")
        seen, failed = (checkpoints.at(checkpoints.keys, name) for name in ("seen", "failed"))
        removed[Reason.FAILED_CHECKPOINT] = checkpoints.keys[
            failed > settings.checkpoint_failures * seen + 1e-9
        ]

    if settings.ratings:
        log.info("Correlating each rater with the others")
        sums = batches.reduce(partial(_correlation_sums, dict(removed)), "batch")
        r, is_flat = correlation.judge(sums)
        correlations = Tally(sums.keys[~np.isnan(r)], {"r": r[~np.isnan(r)]})
        if (least := settings.min_correlation) is not None:
            _refuse_purge(sums.at(sums.keys, "answers"), is_flat | (r < least), least)
            removed |= {Reason.NEVER_VARIES: sums.keys[is_flat], Reason.LOW_CORRELATION: sums.keys[r < least]}
    return Verdicts(removed, checkpoints, correlations)


def _refuse_purge(answers: Array, goes: Array, least: float) -> None:
    if 2 * answers[goes].sum() > answers.sum():
        raise InputError(
            f"The correlation screen at {least} would remove {goes.sum():,} workers and "
            f"{answers[goes].sum() / answers.sum():.0%} of the answers, so these raters agree too little "
            "for it. Lower --min-correlation, or set it to off."
        )


def _checkpoint_sums(batch: Batch | None) -> Tally:
    if batch is None:
        return Tally()
    at = np.flatnonzero(batch.reason == Reason.CHECKPOINT)
    return Tally.by_key(batch.keys[at], seen=np.ones(len(at)), failed=batch.failed[at])


def _correlation_sums(removed: Removed, batch: Batch | None) -> Tally:
    if batch is None or batch.values is None:
        return Tally()
    at = np.flatnonzero(batch.without(removed).reason == Reason.USED)
    return correlation.against_others(batch.task[at], batch.keys[at], batch.values[at])
