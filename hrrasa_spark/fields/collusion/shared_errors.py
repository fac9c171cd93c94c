"""How much of their error two answers to one task have in common, and how surprising that is.

Agreeing on the truth proves nothing, so the evidence for copying is agreeing on an *error*. The truth is not
known, but the rest of the task stands in for it. Take two answers a and b, let k and l run over the task's
other answers, and let D be the squared distance between two answers. Then

    shared = (mean D_ak + mean D_bk − D_ab − mean D_kl) / 2        own = D_ab / 2        noise = mean D_kl / 2

If the other answers err independently, `shared` estimates the squared length of the error that a and b have
in common, `own` that of the further error of each, and `noise` that of another answer's error.

For example, let D count the words that differ. If a = b = "the fairy" and k = l = "the ferry", then shared is
1 and noise is 0. If a = b = "the ferry", k = "a ferry" and l = "the furry", then shared is 0 and noise is 1.

The null hypothesis is that, given a task's answers, any worker is as likely as another to have given each of
them. A pair of workers then holds each pair of answers with equal probability. The alternative is that in a
share λ of tasks they hold a pair with probability proportional to its score. The likelihood ratio is

    score = max(shared − own − noise / 4, 0)        E = Π over tasks (1 − λ + λ score / mean score)

E is averaged over three values of λ. Under the null its expectation is exactly 1, whatever the answers are,
so it is an *e-value*: by Markov's inequality, it exceeds x with a probability of at most 1 / x.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from scipy.special import logsumexp, xlogy

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.fields.broadcast import EQUAL

LEAST_PANEL_SIZE = 4  # The equations need a pair, and two other answers to measure the noise.
COPYING_RATES = np.array([0.1, 0.3, 0.9])  # These are the values of λ.
# A test must be passed at these odds, times the number of accounts or pairs that could have been tested.
ODDS = 100


@dataclass(frozen=True)
class PairErrors:
    """The three terms above, for every pair of answers in each of some panels.

    Attributes:
        first: The place in its panel of each pair's first answer.
        second: The place of its second answer.
    """

    first: Array  # (pairs,)
    second: Array  # (pairs,)
    shared: Array  # (panels, pairs)
    own: Array  # (panels, pairs)
    noise: Array  # (panels, pairs)

    @classmethod
    def of(cls, distances: Array) -> Self:
        """Compute the terms from the squared distances, which are (panels, m, m)."""
        size = distances.shape[1]
        first, second = np.triu_indices(size, 1)
        row_sums = np.einsum("tij->ti", distances, dtype=float)
        panel_sum = row_sums.sum(axis=1, keepdims=True) / 2
        within_pair = distances[:, first, second]
        pair_to_others = row_sums[:, first] + row_sums[:, second] - 2 * within_pair
        noise = (panel_sum - pair_to_others - within_pair) / ((size - 2) * (size - 3))
        shared = pair_to_others / (2 * (size - 2)) - within_pair / 2 - noise
        return cls(first, second, shared, within_pair / 2, noise)

    def scores(self) -> Array:
        """Small whole distances often give a score of exactly 0, which rounding must not make positive."""
        scores = self.shared - self.own - self.noise / 4
        return scores * (scores > 1e-6 * self.noise + EQUAL)


def relative_scores(scores: Array) -> Array:
    """Divide (panels, pairs) scores by each panel's mean. A panel of zeros shows nothing, and gets ones."""
    return ratio(scores, scores.mean(axis=1, keepdims=True), otherwise=1.0)


def log_likelihood_ratios(relative_score: Array) -> Array:
    """Return one task's term of log E, for each λ: (n,) in, (n, rates) out."""
    return np.log1p(COPYING_RATES * (relative_score[:, None] - 1))


def log_e_values(summed_ratios: Array) -> Array:
    """Average E over the values of λ: (pairs, rates) in, (pairs,) out."""
    return logsumexp(summed_ratios, axis=1) - np.log(len(COPYING_RATES))


def shortfall_log_odds(observed: Array, expected: Array) -> Array:
    """Return the log odds against a Poisson count being as low as this. They are 0 if it is not low."""
    observed = np.minimum(observed, expected)
    return expected - observed + xlogy(observed, ratio(observed, expected, otherwise=1.0))


def nearest_distances(distances: Array) -> Array:
    """Return each answer's distance from the nearest other answer: (panels, m, m) in, (panels, m) out."""
    to_others = distances + np.diag(np.full(distances.shape[1], np.inf))
    nearest: Array = reduce(
        np.minimum, to_others.transpose(1, 0, 2)
    )  # NumPy's `min` is slow on a short axis.
    return nearest
