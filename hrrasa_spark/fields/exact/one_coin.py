"""The model of numbers, of dates, and of labels with over 32 classes: one accuracy for each worker.

It is the one-coin form of Dawid and Skene's model, with the errors of all the workers tied together:

    P(truth = k) = π_k
    P(answer = k | truth = k, worker w) = h_wk
    P(answer = j | truth = k, worker w) = (1 − h_wk) (r_kj + u_k e_j / (1 − e_k)) / n_k

logit h_wk is the worker's ability plus the crowd's log odds of being right, which has one value where the
truth is "empty" and another elsewhere. A worker who seems worse than a guesser is taken to be a guesser.

e_j is the share of the wrong answers that give j. A *listed* value has a π and an e of its own. Every class
of a label is listed, and for other kinds only "empty" is. What the listed values leave is shared by the rest,
each of which has the part c. So c is the probability that two wrong answers of that sort coincide. For
an unlisted truth, e_k is 0.

r_kj is the expected number of times that one listed value was given for another, less one, since otherwise an
error that was made only once would explain itself. u_k is what was so taken off, plus a pseudo-count, and
n_k = Σ_j r_kj + u_k. This is absolute discounting, as in language models.

All of these are learnt from the log. accuracy.py has the objective, the abilities and the loss.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import logit

from hrrasa_spark.core.arrays import Array, find, log_expit
from hrrasa_spark.core.statistics import KeyCounts, Sums
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.exact.accuracy import (
    AccuracyLearner,
    AccuracySums,
    CandidateParameters,
    bounded,
)
from hrrasa_spark.fields.exact.block import (
    EMPTY,
    NONE,
    Candidates,
    Posterior,
    ValueBlock,
    candidate_probabilities,
    number_of_empty,
)
from hrrasa_spark.fields.exact.confusion_counts import confusion_keys, count_confusions, split_keys
from hrrasa_spark.fields.exact.dirichlet import fitted_strength, normalised, shrunk
from hrrasa_spark.fields.exact.groups import GroupAccuracies
from hrrasa_spark.fields.learner import StartingPoint

# c has the prior of one coincidence in this many pairs of wrong answers, for logs that have few such pairs.
_PRIOR_PAIRS = 20
_LEAST_GAIN = 1e-3  # This is the weight of a guesser's answer, in log odds. It is enough to break a tie.
_MOST_FITTED_CLASSES = 200  # The pseudo-count in u is estimated from the errors on this many true classes.


@dataclass(frozen=True)
class OneCoinSums(Sums):
    """What an E-step sends back. An array has a last entry for the unlisted values.

    Attributes:
        on_empty: Each worker's part of `workers` that is in the tasks whose truth is "empty".
        truths: The tasks that have each value.
        errors: The wrong answers that give each value.
        confusions: The wrong answers by `confusion_keys`, where both values are listed.
        wrong_pairs: The ordered pairs of unlisted answers that lost the vote in one task.
        coinciding_pairs: Those whose two answers are equal.
    """

    workers: AccuracySums
    on_empty: AccuracySums
    truths: Array  # (listed + 1,)
    errors: Array  # (listed + 1,)
    confusions: KeyCounts
    wrong_pairs: float
    coinciding_pairs: float


@dataclass(frozen=True)
class ValueShares:
    """The parameters that belong to no one worker. An array's last entry is for any one unlisted value.

    Attributes:
        truths: This is π.
        errors: This is e.
        log_spread: The logarithm of u_k / (n_k (1 − e_k)), the factor on e_j where r_kj is 0.
        log_repeats: What r_kj adds to that logarithm, by `confusion_keys`.
    """

    truths: Array  # (listed + 1,)
    errors: Array  # (listed + 1,)
    log_spread: Array  # (listed + 1,)
    log_repeats: KeyCounts


@dataclass(frozen=True)
class OneCoin(CandidateParameters[OneCoinSums]):
    """What the driver broadcasts.

    Attributes:
        listed: The sorted hashes of the listed values.
        log_odds: logit h_wk, where the truth is filled and where it is "empty".
    """

    listed: Array
    shares: ValueShares
    log_odds: Array  # (workers, 2)

    def take(self, workers: Array) -> Self:
        return replace(super().take(workers), log_odds=self.log_odds.take(workers, axis=0))

    def posterior(self, block: ValueBlock, weights: AnswerWeights | None) -> Posterior:
        candidates = self._candidates(block, weights)
        if self.accuracy is None:
            return candidates.posterior(candidates.majority(self._empty, self.are_skips))

        # Each likelihood is divided by that of a filled truth which nobody gave.
        true, given = self._entries(candidates.values), self._entries(candidates.given)
        weight, log_spread = candidates.weight, self.shares.log_spread
        log_right, log_wrong = log_expit(self.log_odds), log_expit(-self.log_odds)
        is_empty, wrong_on_filled = given == self._empty, log_wrong[:, 0][block.worker]
        more_wrong_on_empty = log_wrong[:, 1][block.worker] - wrong_on_filled

        # Every answer is first taken to be wrong, and those that give the candidate are then put right.
        all_wrong = np.bincount(block.task, weight)[:, None] * log_spread[true]
        all_wrong += (true == self._empty) * np.bincount(block.task, weight * more_wrong_on_empty)[:, None]
        if_wrong = log_spread[given] + is_empty * more_wrong_on_empty
        if_right = log_right[block.worker, 1 * is_empty] - wrong_on_filled - np.log(self.shares.errors)[given]
        gain = np.maximum(if_right, _LEAST_GAIN) - if_wrong
        log_likelihoods = all_wrong + candidates.sums(block.task, weight * gain)
        if len(self.shares.log_repeats.keys):
            keys = confusion_keys(true.take(block.task, axis=0), given[:, None])  # (answers, candidates)
            log_repeats = self.shares.log_repeats.for_keys(keys.ravel()).count.reshape(keys.shape)
            log_likelihoods += block.task_sum_matrix(weight) @ log_repeats
        priors = self.shares.truths[true] * (candidates.values != NONE)
        return candidates.posterior(candidate_probabilities(log_likelihoods, priors))

    def e_step(self, block: ValueBlock, weights: AnswerWeights | None) -> OneCoinSums:
        posterior, is_compared = self.posterior(block, weights), block.is_compared(weights)
        candidates, probabilities = posterior
        true, given = self._entries(candidates.values), self._entries(candidates.given)
        is_correct, entries = posterior.of_answers(block.task), len(self.listed) + 1

        truths = np.bincount(true.ravel(), probabilities.ravel(), entries)
        truths[-1] += len(probabilities) - truths.sum()
        confusions = KeyCounts.none()
        if len(self.listed) > 1:
            true_by_answer = true.take(block.task, axis=0)
            is_error = (true_by_answer != given[:, None]) & is_compared[:, None]
            whole_crowd = np.zeros(len(given), np.uint64)
            errors = probabilities.take(block.task, axis=0) * is_error
            confusions = count_confusions(whole_crowd, true_by_answer, errors, given)
        is_empty = np.einsum("tc,tc->t", probabilities, true == self._empty)[block.task]
        return OneCoinSums(
            AccuracySums.of(block, is_compared, is_correct),
            AccuracySums.of(block, is_compared * is_empty, given == self._empty),
            truths,
            np.bincount(given, is_compared * (1 - is_correct), entries),
            confusions,
            *block.derived_cache.get((candidates,), partial(self._outvoted_pairs, block, candidates)),
        )

    @property
    def _empty(self) -> int:
        """The number of the value "empty", or `NONE` for a label that is never left empty."""
        return number_of_empty(self.listed)

    def _candidates(self, block: ValueBlock, weights: AnswerWeights | None) -> Candidates:
        compute = partial(self._numbered_candidates, block, weights)
        return block.candidates_cache.get((self.listed, weights), compute)

    def _numbered_candidates(self, block: ValueBlock, weights: AnswerWeights | None) -> Candidates:
        """Number the listed values as the whole log does, and the block's other values after them.

        "Empty" is a candidate even where nobody gave it, since it is not like any other value.
        """
        position = find(self.listed, block.hashes)
        numbers = np.where(position == NONE, len(self.listed) + np.arange(len(position)), position)
        candidates = block.commonest_answers(numbers, weights)
        added = np.where((candidates.values == self._empty).any(axis=1), NONE, self._empty)
        return candidates._replace(
            values=np.column_stack([candidates.values, added]),
            votes=np.column_stack([candidates.votes, np.zeros(len(added))]),
        )

    def _entries(self, numbers: Array) -> Array:
        """Return the entry in `shares` of the values that have these numbers."""
        return np.where(numbers == NONE, len(self.listed), np.minimum(numbers, len(self.listed)))

    def _outvoted_pairs(self, block: ValueBlock, candidates: Candidates) -> tuple[float, float]:
        """Count the ordered pairs of unlisted answers that lost their task's vote, and those that are equal.

        The vote stands in for the truth, since EM could explain any agreement at all as a coincidence. A task
        counts only if it is gold or two of its answers agree, as otherwise no two of the losers could.
        It does not count if "empty" won, since the losers may then be right.
        """

        def pairs(answers: Array) -> Array:
            return answers * np.maximum(answers - 1, 0)

        # In a gold task the first candidate is the true value.
        winner = np.where(block.is_gold, 0, candidates.votes.round(6).argmax(axis=1))
        is_counted = block.is_gold | (candidates.votes.max(axis=1).round(6) >= 2)
        is_counted &= candidates.values[np.arange(len(winner)), winner] != self._empty
        has_lost = (candidates.given >= len(self.listed)) & (candidates.place != winner[block.task])
        weight = candidates.weight * has_lost * is_counted[block.task]
        all_pairs = pairs(np.bincount(block.task, weight)).sum()
        return float(all_pairs), float(pairs(candidates.sums(block.task, weight)).sum())


class OneCoinLearner(AccuracyLearner[OneCoin, OneCoinSums]):
    def __init__(self, start: StartingPoint[Any], classes: KeyCounts | None = None) -> None:
        """`classes` has the number of answers that give each value, if all the values are to be listed."""
        super().__init__(start)
        self._listed = np.array([EMPTY]) if classes is None else classes.keys
        self._means = np.full(2, 0.5) if classes is None else normalised(np.append(classes.count + 1, 0))
        self._is_voting = self.has_evidence and not start.earlier.evidence.any()
        self._crowd = np.full(2, self.crowd_accuracy)
        nothing = np.zeros(len(self._means))
        self._shares = self._fitted_shares(nothing, nothing, KeyCounts.none(), 1 / _PRIOR_PAIRS)

    @property
    def parameters(self) -> OneCoin:
        log_odds = logit(self._crowd) + (self.ability + self.gold_shift)[:, None]
        accuracy = None if self._is_voting else self.accuracy
        return OneCoin(accuracy, self._listed, self._shares, log_odds, are_skips=self.are_skips)

    def m_step(self, sums: OneCoinSums) -> float:
        before, self._is_voting = self._shares.truths, False
        coincidence = (max(sums.coinciding_pairs, 0) + 1) / (max(sums.wrong_pairs, 0) + _PRIOR_PAIRS)
        truths, errors = (np.maximum(each, 0) * (self._means > 0) for each in (sums.truths, sums.errors))
        self._shares = self._fitted_shares(truths, errors, sums.confusions, coincidence)

        every, on_empty = sums.workers.for_keys(self.keys), sums.on_empty.for_keys(self.keys)
        correct = np.column_stack(
            [every.expected_correct - on_empty.expected_correct, on_empty.expected_correct]
        )
        answers = np.column_stack([every.answers - on_empty.answers, on_empty.answers])
        groups = GroupAccuracies()
        loss = self.update_accuracies(every, ease=groups.update_crowd(correct, np.maximum(answers, 0)))
        self._crowd = groups.crowd
        return loss + float(((self._shares.truths - before) ** 2).sum())

    def _fitted_shares(
        self, truths: Array, errors: Array, confusions: KeyCounts, coincidence: float
    ) -> ValueShares:
        part_of_entry = np.append(np.ones(len(self._listed)), coincidence)
        is_empty = np.append(self._listed == EMPTY, False)
        truths = self.truth_shares(truths, self._means, is_empty) * part_of_entry
        errors = bounded(shrunk(errors[None], self._means).shares[0] * part_of_entry)

        confusions = confusions.where(confusions.count > 0)
        _, true, given = split_keys(confusions.keys)
        usual_share = errors[given] / (1 - errors[true])
        totals, is_fitted = np.bincount(true, confusions.count, len(errors)), true < _MOST_FITTED_CLASSES
        strength = fitted_strength(
            totals[:_MOST_FITTED_CLASSES], confusions.count[is_fitted], usual_share[is_fitted], len(errors)
        )
        repeated = np.maximum(confusions.count - 1, 0)
        spread = totals - np.bincount(true, repeated, len(errors)) + strength
        log_repeats = KeyCounts(confusions.keys, np.log1p(repeated / (spread[true] * usual_share)))
        # An unlisted value's share is among wrong answers already, so none of it is set aside for the truth.
        log_spread = np.append(np.log(spread / (totals + strength) / (1 - errors))[:-1], 0)
        return ValueShares(truths, errors, log_spread, log_repeats.where(repeated > 0))
