"""NumPy helpers for ragged data, such as the answers of many tasks or the words of many texts.

Ragged data is kept as one flat array, so that a whole batch is handled without a Python loop. A *run* is
a stretch of neighbouring items that belong together. Two runs, of two and three items, can be described
in any of these ways, and the first functions here convert between them:

    lengths   [2, 3]
    offsets   [0, 2, 5]
    owners    [0, 0, 1, 1, 1]
    heads     [True, False, True, False, False]

The file also has the look-ups, hashes and small pieces of arithmetic that several models share.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

Array = npt.NDArray[Any]

# This is 2⁶⁴ over the golden ratio, the usual multiplier for hashing. It is odd, so a product loses no bits.
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

# A hash table is quicker than binary search once it is built. `find` builds one only for more look-ups than
# this, and only if it has fewer entries than `_ENTRIES_PER_LOOKUP` for each of them.
_LEAST_LOOKUPS_FOR_HASH_TABLE = 500
_ENTRIES_PER_LOOKUP = 4
# `unique_inverse` uses keys as positions in a table if that needs at most this many slots for each key.
_SLOTS_PER_KEY = 4
# Rounding in a running sum must not make a quantile miss the value at which the share is exactly reached.
_QUANTILE_TOLERANCE = 1e-12


def offsets_of(lengths: Array) -> Array:
    """Return where each run starts, and then where the last one ends: [2, 3] → [0, 2, 5]."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def owners(lengths: Array) -> Array:
    """Return the run that each item belongs to: [2, 3] → [0, 0, 1, 1, 1]."""
    return np.repeat(np.arange(len(lengths)), lengths)


def ranges(starts: Array | int, lengths: Array) -> Array:
    """Lay ranges end to end: starts [7, 0] and lengths [2, 3] → [7, 8, 0, 1, 2]."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def run_heads(values: Array) -> Array:
    """Mark the first item of each run of equal values: [5, 5, 2] → [True, False, True]."""
    heads = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=heads[1:])
    return heads


def run_lengths(heads: Array) -> Array:
    """Return the length of each run, given the mask of their first items: [True, False, True] → [2, 1]."""
    return np.diff(np.flatnonzero(heads), append=len(heads))


def first_true(mask: Array, run: Array) -> Array:
    """Return the position of the first True in each run that has one. `run` gives each item's run.

    The mask [False, True, True, True] with the runs [0, 0, 0, 1] gives [1, 3].
    """
    positions = np.flatnonzero(mask)
    return positions[run_heads(run[positions])]


def slices(costs: Array, budget: float) -> Iterator[slice]:
    """Cut a sequence of items into slices that each cost about `budget`, and have at least one item.

    A new slice starts at the first item after the running cost reaches a multiple of the budget:
    the costs [4, 4, 4, 4] with a budget of 8 give 0:2 and 2:4.
    """
    cost_before = offsets_of(costs)[:-1]
    starts = np.flatnonzero(run_heads(cost_before // budget)).tolist()
    ends = [*starts[1:], len(costs)]
    return map(slice, starts, ends)


def group_sums(group: Array, values: Array, groups: int = 0) -> Array:
    """Sum the rows of `values` by group: (rows, …) → (groups, …).

    `group` gives each row's group, in any order. The result has at least `groups` rows.
    """
    if values.ndim == 1:
        return np.bincount(group, values, groups)
    rows = len(group)
    groups = max(groups, group.max(initial=-1) + 1)
    row_shape = values.shape[1:]
    # Column i of this matrix has a single 1, in the row of its group.
    membership = sparse.csc_matrix((np.ones(rows), group, np.arange(rows + 1)), (groups, rows))
    sums = membership @ values.reshape(rows, math.prod(row_shape))
    return np.asarray(sums).reshape(groups, *row_shape)


def find(sorted_keys: Array, keys: Array) -> Array:
    """Return the first position of each key in `sorted_keys`, or -1: [3, 7] and [7, 5] → [1, -1]."""
    if not len(sorted_keys):
        return np.full(len(keys), -1)
    break_even = max(len(sorted_keys) // _ENTRIES_PER_LOOKUP, _LEAST_LOOKUPS_FOR_HASH_TABLE)
    if len(keys) > break_even and keys.ndim == 1:
        return np.asarray(pc.index_in(keys, pa.array(sorted_keys)).fill_null(-1), np.int64)
    positions = np.minimum(np.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
    return np.where(sorted_keys[positions] == keys, positions, -1)


def unique_inverse(keys: Array) -> tuple[Array, Array]:
    """Return the sorted distinct keys, and each key's position among them: [5, 0, 5] → [0, 5], [1, 0, 1].

    The result is that of `np.unique(keys, return_inverse=True)`, without the cost of sorting all the keys.
    """
    if len(keys) and keys.min() >= 0:
        largest = int(keys.max())
        if largest < _SLOTS_PER_KEY * len(keys):
            return _numbered_by_table(keys, largest)
    return _numbered_by_hashing(keys)


def _numbered_by_table(keys: Array, largest: int) -> tuple[Array, Array]:
    """Number small integers by marking them in a table with a slot for each of 0 to `largest`."""
    slots = keys.astype(np.int64, copy=False)
    is_present = np.zeros(largest + 1, bool)
    is_present[slots] = True
    distinct = np.flatnonzero(is_present).astype(keys.dtype)
    return distinct, (np.cumsum(is_present) - 1).take(slots)


def _numbered_by_hashing(keys: Array) -> tuple[Array, Array]:
    """Find the distinct keys with a hash table, and sort only those."""
    codes, distinct = pd.factorize(keys)
    order = np.argsort(distinct)
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order))
    return distinct[order], rank[codes]


def stable_hash(strings: Array) -> Array:
    """Hash each string to a uint64 with SipHash. Unlike Python's `hash`, it is the same in every process."""
    return pd.util.hash_array(strings, categorize=False)


def scramble(values: Array) -> Array:
    """Mix the bits of each uint64, so that close values get unrelated ones. Distinct values stay distinct."""
    values = (values ^ (values >> np.uint64(31))) * HASH_MULTIPLIER
    values = (values ^ (values >> np.uint64(29))) * HASH_MULTIPLIER
    return values ^ (values >> np.uint64(32))


def hashed_points(hashes: Array) -> Array:
    """Give each uint64 a corner of a cube, so that any two are about 1 apart: (…) in, (…, 32) out."""
    bits = np.unpackbits(scramble(hashes).astype("<u4")[..., None].view(np.uint8), axis=-1)
    return (bits - 0.5) / 4


def ratio(top: Array, bottom: Array, otherwise: float = 0.0) -> Array:
    """Divide `top` by `bottom` where the bottom is positive, and give `otherwise` elsewhere."""
    quotients = np.full(np.broadcast(top, bottom).shape, otherwise)
    is_positive = np.greater(bottom, 0)
    # NumPy divides several times faster without a mask.
    return np.divide(top, bottom, out=quotients, where=True if is_positive.all() else is_positive)


def log_expit(log_odds: Array) -> Array:
    """Turn log odds into log probabilities, as SciPy's `log_expit` does, but several times faster."""
    return np.minimum(log_odds, 0) - np.log1p(np.exp(-np.abs(log_odds)))


def weighted_quantile(values: Array, weights: Array, share: float) -> float:
    """Return the least value with this share of the weight at or under it, or NaN if there is no weight."""
    order = np.argsort(values)
    running_weight = np.cumsum(weights[order])
    if not len(values) or running_weight[-1] <= 0:
        return math.nan
    target = share * running_weight[-1] * (1 - _QUANTILE_TOLERANCE)
    return float(values[order[np.searchsorted(running_weight, target)]])


def squared_distances(gram: Array) -> Array:
    """Compute ‖a − b‖² = ‖a‖² + ‖b‖² − 2 a·b from the dot products within groups of m vectors.

    The input and the result are both (groups, m, m). A result that rounding makes negative becomes 0.
    """
    squared_norms = np.diagonal(gram, axis1=1, axis2=2)
    return np.maximum(squared_norms[:, :, None] + squared_norms[:, None, :] - 2 * gram, 0)
