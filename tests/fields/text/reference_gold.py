"""Compute the trust from gold in docs/method.md by numerical integration, as an oracle for the tests."""

import numpy as np
from scipy.integrate import quad


def trust_from_gold(records):
    """Return the trust of each worker, given their summed score and that of the best answers."""
    failing, share = [0.0] * len(records), 0.1
    for _ in range(50):
        right = sum((1 - f) * score for f, (score, _) in zip(failing, records, strict=True))
        best = sum((1 - f) * best for f, (_, best) in zip(failing, records, strict=True))
        rate, failing = (right + 1) / (best + 2), []
        for record in records:
            if_failing = share * quad(_binomial, 0, rate / 2, args=record)[0] / (rate / 2)
            failing.append(if_failing / (if_failing + (1 - share) * _binomial(rate, *record)))
        share = np.mean(failing)
    factors = [min(max((score + 2) / (best + 2) / 0.8, 0.03), 1) ** 4 for score, best in records]
    trust = [1 - f + f * factor for f, factor in zip(failing, factors, strict=True)]
    return [each if each < 0.9 else 1 for each in trust]


def _binomial(rate, right, answers):
    return rate**right * (1 - rate) ** (answers - right)
