"""Compute HRRASA one answer at a time, as an oracle for the tests. No code is shared with the package.

The symbols are those of docs/method.md. An answer has an embedding e and a local reliability γ, a worker has
a global reliability β, and a task has a consensus ê. Each round of the published method computes

    ê = Σ γ β e / Σ γ β                   over the answers to a task
    β = χ² / Σ (‖e − ê‖² / γ)             over the answers of a worker

and the answer with the least cosine distance from ê wins. The guarded method changes only how β is estimated.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
from nltk.translate.gleu_score import sentence_gleu
from scipy.stats import chi2

# The constants restate docs/method.md, so that a change to one of the package's makes a test fail.
MIN_GAMMA = 1e-6
MIN_RESIDUAL_SUM = 1e-5
TIE_TOLERANCE = 1e-9

# These constants belong to the guarded method.
MIN_GAMMA_IN_RESIDUAL = 0.05
NEGLIGIBLE_RESIDUAL = 1e-14
CAP_QUANTILE = 0.95
LEAST_STRENGTH = 2
MOST_STRENGTH = 10_000
CORRELATION_PSEUDO_COUNT = 10
MIN_BETA = 0.001
MAX_BETA = 100
CONFIDENCE_PSEUDO_COUNT = 0.25


@dataclass(eq=False)
class Answer:
    """One row of the log. Two answers are equal only if they are the same object.

    Attributes:
        gamma: The local reliability γ.
        score: The cosine distance from the task's consensus.
        rank: The paper's measure for putting a task's answers in order.
    """

    task: str
    worker: str
    output: str
    embedding: np.ndarray
    gamma: float = 1.0
    score: float = 0.0
    rank: float = 0.0


def ngram_counts(text):
    """Count the runs of 2, 3 and 4 characters in each word, after padding the word with spaces."""
    counts = Counter()
    for word in text.split():
        padded = f" {word} "
        for length in (2, 3, 4):
            for start in range(len(padded) - length + 1):
                counts[padded[start : start + length]] += 1
    return counts


def published(log, rasa=False, n_iter=100, tol=1e-9, lambda_emb=0.5, alpha=0.05, gold=None):
    """Fit HRRASA as published, or RASA, in which every γ is 1. `gold` maps tasks to their true embeddings.

    Return each task's winning answer, each worker's β, the answers that were fitted, and the relative change
    of the consensus in every round after the first.
    """
    all_tasks = _answers_by_task(log)
    # A task with one answer says nothing about its worker, so it is left out of the fit.
    winners = {task: answers[0] for task, answers in all_tasks.items() if len(answers) == 1}
    tasks = {task: answers for task, answers in all_tasks.items() if len(answers) > 1}
    fitted = [answer for answers in tasks.values() for answer in answers]
    if not rasa:
        _set_local_reliabilities(tasks, lambda_emb)

    beta = {answer.worker: 1.0 for answer in fitted}
    consensus = {}
    losses = []
    for _ in range(n_iter):
        previous_beta = beta
        previous_consensus = consensus
        consensus = _consensus(tasks, previous_beta, gold or {})
        beta = _published_beta(fitted, consensus, alpha)
        if previous_consensus:
            losses.append(_relative_change(previous_consensus, consensus))
            if losses[-1] < tol:
                break

    for task, answers in tasks.items():
        for answer in answers:
            answer.score = 1 - _cosine(answer.embedding, consensus[task])
            answer.rank = beta[answer.worker] * _closeness(answer.embedding, consensus[task]) + answer.gamma
        # Ties are broken with the weights that made the last consensus.
        winners[task] = _winner(answers, previous_beta)
    return winners, beta, fitted, losses


def guarded(log, rounds, gold=None):
    """Run this many rounds of the guarded method. Return each worker's β and each task's confidence."""
    gold = gold or {}
    # A lone answer to a gold task is fitted too, since it can be compared with the known answer.
    tasks = {
        task: answers for task, answers in _answers_by_task(log).items() if len(answers) > 1 or task in gold
    }
    _set_local_reliabilities(tasks, lambda_emb=0.5)

    beta = {answer.worker: 1.0 for answers in tasks.values() for answer in answers}
    for _ in range(rounds):
        previous_beta = beta
        consensus = _consensus(tasks, previous_beta, gold)
        beta = _guarded_beta(_corrected_residuals(tasks, consensus, previous_beta, gold))

    confidence = {}
    for task, answers in tasks.items():
        if task in gold:
            continue
        for answer in answers:
            answer.score = 1 - _cosine(answer.embedding, consensus[task])
        confidence[task] = _confidence(_winner(answers, previous_beta), answers, previous_beta)
    return beta, confidence


def _answers_by_task(log):
    tasks = defaultdict(list)
    for row in log.itertuples():
        tasks[row.task].append(Answer(row.task, row.worker, row.output, np.asarray(row.embedding, float)))
    return tasks


def _set_local_reliabilities(tasks, lambda_emb):
    """Set each answer's γ to its mean similarity to the task's other answers. A lone answer keeps γ = 1."""
    for answers in tasks.values():
        for answer in answers:
            others = [other for other in answers if other is not answer]
            if not others:
                continue
            by_embedding = np.mean([_closeness(answer.embedding, other.embedding) for other in others])
            by_words = np.mean([_gleu(answer, other) for other in others])
            answer.gamma = max(lambda_emb * by_embedding + (1 - lambda_emb) * by_words, MIN_GAMMA)


def _weight(answer, beta):
    return answer.gamma * beta[answer.worker]


def _consensus(tasks, beta, gold):
    """Return each task's ê, which is its known embedding or else the weighted mean of its answers'."""
    consensus = {}
    for task, answers in tasks.items():
        if task in gold:
            consensus[task] = np.asarray(gold[task], float)
        else:
            embeddings = [answer.embedding for answer in answers]
            weights = [_weight(answer, beta) for answer in answers]
            consensus[task] = np.average(embeddings, axis=0, weights=weights)
    return consensus


def _published_beta(answers, consensus, alpha):
    """Return χ² / Σ (‖e − ê‖² / γ) for each worker. χ² has a degree of freedom for each of their answers."""
    residuals = defaultdict(list)
    for answer in answers:
        distance = _squared_distance(answer.embedding, consensus[answer.task])
        residuals[answer.worker].append(distance / answer.gamma)
    return {
        worker: chi2.isf(alpha / 2, len(values)) / max(sum(values), MIN_RESIDUAL_SUM)
        for worker, values in residuals.items()
    }


def _relative_change(before, after):
    """Return Σ ‖ê − ê_before‖² / Σ ‖ê‖², where both sums run over the tasks."""
    change = sum(_squared_distance(after[task], before[task]) for task in after)
    return change / sum(vector @ vector for vector in after.values())


def _corrected_residuals(tasks, consensus, beta, gold):
    """Return ‖e − ê‖² / γ / (1 − leverage) for each answer.

    An answer's leverage is its share of the task's weight. The division makes up for the answer having pulled
    the consensus towards itself. No answer has any leverage on a gold task.
    """
    residuals = {}
    for task, answers in tasks.items():
        total_weight = sum(_weight(answer, beta) for answer in answers)
        for answer in answers:
            leverage = 0 if task in gold else _weight(answer, beta) / total_weight
            distance = _squared_distance(answer.embedding, consensus[task])
            residual = distance / max(answer.gamma, MIN_GAMMA_IN_RESIDUAL)
            residuals[answer] = residual / (1 - leverage)
    return residuals


def _guarded_beta(residual_of):
    """Return the inverse of each worker's mean residual, shrunk to the crowd's and relative to the median."""
    residuals, by_task = defaultdict(list), defaultdict(list)
    for answer, residual in residual_of.items():
        residuals[answer.worker].append(residual)
        by_task[answer.task].append(residual)
    squares = sum(len(values) * np.var(values) for values in by_task.values())
    variance = squares / sum(len(values) - 1 for values in by_task.values())
    strength = prior_strength([(sum(values), len(values)) for values in residuals.values()], variance)
    prior_mean = _crowd_mean_residual(residuals)
    precisions = {
        worker: (len(values) + strength) / (sum(values) + strength * prior_mean)
        for worker, values in residuals.items()
    }
    median = np.median(list(precisions.values()))
    return {worker: np.clip(value / median, MIN_BETA, MAX_BETA) for worker, value in precisions.items()}


def prior_strength(workers, variance):
    """Return ν from the intraclass correlation, given each worker's sum and number of answers."""
    answers = sum(count for _, count in workers)
    mean = sum(total for total, _ in workers) / answers
    between = sum(count * (total / count - mean) ** 2 for total, count in workers)
    repeats = answers - sum(count**2 for _, count in workers) / answers - (len(workers) - 1)
    excess = between / variance - (len(workers) - 1)
    prior_excess = CORRELATION_PSEUDO_COUNT / (1 + LEAST_STRENGTH)
    correlation = (excess + prior_excess) / (max(repeats, 0) + CORRELATION_PSEUDO_COUNT)
    if correlation <= 0:
        return MOST_STRENGTH
    return min(max((1 - correlation) / correlation, LEAST_STRENGTH), MOST_STRENGTH)


def _crowd_mean_residual(residuals):
    """Average the workers' mean residuals by their numbers of answers, after capping the largest means."""
    means = [np.mean(values) for values in residuals.values()]
    counts = [len(values) for values in residuals.values()]
    positive_means = sorted(mean for mean in means if mean > NEGLIGIBLE_RESIDUAL)
    cap = positive_means[int(CAP_QUANTILE * (len(positive_means) - 1))]
    return np.average(np.minimum(means, cap), weights=counts)


def _winner(answers, beta):
    """Return the answer with the least score.

    A tie goes to the words that have the most weight behind them, then to the exact text that has, then to
    the worker who has. If answers still tie, the first in alphabetical order wins.
    """
    least_score = min(answer.score for answer in answers)
    tied = [answer for answer in answers if answer.score <= least_score + TIE_TOLERANCE]
    tied = _best_supported(tied, answers, beta, key=lambda answer: tuple(answer.output.split()))
    tied = _best_supported(tied, answers, beta, key=lambda answer: answer.output)
    tied = _best_supported(tied, answers, beta, key=lambda answer: answer.worker)
    return min(tied, key=lambda answer: (answer.output, answer.worker))


def _best_supported(candidates, answers, beta, key):
    """Add up the answers' weights by key, and keep the candidates whose key has the largest total."""
    support = defaultdict(float)
    for answer in answers:
        support[key(answer)] += _weight(answer, beta)
    most = max(support[key(candidate)] for candidate in candidates)
    return [candidate for candidate in candidates if support[key(candidate)] >= most * (1 - TIE_TOLERANCE)]


def _confidence(winner, answers, beta):
    """Return the other answers' weighted mean agreement with the winner, shrunk towards 0 if they are few."""
    others = [answer for answer in answers if answer is not winner]
    agreements = []
    for other in others:
        by_embedding = max(_cosine(other.embedding, winner.embedding), 0)
        agreements.append((by_embedding + _gleu(other, winner)) / 2)
    mean_agreement = np.average(agreements, weights=[_weight(other, beta) for other in others])
    return mean_agreement * len(others) / (len(others) + CONFIDENCE_PSEUDO_COUNT)


def _closeness(a, b):
    """Return exp(−‖a − b‖² / (‖a‖² ‖b‖²)), or 0 if either vector is zero."""
    squared_norms = (a @ a) * (b @ b)
    if squared_norms == 0:
        return 0.0
    return np.exp(-_squared_distance(a, b) / squared_norms)


def _gleu(answer, other):
    return sentence_gleu([answer.output.split()], other.output.split())


def _squared_distance(a, b):
    return np.sum((a - b) ** 2)


def _cosine(a, b):
    return a @ b / np.sqrt((a @ a) * (b @ b))
