"""A batch's estimated error, with its 95% interval and the calibration of its tasks.

Errors here are in the terms of the field's metric, so for ratings they are squared.
"""

from dataclasses import dataclass

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.decisions.estimate.calibration import Calibration
from hrrasa_spark.decisions.estimate.gold_tasks import GoldTasks
from hrrasa_spark.decisions.estimate.with_gold import by_gold
from hrrasa_spark.decisions.estimate.without_gold import Crowd, by_model
from hrrasa_spark.fields.error_scales import ErrorScale, Interval
from hrrasa_spark.pipeline.results.measures import ErrorSums, Measures
from hrrasa_spark.pipeline.results.strata import Strata
from hrrasa_spark.storage.manifest import Alpha

_NO_RESULT = "No task has a result."
_NO_OVERLAP = "Too few tasks have more than one answer, so only gold can show how wrong they are."
_ONE_ANSWER_EVERYWHERE = "Every answer is the same, so only gold can show whether it is right."


@dataclass(frozen=True)
class Estimate:
    """A batch's error.

    Attributes:
        interval: It is None where nothing can be known.
        why_unknown: A sentence that says why, if so.
        gold: All the gold that it rests on.
        is_gold_easier: Whether that gold is shown to be easier than the batch.
    """

    interval: Interval | None
    calibration: Calibration
    gold: GoldTasks
    why_unknown: str | None = None
    is_gold_easier: bool = False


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

    def __call__(self, measures: Measures, alpha: Alpha) -> Estimate:
        sums, as_it_is = measures.errors, Calibration(self.scale)
        today, strata = GoldTasks.of_today(sums.gold), sums.open_tasks
        if not len(strata.keys):  # A batch of nothing but gold is judged as if its answers were not known.
            strata = Strata.of(today.expected, today.result_class, self.scale)
        if not len(strata.keys):
            return Estimate(None, as_it_is, self.earlier, _NO_RESULT)
        gold = today.joined_by(self.earlier, strata.mean) if self.decay else today

        crowd, overlap = None, _answers_by_task(measures)
        if alpha["value"] is None or alpha["low"] is None or alpha["high"] is None or not alpha["chance"]:
            has_overlap = (overlap > 1).sum() > 1
            # Earlier gold cannot show that today's workers have all taken to giving one answer.
            if not len(today if has_overlap else gold):
                return Estimate(None, as_it_is, gold, _ONE_ANSWER_EVERYWHERE if has_overlap else _NO_OVERLAP)
        else:
            crowd = Crowd(
                Interval(alpha["value"], alpha["low"], alpha["high"]), alpha["chance"], overlap.mean()
            )

        if len(gold):
            curve = Calibration.fitted(gold, strata, self.scale)
            interval, is_easier = by_gold(gold, strata, curve, self.decay)
            calibration = curve.averaging_to(interval.value, strata)
            return Estimate(self._of_all_tasks(interval, sums), calibration, gold, is_gold_easier=is_easier)
        assert crowd is not None
        interval = by_model(strata.mean, crowd, self.scale, self.assumes_shared_errors)
        calibration = (
            as_it_is if interval.value == strata.mean else as_it_is.averaging_to(interval.value, strata)
        )
        interval = _with_sampling_error(interval, strata.tasks.sum(), self.scale)
        return Estimate(self._of_all_tasks(interval, sums), calibration, gold)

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


def _with_sampling_error(interval: Interval, tasks: float, scale: ErrorScale) -> Interval:
    """Widen an interval for the mean of endlessly many tasks to one for the mean of these."""
    lows, highs = scale.interval(np.array([interval.low, interval.high]), np.array(tasks))
    return Interval(interval.value, float(lows[0]), float(highs[1]))
