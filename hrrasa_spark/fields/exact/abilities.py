"""Each worker's accuracy, under a prior whose whole shape is learnt from the log.

    correct_w ~ Binomial(answers_w, p_w)        logit p_w = logit m + a_w        a_w ~ G

m is the crowd's accuracy, and a_w is the worker's *ability*. G is a distribution on a grid of abilities. EM
raises its marginal likelihood, as in Laird's nonparametric estimate of a mixing distribution (Journal of the
American Statistical Association, 1978). So G can be one spike, if the workers are alike, or have a second
peak of spammers, or a long tail of experts. A worker's accuracy is the posterior mean of p_w.

G starts as a Laplace distribution, which also counts as one more worker.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from hrrasa_spark.core.arrays import Array, unique_inverse

_GRID_STEP = 0.25
_ABILITIES = np.arange(-6, 6 + _GRID_STEP, _GRID_STEP)
# G starts this much lower under a guesser's accuracy, so that one slip does not get a worker's answers
# read in reverse.
_WORSE_THAN_CHANCE = 1e-3
_EM_STEPS = 20
# Workers whose counts agree to one part in this many share a posterior, which bounds the cost of a large
# pool.
_RESOLUTION = 128


class Accuracies(NamedTuple):
    """The posterior of each worker's accuracy: its mean, and the variance of its log odds."""

    mean: Array
    ability_variance: Array


def posterior_accuracies(
    correct: Array, answers: Array, crowd_accuracy: float, chance: float = 0.0
) -> Accuracies:
    """Estimate each worker's accuracy. The counts are (workers,), and may be fractional.

    `chance` is the accuracy of a guesser.
    """
    correct = np.clip(correct, 0, answers)
    records, record_of_worker = _distinct_records(correct, answers - correct)
    accuracies = expit(logit(crowd_accuracy) + _ABILITIES)
    log_likelihoods = np.log([accuracies, 1 - accuracies]).T @ records.T  # (abilities, records)
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=0))

    workers_with_record = np.bincount(record_of_worker) * records.any(axis=1)
    # The prior falls over one step of the grid. A sudden fall could make the rounds alternate for ever.
    steps_over_chance = (logit(accuracies) - logit(chance)) / _GRID_STEP
    first_guess = np.exp(-np.abs(_ABILITIES)) * _WORSE_THAN_CHANCE ** np.clip(-steps_over_chance, 0, 1)
    prior = first_guess = first_guess / first_guess.sum()
    for _ in range(_EM_STEPS):
        expected_workers = prior * (likelihoods @ (workers_with_record / (prior @ likelihoods)))
        prior = (expected_workers + first_guess) / (workers_with_record.sum() + 1)
    moments = (
        (prior * np.array([accuracies, _ABILITIES, _ABILITIES**2])) @ likelihoods / (prior @ likelihoods)
    )
    on_grid, variance = moments[0][record_of_worker], (moments[2] - moments[1] ** 2)[record_of_worker]

    # Thousands of answers place a worker more finely than the grid does. Rounding to the grid has the
    # variance step² / 12 in log odds, which is that of a beta prior with this strength.
    strength = 12 / (_GRID_STEP**2 * on_grid * (1 - on_grid))
    return Accuracies((correct + strength * on_grid) / (answers + strength), variance)


def _distinct_records(correct: Array, wrong: Array) -> tuple[Array, Array]:
    """Round the counts. Return the distinct pairs, as (records, 2), and which pair each worker has."""
    correct_step, wrong_step = (np.rint(_RESOLUTION * np.log1p(n)).astype(np.int64) for n in (correct, wrong))
    width = wrong_step.max() + 1
    keys, record_of_worker = unique_inverse(correct_step * width + wrong_step)
    return np.expm1(np.column_stack(np.divmod(keys, width)) / _RESOLUTION), record_of_worker
