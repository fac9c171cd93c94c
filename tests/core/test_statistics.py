from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.statistics import KeyCounts, Rows, Several, Sums
from hrrasa_spark.engines.spark import blobs
from hrrasa_spark.pipeline.intake.counts import Workers

keys = st.lists(st.sampled_from([0, 1, 2**62, 2**63, 2**64 - 1]), min_size=1)


@dataclass(frozen=True)
class Everything(Sums):
    by_key: KeyCounts
    batches: int
    array: np.ndarray
    spellings: Counter
    seen: frozenset
    sample: Rows
    by_field: tuple


def everything(batch):
    by_key = KeyCounts(np.array(batch, np.uint64), np.ones(len(batch))).summed()
    sample = Rows(pa.table({"size": [len(batch)]}))
    return Everything(by_key, 1, np.array([1.0, 2.0]), Counter(a=1, b=0), frozenset(batch), sample, (None, 2))


@given(st.lists(keys, min_size=1, max_size=4), st.integers(1, 5))
def test_splitting_and_merging_lose_nothing(batches, pieces):
    merged = Everything.merge([piece for batch in batches for piece in everything(batch).split(pieces)])
    counts, count = Counter(key for batch in batches for key in batch), len(batches)
    assert dict(zip(merged.by_key.keys.tolist(), merged.by_key.count, strict=True)) == counts
    assert (merged.batches, merged.array.tolist()) == (count, [count, 2 * count])
    assert (dict(merged.spellings), merged.seen) == ({"a": count, "b": 0}, set(counts))
    assert merged.sample.table["size"].to_pylist() == list(map(len, batches))
    assert merged.by_field == (None, 2 * count)


def test_a_sum_may_be_an_array_of_any_shape_and_a_batch_may_have_none():
    keys, matrices = np.array([5, 3, 5], np.uint64), np.arange(12.0).reshape(3, 2, 2)
    batches = [Several((KeyCounts(keys, matrices).summed(), None)), Several((None, None))]
    merged = Several.merge([piece for batch in batches for piece in batch.split(3)])
    found = merged[0].for_keys(np.array([5, 10, 11], np.uint64)).count
    assert found.tolist() == [(matrices[0] + matrices[2]).tolist(), *np.zeros((2, 2, 2)).tolist()]
    with pytest.raises(LookupError):
        merged[1]


def test_subtracting_takes_a_batch_out_again():
    first, second = (Several((KeyCounts(np.array(k, np.uint64), np.ones(2)), 3)) for k in ([1, 2], [2, 3]))
    rest = first + second - second
    assert (rest[0].for_keys(np.array([1, 2, 3], np.uint64)).count.tolist(), rest[1]) == ([1, 1, 0], 3)


def test_two_ids_with_one_hash_are_refused_not_pooled():
    with pytest.raises(InputError, match="share a 64-bit hash"):
        Workers.merge([Workers(np.array([7], np.uint64), np.ones(1), pa.array([name])) for name in "ab"])


def test_a_blob_gives_back_its_arrays_without_a_copy():
    value = {
        "odd": np.arange(3, dtype=np.int8),
        "matrix": np.eye(3),
        "empty": np.zeros(0),
        "table": pa.table({"a": ["x"]}),
    }
    blob = blobs.dumps(value)
    found = blobs.loads(blob)
    assert repr(found) == repr(value)
    assert np.shares_memory(found["matrix"], blob) and found["matrix"].flags.aligned


def test_a_large_merge_goes_by_ranges_of_keys_and_gives_the_same():
    random = np.random.default_rng(0)
    keys = np.unique(random.integers(2**64, size=300_000, dtype=np.uint64))
    chosen = [np.flatnonzero(random.random(len(keys)) < 0.6) for _ in range(3)]
    merged = Workers.merge([Workers(keys[at], 1.0 * at, pa.array(at)) for at in chosen])
    at, counts = np.unique(np.concatenate(chosen), return_counts=True)
    assert np.array_equal(merged.keys, keys[at]) and np.array_equal(merged.ids, at)
    assert np.array_equal(merged.answers, at * counts)
