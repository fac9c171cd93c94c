"""Evidence that a rater is not like the others who rated the same tasks, which holds on any scale.

If raters are alike, a rater was as likely to give any one of a task's ratings as any other. So for any
score g of a task's ratings, the rater's

    E = Π_tasks exp(g of their own rating) / (the mean of exp(g) over the task's ratings)

has the expectation 1, and by Markov's inequality it reaches 1 / α with a probability of at most α. Such a
number is called an e-value. So is a mean of e-values, which lets several scores be tried at once.

With z a rating's distance from its task's mean, and d that mean's distance from the column's centre, both in
the task's standard deviations, the scores are multiples of z², which is large for a rater who answers at
random, and of −z d, which is large for one who ignores the task.
"""

import numpy as np
from scipy.special import logsumexp

from hrrasa_spark.core.arrays import HASH_MULTIPLIER, Array, group_sums, ratio, scramble, unique_inverse

# Each score is tried at a bold multiple, for a flagrant rater, and at a cautious one, for a long record.
_MULTIPLES = (0.6, 0.15)
_MOST_DISTANCE = 3  # d is capped, since it is huge in a task whose few raters happen to agree closely.
_MOST_SCORE = 30  # This keeps exp(g) finite.
# There is one sum for each multiple of each score, and a last one for ties.
EVIDENCE_SUMS = 2 * len(_MULTIPLES) + 1


def log_evidence(task: Array, ratings: Array) -> Array:
    """Return the logs of each answer's factors, (answers, EVIDENCE_SUMS), given standardised ratings."""
    present, filled = ~np.isnan(ratings) * 1.0, np.nan_to_num(ratings)
    counts, sizes = group_sums(task, present), np.bincount(task)
    mean = ratio(group_sums(task, filled), counts)
    deviation = (filled - mean[task]) * present
    variance = ratio(group_sums(task, deviation**2), counts)
    per_sd = ratio(np.ones(1), np.sqrt(variance) * (variance > 1e-18))
    z, d = deviation * per_sd[task], np.clip(mean * per_sd, -_MOST_DISTANCE, _MOST_DISTANCE)[task]

    factors = []
    for score in (np.einsum("ij,ij->i", z, z), -np.einsum("ij,ij->i", z, d)):
        for multiple in _MULTIPLES:
            g = np.clip(multiple * score, -_MOST_SCORE, _MOST_SCORE)
            factors.append(g - np.log(np.bincount(task, np.exp(g))[task] / sizes[task]))
    return np.column_stack([*factors, -np.log(_copies_in_task(task, ratings) / sizes[task])])


def _copies_in_task(task: Array, ratings: Array) -> Array:
    """Count the answers to the same task that equal each one in every column, itself included."""
    hashes = task.astype(np.uint64)
    for column in np.where(np.isnan(ratings), np.inf, ratings + 0.0).T:
        hashes = scramble(hashes * HASH_MULTIPLIER) + np.ascontiguousarray(column).view(np.uint64)
    group = unique_inverse(hashes)[1]
    return np.bincount(group)[group]


def log_e_value(sums: Array, never_varies: Array) -> Array:
    """Average each rater's e-values, given the sums of their `log_evidence`.

    The last is 1 over the probability of picking the same rating out of every task. It is evidence only
    against a rater who did that, and is 0 for any other.
    """
    ties = np.where(never_varies, sums[:, -1], -np.inf)
    return np.asarray(logsumexp(np.column_stack([sums[:, :-1], ties]), axis=1) - np.log(EVIDENCE_SUMS))
