from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.tally import Bundle, Tally
from hrrasa_spark.engines.spark import blobs

keys = st.lists(st.sampled_from([0, 1, 2**62, 2**63, 2**64 - 1]), min_size=1)


@given(st.lists(keys, min_size=1, max_size=4), st.integers(1, 5))
def test_splitting_and_merging_lose_nothing(batches, pieces):
    tallies = [Tally.by_key(np.array(batch, np.uint64), n=np.ones(len(batch))) for batch in batches]
    for tally in tallies:
        tally.totals["batches"] = 1
    merged = Tally.merge([piece for tally in tallies for piece in tally.split(pieces)])
    assert dict(zip(merged.keys.tolist(), merged.sums["n"], strict=True)) == Counter(
        key for batch in batches for key in batch
    )
    assert merged.totals == {"batches": len(batches)}


def test_a_sum_may_be_an_array_of_any_shape():
    keys, matrices = np.array([5, 3, 5], np.uint64), np.arange(12.0).reshape(3, 2, 2)
    bundles = [
        Bundle(a=Tally.by_key(keys, m=matrices)),
        Bundle(a=Tally.by_key(keys[:1] + keys[:1], n=np.ones(1))),
        Bundle(),
    ]
    merged = Bundle.merge([piece for bundle in bundles for piece in bundle.split(3)])["a"]
    found = merged.at(np.array([5, 10, 11], np.uint64), "m")
    assert found.tolist() == [(matrices[0] + matrices[2]).tolist(), *np.zeros((2, 2, 2)).tolist()]


def test_two_ids_with_one_hash_are_refused_not_pooled():
    with pytest.raises(InputError, match="share a 64-bit hash"):
        Tally.merge([Tally(np.array([7], np.uint64), ids=pa.array([name])) for name in "ab"])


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
    merged = Tally.merge([Tally(keys[at], {"n": 1.0 * at}, Counter(parts=1), pa.array(at)) for at in chosen])
    at, counts = np.unique(np.concatenate(chosen), return_counts=True)
    assert np.array_equal(merged.keys, keys[at]) and np.array_equal(merged.ids, at)
    assert np.array_equal(merged["n"], at * counts) and merged.totals == {"parts": 3}
