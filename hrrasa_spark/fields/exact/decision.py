"""From a posterior to each task's result, and to the probabilities that the result states."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.broadcast import BoundBlock
from hrrasa_spark.fields.exact.accuracy import PRIOR_ACCURACY, CandidateParameters
from hrrasa_spark.fields.exact.block import NONE, Posterior, ValueBlock
from hrrasa_spark.fields.layout import CONFIDENCE, EXPECTED_ERROR, PROBABILITY, WEIGHT, Columns
from hrrasa_spark.fields.model import Decision, Errors

_SLIVER = 1e-10  # This is over the rounding at which probabilities are ranked.


class Choice(NamedTuple):
    """The column of each task's winner among its candidates, and the probabilities that are stated."""

    place: Array  # (tasks,)
    probabilities: Array  # (tasks, candidates)

    @property
    def confidence(self) -> Array:
        return self.probabilities[np.arange(len(self.place)), self.place]


def choose(posterior: Posterior, probabilities: Array) -> Choice:
    """Choose the likeliest value that some worker gave. A tie goes to the most votes, and then by hash.

    `probabilities` has those that are to be stated. In a gold task the posterior's are stated instead.
    """
    votes = posterior.candidates.votes
    merit = np.where(votes > 0, posterior.probabilities.round(9) + 1e-12 * votes.round(3), -1)
    place = merit.argmax(axis=1)
    is_open = (posterior.candidates.truth == NONE)[:, None]
    stated = np.where(is_open, _with_winner_first(probabilities, place), posterior.probabilities)
    return Choice(place, stated)


def _with_winner_first(probabilities: Array, place: Array) -> Array:
    """A class that nobody gave cannot win, so give the winner half of what any class has above it.

    The winner then gets a sliver more, so that no value ties with it.
    """
    tasks = np.arange(len(place))
    excess = np.maximum(probabilities - probabilities[tasks, place, None], 0) / 2
    probabilities = probabilities - excess
    probabilities[tasks, place] += excess.sum(axis=1)
    probabilities *= 1 - _SLIVER
    probabilities[tasks, place] += _SLIVER
    return probabilities


@dataclass(frozen=True)
class ExactDecision(Decision):
    """Each task gets the value of one of its answers.

    Attributes:
        role: The role of the answer's column.
        values: The value of each of the block's answers.
    """

    bound: BoundBlock[Any, Any]
    role: str
    values: pa.Array

    @property
    def block(self) -> ValueBlock:
        return self.bound.block

    @property
    def parameters(self) -> CandidateParameters[Any]:
        return self.bound.parameters

    @cached_property
    def posterior(self) -> Posterior:
        return self.parameters.posterior(self.block, self.bound.weights)

    @cached_property
    def choice(self) -> Choice:
        choice = choose(self.posterior, self._without_self_confirmation())
        if choice.probabilities.shape[1] > 1:
            return choice
        # A log with a single class has no rival to it, and yet its workers may all be wrong.
        may_be_wrong = self.all_wrong * ~self.block.is_gold
        return choice._replace(probabilities=choice.probabilities * (1 - may_be_wrong[:, None]))

    def _without_self_confirmation(self) -> Array:
        """Take out of each answer's weight what that answer itself added to its worker's accuracy.

        An answer that is right with the probability q moves its worker's log odds by about v (q − p), where
        p is their accuracy and v the variance of its log odds. That matters for workers with few answers.
        """
        block, (candidates, probabilities) = self.block, self.posterior
        accuracy, variance = self.parameters.accuracy, self.parameters.ability_variance
        if accuracy is None or variance is None:
            return probabilities
        surprise = self.posterior.of_answers(block.task) - accuracy[block.worker]
        moved = variance[block.worker] * surprise * block.is_compared(self.bound.weights)
        added_log_odds = np.clip(candidates.sums(block.task, candidates.weight * moved), -30, 30)
        corrected = probabilities * np.exp(-added_log_odds)
        something_else = np.maximum(1 - np.einsum("tc->t", probabilities), 0)
        return corrected / (np.einsum("tc->t", corrected) + something_else)[:, None]

    @cached_property
    def confidence(self) -> Array:
        """The probability that each task's result is right."""
        return self.choice.confidence

    @cached_property
    def answer_probability(self) -> Array:
        """The probability that each answer is right. In a gold task it is 0 or 1."""
        task, place = self.block.task, self.posterior.candidates.place
        return self.choice.probabilities[task, place] * (place != NONE)

    @cached_property
    def answer_weight(self) -> Array:
        """The weight that is shown for each answer: that from the defences, times its worker's accuracy."""
        weight = self.block.weight(self.bound.weights)
        accuracy = self.parameters.accuracy
        return weight if accuracy is None else weight * accuracy[self.block.worker]

    def results(self) -> pa.Array:
        """Return each task's winning value."""
        task = self.block.task
        winning_answers = np.flatnonzero(self.posterior.candidates.place == self.choice.place[task])
        one_for_each_task = np.zeros(len(self.block.overlap), np.int64)
        one_for_each_task[task[winning_answers]] = winning_answers
        return self.values.take(one_for_each_task)

    def task_columns(self) -> Columns:
        return {self.role: self.results(), CONFIDENCE: self.confidence}

    def answer_columns(self) -> Columns:
        return {self.role: self.values, WEIGHT: self.answer_weight, PROBABILITY: self.answer_probability}

    @cached_property
    def all_wrong(self) -> Array:
        """The probability that all of a task's workers are wrong."""
        accuracy = self.parameters.accuracy
        if accuracy is None:
            accuracy = np.full(len(self.block.keys), PRIOR_ACCURACY)
        return np.exp(np.bincount(self.block.task, np.log1p(-accuracy)[self.block.worker]))

    def errors(self) -> Errors:
        return Errors({EXPECTED_ERROR: 1 - self.confidence}, 1 - self.answer_probability)
