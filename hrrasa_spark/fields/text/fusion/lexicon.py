"""A language's words and how common each is, from wordfreq."""

import importlib.util
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, cast

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import SettingsError, SetupError

_OFFERED = 80_000  # of the commonest words, which may stand in for a misspelling
_MOST_SLIPS = 2
_NUMBER = 4.0  # the frequency that any word with a digit is given


def check_language(code: str) -> None:
    if not importlib.util.find_spec("wordfreq"):
        raise SetupError(
            "Word lists need the extra [language]: run `pip install '.[language]'` in the project's folder."
        )
    from wordfreq import available_languages

    if _listed(code) not in available_languages():
        raise SettingsError(
            f"There is no word list for {code!r}. There are: {', '.join(sorted(available_languages()))}."
        )


def _listed(code: str) -> str:
    """`pt-BR` has the list of `pt`."""
    return code.lower().replace("_", "-").partition("-")[0]


class Lexicon:
    def __init__(self, code: str) -> None:
        from wordfreq import get_frequency_dict

        self._code = _listed(code)
        self._shares: dict[str, float] = get_frequency_dict(self._code)
        self._near: dict[str, list[str]] = {}

    def frequency(self, word: str) -> float:
        """On the Zipf scale, where 3 is once in a million words and 0 is never. `word` is in lower case."""
        if not word.isascii():
            from wordfreq.preprocess import preprocess_text

            word = preprocess_text(word, cast(Any, self._code)).replace("’", "'")
        if share := self._shares.get(word):
            return math.log10(share) + 9
        if any(map(str.isdigit, word)):
            return _NUMBER
        parts = [part for part in word.replace("'", "-").split("-") if part]
        return max(min(map(self.frequency, parts)) - 1, 0) if len(parts) > 1 else 0.0

    def near(self, spellings: Sequence[str]) -> list[list[str]]:
        """For each, the words with its first letter that are within two slips of it."""
        by_letter = defaultdict(list)
        for spelling in set(spellings) - self._near.keys():
            by_letter[spelling[0], len(spelling)].append(spelling)
        for (letter, length), some in by_letter.items():
            lengths = range(length - _MOST_SLIPS, length + _MOST_SLIPS + 1)
            words = [word for each in lengths for word in self._by_shape.get((letter, each), ())]
            slips: Array = process.cdist(
                some, words, scorer=OSA.distance, score_cutoff=_MOST_SLIPS, dtype=np.int8
            )
            allowed = _MOST_SLIPS if length > 5 else 1
            self._near |= {
                each: [words[i] for i in np.flatnonzero(row <= allowed)]
                for each, row in zip(some, slips, strict=True)
            }
        found = [self._near[each] for each in spellings]
        if len(self._near) > 200_000:
            self._near = {}
        return found

    @cached_property
    def _by_shape(self) -> dict[tuple[str, int], list[str]]:
        found = defaultdict(list)
        for word in filter(str.isalpha, list(self._shares)[:_OFFERED]):
            found[word[0], len(word)].append(word)
        return dict(found)


@cache
def lexicon(code: str) -> Lexicon:
    """Once for each process."""
    return Lexicon(code)
