"""A language's words and their frequencies, from the optional package wordfreq.

Frequencies are on the Zipf scale, which is log₁₀ of a word's occurrences in a thousand million words. In
English, `the` has nearly 8 and `ferry` about 4. An unknown word has 0.
"""

import importlib.util
import math
from collections import defaultdict
from functools import cache, cached_property
from typing import Any, cast

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import SettingsError, SetupError

# A word is common if it occurs at least once in a million words.
COMMON_ZIPF = 3.0
# The list cannot hold every number, so an unlisted word with a digit counts as fairly common.
_NUMBER_ZIPF = 4.0
# An unlisted compound, such as `ferry-side`, counts as ten times rarer than its rarest part.
_COMPOUND_PENALTY = 1
# Only this many of the most frequent words are offered in place of a misspelling.
_SUGGESTED_WORDS = 80_000
# A suggestion is within two typing errors of the spelling. Too many words are that close to a short spelling,
# so it is allowed one.
_MAX_TYPOS = 2
_MAX_TYPOS_IF_SHORT = 1
_MAX_SHORT_LETTERS = 5
# The cache of suggestions is emptied when it has more spellings than this, which bounds its memory.
_MAX_CACHED_SPELLINGS = 200_000


def check_language(code: str) -> None:
    """Raise an error unless wordfreq is installed and has a list for this language."""
    if not importlib.util.find_spec("wordfreq"):
        raise SetupError(
            "Word lists need the extra [language]: run `pip install '.[language]'` in the project's folder."
        )
    from wordfreq import available_languages

    if _without_region(code) not in available_languages():
        raise SettingsError(
            f"There is no word list for {code!r}. There are: {', '.join(sorted(available_languages()))}."
        )


def _without_region(code: str) -> str:
    """Return the code under which wordfreq lists a language: `pt-BR` → `pt`."""
    return code.lower().replace("_", "-").partition("-")[0]


class Lexicon:
    """The word list of one language."""

    def __init__(self, code: str) -> None:
        from wordfreq import get_frequency_dict

        self._code = _without_region(code)
        # The words are in order of frequency, the highest first.
        self._probability: dict[str, float] = get_frequency_dict(self._code)
        self._cached_neighbours: dict[str, list[str]] = {}

    def zipf(self, word: str) -> float:
        """Return the frequency, on the Zipf scale, of a word that is in lower case."""
        if not word.isascii():
            from wordfreq.preprocess import preprocess_text

            word = preprocess_text(word, cast(Any, self._code)).replace("’", "'")
        if probability := self._probability.get(word):
            return math.log10(probability) + 9
        if any(map(str.isdigit, word)):
            return _NUMBER_ZIPF
        parts = [part for part in word.replace("'", "-").split("-") if part]
        if len(parts) < 2:
            return 0.0
        return max(min(map(self.zipf, parts)) - _COMPOUND_PENALTY, 0)

    def neighbours(self, spellings: set[str]) -> dict[str, list[str]]:
        """Map each spelling to the listed words that have its first letter and are within a typo or two.

        A typo inserts, deletes or replaces a letter, or swaps two neighbouring letters.
        """
        uncached = defaultdict(list)
        for spelling in spellings - self._cached_neighbours.keys():
            uncached[spelling[0], len(spelling)].append(spelling)
        for (initial, length), group in uncached.items():
            self._cached_neighbours |= self._search(group, initial, length)

        neighbours = {spelling: self._cached_neighbours[spelling] for spelling in spellings}
        if len(self._cached_neighbours) > _MAX_CACHED_SPELLINGS:
            self._cached_neighbours = {}
        return neighbours

    def _search(self, spellings: list[str], initial: str, length: int) -> dict[str, list[str]]:
        """Find the neighbours of spellings that all have this first letter and this length."""
        words: list[str] = []
        for word_length in range(length - _MAX_TYPOS, length + _MAX_TYPOS + 1):
            words += self._words_by_initial_and_length.get((initial, word_length), [])
        typos: Array = process.cdist(
            spellings, words, scorer=OSA.distance, score_cutoff=_MAX_TYPOS, dtype=np.int8
        )
        allowed = _MAX_TYPOS_IF_SHORT if length <= _MAX_SHORT_LETTERS else _MAX_TYPOS
        return {
            spelling: [words[column] for column in np.flatnonzero(row <= allowed)]
            for spelling, row in zip(spellings, typos, strict=True)
        }

    @cached_property
    def _words_by_initial_and_length(self) -> dict[tuple[str, int], list[str]]:
        words = defaultdict(list)
        for word in list(self._probability)[:_SUGGESTED_WORDS]:
            if word.isalpha():
                words[word[0], len(word)].append(word)
        return dict(words)


@cache
def load_lexicon(code: str) -> Lexicon:
    """Load a language's word list, once in each process."""
    return Lexicon(code)
