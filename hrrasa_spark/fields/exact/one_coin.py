"""One accuracy for each worker: the one-coin form of Dawid and Skene's model (Applied Statistics, 1979).

    P(answer = truth | worker w) = p_w            P(answer = one given wrong value | w) = (1 − p_w) c
    P(truth = one given value) = c                p_w ~ Beta, with mean m and strength s

c is the probability of any one wrong value, and m is the crowd's accuracy. The E-step gives each task a
posterior, in which an answer's likelihood is raised to the weight that the defences give it. The M-step is

    p_w = (expected correct answers + s m) / (answers + s)

which is EM for the log posterior of the accuracies, except that m and s are estimated afresh in each round.
It starts from a vote and stops after eight rounds, since later ones only fit the errors that workers share.
The loss is the mean squared change of p_w over the answers.

This is the model of numbers and dates, and the models of labels and of sets extend it. Its constants were
chosen by trial on the label sets in docs/quality.md.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array, hashed_points
from hrrasa_spark.core.statistics import KeyedSums
from hrrasa_spark.fields.broadcast import DefendedParameters, P, R
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.exact.block import NONE, Posterior, ValueBlock, candidate_probabilities
from hrrasa_spark.fields.gold import GoldSums, trust_from_scores
from hrrasa_spark.fields.learner import Learner, StartingPoint, WorkerEstimates, WorkerRecords, bounded_skill

_WRONG_VALUE_PROBABILITY = 0.05  # This is c.
PRIOR_STRENGTH = 2  # This is s, in a log where the workers have many answers each.
# The priors are twice as strong if the worker behind a typical answer has only this many answers.
_FEW_ANSWERS = 10
# The crowd's accuracy has a prior of its own, with this mean and this strength.
PRIOR_ACCURACY = 0.75
_CROWD_PRIOR_STRENGTH = 4


@dataclass(frozen=True)
class AccuracySums(KeyedSums):
    """Each worker's answers that can be checked, and how many of them are expected to be correct."""

    answers: Array  # (workers,)
    expected_correct: Array  # (workers,)

    @classmethod
    def of(cls, block: ValueBlock, is_compared: Array, probabilities: Array, place: Array) -> "AccuracySums":
        """Sum by worker the probability of each answer's own value.

        `probabilities` is (answers, candidate values). `place` is the column of each answer's own value, or
        `NONE` if that is too rare in its task to be a candidate.
        """
        own_probability = np.take_along_axis(probabilities, place[:, None], axis=1)[:, 0]
        return AccuracySums(
            block.own_keys(),
            answers=block.sum_new_by_worker(is_compared),
            expected_correct=block.sum_new_by_worker(np.where(place != NONE, own_probability, 0)),
        )


def probabilities_by_answer(block: ValueBlock, posterior: Posterior, is_compared: Array) -> Array:
    """Repeat each task's posterior for its answers, with zeros for those that are not compared."""
    probabilities = np.repeat(posterior.probabilities, block.overlap, axis=0)
    probabilities[~is_compared] = 0
    return probabilities


@dataclass(frozen=True)
class ExactParameters(DefendedParameters[Any, R]):
    """What the parameters of every model of exact answers have.

    Attributes:
        accuracy: Each worker's p_w, or None until there is any evidence on it. The posterior is then a vote.
    """

    accuracy: Array | None  # (workers,)

    def take(self, workers: Array) -> Self:
        return replace(self, accuracy=None if self.accuracy is None else self.accuracy.take(workers))

    @abstractmethod
    def posterior(self, block: Any, weights: AnswerWeights | None) -> Posterior:
        """Infer the true value of each of the block's tasks."""

    def coordinates(self, block: Any, answers: Array) -> Array:
        return hashed_points(block.hashes[block.value[answers]])

    def squared_distances(self, block: Any, panels: Array) -> Array:
        return block.inequalities(panels)

    @property
    def shared_error_rate(self) -> float:
        return 0.2


@dataclass(frozen=True)
class Accuracies(ExactParameters[AccuracySums]):
    """The parameters of the one-coin model."""

    def posterior(self, block: ValueBlock, weights: AnswerWeights | None) -> Posterior:
        candidates = block.commonest_answers(np.arange(len(block.hashes)), weights)
        if self.accuracy is None:
            return candidates.posterior(candidates.vote_shares())

        # An answer is equally likely under every truth but its own value, so only that candidate gains.
        gain = np.log(self.accuracy / (1 - self.accuracy) / _WRONG_VALUE_PROBABILITY)[block.worker]
        gain = candidates.weight * gain * (candidates.place != NONE)
        truths = np.hstack([candidates.values, np.full((len(block.overlap), 1), NONE)])
        cell = block.task * truths.shape[1] + np.maximum(candidates.place, 0)
        log_likelihoods = np.bincount(cell, gain, truths.size).reshape(truths.shape)
        priors = _WRONG_VALUE_PROBABILITY * (truths != NONE)
        return candidates.posterior(candidate_probabilities(log_likelihoods, priors))

    def e_step(self, block: ValueBlock, weights: AnswerWeights | None) -> AccuracySums:
        posterior, is_compared = self.posterior(block, weights), block.is_compared(weights)
        probabilities = probabilities_by_answer(block, posterior, is_compared)
        return AccuracySums.of(block, is_compared, probabilities, posterior.candidates.place)


class AccuracyLearner(Learner[P, R]):
    """The M-step for the accuracies, which the learners of all the exact kinds share."""

    tolerance = 1e-6
    max_rounds = 8

    def __init__(self, start: StartingPoint[Any]) -> None:
        super().__init__(start)
        self.earlier = start.earlier
        self._answers, self._errors = start.earlier.evidence, start.earlier.residuals
        self._starts_from_vote = self.has_evidence and not self._answers.any()

    def trust_from(self, gold: GoldSums) -> Array:
        """Hold workers to a lower score where the whole crowd often misses gold, since a middling worker is
        still worth hearing there.

        The best score is multiplied by √(Σ scores / Σ best scores). If the crowd gets 64% of what the best
        answers get, a worker is measured against 80% of the best.
        """
        crowd_share = (gold.score.sum() + 1) / (gold.best_score.sum() + 1)
        return trust_from_scores(gold.score, gold.best_score * np.sqrt(crowd_share))

    def update_accuracies(self, sums: AccuracySums) -> float:
        """Do the M-step for the accuracies, and return the loss."""
        before, today = self.accuracy, sums.for_keys(self.keys)
        self._answers = self.earlier.evidence + today.answers
        self._errors = self.earlier.residuals + today.answers - today.expected_correct
        self._starts_from_vote = False
        return float((self.accuracy - before) ** 2 @ today.answers / (today.answers.sum() or 1))

    def estimates(self) -> WorkerEstimates:
        """A worker's skill is the crowd's error rate divided by their own, times their trust."""
        skill = bounded_skill((1 - self.crowd_accuracy) / (1 - self.accuracy) * self.gold_trust)
        is_unknown = self._answers == 0
        return WorkerEstimates(
            skill=pa.array(skill, mask=is_unknown),
            records=WorkerRecords.of(self.keys, self._answers, self._errors),
            columns={"accuracy": pa.array(self.accuracy, mask=is_unknown)},
        )

    @property
    def accuracy(self) -> Array:
        """Each worker's p_w."""
        strength = PRIOR_STRENGTH * self.prior_scale
        correct = self._answers - self._errors + strength * self.crowd_accuracy
        return np.clip(correct / (self._answers + strength), 1e-6, 1 - 1e-6)

    @property
    def accuracy_if_known(self) -> Array | None:
        """The same, or None for a first round that no history informs."""
        return None if self._starts_from_vote else self.accuracy

    @property
    def crowd_accuracy(self) -> float:
        """This is m."""
        correct = self._answers.sum() - self._errors.sum() + _CROWD_PRIOR_STRENGTH * PRIOR_ACCURACY
        return float(correct / (self._answers.sum() + _CROWD_PRIOR_STRENGTH))

    @property
    def prior_scale(self) -> float:
        """The factor on the priors' strengths: 1 + 10 / n, where n = Σ answers² / Σ answers.

        n is the number of answers from the worker behind a typical answer. Where it is small, EM would
        otherwise make much of the differences that workers show by chance.
        """
        return 1 + _FEW_ANSWERS * float(self._answers.sum() + 1) / float((self._answers**2).sum() + 1)


class OneCoinLearner(AccuracyLearner[Accuracies, AccuracySums]):
    @property
    def parameters(self) -> Accuracies:
        return Accuracies(self.accuracy_if_known)

    def m_step(self, sums: AccuracySums) -> float:
        return self.update_accuracies(sums)
