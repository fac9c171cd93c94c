"""The trust that gold leaves a worker of a text field.

A few gold answers say little, and half of any crowd does worse on them than the other half by luck. So trust
is lost only as far as a worker is likely to be of another kind than the crowd. A worker's summed score A, out
of the B that the best answers to the same tasks got, is taken from a mixture of two binomials:

    an ordinary worker    A ~ Binomial(B, p)
    a failing one         A ~ Binomial(B, q), where q is uniform from 0 to p / 2

EM finds the p, and the share of failing workers, with the greatest likelihood. If f is then the posterior
probability that a worker is failing, their trust is (1 − f) + f t, where t is that of `trust_from_scores`.
"""

import numpy as np
from scipy.special import betainc, betaln

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.defences import rounded_trust
from hrrasa_spark.fields.gold import GoldSums, trust_from_scores

_ROUNDS = 50
_FIRST_FAILING_SHARE = 0.1
_LEAST_PROBABILITY = 1e-300


def gold_trust(gold: GoldSums) -> Array:
    """Return each worker's trust, from 0 to 1."""
    trust, tested = np.ones(len(gold.keys)), np.flatnonzero(gold.best_score > 0)
    if len(tested):
        score, best_score = gold.score[tested], gold.best_score[tested]
        failing = _failing_probabilities(score, np.maximum(best_score - score, 0))
        trust[tested] = 1 - failing + failing * trust_from_scores(score, best_score)
    return rounded_trust(trust)


def _failing_probabilities(right: Array, wrong: Array) -> Array:
    failing, failing_share = np.zeros(len(right)), _FIRST_FAILING_SHARE
    for _ in range(_ROUNDS):
        ordinary = 1 - failing
        rate = (ordinary @ right + 1) / (ordinary @ (right + wrong) + 2)
        log_if_ordinary = right * np.log(rate) + wrong * np.log1p(-rate)
        # The likelihood's mean over q is an incomplete beta function.
        mass_below = np.maximum(betainc(right + 1, wrong + 1, rate / 2), _LEAST_PROBABILITY)
        log_if_failing = betaln(right + 1, wrong + 1) + np.log(mass_below / (rate / 2))
        log_failing = log_if_failing + np.log(max(failing_share, _LEAST_PROBABILITY))
        log_ordinary = log_if_ordinary + np.log(max(1 - failing_share, _LEAST_PROBABILITY))
        failing = np.exp(log_failing - np.logaddexp(log_failing, log_ordinary))
        failing_share = float(failing.mean())
    return failing
