"""Ragged data as flat arrays, where a *run* is a stretch of neighbours that belong together."""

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

MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, so multiplying by it loses no bits


def offsets_of(lengths: Array) -> Array:
    """Where each run starts, then where the last one ends: [2, 3] → [0, 2, 5]."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def owners(lengths: Array) -> Array:
    """The run of each item: [2, 3] → [0, 0, 1, 1, 1]."""
    return np.repeat(np.arange(len(lengths)), lengths)


def ranges(starts: Array | int, lengths: Array) -> Array:
    """Ranges laid end to end: starts [7, 0] and lengths [2, 3] → [7, 8, 0, 1, 2]."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def run_heads(values: Array) -> Array:
    """True where a value differs from the one before it."""
    heads = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=heads[1:])
    return heads


def run_lengths(heads: Array) -> Array:
    """The length of each run, given the mask of their first items."""
    return np.diff(np.flatnonzero(heads), append=len(heads))


def first_true(mask: Array, run: Array) -> Array:
    """The position of the first True in each run that has one."""
    found = np.flatnonzero(mask)
    return found[run_heads(run[found])]


def group_sums(group: Array, values: Array, groups: int = 0) -> Array:
    """Sum the rows of `values`, which may have any shape, by group: n × … → groups × …."""
    if values.ndim == 1:
        return np.bincount(group, values, groups)
    groups = max(groups, group.max(initial=-1) + 1)
    width = math.prod(values.shape[1:])
    membership = sparse.csc_matrix(
        (np.ones(len(group)), group, np.arange(len(group) + 1)), (groups, len(group))
    )
    return np.asarray(membership @ values.reshape(len(group), width)).reshape(groups, *values.shape[1:])


def ratio(top: Array, bottom: Array, otherwise: float = 0.0) -> Array:
    """top / bottom where the bottom is positive, and `otherwise` elsewhere."""
    out = np.full(np.broadcast(top, bottom).shape, otherwise)
    return np.divide(top, bottom, out=out, where=bottom > 0)


def slices(costs: Array, budget: float) -> Iterator[slice]:
    """Cut a sequence into stretches that cost about `budget`. Each has at least one item."""
    starts = np.flatnonzero(run_heads(offsets_of(costs)[:-1] // budget)).tolist()
    return map(slice, starts, [*starts[1:], len(costs)])


def find(sorted_keys: Array, keys: Array) -> Array:
    """The position of each key among `sorted_keys`, or -1."""
    if not len(sorted_keys):
        return np.full(len(keys), -1)
    repays_hash_table = len(keys) > max(len(sorted_keys) // 4, 500)
    if repays_hash_table and keys.ndim == 1:
        return np.asarray(pc.index_in(keys, pa.array(sorted_keys)).fill_null(-1), np.int64)
    at = np.minimum(np.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
    return np.where(sorted_keys[at] == keys, at, -1)


def numbered(keys: Array) -> tuple[Array, Array]:
    """The distinct keys in order, and each key's position among them. Hashing beats sorting them all."""
    if len(keys) and keys.min() >= 0 and (most := int(keys.max())) < 4 * len(keys):  # small enough to index
        is_met, at = np.zeros(most + 1, bool), keys.astype(np.int64, copy=False)
        is_met[at] = True
        return np.flatnonzero(is_met).astype(keys.dtype), (np.cumsum(is_met) - 1).take(at)
    which, distinct = pd.factorize(keys)
    order = np.argsort(distinct)
    position = np.empty(len(order), np.int64)
    position[order] = np.arange(len(order))
    return distinct[order], position[which]


def stable_hash(strings: Array) -> Array:
    """64-bit SipHash of each string, the same in every process, which `hash` is not."""
    return pd.util.hash_array(strings, categorize=False)


def scramble(values: Array) -> Array:
    """Spread every bit of a uint64 over all the others."""
    values = (values ^ (values >> np.uint64(31))) * MIXER
    values = (values ^ (values >> np.uint64(29))) * MIXER
    return values ^ (values >> np.uint64(32))


def weighted_quantile(values: Array, weights: Array, share: float) -> float:
    """The least value with this share of the weight at or under it, or NaN if there is no weight."""
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    if not len(values) or running[-1] <= 0:
        return math.nan
    return float(values[order[np.searchsorted(running, share * running[-1] * (1 - 1e-12))]])


def squared_distances(gram: Array) -> Array:
    """‖a − b‖² from the dot products within each of T groups of m vectors. Both are T × m × m."""
    norms = np.diagonal(gram, axis1=1, axis2=2)
    return np.maximum(norms[:, :, None] + norms[:, None, :] - 2 * gram, 0)
