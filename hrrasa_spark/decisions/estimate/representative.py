"""Whether gold can speak for its batch, which depends on how it was chosen.

Gold that was chosen by its results' classes, as an audit is, can be weighted back to the batch. Gold that was
chosen by its true classes cannot: with as many rare cases as common ones, it has far too many misses among
the common results. Both have another mix of classes than the batch, and only the tasks' hashes tell them
apart.
"""

import numpy as np
from scipy.special import chdtrc, xlogy

from hrrasa_spark.core.arrays import Array, scramble

_LEVEL = 1e-3  # This is the significance level of the G-test.
_LEAST_EXPECTED = 5  # Groups that should have fewer gold tasks than this are tested as one.
# A mix differs only if this share of the gold would have to move. Holding gold out moves a little by itself.
_LEAST_DISTANCE = 0.05
_LEAST_OTHER_RESULTS = 5  # Fewer results of other classes than this may all be wrong by chance.


def uniform_numbers(keys: Array) -> Array:
    """Give each task a number from 0 to 1. An audit takes the least within each of its groups."""
    return scramble(keys) / 2.0**64


def may_be_audited(gold_keys: Array, tasks: float) -> Array:
    """Say which gold tasks `audit` may have drawn, from a batch with this many tasks in all.

    Most of an audit has numbers under three times its share of the batch, and under a half.
    """
    return uniform_numbers(gold_keys) <= min(3 * len(gold_keys) / tasks, 0.5)


def is_audit(gold_keys: Array, tasks: float) -> bool:
    """Tell whether some gold is an audit, by whether two thirds of its tasks pass `may_be_audited`.

    Gold that was chosen in any other way has uniform numbers, so at most about half of it passes.
    """
    return bool(may_be_audited(gold_keys, tasks).mean() >= 2 / 3)


def has_other_mix(gold_counts: Array, batch_counts: Array) -> bool:
    """Test whether gold is spread over some groups unlike the batch, by the G-test. The batch includes it."""
    expected = gold_counts.sum() * batch_counts / batch_counts.sum()
    cell = np.where(expected < _LEAST_EXPECTED, 0, np.arange(1, len(expected) + 1))
    observed, expected = np.bincount(cell, gold_counts), np.bincount(cell, expected)
    observed, expected = observed[expected > 0], expected[expected > 0]
    if len(expected) < 2 or np.abs(observed - expected).sum() / 2 < _LEAST_DISTANCE * observed.sum():
        return False
    return bool(chdtrc(len(expected) - 1, 2 * xlogy(observed, observed / expected).sum()) < _LEVEL)


def has_one_true_class(result_class: Array, is_wrong: Array) -> bool:
    """Tell whether one class of results is always right on gold, while several other results are all wrong.

    Such gold teaches the model to favour its class in the whole batch, so the two mixes need not differ.
    """
    right_classes = np.unique(result_class[is_wrong == 0])
    is_other = ~np.isin(result_class, right_classes)
    return (
        len(right_classes) == 1 and is_other.sum() >= _LEAST_OTHER_RESULTS and not is_wrong[~is_other].any()
    )
