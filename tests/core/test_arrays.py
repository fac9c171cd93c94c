"""Tests of the array helpers that choose between two algorithms by the size of their input."""

import numpy as np
import pytest

from hrrasa_spark.core.arrays import find, unique_inverse


@pytest.mark.parametrize("count", [5, 5_000])
def test_find_gives_the_same_positions_by_binary_search_and_by_hash_table(count):
    known = np.array([3, 7, 7, 2**63, 2**64 - 1], np.uint64)
    keys = np.resize(np.array([7, 0, 2**64 - 1, 2**63 + 1, 3], np.uint64), count)
    assert find(known, keys).tolist() == [1, -1, 4, -1, 0] * (count // 5)


@pytest.mark.parametrize("keys", [[5, 0, 5, 2], [5, -1, 5, 2], [2**62, 0, 5, 0], []])
def test_numbered_sorts_the_distinct_keys_whether_they_are_small_negative_or_large(keys):
    distinct, position = unique_inverse(np.array(keys, np.int64))
    assert distinct.tolist() == sorted(set(keys))
    assert distinct[position].tolist() == keys
