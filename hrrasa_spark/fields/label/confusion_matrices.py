"""The default model of labels with up to 32 classes: a confusion matrix for each worker, with shrinkage.

It is Dawid and Skene's model (Applied Statistics, 1979), with a hierarchical prior on each matrix:

    P(truth = k | answers) ∝ π_k Π_answers θ_w[k, answer]^weight
    θ_w[k, k] = h_wk                 h_wk = (correct on k + s g_wk) / (answers to k + s)
    θ_w[k, j] = (1 − h_wk) e_wkj     e_wkj ∝ (times that j was given for k) + 10 q_wkj

The counts are expectations under the posterior. s is 3, or more in a log whose workers have few answers. g_wk
is the crowd's accuracy on class k, moved in log odds by as much as the worker is better than the crowd. q_wkj
is the crowd's pattern of errors, which is sharpened for a good worker and flattened for a poor one. So the
diagonal needs only a few answers to leave its prior, and the pattern of errors needs many.

Each round is a step of EM for the log posterior of θ. The priors are estimated afresh from each round's
counts, so the rounds as a whole maximise no one objective. The workers' overall accuracies, the loss and the
rule for stopping are those of exact/one_coin.py. The constants were chosen by trial on the label sets in
docs/quality.md.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from hrrasa_spark.core.arrays import Array, find, group_sums, ratio, unique_inverse
from hrrasa_spark.core.statistics import KeyCounts, Sums
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.exact.block import Posterior, ValueBlock, softmax
from hrrasa_spark.fields.exact.one_coin import (
    PRIOR_STRENGTH,
    AccuracyLearner,
    AccuracySums,
    ExactParameters,
    probabilities_by_answer,
)
from hrrasa_spark.fields.label.classes import Classes
from hrrasa_spark.fields.learner import StartingPoint

MOST_CLASSES = 32
_DIAGONAL_PRIOR_STRENGTH = 3
ERROR_PRIOR_STRENGTH = 10
# The crowd's own matrix gets this pseudo-count of answers to each class, with the errors spread evenly.
_CROWD_PRIOR_STRENGTH = 20
# The matrices are broadcast, so they have at most this many cells in all. The busiest workers get a matrix of
# their own, and each of the others shares the matrix of the tier that is nearest to their accuracy.
_MOST_CELLS = 2_000_000
_TIER_LOG_ODDS = logit(np.linspace(0.02, 0.98, 49))


@dataclass(frozen=True)
class MatrixSums(Sums):
    """What an E-step sends back.

    Attributes:
        confusions: For each matrix's number, the expected counts, as (given class, true class).
        tasks_by_class: The expected number of tasks in each class.
    """

    workers: AccuracySums
    confusions: KeyCounts
    tasks_by_class: Array  # (classes,)


@dataclass(frozen=True)
class LogProbabilities:
    confusions: Array  # (matrices, given class, true class)
    priors: Array  # (classes,)


@dataclass(frozen=True)
class ConfusionMatrices(ExactParameters[MatrixSums]):
    """What the driver broadcasts: the matrices, and which of them each worker has.

    Attributes:
        class_hashes: The sorted hashes of the classes.
        matrix: The number of each worker's matrix.
        fitted: The logarithms of θ and π. They are None in the first round, which is a vote.
    """

    class_hashes: Array  # (classes,)
    matrix: Array  # (workers,)
    fitted: LogProbabilities | None

    def take(self, workers: Array) -> Self:
        return replace(super().take(workers), matrix=self.matrix.take(workers))

    @property
    def shared_error_rate(self) -> float:
        return 0.4

    def posterior(self, block: ValueBlock, weights: AnswerWeights | None) -> Posterior:
        classes = len(self.class_hashes)
        candidates = block.every_class(find(self.class_hashes, block.hashes), classes, weights)
        if self.fitted is None:
            return candidates.posterior(candidates.vote_shares())
        row = self.matrix.take(block.worker) * classes + candidates.given
        log_likelihoods = self.fitted.confusions.reshape(-1, classes).take(row, axis=0)  # (answers, classes)
        log_odds = block.task_sum_matrix(candidates.weight) @ log_likelihoods + self.fitted.priors
        return candidates.posterior(softmax(log_odds))

    def e_step(self, block: ValueBlock, weights: AnswerWeights | None) -> MatrixSums:
        posterior, is_compared = self.posterior(block, weights), block.is_compared(weights)
        probabilities = probabilities_by_answer(block, posterior, is_compared)
        classes, given = len(self.class_hashes), posterior.candidates.given
        matrices, matrix_of_worker = unique_inverse(self.matrix)
        row = matrix_of_worker[block.worker] * classes + given
        counts = group_sums(row, probabilities, len(matrices) * classes).reshape(-1, classes, classes)
        return MatrixSums(
            workers=AccuracySums.of(block, is_compared, probabilities, given),
            confusions=KeyCounts(matrices.astype(np.uint64), counts),
            tasks_by_class=np.einsum("ij->j", posterior.probabilities),
        )


class ConfusionMatrixLearner(AccuracyLearner[ConfusionMatrices, MatrixSums]):
    """The busiest workers' own matrices are numbered first, and the tiers' matrices after them."""

    def __init__(self, start: StartingPoint[Any], classes: Classes) -> None:
        super().__init__(start)
        self._class_hashes = classes.hashes
        self._classes = len(classes.hashes)
        most_own_matrices = _MOST_CELLS // self._classes**2
        self._busiest = np.argsort(-start.counts.compared, kind="stable")[:most_own_matrices]
        self._fitted: LogProbabilities | None = None
        if not self.has_evidence:
            self._fitted = self._log_probabilities(self._no_counts(), np.zeros(self._classes))

    @property
    def parameters(self) -> ConfusionMatrices:
        accuracy = self.accuracy
        tier_boundaries = (_TIER_LOG_ODDS[1:] + _TIER_LOG_ODDS[:-1]) / 2
        matrix = len(self._busiest) + np.searchsorted(tier_boundaries, logit(accuracy))
        matrix[self._busiest] = np.arange(len(self._busiest))
        return ConfusionMatrices(
            accuracy=None if self._fitted is None else accuracy,
            class_hashes=self._class_hashes,
            matrix=matrix.astype(np.int32),
            fitted=self._fitted,
        )

    def m_step(self, sums: MatrixSums) -> float:
        loss = self.update_accuracies(sums.workers)
        counts = self._no_counts()
        counts[sums.confusions.keys.astype(np.int64)] = sums.confusions.count.transpose(0, 2, 1)
        self._fitted = self._log_probabilities(counts, sums.tasks_by_class)
        return loss

    def _no_counts(self) -> Array:
        """Return zeros for the counts, which are (matrices, true class, given class)."""
        return np.zeros((len(self._busiest) + len(_TIER_LOG_ODDS), self._classes, self._classes))

    def _log_probabilities(self, counts: Array, tasks_by_class: Array) -> LogProbabilities:
        identity = np.eye(self._classes)
        off_diagonal = (1 - self.crowd_accuracy) * (1 - identity) / max(self._classes - 1, 1)
        even_matrix = self.crowd_accuracy * identity + off_diagonal
        crowd_counts = counts.sum(axis=0) + _CROWD_PRIOR_STRENGTH * even_matrix
        counts[len(self._busiest) :] = 0  # A tier's matrix is its prior alone.
        log_odds = np.append(logit(self.accuracy[self._busiest]), _TIER_LOG_ODDS)

        diagonals = self._diagonals(counts, crowd_counts, log_odds)[:, :, None]
        matrices = diagonals * identity + (1 - diagonals) * self._error_shares(counts, crowd_counts, log_odds)
        tasks = tasks_by_class + self.prior_scale
        return LogProbabilities(
            confusions=np.log(np.ascontiguousarray(matrices.transpose(0, 2, 1))),
            priors=np.log(tasks / tasks.sum()),
        )

    def _diagonals(self, counts: Array, crowd_counts: Array, log_odds: Array) -> Array:
        """Return h, which is (matrices, classes). `log_odds` is each matrix's overall accuracy."""
        crowd_diagonal = np.clip(np.diag(crowd_counts) / crowd_counts.sum(axis=1), 1e-6, 1 - 1e-6)
        answers, correct = counts.sum(axis=2), np.einsum("wkk->wk", counts)
        # A worker is measured against what the crowd would have scored on the classes that the worker met.
        crowd_correct = answers @ crowd_diagonal + PRIOR_STRENGTH * self.crowd_accuracy
        advantage = log_odds - logit(crowd_correct / (answers.sum(axis=1) + PRIOR_STRENGTH))
        prior_mean = expit(logit(crowd_diagonal) + advantage[:, None])
        strength = _DIAGONAL_PRIOR_STRENGTH * self.prior_scale
        return np.clip((correct + strength * prior_mean) / (answers + strength), 1e-9, 1 - 1e-9)

    def _error_shares(self, counts: Array, crowd_counts: Array, log_odds: Array) -> Array:
        """Return e, which is (matrices, true class, given class) and is 0 on the diagonal."""
        is_error = 1 - np.eye(self._classes)
        # The exponent is 0 for a worker who guesses, and 1 for one who is as accurate as the crowd.
        guessing = -np.log(max(self._classes - 1, 1))
        exponent = np.clip((log_odds - guessing) / max(logit(self.crowd_accuracy) - guessing, 0.1), 0, 2.5)
        crowd_matrix = crowd_counts / crowd_counts.sum(axis=1, keepdims=True)
        pattern = crowd_matrix ** exponent[:, None, None] * is_error
        errors = counts * is_error + ERROR_PRIOR_STRENGTH * ratio(pattern, pattern.sum(axis=2, keepdims=True))
        return ratio(errors, errors.sum(axis=2, keepdims=True))
