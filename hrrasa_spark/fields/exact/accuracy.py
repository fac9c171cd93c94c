"""What the models of labels, sets, numbers and dates share: each worker's overall accuracy, p_w.

All of them are forms of Dawid and Skene's model (Applied Statistics, 1979), fitted by EM from a majority
vote. The objective is the marginal likelihood of the answers, with the truths and the workers' parameters
integrated out. The E-step gives each task a posterior, in which an answer's likelihood is raised to the
weight that the defences give it. The M-step fits each prior to the expected counts, as abilities.py and
dirichlet.py describe, and then takes the posterior mean of each parameter under that prior.

Gold fixes its tasks' posteriors. It also checks the accuracies, which otherwise rest mostly on agreement:

    correct on gold ~ Binomial(answers to gold, g_w)        g_w ~ Beta, with the mean σ(logit p_w + d)

d is how much easier the gold is for the whole crowd. Where agreement is a faithful guide, the strength of
that prior turns out to be large, and nothing changes. Where it is not, every log odds of a worker's being
right is moved by the *gold shift*, logit g_w − (logit p_w + d).

The loss is the mean squared change of p_w over the answers, plus the squared change of the truths' shares.
"""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from hrrasa_spark.core.arrays import Array, hashed_points, ratio
from hrrasa_spark.core.statistics import KeyedSums
from hrrasa_spark.fields.broadcast import DefendedParameters, P, R
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.exact.abilities import posterior_accuracies
from hrrasa_spark.fields.exact.block import Posterior, ValueBlock
from hrrasa_spark.fields.exact.dirichlet import normalised, shrunk, shrunk_rates_with_outliers
from hrrasa_spark.fields.exact.skips import EmptyPairs
from hrrasa_spark.fields.gold import GoldSums
from hrrasa_spark.fields.learner import (
    Learner,
    StartingPoint,
    Statistics,
    WorkerEstimates,
    WorkerRecords,
    bounded_skill,
)

# The crowd's accuracy has a beta prior with this mean and this strength, for logs of a few answers.
PRIOR_ACCURACY = 0.75
_CROWD_PRIOR_STRENGTH = 4
# An accuracy from n answers has a variance of up to 1 / 4n. The rounds stop once their step is half of its
# standard error, since in a small log further steps follow only its noise.
_TOLERANCE_FOR_ONE_ANSWER = 0.0625
_LEAST_TOLERANCE = 1e-5
_LEAST_PROBABILITY = 1e-6
# The prior of "empty" has the strength of only this many tasks, so that the log alone says how often it is
# true.
_EMPTY_PRIOR_STRENGTH = 0.02


@dataclass(frozen=True)
class ExactStatistics(Statistics):
    """Adds the counts that show whether the field's empty cells are skips."""

    empty_pairs: EmptyPairs = field(default_factory=EmptyPairs)


@dataclass(frozen=True)
class AccuracySums(KeyedSums):
    """Each worker's answers that can be checked, and how many of them are expected to be correct."""

    answers: Array  # (workers,)
    expected_correct: Array  # (workers,)

    @classmethod
    def of(cls, block: ValueBlock, is_compared: Array, is_correct: Array) -> "AccuracySums":
        """Sum by worker. `is_correct` has the probability that each answer is right."""
        return AccuracySums(
            block.own_keys(),
            answers=block.sum_new_by_worker(is_compared),
            expected_correct=block.sum_new_by_worker(is_compared * is_correct),
        )


@dataclass(frozen=True)
class ExactParameters(DefendedParameters[Any, R]):
    """What the parameters of every model of exact answers have.

    Attributes:
        accuracy: Each worker's p_w, or None until there is any evidence on it. The posterior is then a vote.
    """

    accuracy: Array | None  # (workers,)

    def take(self, workers: Array) -> Self:
        return replace(self, accuracy=None if self.accuracy is None else self.accuracy.take(workers))

    def coordinates(self, block: Any, answers: Array) -> Array:
        return hashed_points(block.hashes[block.value[answers]])

    def squared_distances(self, block: Any, panels: Array) -> Array:
        return block.inequalities(panels)


@dataclass(frozen=True)
class CandidateParameters(ExactParameters[R]):
    """The parameters of a model whose posterior is over a few candidates for each task.

    Attributes:
        are_skips: Whether the first vote is to take empty cells for skips.
        ability_variance: The posterior variance of each logit p_w. Only the decision is sent it.
    """

    are_skips: bool = field(default=False, kw_only=True)
    ability_variance: Array | None = field(default=None, kw_only=True)  # (workers,)

    def take(self, workers: Array) -> Self:
        variance = None if self.ability_variance is None else self.ability_variance.take(workers)
        return replace(super().take(workers), ability_variance=variance)

    @abstractmethod
    def posterior(self, block: Any, weights: AnswerWeights | None) -> Posterior:
        """Infer the true value of each of the block's tasks."""


class AccuracyLearner(Learner[P, R]):
    """The M-step for the accuracies.

    Attributes:
        are_skips: Whether the field's empty cells are skips, by the test in skips.py.
        crowd_accuracy: The share of all the answers that are right.
        ability: How far above the crowd each worker is, in log odds, on tasks like their own.
        gold_shift: What gold adds to that.
        accuracy: The share of each worker's answers that are right, with the gold shift.
    """

    starts_from_vote = True

    def __init__(self, start: StartingPoint[Any], chance: float = 0.0) -> None:
        """`chance` is the accuracy of a guesser."""
        super().__init__(start)
        self._chance, self.are_skips = chance, start.statistics.empty_pairs.are_skips
        answers = max(float(start.counts.compared.sum()), 1)
        self.tolerance = max(_LEAST_TOLERANCE, _TOLERANCE_FOR_ONE_ANSWER / answers)
        self._earlier, self._gold = start.earlier, start.gold
        self._answers, self._errors = start.earlier.evidence, start.earlier.residuals
        self._damped_shift = _Damping()
        self._estimate_accuracies(ease=0.0)

    @property
    def final_parameters(self) -> P:
        parameters = self.parameters
        if not isinstance(parameters, CandidateParameters):
            return parameters
        return cast(P, replace(parameters, ability_variance=self._ability_variance))

    def held_out_copy(self, fold: Any, gold_left: GoldSums) -> Self:
        learner = super().held_out_copy(fold, gold_left)
        learner._gold, learner._damped_shift = gold_left, _Damping()
        return learner

    def update_accuracies(self, sums: AccuracySums, ease: Array | float = 0.0) -> float:
        """Do the M-step for the accuracies, and return their mean squared change.

        `ease` is how many more answers a typical worker would get right on each worker's tasks than on tasks
        drawn from the whole log. It is not credited to their ability.
        """
        before, today = self.accuracy, sums.for_keys(self.keys)
        self._answers = self._earlier.evidence + today.answers
        self._errors = self._earlier.residuals + today.answers - today.expected_correct
        self._estimate_accuracies(ease)
        return float((self.accuracy - before) ** 2 @ today.answers / (today.answers.sum() or 1))

    def truth_shares(self, tasks: Array, means: Array, is_empty: Array) -> Array:
        """Estimate the share of the tasks that have each value, from their expected number and a prior mean.

        The value "empty" is not shrunk with the rest. A skipped field would otherwise count as a vote for it
        in a log that never shows the field to be truly empty. Half a task is taken off its count, since
        otherwise a single skip would be its own evidence. If the empty cells are skips, its count is 0.
        """
        empty_tasks = 0.0 if self.are_skips else tasks - 0.5
        tasks = np.maximum(np.where(is_empty, empty_tasks, tasks), 0)
        shares = (tasks + _EMPTY_PRIOR_STRENGTH * means) / (tasks.sum() + _EMPTY_PRIOR_STRENGTH)
        if means[~is_empty].any():
            among_filled = shrunk(tasks[None, ~is_empty], normalised(means[~is_empty])).shares[0]
            shares[~is_empty] = among_filled * shares[~is_empty].sum()
        return shares

    def estimates(self) -> WorkerEstimates:
        is_unknown = self._answers == 0
        return WorkerEstimates(
            skill=pa.array(bounded_skill(self.skill()), mask=is_unknown),
            records=WorkerRecords.of(self.keys, self._answers, self._errors),
            columns={"accuracy": pa.array(self.accuracy, mask=is_unknown)},
            typical_error=float(np.average(1 - self.accuracy, weights=self._answers + 1e-9)),
        )

    def skill(self) -> Array:
        return self.skill_from(1 - self.accuracy)

    def skill_from(self, error_rates: Array) -> Array:
        """Divide the error rate of the worker behind a typical answer by each worker's own."""
        return np.average(error_rates, weights=self._answers + 1e-9) / error_rates

    def _estimate_accuracies(self, ease: Array | float) -> None:
        answers, correct = self._answers, self._answers - self._errors
        self.crowd_accuracy = pooled_accuracy(correct, answers)
        on_usual_tasks, self._ability_variance = posterior_accuracies(
            correct - ease, answers, self.crowd_accuracy, self._chance
        )
        self.ability = logit(bounded(on_usual_tasks)) - logit(self.crowd_accuracy)
        ease_of_each = ratio(np.broadcast_to(ease, answers.shape), answers)
        log_odds = logit(bounded(self.crowd_accuracy + ease_of_each)) + self.ability
        self.gold_shift = self._damped_shift(_gold_shift(self._gold, log_odds))
        self.accuracy = bounded(expit(log_odds + self.gold_shift))


class _Damping:
    """Follows an estimate from round to round, and halves its steps whenever they swing back undiminished.

    The gold shift of a busy worker who is near chance could otherwise alternate between two values for ever.
    """

    def __init__(self) -> None:
        self._value: Array | None = None
        self._last_change: Array | None = None
        self._step = 1.0

    def __call__(self, target: Array) -> Array:
        if self._value is None:
            self._value = target
            return target
        change, last = target - self._value, self._last_change
        if last is not None and change @ last < -(last @ last) / 2:
            self._step /= 2
        self._value, self._last_change = self._value + self._step * change, change
        return self._value


def _gold_shift(gold: GoldSums, log_odds: Array) -> Array:
    """Return the shift for workers who, by their agreement, are right at these log odds."""
    shift, tested = np.zeros(len(log_odds)), np.flatnonzero(gold.answers > 0)
    if len(tested):
        answers, correct, log_odds = gold.answers[tested], gold.score[tested], log_odds[tested]
        as_predicted = pooled_accuracy(answers * expit(log_odds), answers)
        predicted = bounded(expit(log_odds + logit(pooled_accuracy(correct, answers)) - logit(as_predicted)))
        on_gold = shrunk_rates_with_outliers(correct[:, None], answers[:, None], predicted[:, None]).shares
        shift[tested] = logit(bounded(on_gold[:, 0])) - logit(predicted)
    return shift


def pooled_accuracy(correct: Array, answers: Array) -> float:
    """Return the posterior mean of one accuracy for all of these answers."""
    prior_correct = _CROWD_PRIOR_STRENGTH * PRIOR_ACCURACY
    return float((correct.sum() + prior_correct) / (answers.sum() + _CROWD_PRIOR_STRENGTH))


def bounded(probabilities: Array) -> Array:
    """Keep probabilities far enough from 0 and 1 to have logarithms."""
    return np.clip(probabilities, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
