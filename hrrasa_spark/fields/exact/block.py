"""A block of exact answers, and the posterior over each task's true value that every model of them gives.

A posterior is over a task's *candidates*. With few classes, every class is a candidate in every task.
Otherwise the candidates are the task's commonest answers, and the rest of the probability goes to *something
else*, which nobody gave. So nothing costs the square of a large number of classes.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from hrrasa_spark.core.arrays import (
    Array,
    find,
    offsets_of,
    ranges,
    run_heads,
    run_lengths,
    stable_hash,
    unique_inverse,
)
from hrrasa_spark.fields.answers import Answers
from hrrasa_spark.fields.block import Block, LastValue
from hrrasa_spark.fields.defences import AnswerWeights

NONE = -1  # This stands for no value in an array of positions.
EMPTY = stable_hash(np.array([""], object))[0]  # Every parser gives an empty cell this hash.
_MOST_CANDIDATES = 8


class Candidates(NamedTuple):
    """The values that each task could have, and the votes for them.

    Attributes:
        values: Each task's candidates, padded with `NONE`. They are the numbers of classes or, for a kind
            with no classes, positions in the block's `hashes`.
        truth: Each task's true value, numbered in the same way, or `NONE`.
        given: Each answer's value, numbered in the same way.
        place: The column of `values` that holds each answer, or `NONE` if it is not a candidate.
        weight: The weight that the defences give each answer.
        votes: The sum of those weights for each candidate.
    """

    values: Array  # (tasks, candidates)
    truth: Array  # (tasks,)
    given: Array  # (answers,)
    place: Array  # (answers,)
    weight: Array  # (answers,)
    votes: Array  # (tasks, candidates)

    def majority(self, empty: int, are_skips: bool) -> Array:
        """Return the probabilities with which EM starts: the values with the most votes share them.

        The value that has the number `empty` loses a tie. If empty cells `are_skips`, it wins only unopposed.
        """
        votes = self.votes.round(12) * np.where(self.values == empty, 1e-12 if are_skips else 1 - 1e-9, 1)
        is_leader = votes == votes.max(axis=1, keepdims=True)
        return is_leader / is_leader.sum(axis=1, keepdims=True)

    def sums(self, task: Array, by_answer: Array) -> Array:
        """Sum a value of each answer for each candidate. `task` gives each answer's task."""
        return _sums_by_candidate(task, self.place, by_answer, self.values.shape)

    def posterior(self, probabilities: Array) -> "Posterior":
        """Attach the candidates' probabilities. In a gold task they are overwritten with 1 for the truth."""
        is_gold = self.truth != NONE
        probabilities[is_gold] = self.values[is_gold] == self.truth[is_gold, None]
        return Posterior(self, probabilities)


class Posterior(NamedTuple):
    """The probability of each candidate. What a row lacks of 1 is the probability of something else."""

    candidates: Candidates
    probabilities: Array  # (tasks, candidates)

    def of_answers(self, task: Array) -> Array:
        """Return the probability that each answer is right. `task` gives each answer's task."""
        place = self.candidates.place
        return self.probabilities[task, place] * (place != NONE)


@dataclass(frozen=True)
class ValueBlock(Block):
    """Each answer is one of the block's distinct values.

    Attributes:
        hashes: The sorted hashes of the distinct values.
        value: Each answer's value, as a position in `hashes`.
        truth: Each task's true value, as a position in `hashes`, or `NONE` if it is not gold.
    """

    hashes: Array  # (values,)
    value: Array  # (answers,)
    truth: Array  # (tasks,)

    @classmethod
    def of(cls, answers: Answers, hashes: Array, gold_hashes: Array) -> Self:
        """Make a block from the hash of each answer's value, and that of each gold task's true value."""
        keys, worker = unique_inverse(answers.worker_keys)
        distinct, value = unique_inverse(np.append(hashes, gold_hashes))
        truth = np.full(len(answers.task_keys), NONE, np.int32)
        truth[answers.gold_tasks] = value[len(hashes) :]
        return cls(
            keys=keys,
            worker=worker.astype(np.int32),
            overlap=np.bincount(answers.task),
            task_keys=answers.task_keys,
            new_share=answers.fit_shares,
            hashes=distinct,
            value=value[: len(hashes)].astype(np.int32),
            truth=truth,
        )

    @property
    def is_gold(self) -> Array:
        return self.truth != NONE

    def is_compared(self, weights: AnswerWeights | None = None) -> Array:
        """Say whether each answer tells anything about its worker. That takes another source, or gold."""
        if weights is None:
            return self._has_company
        return ((weights.sources_by_task > 1) | self.is_gold)[self.task]

    def weight(self, weights: AnswerWeights | None) -> Array:
        """Return the weight that the defences give each answer."""
        return self._ones if weights is None else weights.weight

    def task_sum_matrix(self, weight: Array) -> sparse.csr_matrix:
        """Return the (tasks, answers) matrix that takes a weighted sum over each task's answers."""
        return sparse.csr_matrix((weight, np.arange(len(weight), dtype=np.int32), offsets_of(self.overlap)))

    def inequalities(self, panels: Array) -> Array:
        """Return 1 for each two answers of a panel that differ: (panels, m) in, (panels, m, m) out."""
        value = self.value[panels]
        return (value[:, :, None] != value[:, None, :]).astype(float)

    def every_class(self, class_hashes: Array, weights: AnswerWeights | None) -> Candidates:
        """Make every class a candidate, numbered by its position in the sorted `class_hashes`."""

        def compute() -> Candidates:
            values = np.broadcast_to(np.arange(len(class_hashes)), (len(self.truth), len(class_hashes)))
            class_of_value = find(class_hashes, self.hashes)
            given = class_of_value[self.value]
            return self._candidates(values, class_of_value, given, given, weights)

        return self.candidates_cache.get((class_hashes, weights), compute)

    def commonest_answers(self, class_of_value: Array, weights: AnswerWeights | None) -> Candidates:
        """Make each task's commonest answers its candidates, numbered as `class_of_value` says."""
        values = np.append(class_of_value, NONE)[self._commonest]
        return self._candidates(values, class_of_value, class_of_value[self.value], self._places, weights)

    def _candidates(
        self, values: Array, class_of_value: Array, given: Array, place: Array, weights: AnswerWeights | None
    ) -> Candidates:
        truth = np.where(self.is_gold, class_of_value[self.truth], NONE)
        weight = self.weight(weights)
        votes = _sums_by_candidate(self.task, place, weight, values.shape)
        return Candidates(values, truth, given, place, weight, votes)

    @cached_property
    def candidates_cache(self) -> LastValue[Candidates]:
        """The candidates of the last round. They change only if the defences do."""
        return LastValue()

    @cached_property
    def derived_cache(self) -> LastValue[Any]:
        """What the block's model works out from the candidates, and would otherwise repeat in each round."""
        return LastValue()

    @cached_property
    def _has_company(self) -> Array:
        return ((self.overlap > 1) | self.is_gold)[self.task]

    @cached_property
    def _ones(self) -> Array:
        return np.ones(len(self.worker))

    @cached_property
    def _places(self) -> Array:
        """The column of `_commonest` that holds each answer's value, or `NONE`."""
        places = np.full(len(self.value), NONE, np.int8)
        for place, values in enumerate(self._commonest.T):
            places[values[self.task] == self.value] = place
        return places

    @cached_property
    def _commonest(self) -> Array:
        """A row for each task: any true value, then the values with the most answers, then `NONE`."""
        gold_tasks = np.flatnonzero(self.is_gold)
        task_and_value = np.append(self.task, gold_tasks) << 32 | np.append(
            self.value, self.truth[gold_tasks]
        )
        task_and_value, counts = np.unique(task_and_value, return_counts=True)
        task, value = task_and_value >> 32, task_and_value & (2**32 - 1)
        best_first = np.lexsort((-counts, value != self.truth[task], task))
        rank = ranges(0, run_lengths(run_heads(task)))
        is_kept = rank < _MOST_CANDIDATES
        commonest = np.full((len(self.truth), min(rank.max() + 1, _MOST_CANDIDATES)), NONE)
        commonest[task[is_kept], rank[is_kept]] = value[best_first][is_kept]
        return commonest


def _sums_by_candidate(task: Array, place: Array, by_answer: Array, shape: tuple[int, ...]) -> Array:
    # An answer that is no candidate adds 0 to the first cell of its task.
    tasks, width = shape
    cell = task * width + np.maximum(place, 0)
    return np.bincount(cell, by_answer * (place != NONE), tasks * width).reshape(shape)


def number_of_empty(hashes: Array) -> int:
    """Return the position of the value "empty" among some sorted hashes, or `NONE`."""
    return int(find(hashes, np.array([EMPTY]))[0])


def softmax(log_odds: Array) -> Array:
    """Normalise each row. NumPy's `max` and `sum` are slow along a short axis, so this avoids them."""
    odds = np.exp(log_odds - reduce(np.maximum, log_odds.T)[:, None])
    return odds / np.einsum("ij->i", odds)[:, None]


def candidate_probabilities(log_likelihoods: Array, priors: Array) -> Array:
    """Apply Bayes' rule over the candidates and something else, and return the candidates' part.

    Both arguments are (tasks, candidates). The likelihoods are relative to that of something else, whose
    prior is whatever the candidates leave.
    """
    something_else = np.maximum(1 - np.einsum("tk->t", priors), 1e-9)
    log_priors = np.where(priors > 0, np.log(np.maximum(priors, 1e-300)), -np.inf)
    return softmax(np.column_stack([log_likelihoods + log_priors, np.log(something_else)]))[:, :-1]
