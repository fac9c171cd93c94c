"""Add misspellings to a log. CrowdSpeech's workers seldom misspell, and the fit must allow for those who do.

Some tasks are given one hard word, which most of the task's workers then get wrong. The rates below describe
an imagined crowd, and were not measured.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

# This fraction of the tasks has a hard word, which has at least this many letters.
_HARD_TASK_RATE = 0.3
_MIN_HARD_LETTERS = 6
# This fraction of the answers gets the hard word right all the same.
_CORRECT_RATE = 0.1
# Of the hard words, this fraction is joined to the word before, and as many again are split in two.
_SPACING_RATE = 0.1


@dataclass(frozen=True)
class _HardWord:
    """A word that workers get wrong. `mistake` is a uniform draw from 0 to 1 that decides how they do."""

    word: str
    mistake: float


def with_misspellings(log: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of the log with misspellings, which are the same on every call."""
    random = np.random.default_rng(0)
    hard_words = {}
    for task, true_text in truth.to_numpy():
        long_words = [word for word in true_text.split() if len(word) >= _MIN_HARD_LETTERS]
        if long_words and random.random() < _HARD_TASK_RATE:
            hard_words[task] = _HardWord(random.choice(long_words), random.random())

    texts = []
    for task, text in zip(log["task"], log["output"], strict=True):
        is_misspelt = task in hard_words and random.random() >= _CORRECT_RATE
        texts.append(_misspell(text, hard_words[task], random) if is_misspelt else text)
    return log.assign(output=texts)


def _misspell(text: str, hard: _HardWord, random: np.random.Generator) -> str:
    """Join the hard word to the one before, split it, or drop, double or replace one of its inner letters."""
    word = hard.word
    position = random.integers(1, len(word) - 1)
    if hard.mistake < _SPACING_RATE:
        return text.replace(f" {word}", word)
    if hard.mistake < 2 * _SPACING_RATE:
        return text.replace(word, f"{word[:3]} {word[3:]}")
    vowel = random.choice(list("aeiou"))
    replacement = random.choice(("", word[position] * 2, vowel))
    return text.replace(word, word[:position] + replacement + word[position + 1 :])
