"""The ease δ and the prevalence η of fields/difficulty.py, for answers that are either right or wrong.

Let a_ik be the probability that answer i is right if the truth is k, and π the prior of the commonest class.
As in Rasch's model, δ_i is added to logit a_ik, and wrong answers keep their proportions. η is added to
logit π. If P_k is a task's posterior under the fitted model, its likelihood is then multiplied by

    Σ_k P_k × e^(η [k is commonest]) / (1 − π + π e^η) × Π_i (e^(δ_i [i gives k]) / (1 − a_ik + a_ik e^δ_i))

The terms of the sum, scaled to add to 1, are the new posterior. Each factor of the product is raised to the
weight that the defences give its answer. a_ik has one value for the commonest class, and one for the rest.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hrrasa_spark.core.arrays import Array, run_heads
from hrrasa_spark.fields.difficulty import Difficulty, Shifted
from hrrasa_spark.fields.exact.decision import ExactDecision

_LEAST_PROBABILITY = 1e-300


class _Values(NamedTuple):
    """The distinct values that were given in each task, in order of task."""

    of_answers: Array  # (answers,)
    task: Array  # (values,)
    probability: Array  # (values,), with 0 for the commonest class, which is reckoned apart


@dataclass(frozen=True)
class ExactDifficulty(Difficulty):
    """A kind that has no classes has no commonest one, and so has 0 for its prior and its posterior.

    Attributes:
        value: Any number that tells a task's values apart.
        probability: P_k of the answer's value.
        accuracy: a_ik for any class but the commonest.
        result_probability: P_k of the task's result.
    """

    value: Array
    weight: Array
    probability: Array
    accuracy: Array
    is_result: Array
    result_probability: Array
    is_commonest: Array
    commonest_accuracy: Array
    commonest_prior: Array
    commonest_probability: Array

    @classmethod
    def without_classes(cls, decision: ExactDecision, is_result: Array) -> Self | None:
        """A plain vote has no accuracies, and gives None."""
        block, accuracy = decision.block, decision.parameters.accuracy
        if accuracy is None:
            return None
        accuracy, zeros = accuracy[block.worker], np.zeros(len(block.task))
        return cls(
            task_id=block.task,
            value=block.value,
            weight=block.weight(decision.bound.weights),
            probability=decision.answer_probability,
            accuracy=accuracy,
            is_result=is_result,
            result_probability=decision.confidence[block.task],
            is_commonest=zeros > 0,
            commonest_accuracy=accuracy,
            commonest_prior=zeros,
            commonest_probability=zeros,
        )

    def shifted(self, ease: Array, prevalence: Array) -> Shifted:
        task, odds_ratio = self.task, np.exp(ease)
        other_divisor = 1 + self.accuracy * (odds_ratio - 1)
        commonest_divisor = 1 + self.commonest_accuracy * (odds_ratio - 1)
        for_commonest = self.weight * (ease * self.is_commonest + np.log(other_divisor / commonest_divisor))
        given, commonest, not_given = self._posterior(
            np.bincount(self._values.of_answers, self.weight * ease),
            np.bincount(task, for_commonest) + prevalence,
        )
        is_right = np.where(self.is_commonest, commonest[task], given[self._values.of_answers])

        # A set may be a result that nobody gave. It keeps its share of all such values.
        share_of_not_given = np.minimum(self.result_probability[self._first] / self._not_given, 1)
        result_is_right = share_of_not_given * not_given
        result_is_right[task[self.is_result]] = is_right[self.is_result]

        if_commonest = odds_ratio * self.commonest_accuracy / commonest_divisor
        if_other = odds_ratio * self.accuracy / other_divisor
        accuracy = if_other + commonest[task] * (if_commonest - if_other)
        old_prior = self.commonest_prior[self._first]
        prior = old_prior * np.exp(prevalence) / (1 + old_prior * np.expm1(prevalence))
        return Shifted(
            self.weight * (is_right - accuracy), commonest - prior, 1 - is_right, 1 - result_is_right
        )

    def _posterior(self, for_given: Array, for_commonest: Array) -> tuple[Array, Array, Array]:
        """Return the new posterior of each value that was given, of the commonest class, and of all others.

        The arguments are the logarithms of the factors on the first two, relative to that on the last.
        """
        task = self._values.task
        log_given = _log(self._values.probability) + for_given
        log_commonest = _log(self.commonest_probability[self._first]) + for_commonest
        log_not_given = np.log(self._not_given)
        greatest_given = np.maximum.reduceat(log_given, np.flatnonzero(run_heads(task)))
        greatest = np.maximum(greatest_given, np.maximum(log_commonest, log_not_given))

        given = np.exp(log_given - greatest[task])
        commonest, not_given = np.exp(log_commonest - greatest), np.exp(log_not_given - greatest)
        total = np.bincount(task, given) + commonest + not_given
        return given / total[task], commonest / total, not_given / total

    @cached_property
    def _first(self) -> Array:
        """The position of each task's first answer."""
        return np.flatnonzero(run_heads(self.task))

    @cached_property
    def _values(self) -> _Values:
        order = np.lexsort((self.value, self.task))
        is_new = run_heads(self.task[order]) | run_heads(self.value[order])
        of_answers = np.empty(len(order), np.int64)
        of_answers[order] = np.cumsum(is_new) - 1
        one_answer = order[is_new]
        return _Values(of_answers, self.task[one_answer], (self.probability * ~self.is_commonest)[one_answer])

    @cached_property
    def _not_given(self) -> Array:
        """The probability of the values that nobody gave, but for the commonest class.

        It is found by subtraction, so what is no greater than a rounding error is taken to be nothing.
        """
        given = np.bincount(self._values.task, self._values.probability)
        rest = 1 - given - self.commonest_probability[self._first]
        return np.where(rest > 1e-12, rest, _LEAST_PROBABILITY)


def _log(probabilities: Array) -> Array:
    return np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
