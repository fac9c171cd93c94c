"""Tests of the array helpers that choose between two algorithms, or that stand in for slower ones."""

import numpy as np
import pytest
from scipy import special

from hrrasa_spark.core.arrays import find, log_expit, ratio, unique_inverse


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


def test_log_expit_keeps_scipys_precision_in_both_tails():
    log_odds = np.array([-np.inf, -1e4, -40, -1, 0, 1e-9, 1, 40, 700, 1e4, np.inf])
    np.testing.assert_allclose(log_expit(log_odds), special.log_expit(log_odds), rtol=1e-14)


@pytest.mark.parametrize(
    ("bottom", "expected"), [([2, 4], [0.5, 0.75]), ([2, 0], [0.5, 9]), ([np.nan, -1], [9, 9])]
)
def test_ratio_divides_only_by_what_is_positive(bottom, expected):
    assert ratio(np.array([1, 3]), np.array(bottom), otherwise=9.0).tolist() == expected
