"""The M-step for the confusion matrices of confusion_matrices.py.

    θ_w[k, k] = h_wk        θ_w[k, j] = (1 − h_wk) e_wkj

h_wk is the worker's accuracy on the true class k, as exact/groups.py estimates it. e_wk has the shares of the
labels that they give when they are wrong. Each of these has a Dirichlet prior whose strength is learnt:

    what                                           is centred on
    the crowd's error shares e_k                   even shares
    a worker's error shares e_wk                   e_k, flatter for a poor worker and sharper for a good one
    the classes' shares π                          even shares
    the classes' shares among a worker's tasks     π

Where nothing differs by more than chance, every strength is large, and the model is a majority vote.
exact/accuracy.py has the objective and the loss.
"""

from typing import Any, Self

import numpy as np
from scipy.special import logit

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.exact.accuracy import AccuracyLearner, bounded
from hrrasa_spark.fields.exact.block import EMPTY
from hrrasa_spark.fields.exact.dirichlet import normalised, shrunk
from hrrasa_spark.fields.exact.groups import GroupAccuracies, crowd_weight
from hrrasa_spark.fields.gold import GoldSums
from hrrasa_spark.fields.label.confusion_matrices import ConfusionMatrices, Fitted, MatrixSums
from hrrasa_spark.fields.label.dependence import full_correlation
from hrrasa_spark.fields.learner import StartingPoint

# The matrices are broadcast, so they have at most this many cells in all. The busiest workers get a matrix of
# their own, and each of the others shares the matrix of the *tier* that is nearest to their ability.
_MOST_CELLS = 2_000_000
_TIER_ABILITIES = np.linspace(-6, 6, 97)
# A good worker's errors are at most as concentrated as the square of the crowd's shares.
_MOST_SHARPENING = 2
_LEAST_RELIABILITY = 0.1  # Counts are divided by the reliability, so this bounds how far they are scaled up.


class ConfusionMatrixLearner(AccuracyLearner[ConfusionMatrices, MatrixSums]):
    """The busiest workers' own matrices are numbered first, and the tiers' matrices after them."""

    def __init__(self, start: StartingPoint[Any], class_hashes: Array) -> None:
        super().__init__(start, chance=1 / max(len(class_hashes), 2))
        self._class_hashes, self._classes = class_hashes, len(class_hashes)
        self._busiest = np.argsort(-start.counts.compared, kind="stable")[: _MOST_CELLS // self._classes**2]
        self._diagonal, self._error_strength = GroupAccuracies(), np.inf
        self._class_shares = np.full(self._classes, 1 / self._classes)
        self._fitted: Fitted | None = None
        self._kept_correlation: float | None = None
        if not self.has_evidence:
            counts = self._no_counts()
            self._diagonal.crowd = np.full(self._classes, self.crowd_accuracy)
            self._fitted = self._fit(counts, correlation=0.0, other_answers=0.0, reliability=1.0)

    @property
    def parameters(self) -> ConfusionMatrices:
        accuracy = None if self._fitted is None else self.accuracy
        return ConfusionMatrices(
            accuracy, self._class_hashes, self._matrix_of_worker(), self._fitted, are_skips=self.are_skips
        )

    def m_step(self, sums: MatrixSums) -> float:
        counts = self._no_counts()
        counts[sums.confusions.keys.astype(np.int64)] = np.maximum(sums.confusions.count, 0)
        correlation = float(np.clip(sums.excess_agreement / max(sums.most_excess, 1e-9), 0, 1))
        other_answers = max(counts.sum() / max(sums.tasks_by_class.sum(), 1) - 1, 0)
        design_effect = 1 + other_answers * correlation

        ease = np.zeros(len(self.keys))
        by_matrix = self._diagonal.update_crowd(*_correct_and_answers(counts), design_effect)
        ease[self._busiest] = by_matrix[: len(self._busiest)]
        loss = self.update_accuracies(sums.workers, ease)

        before, even = self._class_shares, np.full(self._classes, 1 / self._classes)
        is_empty = self._class_hashes == EMPTY
        self._class_shares = self.truth_shares(sums.tasks_by_class, even, is_empty)
        self._fitted = self._fit(counts, correlation, other_answers, _reliability(sums))
        return loss + float(((self._class_shares - before) ** 2).sum())

    def held_out_copy(self, fold: Any, gold_left: GoldSums) -> Self:
        """Keep ρ*, which changes no result, so that gold's expected errors are on the open tasks' scale."""
        learner = super().held_out_copy(fold, gold_left)
        learner._kept_correlation = None if self._fitted is None else self._fitted.full_correlation
        return learner

    def skill(self) -> Array:
        """Compare error rates in which every class counts alike, so that always giving one earns nothing."""
        if self._fitted is None:
            return super().skill()
        by_matrix = bounded(1 - np.einsum("wkk->w", self._fitted.confusions) / self._classes)
        return self.skill_from(by_matrix[self._matrix_of_worker()])

    @property
    def _vote_log_odds(self) -> float:
        """How much a typical worker's answer favours its class over another. It is never taken to be 0."""
        return max(logit(self.crowd_accuracy) + np.log(max(self._classes - 1, 1)), 1e-3)

    def _matrix_of_worker(self) -> Array:
        tier_boundaries = (_TIER_ABILITIES[1:] + _TIER_ABILITIES[:-1]) / 2
        matrix = len(self._busiest) + np.searchsorted(tier_boundaries, self.ability + self.gold_shift)
        matrix[self._busiest] = np.arange(len(self._busiest))
        return matrix.astype(np.int32)

    def _no_counts(self) -> Array:
        """Return zeros for the counts, which are (matrices, given class, true class)."""
        return np.zeros((len(self._busiest) + len(_TIER_ABILITIES), self._classes, self._classes))

    def _fit(self, counts: Array, correlation: float, other_answers: float, reliability: float) -> Fitted:
        """Estimate every matrix. The tiers' counts inform only the crowd's parameters.

        `other_answers` is the mean number of answers to a task, less one.
        """
        design_effect, pairs = 1 + other_answers * correlation, counts.sum() * other_answers / 2
        is_error = 1 - np.eye(self._classes)
        errors = counts.transpose(0, 2, 1) * is_error  # (matrices, true class, given class)
        weight = crowd_weight(np.einsum("wkj->wk", errors), self._error_strength) / design_effect
        crowd_errors = shrunk(np.einsum("wk,wkj->kj", weight, errors), normalised(is_error)).shares

        counts[len(self._busiest) :] = errors[len(self._busiest) :] = 0
        correct, answers = _correct_and_answers(counts)
        ability = np.append(self.ability[self._busiest], _TIER_ABILITIES)
        gold_shift = np.append(self.gold_shift[self._busiest], np.zeros(len(_TIER_ABILITIES)))
        diagonal = self._diagonal.update_workers(correct, answers, ability, gold_shift)

        error_shares = is_error
        if self._classes > 2:
            error_shares, self._error_strength = shrunk(errors, self._usual_errors(crowd_errors, ability))
        confusions = np.ascontiguousarray(((1 - diagonal[:, :, None]) * error_shares).transpose(0, 2, 1))
        np.einsum("wkk->wk", confusions)[:] = diagonal

        # Expected counts vary less than whole ones would, so they are scaled up to be set against chance.
        usual_shares = normalised(np.einsum("wk->k", answers))
        routing_strength = reliability * shrunk(answers / reliability, usual_shares).strength
        class_shares = normalised(answers + routing_strength * self._class_shares)
        full = (
            full_correlation(correlation, pairs) if self._kept_correlation is None else self._kept_correlation
        )
        return Fitted(np.maximum(confusions, 1e-12), class_shares, correlation, full, self._vote_log_odds)

    def _usual_errors(self, crowd_errors: Array, ability: Array) -> Array:
        """Raise the crowd's error shares to a power that is 0 for a guesser, and 1 for a typical worker."""
        power = np.clip(1 + ability / self._vote_log_odds, 0, _MOST_SHARPENING)
        is_error = 1 - np.eye(self._classes)
        return normalised(np.exp(power[:, None, None] * np.log(crowd_errors + 1 - is_error)) * is_error)


def _reliability(sums: MatrixSums) -> float:
    """Return the variance of the tasks' posteriors, as a share of what it would be if all were certain."""
    tasks = max(sums.tasks_by_class.sum(), 1)
    if_all_alike = (sums.tasks_by_class**2).sum() / tasks
    variance, variance_if_certain = sums.squared_probabilities - if_all_alike, tasks - if_all_alike
    return float(np.clip(variance / max(variance_if_certain, 1e-9), _LEAST_RELIABILITY, 1))


def _correct_and_answers(counts: Array) -> tuple[Array, Array]:
    """Return each matrix's right answers, and all of its answers, by true class."""
    return np.einsum("wkk->wk", counts), np.einsum("wjk->wk", counts)
