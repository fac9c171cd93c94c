"""Edit distances between texts, counted in words, for word error rates and measures of agreement.

The edit distance (Levenshtein, 1966) is the least number of words that must be inserted, deleted or
replaced to turn one text into another. It is scaled in two ways:

    word error rate(given, true) = edits / the number of words in the true text
    disagreement(a, b)           = edits / the number of words in the longer text

For example, "the cat sat" becomes "the dog sat down" by one replacement and one insertion. If the first
is the true text, the word error rate is 2 / 3. Their disagreement is 2 / 4.

RapidFuzz computes the edit distances of many pairs of strings in one call, but it counts characters.
Each word is therefore written as one character, whose code point comes from the word's id. The two texts
above become strings like "ABC" and "ADCE", which are as many edits apart.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from hrrasa_spark.core.arrays import Array, offsets_of, ranges
from hrrasa_spark.fields.text.words import Words

# To estimate its disagreement with a large group, a text is compared with this many partners at least.
_LEAST_PARTNERS = 10
# When there are few texts, each gets more partners, up to about this many pairs in all.
_PAIR_BUDGET = 20_000
# RapidFuzz first looks for a distance up to this, and widens its search only if it must. Long texts then
# cost by how much they differ, and not by the square of their length. The hint does not change the result.
_EXPECTED_EDITS = 64

# The surrogates are code points that are not characters, so they cannot be decoded and must be skipped.
_FIRST_SURROGATE = 0xD800
_SURROGATE_COUNT = 0x800
_LAST_CODE_POINT = 0x10FFFF


@dataclass(frozen=True)
class CodedTexts:
    """A batch of texts, with each word written as one Unicode code point.

    Attributes:
        codes: The code points of all the texts, end to end, with a 0 after each text.
        lengths: The number of words in each text.
    """

    codes: Array  # (words + texts,)
    lengths: Array  # (texts,)

    @classmethod
    def of(cls, words: Words) -> Self:
        """Write each word of a batch as a code point."""
        codes = np.insert(_code_points(words), words.offsets[1:], 0)
        return cls(codes, words.lengths.astype(np.int32))

    def strings(self) -> Array:
        """Return each text as a Python string with one character for each word: (texts,)."""
        encoding = "utf-16-le" if self.codes.itemsize == 2 else "utf-32-le"
        all_texts = self.codes.tobytes().decode(encoding)
        return np.array(all_texts.split("\0")[:-1], object)

    def error_rates(self, given: Array, true: Array) -> Array:
        """Compute the word error rate of text `given[i]` against text `true[i]` for each i: (pairs,).

        A rate can be over 1. An empty true text counts as one word long.
        """
        edits = np.zeros(len(given))
        different = np.flatnonzero(given != true)
        if len(different):
            strings = self.strings()
            edits[different] = process.cpdist(
                strings[given[different]],
                strings[true[different]],
                scorer=Levenshtein.distance,
                score_hint=_EXPECTED_EDITS,
            )
        return edits / np.maximum(self.lengths[true], 1)

    def disagreements(self, group: Array) -> Array:
        """Sum each text's disagreement with the other texts of its group: (texts,).

        `group` gives each text's group, and must be sorted. In a large group the sum is estimated, by
        comparing the text with a few partners and scaling up.
        """
        texts = len(group)
        other_texts = np.bincount(group)[group] - 1
        partner_counts = np.minimum(other_texts, max(_LEAST_PARTNERS, _PAIR_BUDGET // texts))
        text, partner = _evenly_spaced_partners(group, partner_counts)

        is_longer = self.lengths[text] > self.lengths[partner]
        shorter = np.where(is_longer, partner, text)
        longer = np.where(is_longer, text, partner)
        sums = np.bincount(text, self.error_rates(given=shorter, true=longer), texts)
        return sums * other_texts / np.maximum(partner_counts, 1)


def _code_points(words: Words) -> Array:
    """Map each word id to a code point that is neither 0, which ends a text, nor a surrogate: (words,).

    Two bytes serve for most batches. In a vocabulary of over 1.1 million words, some share a code point.
    """
    if len(words.vocabulary) < _FIRST_SURROGATE:
        return words.ids.astype(np.uint16) + np.uint16(1)
    usable_code_points = np.uint32(_LAST_CODE_POINT - _SURROGATE_COUNT)
    codes = words.ids.astype(np.uint32) % usable_code_points + np.uint32(1)
    codes[codes >= _FIRST_SURROGATE] += np.uint32(_SURROGATE_COUNT)
    return codes


def _evenly_spaced_partners(group: Array, partner_counts: Array) -> tuple[Array, Array]:
    """Pair each text with this many others of its group. Return both sides' positions, each (pairs,).

    Think of a group as a circle. The texts that follow a text are cut into equal stretches, one for each
    partner, and the middle text of each stretch is taken. With enough partners, that is every other text.
    """
    group_sizes = np.bincount(group)
    text = np.repeat(np.arange(len(group)), partner_counts)
    size = group_sizes[group][text]
    start = offsets_of(group_sizes)[group][text]

    stretch = ranges(0, partner_counts)
    steps_ahead = 1 + (2 * stretch + 1) * (size - 1) // (2 * partner_counts[text])
    return text, start + (text - start + steps_ahead) % size
