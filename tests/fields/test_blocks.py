import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hrrasa_spark.fields.broadcast import Broadcast
from hrrasa_spark.fields.defences import Defences
from hrrasa_spark.fields.exact.block import ValueBlock
from hrrasa_spark.fields.label.confusion_matrices import ConfusionMatrices


@given(st.dictionaries(st.integers(0, 2**64 - 1) | st.integers(0, 9), st.booleans(), min_size=1))
def test_a_block_finds_its_workers_however_their_hashes_crowd(is_own):
    keys = np.array(sorted(is_own), np.uint64)
    own = keys[[is_own[key] for key in sorted(is_own)]]
    found = Broadcast(keys, ConfusionMatrices(keys, keys, keys, None), Defences(trust=keys)).for_workers(own)
    assert np.array_equal(found.parameters.accuracy, own) and np.array_equal(found.defences.trust, own)


def test_weights_are_worked_out_again_only_when_the_defences_change():
    keys, each = np.arange(3, dtype=np.uint64), np.arange(3)
    block = ValueBlock(keys, each, np.array([3]), keys[:1], hashes=keys, value=each, truth=np.array([-1]))

    def weights(**by_worker):
        return Defences(**{name: np.array(values) for name, values in by_worker.items()}).weights(block)

    assert weights(trust=[1, 1, 0.5]) is weights(trust=[1, 1, 0.5])
    assert weights(trust=[1, 1, 0.25]).weight.tolist() == [1, 1, 0.25]
    assert weights(trust=[1, 1, 0.25], ring=[0, 0, -1]).weight.tolist() == [0.5, 0.5, 0.25]
    assert weights() is None


def test_candidates_are_worked_out_again_only_when_the_weights_change():
    keys, each = np.arange(3, dtype=np.uint64), np.arange(3)
    block = ValueBlock(keys, each, np.array([3]), keys[:1], hashes=keys, value=each, truth=np.array([-1]))
    assert block.every_class(keys, None) is block.every_class(keys.copy(), None)
    weights = Defences(trust=np.array([1, 1, 0.5])).weights(block)
    assert block.every_class(keys, weights).votes.tolist() == [[1, 1, 0.5]]
