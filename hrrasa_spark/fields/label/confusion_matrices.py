"""The default model of labels with up to 32 classes, and its E-step. matrix_learner.py has the M-step.

It is Dawid and Skene's model, in which worker w gives the label j for the true class k with the probability
θ_w[k, j]. If answers were independent, a task's log posterior would be, up to a constant,

    L_k = log π_k + Σ_answers log θ_w[k, answer]

The prior π is the mean, over the task's workers, of the shares of the classes among each one's tasks. So
where each class has its own queue, a worker who mostly gives one class is not taken to be biased toward it.

Workers err together on hard tasks. Let ρ be the correlation between two answers to a task, given its truth.
Then n answers count as n / D independent ones, where D = 1 + (n − 1) ρ is Kish's design effect. L has two
parts. L̄, its mean over all the ways of dealing the task's answers to its workers, is the evidence of the
*tally* of votes. L − L̄ is the evidence of who cast them. Shared errors spoil only the first:

    score_k = D (L_k − L̄_k) + L̄_k / D + (1 − 1 / D) V_k        posterior ∝ exp(score_k / D*)

The first term is as in generalised least squares with equal correlations, and lets a few good workers gain on
many poor ones. In the others, the model's reading of the tally gives way to a plain vote V, in which every
answer has the log odds of a typical worker. Otherwise EM would take hard tasks for tasks of a rare class.
With ρ = 0 the score is L. D* is the design effect at the correlation ρ* of dependence.py. The E-step
leaves out the division by it, since softer counts would raise ρ, which would soften them further.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from hrrasa_spark.core.arrays import Array, offsets_of, ranges, ratio, unique_inverse
from hrrasa_spark.core.statistics import KeyCounts, Sums
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.exact.accuracy import AccuracySums, CandidateParameters
from hrrasa_spark.fields.exact.block import Candidates, Posterior, ValueBlock, number_of_empty, softmax

MOST_CLASSES = 32


@dataclass(frozen=True)
class MatrixSums(Sums):
    """What an E-step sends back.

    Attributes:
        confusions: For each matrix's number, the expected counts, as (given class, true class).
        tasks_by_class: The expected number of tasks in each class.
        squared_probabilities: The sum of the squares of the posteriors, which says how sure they are.
        excess_agreement: How many more ordered pairs of answers to one task agree than θ predicts.
        most_excess: What that would be if the answers to each task were all equal. Their ratio is ρ.
    """

    workers: AccuracySums
    confusions: KeyCounts
    tasks_by_class: Array  # (classes,)
    squared_probabilities: float
    excess_agreement: float = 0.0
    most_excess: float = 0.0


@dataclass(frozen=True)
class Fitted:
    """What the M-step has estimated.

    Attributes:
        confusions: The confusion matrices θ.
        class_shares: The shares of the true classes among the tasks of each matrix's workers.
        correlation: The correlation ρ between two answers to a task, given its truth.
        full_correlation: This is ρ*, which includes the shared errors that were taken for the truth.
        vote_log_odds: The log odds that one answer adds to its class in a plain vote.
    """

    confusions: Array  # (matrices, given class, true class)
    class_shares: Array  # (matrices, classes)
    correlation: float
    full_correlation: float
    vote_log_odds: float

    @cached_property
    def rows(self) -> Array:
        """θ as (rows, true class). A row's number is matrix × classes + given class."""
        return self.confusions.reshape(-1, self.confusions.shape[2])

    @cached_property
    def log_rows(self) -> Array:
        return np.log(self.rows)

    def __getstate__(self) -> dict[str, object]:
        """Leave the cached properties out of a pickle."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


class _RowWeights(NamedTuple):
    """Two (tasks, rows) matrices that sum the rows of θ over each task's workers.

    Attributes:
        as_given: Each worker has the row of their own answer.
        as_dealt: Each worker has the row of every answer to the task, weighted by its share of the votes.
    """

    as_given: sparse.csr_matrix
    as_dealt: sparse.csr_matrix


class _Evidence(NamedTuple):
    """What a block's answers say of its tasks. For a vote, the log odds are 0 or −∞."""

    candidates: Candidates
    log_odds: Array  # (tasks, classes)
    row_weights: _RowWeights | None = None

    def posterior(self, temperature: Array | float) -> Posterior:
        return self.candidates.posterior(softmax(self.log_odds / temperature))


@dataclass(frozen=True)
class ConfusionMatrices(CandidateParameters[MatrixSums]):
    """What the driver broadcasts: the matrices, and which of them each worker has.

    Attributes:
        class_hashes: The sorted hashes of the classes.
        matrix: The number of each worker's matrix.
        fitted: It is None in the first round, which is a vote.
    """

    class_hashes: Array  # (classes,)
    matrix: Array  # (workers,)
    fitted: Fitted | None

    def take(self, workers: Array) -> Self:
        return replace(super().take(workers), matrix=self.matrix.take(workers))

    def posterior(self, block: ValueBlock, weights: AnswerWeights | None) -> Posterior:
        evidence = self._evidence(block, weights)
        correlation = 0.0 if self.fitted is None else self.fitted.full_correlation
        return evidence.posterior(_design_effect(evidence.candidates, correlation))

    def e_step(self, block: ValueBlock, weights: AnswerWeights | None) -> MatrixSums:
        evidence, is_compared = self._evidence(block, weights), block.is_compared(weights)
        posterior, row_weights = evidence.posterior(temperature=1.0), evidence.row_weights
        classes, given = len(self.class_hashes), posterior.candidates.given
        matrices, matrix_of_worker = unique_inverse(self.matrix)
        row = matrix_of_worker[block.worker] * classes + given
        shape = (len(matrices) * classes, len(block.overlap))
        tasks_by_row = sparse.csc_matrix((1.0 * is_compared, row, offsets_of(block.overlap)), shape)
        counts = (tasks_by_row @ posterior.probabilities).reshape(-1, classes, classes)
        return MatrixSums(
            AccuracySums.of(block, is_compared, posterior.of_answers(block.task)),
            KeyCounts(matrices.astype(np.uint64), counts),
            np.einsum("tk->k", posterior.probabilities),
            float(np.einsum("tk,tk->", posterior.probabilities, posterior.probabilities)),
            *(() if row_weights is None else self._excess_agreement(block, posterior, row_weights)),
        )

    def _evidence(self, block: ValueBlock, weights: AnswerWeights | None) -> _Evidence:
        candidates = block.every_class(self.class_hashes, weights)
        if (fitted := self.fitted) is None:
            is_leader = candidates.majority(number_of_empty(self.class_hashes), self.are_skips) > 0
            return _Evidence(candidates, np.where(is_leader, 0, -np.inf))
        matrix = self.matrix.take(block.worker)
        find_row_weights = partial(_row_weights, block, candidates, matrix, len(fitted.rows))
        row_weights = block.derived_cache.get((candidates, self.matrix), find_row_weights)
        workers_shares = sparse.csr_matrix(
            (1 / block.overlap[block.task], matrix, offsets_of(block.overlap)),
            (len(block.overlap), len(fitted.class_shares)),
        )
        log_priors = np.log(workers_shares @ fitted.class_shares)
        log_odds = log_priors + row_weights.as_given @ fitted.log_rows
        if not fitted.correlation:
            return _Evidence(candidates, log_odds, row_weights)
        design_effect = _design_effect(candidates, fitted.correlation)
        of_tally = log_priors + row_weights.as_dealt @ fitted.log_rows
        of_vote = fitted.vote_log_odds * candidates.votes
        score = design_effect * (log_odds - of_tally) + of_vote + (of_tally - of_vote) / design_effect
        return _Evidence(candidates, score, row_weights)

    def _excess_agreement(
        self, block: ValueBlock, posterior: Posterior, row_weights: _RowWeights
    ) -> tuple[float, float]:
        """Compare how often a worker gives another's answer with the probability that θ has for that."""
        assert self.fitted is not None
        votes = posterior.candidates.votes
        answers = np.einsum("tk->t", votes)
        # Each is summed over a task's workers: the probability of their own answer, and of one drawn from the
        # task.
        of_own, of_any = (
            np.einsum("tk,tk->t", posterior.probabilities, each @ self.fitted.rows) for each in row_weights
        )
        # Both counts of pairs first include each answer paired with itself.
        excess = (np.einsum("tk,tk->t", votes, votes) - answers) - (answers * of_any - of_own)
        has_pairs = answers > 1 + 1e-6
        return float(excess @ has_pairs), float(((answers - 1) * (answers - of_own)) @ has_pairs)


def _design_effect(candidates: Candidates, correlation: float) -> Array:
    """Return D for each task, as (tasks, 1)."""
    other_answers = np.maximum(np.einsum("tk->t", candidates.votes) - 1, 0)
    return 1 + other_answers[:, None] * correlation


def _row_weights(block: ValueBlock, candidates: Candidates, matrix: Array, rows: int) -> _RowWeights:
    """`matrix` has the number of each answer's matrix."""
    (tasks, classes), weight = candidates.votes.shape, candidates.weight
    first_row, shape = matrix * classes, (tasks, rows)
    as_given = sparse.csr_matrix((weight, first_row + candidates.given, offsets_of(block.overlap)), shape)

    # Only the labels that a task has votes for are paired with its answers, so the cost is near linear.
    task, label = np.nonzero(candidates.votes)
    share = ratio(candidates.votes[task, label], np.einsum("tk->t", candidates.votes)[task])
    partners = block.overlap[task]
    answer = ranges(offsets_of(block.overlap)[task], partners)
    entries = (np.repeat(share, partners) * weight[answer], first_row[answer] + np.repeat(label, partners))
    entries_in_task = np.bincount(task, minlength=tasks) * block.overlap
    return _RowWeights(as_given, sparse.csr_matrix((*entries, offsets_of(entries_in_task)), shape))
