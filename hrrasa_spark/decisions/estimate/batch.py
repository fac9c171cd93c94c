"""A batch's estimated error, with its 95% interval and the calibration of its tasks.

Errors here are in the terms of the field's metric, so for ratings they are squared.
"""

from dataclasses import dataclass

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.decisions.estimate.calibration import Calibration
from hrrasa_spark.decisions.estimate.easy_gold import is_easier
from hrrasa_spark.decisions.estimate.gold_tasks import GoldTasks
from hrrasa_spark.decisions.estimate.representative import (
    has_one_true_class,
    has_other_mix,
    is_audit,
    may_be_audited,
)
from hrrasa_spark.decisions.estimate.with_gold import by_gold
from hrrasa_spark.decisions.estimate.without_gold import Crowd, by_model
from hrrasa_spark.fields.error_scales import ErrorScale, Interval
from hrrasa_spark.pipeline.results.measures import ErrorSums, Measures
from hrrasa_spark.pipeline.results.strata import Strata
from hrrasa_spark.storage.manifest import Alpha

_NO_RESULT = "No task has a result."
_NO_OVERLAP = "Too few tasks have more than one answer, so only gold can show how wrong they are."
_ONE_ANSWER_EVERYWHERE = "Every answer is the same, so only gold can show whether it is right."
_EASIER = "is easier than the batch"
_OTHER_CLASSES = "has another mix of classes than the batch"


@dataclass(frozen=True)
class Estimate:
    """A batch's error.

    Attributes:
        interval: It is None where nothing can be known.
        why_unknown: A sentence that says why, if so.
        gold: All the gold that it rests on.
        gold_bias: A clause that says how today's gold is unlike the batch, if it is shown to be.
    """

    interval: Interval | None
    calibration: Calibration
    gold: GoldTasks
    why_unknown: str | None = None
    gold_bias: str | None = None

    @property
    def gold_for_later(self) -> GoldTasks:
        """The gold that a later run may use."""
        return self.gold.take(self.gold.is_earlier) if self.gold_bias not in (None, _EASIER) else self.gold


@dataclass(frozen=True)
class Estimator:
    """Estimates the error of one result.

    Attributes:
        assumes_shared_errors: Whether the model's errors are those of a crowd that errs together.
        earlier: The history's gold, of which a task counts for `decay` of one of today's.
    """

    scale: ErrorScale
    assumes_shared_errors: bool
    earlier: GoldTasks
    decay: float

    def __call__(self, measures: Measures, alpha: Alpha, gold_bias: str | None = None) -> Estimate:
        """`gold_bias` says how today's gold is unlike the batch, if the caller already knows that it is."""
        sums, as_it_is = measures.errors, Calibration(self.scale)
        today, strata = GoldTasks.of_today(sums.gold), sums.open_tasks
        if not len(strata.keys):  # A batch of nothing but gold is judged as if its answers were not known.
            strata = Strata.of(today.expected, today.result_class, self.scale)
        if not len(strata.keys):
            return Estimate(None, as_it_is, self.earlier, _NO_RESULT)
        gold = today.joined_by(self.earlier, strata.mean) if self.decay else today

        overlap = _answers_by_task(measures)
        crowd, has_overlap = _crowd(alpha, overlap), (overlap > 1).sum() > 1
        # Earlier gold cannot show that today's workers have all taken to giving one answer.
        if crowd is None and not len(today if has_overlap else gold):
            return Estimate(None, as_it_is, gold, _ONE_ANSWER_EVERYWHERE if has_overlap else _NO_OVERLAP)

        if not len(gold):
            interval, curve = self._without_gold(strata, crowd), as_it_is
        else:
            curve = Calibration.fitted(gold, strata, self.scale)
            interval = by_gold(gold, strata, curve, self.decay, alpha["chance"] or 0.0)
            if gold_bias := gold_bias or _bias(today, strata):
                own = self._without_gold(strata, crowd)
                # Easy gold still speaks for the easy tasks. Any other bias may be in every part of it.
                value, curve = (interval.value, curve) if gold_bias == _EASIER else (own.value, as_it_is)
                interval = Interval(value, min(interval.low, own.low), max(interval.high, own.high))
        if interval.value != strata.mean:
            curve = curve.averaging_to(interval.value, strata)
        return Estimate(self._of_all_tasks(interval, sums), curve, gold, gold_bias=gold_bias)

    def _without_gold(self, strata: Strata, crowd: Crowd | None) -> Interval:
        """Return the model's interval, widened by the sampling error of this number of tasks."""
        if crowd is None:
            return Interval(
                strata.mean, 0.0, self.scale.upper_bound if self.scale.is_bounded else strata.mean
            )
        value, low, high = by_model(strata.mean, crowd, self.scale, self.assumes_shared_errors)
        lows, highs = self.scale.interval(np.array([low, high]), strata.tasks.sum())
        return Interval(value, float(lows[0]), float(highs[1]))

    def _of_all_tasks(self, interval: Interval, sums: ErrorSums) -> Interval:
        """Count in the tasks that have no result, where the scale has an error for those."""
        if not self.scale.is_bounded:
            return interval
        answered = sums.open_tasks.tasks.sum() or len(sums.gold.keys)
        # Less than one wrong task is none.
        low = interval.low if interval.low * answered >= 1 else 0.0
        unanswered = sums.unanswered_tasks / (sums.unanswered_tasks + answered)
        bounds = (interval.value, low, interval.high)
        return Interval(*(unanswered * self.scale.error_of_no_answer + (1 - unanswered) * b for b in bounds))


def _answers_by_task(measures: Measures) -> Array:
    """Count the answers that each task of the sample used."""
    if measures.answers is None:
        return np.zeros(0)
    answers = measures.answers.table
    return np.unique(np.asarray(answers["task"])[np.asarray(answers["is_used"])], return_counts=True)[1]


def _crowd(alpha: Alpha, overlap: Array) -> Crowd | None:
    if alpha["value"] is None or alpha["low"] is None or alpha["high"] is None or not alpha["chance"]:
        return None
    return Crowd(Interval(alpha["value"], alpha["low"], alpha["high"]), alpha["chance"], overlap.mean())


def _bias(gold: GoldTasks, strata: Strata) -> str | None:
    """Say how today's gold is shown to be unlike the open tasks. An audit is unlike them by design."""
    tasks = len(gold) + strata.tasks.sum()
    if not len(gold) or is_audit(gold.keys, tasks):
        return None
    classes = np.append(gold.result_class, strata.result_class)
    in_batch = np.bincount(classes, np.append(np.ones(len(gold)), strata.tasks))
    # An audit may have been added to other gold, and only that other gold need be like the batch.
    unaudited = gold.result_class[~may_be_audited(gold.keys, tasks)]
    if has_other_mix(np.bincount(unaudited, minlength=len(in_batch)), in_batch):
        return _OTHER_CLASSES
    if has_one_true_class(gold.result_class, gold.real):
        return _OTHER_CLASSES
    return _EASIER if is_easier(gold, strata) else None
