"""The default model of labels with over 32 classes: one accuracy for each worker, and shared confusions.

It is Dawid and Skene's model (Applied Statistics, 1979), with the errors of all workers tied together:

    P(answer = k | truth = k, worker w) = p_w
    P(answer = j | truth = k, worker w) = (1 − p_w) (r_kj + u_k π_j) / n_k
    P(truth = k) = π_k, the share of all answers that give k

r_kj is the expected number of times that j was given for k, less one, since otherwise an error that was made
only once would explain itself. u_k is what was so taken off, plus a pseudo-count, and it is spread over all
the classes by their shares. n_k = Σ_j r_kj + u_k. This is absolute discounting, as in language models.

The accuracies p_w, the objective and the loss are those of exact/one_coin.py.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hrrasa_spark.core.arrays import Array, find
from hrrasa_spark.core.statistics import KeyCounts, Sums
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.exact.block import NONE, Posterior, ValueBlock, candidate_probabilities
from hrrasa_spark.fields.exact.one_coin import (
    AccuracyLearner,
    AccuracySums,
    ExactParameters,
    probabilities_by_answer,
)
from hrrasa_spark.fields.label.classes import Classes
from hrrasa_spark.fields.label.confusion_counts import confusion_keys, count_confusions, split_keys
from hrrasa_spark.fields.label.confusion_matrices import ERROR_PRIOR_STRENGTH
from hrrasa_spark.fields.learner import StartingPoint


@dataclass(frozen=True)
class SharedConfusionSums(Sums):
    """What an E-step sends back. `errors` has the whole crowd's expected counts, by `confusion_keys`."""

    workers: AccuracySums
    errors: KeyCounts


@dataclass(frozen=True)
class SharedConfusions(ExactParameters[SharedConfusionSums]):
    """What the driver broadcasts. An array by class has a last entry for a truth that is no candidate.

    Attributes:
        shares: This is π.
        repeated_errors: This is r, by `confusion_keys`, where it is over 0.
        spread_errors: This is u.
        all_errors: This is n.
    """

    class_hashes: Array  # (classes,)
    shares: Array  # (classes + 1,)
    repeated_errors: KeyCounts
    spread_errors: Array  # (classes + 1,)
    all_errors: Array  # (classes + 1,)

    def posterior(self, block: ValueBlock, weights: AnswerWeights | None) -> Posterior:
        candidates = block.commonest_answers(find(self.class_hashes, block.hashes), weights)
        if self.accuracy is None:
            return candidates.posterior(candidates.vote_shares())

        truths = np.hstack([candidates.values, np.full((len(block.overlap), 1), NONE)])
        true, given = truths[block.task], candidates.given[:, None]  # (answers, candidates + 1)
        repeated = self.repeated_errors.for_keys(confusion_keys(true, given).ravel()).count.reshape(
            true.shape
        )
        error_share = (repeated + self.spread_errors[true] * self.shares[given]) / self.all_errors[true]
        accuracy = self.accuracy[block.worker, None]
        likelihoods = np.where(true == given, accuracy, (1 - accuracy) * error_share)
        log_likelihoods = block.task_sum_matrix(candidates.weight) @ np.log(likelihoods)
        return candidates.posterior(candidate_probabilities(log_likelihoods, self.shares[truths]))

    def e_step(self, block: ValueBlock, weights: AnswerWeights | None) -> SharedConfusionSums:
        posterior, is_compared = self.posterior(block, weights), block.is_compared(weights)
        candidates = posterior.candidates
        probabilities = probabilities_by_answer(block, posterior, is_compared)
        true = candidates.values[block.task]
        error_probabilities = probabilities * (true != candidates.given[:, None])
        whole_crowd = np.zeros(len(block.worker), np.uint64)
        return SharedConfusionSums(
            workers=AccuracySums.of(block, is_compared, probabilities, candidates.place),
            errors=count_confusions(whole_crowd, true, error_probabilities, candidates.given),
        )


class SharedConfusionLearner(AccuracyLearner[SharedConfusions, SharedConfusionSums]):
    def __init__(self, start: StartingPoint[Any], classes: Classes) -> None:
        super().__init__(start)
        self._class_hashes = classes.hashes
        self._shares = np.append((classes.counts + 1) / (classes.counts.sum() + len(classes.counts)), 0)
        self._confusions = KeyCounts.none()

    @property
    def parameters(self) -> SharedConfusions:
        _, true, _ = split_keys(self._confusions.keys)
        repeated = np.maximum(self._confusions.count - 1, 0)
        all_errors = np.bincount(true, self._confusions.count, len(self._shares))
        discounted = all_errors - np.bincount(true, repeated, len(self._shares))
        return SharedConfusions(
            accuracy=self.accuracy_if_known,
            class_hashes=self._class_hashes,
            shares=self._shares,
            repeated_errors=KeyCounts(self._confusions.keys, repeated).where(repeated > 0),
            spread_errors=discounted + ERROR_PRIOR_STRENGTH,
            all_errors=all_errors + ERROR_PRIOR_STRENGTH,
        )

    def m_step(self, sums: SharedConfusionSums) -> float:
        self._confusions = sums.errors
        return self.update_accuracies(sums.workers)
