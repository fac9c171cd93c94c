"""Edit distances in words. Each word becomes one character, so that RapidFuzz takes texts in bulk."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from hrrasa_spark.core.arrays import Array, offsets_of, ranges
from hrrasa_spark.fields.text.words import Words

_PARTNERS = 10  # with which a text is compared, in a group of more
_USUAL_EDITS = 64  # at which RapidFuzz starts its band, so that long texts cost by how much they differ
_SURROGATES = 0xD800, 0x800  # the first of the code points that are no characters, and how many there are


@dataclass(frozen=True)
class CodedTexts:
    codes: Array  # each text ends with a 0
    lengths: Array

    @classmethod
    def of(cls, words: Words) -> Self:
        first, count = _SURROGATES
        if len(words.vocabulary) < first:
            codes = words.ids.astype(np.uint16) + np.uint16(1)
        else:
            codes = words.ids.astype(np.uint32) % np.uint32(0x10FFFF - count) + np.uint32(1)
            codes += np.uint32(count) * (codes >= first)
        return cls(np.insert(codes, words.offsets[1:], 0), words.lengths.astype(np.int32))

    def error_rates(self, given: Array, true: Array) -> Array:
        """The edits between each two texts, over the length of the true one."""
        edits, differ = np.zeros(len(given)), np.flatnonzero(given != true)
        if len(differ):
            strings = self.strings()
            edits[differ] = process.cpdist(
                strings[given[differ]],
                strings[true[differ]],
                scorer=Levenshtein.distance,
                score_hint=_USUAL_EDITS,
            )
        return edits / np.maximum(self.lengths[true], 1)

    def disagreements(self, group: Array) -> Array:
        """Each text's summed distance from the rest of its group: edits over the longer one's length."""
        sizes = np.bincount(group)
        size, start = sizes[group], offsets_of(sizes)[group]
        partners = np.minimum(size - 1, max(_PARTNERS, 20_000 // len(group)))
        left = np.repeat(np.arange(len(group)), partners)
        step = 1 + (2 * ranges(0, partners) + 1) * (size - 1)[left] // (2 * partners[left])  # evenly spaced
        right = start[left] + (left - start[left] + step) % size[left]
        is_longer = self.lengths[left] > self.lengths[right]
        distances = self.error_rates(np.where(is_longer, right, left), np.where(is_longer, left, right))
        return np.bincount(left, distances, len(group)) * (size - 1) / np.maximum(partners, 1)

    def strings(self) -> Array:
        text = self.codes.tobytes().decode(f"utf-{8 * self.codes.itemsize}-le")
        return np.array(text.split("\0")[:-1], object)
