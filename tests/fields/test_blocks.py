import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.label.block import ValueBlock
from hrrasa_spark.fields.voices import Voices


@given(st.dictionaries(st.integers(0, 2**64 - 1) | st.integers(0, 9), st.booleans(), min_size=1))
def test_a_block_finds_its_workers_however_their_hashes_crowd(is_own):
    keys = np.array(sorted(is_own), np.uint64)
    own = keys[[is_own[key] for key in sorted(is_own)]]
    assert np.array_equal(Parameters(keys, {"key": keys}).of(own)["key"], own)


def test_voices_are_worked_out_again_only_when_the_defences_change():
    keys = np.arange(3, dtype=np.uint64)
    block = ValueBlock.of(keys, np.zeros(3, int), keys[:1], keys, np.zeros(0, int))

    def voices(**by_worker):
        return Voices.of(block, Parameters(keys, {name: np.array(each) for name, each in by_worker.items()}))

    assert voices(trust=[1, 1, 0.5]) is voices(trust=[1, 1, 0.5], accuracy=[0.9] * 3)
    assert voices(trust=[1, 1, 0.25]).weight.tolist() == [1, 1, 0.25]
    assert voices(trust=[1, 1, 0.25], ring=[0, 0, -1]).weight.tolist() == [0.5, 0.5, 0.25]
    assert voices() is None
