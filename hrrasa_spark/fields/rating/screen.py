"""The correlation screen, which removes raters whose ratings do not follow the other raters'.

Each rating x is paired with y, the mean of the other ratings of its task, and each rater gets Pearson's r.

With a threshold, this is the rule of the song study in docs/ratings.md, to the letter: r is pooled over the
columns, and a rater under the threshold is removed. With `auto`, r is computed within each column, and a
rater is removed only if it is shown to be far below the crowd's, and exchangeability.py shows that
this is not luck.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array, find, group_sums, ratio, weighted_quantile
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.statistics import KeyedSums
from hrrasa_spark.fields.layout import Columns
from hrrasa_spark.fields.rating.correlation import Moments
from hrrasa_spark.fields.rating.exchangeability import EVIDENCE_SUMS, log_e_value, log_evidence
from hrrasa_spark.fields.rating.scale import RaterMoments, Scale
from hrrasa_spark.fields.screen import (
    ReduceAnswers,
    Screen,
    ScreenedAnswers,
    ScreenErrors,
    Screening,
    ScreenRecords,
)

_LEAST_OTHER_RATERS = 2  # A task with fewer says too little about a rater to count.
_LEAST_TASKS = 10  # A rater with fewer such tasks is not judged.
_LOW_CORRELATION = 0.4  # This is the song study's threshold.
_FAR_BELOW = 0.5  # `auto` removes nobody who has this share of the median rater's r.
_STANDARD_ERRORS = 2.0
_MOST_STANDARD_RATING = 4  # `auto` caps a rating at this many units from the centre, so no outlier sets an r.
# Luck takes at most 1 in 100 like raters this far, and few of those also fail the tests of their r.
_LEAST_E_VALUE = 100
_MOMENTS = len(Moments._fields)


@dataclass(frozen=True)
class CorrelationSums(KeyedSums):
    """Each rater's sums.

    Attributes:
        tasks: Their tasks that have enough other raters.
        answers: All their answers.
        moment_sums: The `Moments` of x and y.
        log_evidence: The sums of `exchangeability.log_evidence`.
    """

    tasks: Array  # (workers,)
    answers: Array  # (workers,)
    moment_sums: Array  # (workers, moments, columns)
    log_evidence: Array  # (workers, EVIDENCE_SUMS)

    @property
    def moments(self) -> Moments:
        return Moments(*self.moment_sums.transpose(1, 0, 2))

    @classmethod
    def from_records(cls, records: ScreenRecords, in_name_order: Array, scale: Scale) -> Self:
        records = records.where(records.sums[:, 1] > 0)
        tasks, answers, stored = records.sums[:, 0], records.sums[:, 1], records.sums[:, 2:-EVIDENCE_SUMS]
        stored = stored.reshape(len(records.keys), _MOMENTS, len(in_name_order))
        moments = Moments(*stored[:, :, np.argsort(in_name_order)].transpose(1, 0, 2))
        moments = moments.rescaled(-scale.centre / scale.unit, 1 / scale.unit)
        return cls(records.keys, tasks, answers, np.stack(moments, axis=1), records.sums[:, -EVIDENCE_SUMS:])

    def to_records(self, in_name_order: Array, scale: Scale) -> ScreenRecords:
        """Use the ratings' own units and the order of the columns' names, which a later run can rely on."""
        moments = [moment[:, in_name_order] for moment in self.moments.rescaled(scale.centre, scale.unit)]
        return ScreenRecords(
            self.keys, np.column_stack([self.tasks, self.answers, *moments, self.log_evidence])
        )


class Judgement(NamedTuple):
    """Each rater's r, which is NaN if they cannot be judged, and whether to remove them for each reason."""

    r: Array
    is_low: Array
    never_varies: Array


@dataclass(frozen=True)
class CorrelationScreening(Screening):
    """`judgement` follows `records.keys`."""

    judgement: Judgement

    def worker_columns(self, keys: Array) -> Columns:
        # A worker whom the screen never met has the position -1, which picks the appended value.
        position = find(self.records.keys, keys)
        r = np.append(self.judgement.r, np.nan)[position]
        never_varies = np.append(self.judgement.never_varies, False)[position]
        return {
            CorrelationScreen.statistic_column: pa.array(r, from_pandas=True),
            "judged": ~np.isnan(r) | never_varies,
        }


@dataclass(frozen=True)
class CorrelationScreen(Screen):
    """If `min_correlation` is None, the correlations are reported as for `auto`, and nobody is removed."""

    min_correlation: float | Literal["auto"] | None
    in_name_order: Array

    statistic_column = "correlation"
    explanations: ClassVar[Mapping[Reason, str]] = {
        Reason.NEVER_VARIES: "Their ratings never vary.",
        Reason.LOW_CORRELATION: "Their ratings do not follow the other raters'.",
    }

    @property
    def fixed_threshold(self) -> float | None:
        return self.min_correlation if isinstance(self.min_correlation, float) else None

    @property
    def record_width(self) -> int:
        return 2 + _MOMENTS * len(self.in_name_order) + EVIDENCE_SUMS

    @property
    def reported_reasons(self) -> tuple[Reason, ...]:
        return () if self.min_correlation is None else (Reason.LOW_CORRELATION,)

    def run(self, reduce: ReduceAnswers, earlier: ScreenRecords) -> CorrelationScreening:
        scale = Scale.identity(len(self.in_name_order))
        if self.fixed_threshold is not None:
            today = reduce(partial(_correlation_sums, None))
        else:
            moments = reduce(_rater_moments)
            scale = scale if moments is None else moments.scale()
            today = reduce(partial(_correlation_sums, scale))
        sums = CorrelationSums.from_records(earlier, self.in_name_order, scale)
        if today is not None:
            sums = today + sums

        if self.fixed_threshold is not None:
            judgement = _judge_by_threshold(sums, self.fixed_threshold)
        else:
            judgement = _judge_against_crowd(sums)
        removed = {
            Reason.NEVER_VARIES: sums.keys[judgement.never_varies],
            Reason.LOW_CORRELATION: sums.keys[judgement.is_low & ~judgement.never_varies],
        }
        return CorrelationScreening(
            removed={} if self.min_correlation is None else removed,
            records=sums.to_records(self.in_name_order, scale),
            errors=_errors(sums, scale),
            judgement=judgement,
        )


def _rater_moments(answers: ScreenedAnswers) -> RaterMoments:
    filled = np.nan_to_num(answers.matrix)
    return RaterMoments(answers.worker_keys, ~np.isnan(answers.matrix) * 1.0, filled, filled**2).summed()


def _correlation_sums(scale: Scale | None, answers: ScreenedAnswers) -> CorrelationSums:
    """Sum one batch. With a scale, the ratings are standardised and capped first."""
    ratings, task = answers.matrix, answers.task
    evidence = np.zeros((len(task), EVIDENCE_SUMS))
    if scale is not None:
        ratings = np.clip(scale.standardised(ratings), -_MOST_STANDARD_RATING, _MOST_STANDARD_RATING)
        evidence = log_evidence(task, ratings) * answers.new_share[:, None]
    present, filled = ~np.isnan(ratings) * 1.0, np.nan_to_num(ratings)
    others_sum, others_count = (
        group_sums(task, filled)[task] - filled,
        group_sums(task, present)[task] - present,
    )
    others_mean = ratio(others_sum, others_count, np.nan)
    others_mean[np.bincount(task)[task] - 1 < _LEAST_OTHER_RATERS] = np.nan
    terms = Moments.of(ratings, others_mean)
    return CorrelationSums(
        answers.worker_keys,
        tasks=terms.n.any(axis=1) * answers.new_share,
        answers=answers.new_share,
        moment_sums=np.stack(terms, axis=1) * answers.new_share[:, None, None],
        log_evidence=evidence,
    ).summed()


def _errors(sums: CorrelationSums, scale: Scale) -> ScreenErrors:
    """Sum each rater's squared differences from the others, leaving out their mean difference."""
    n, x, y, xx, yy, xy = sums.moments
    squares = np.maximum(xx - 2 * xy + yy - ratio((x - y) ** 2, n), 0) * scale.unit**2
    return ScreenErrors(sums.keys, sums.tasks, sums.tasks * ratio(squares.sum(axis=1), n.sum(axis=1)))


def _judge_by_threshold(sums: CorrelationSums, threshold: float) -> Judgement:
    pooled = Moments(*(moment.sum(axis=1) for moment in sums.moments)).pearson()
    is_judged = (sums.tasks >= _LEAST_TASKS) & pooled.y_varies
    r, never_varies = np.where(is_judged, pooled.r, np.nan), is_judged & ~pooled.x_varies
    is_removed = never_varies | (r < threshold)
    if _gave_most_answers(sums, is_removed):
        raise InputError(
            f"The correlation screen at {threshold} would remove {is_removed.sum():,} workers and "
            f"{sums.answers[is_removed].sum() / sums.answers.sum():.0%} of the answers, so these raters "
            "agree too little for it. Lower --min-correlation, or set it to auto."
        )
    return Judgement(r, r < threshold, never_varies)


def _judge_against_crowd(sums: CorrelationSums) -> Judgement:
    """Remove a rater whose r is shown to be under 0.4, and is under half of what the median rater would have.

    A rater whose tasks are more alike than the crowd's has a lower r through no fault of theirs. So the
    median r is corrected for that restriction of range before it is compared with the rater's.
    """
    moments = sums.moments

    def over_columns(centred: Array) -> Array:
        is_rounding = np.abs(centred) <= 1e-9 * np.maximum(moments.n, 1)
        return np.where(is_rounding, 0, centred).sum(axis=1)

    xx, yy, xy = map(over_columns, moments.centred())
    is_judged = (sums.tasks >= _LEAST_TASKS) & (yy > 0)
    r = np.where(is_judged, np.clip(ratio(xy, np.sqrt(np.maximum(xx * yy, 0)), np.nan), -1, 1), np.nan)
    nobody = np.zeros(len(r), bool)
    # Every rater counts once in the medians. By answers, a ring that rates everything would be the median.
    has_r = 1.0 * ~np.isnan(r)
    if not has_r.any():
        return Judgement(r, nobody, nobody)

    degrees_of_freedom = np.maximum(moments.n - 1, 0).sum(axis=1)
    median_r = np.clip(weighted_quantile(np.nan_to_num(r), has_r, 0.5), 0, 0.999)
    task_variance = ratio(yy, degrees_of_freedom)
    relative_variance = np.minimum(task_variance / weighted_quantile(task_variance, has_r, 0.5), 1)
    expected_r = median_r * np.sqrt(relative_variance / (1 - median_r**2 * (1 - relative_variance)))

    # The bounds use Fisher's z. A task's columns move together, so they count as at most three observations.
    standard_error = 1 / np.sqrt(np.maximum(np.minimum(degrees_of_freedom, 3 * sums.tasks) - 2, 1))
    upper_bound = np.tanh(np.arctanh(np.clip(r, -0.999, 0.999)) + _STANDARD_ERRORS * standard_error)
    wider_upper_bound = np.tanh(np.arctanh(upper_bound) + standard_error)
    is_low = (
        (upper_bound < _LOW_CORRELATION) & (r < _FAR_BELOW * expected_r) & (wider_upper_bound < expected_r)
    )
    # Giving one rating throughout is a fault only where the tasks differ, and the crowd agrees that they do.
    never_varies = is_judged & (xx <= 0) & (relative_variance > 0.25) & (median_r >= _LOW_CORRELATION / 2)

    # Neither test above can be trusted on a scale that is used at one end, where a few tasks decide an r.
    is_not_luck = log_e_value(sums.log_evidence, never_varies=xx <= 0) >= np.log(_LEAST_E_VALUE)
    is_low, never_varies = is_low & is_not_luck, never_varies & is_not_luck

    # The screen never removes most of the answers, since the crowd that it trusts would then be a minority.
    if _gave_most_answers(sums, is_low | never_varies):
        return Judgement(r, nobody, nobody if _gave_most_answers(sums, never_varies) else never_varies)
    return Judgement(r, is_low, never_varies)


def _gave_most_answers(sums: CorrelationSums, raters: Array) -> bool:
    return bool(2 * sums.answers[raters].sum() > sums.answers.sum())
