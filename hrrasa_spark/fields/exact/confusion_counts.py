"""Expected counts of (true class, given class), kept only for the pairs that occur.

One 64-bit key holds a pair, and the number of the worker whose count it is:  worker | true | given.
"""

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.statistics import KeyCounts

_CLASS_BITS = np.uint64(16)  # `limits.CLASSES` is under 2¹⁶.
_CLASS_MASK = np.uint64(2**16 - 1)
_LEAST_PROBABILITY = 0.01  # Smaller counts are left out, so that the statistics stay sparse.


def confusion_keys(true: Array, given: Array) -> Array:
    """Return the keys of counts that belong to the whole crowd."""
    return true.astype(np.uint64) << _CLASS_BITS | given.astype(np.uint64)


def split_keys(keys: Array) -> tuple[Array, Array, Array]:
    """Return the worker, the true class and the given class of each key."""
    parts = (keys >> _CLASS_BITS >> _CLASS_BITS, keys >> _CLASS_BITS & _CLASS_MASK, keys & _CLASS_MASK)
    worker, true, given = (part.astype(np.int64) for part in parts)
    return worker, true, given


def count_confusions(worker: Array, candidates: Array, probabilities: Array, given: Array) -> KeyCounts:
    """Add each candidate's probability to the count of (worker, candidate, given class).

    `worker` and `given` are (answers,). `candidates` and `probabilities` are (answers, candidates).
    """
    answer, place = np.nonzero(probabilities > _LEAST_PROBABILITY)
    owner = worker[answer].astype(np.uint64) << _CLASS_BITS << _CLASS_BITS
    keys = owner | confusion_keys(candidates[answer, place], given[answer])
    return KeyCounts(keys, probabilities[answer, place]).summed()
