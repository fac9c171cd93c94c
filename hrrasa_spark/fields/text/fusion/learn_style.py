"""Learn a house style from the gold texts or, if there are too few, from the crowd's answers.

The aim is that a fused text is written as its gold text would be, without any change to what was heard. The
model is a set of this project's own rules over counts, and nothing in it is fitted. Let f(habit) be the
fraction of the gold texts of three words or more that have a habit. If there are at least three such texts:

    lower case            if f(has a capital) ≤ 0.05
    upper case            if f(has a small letter) ≤ 0.05
    sentence case         if f(opens with a capital) ≥ 0.8
    no punctuation        if f(has punctuation) ≤ 0.05
    a closing full stop   if f(ends with a stop) ≥ 0.8
    no hyphens            if the gold is verbatim (20 texts or more, without punctuation) and has no hyphen
    numbers spelt out     if the gold has no digit, and is verbatim or has spelt out a numeral that was typed

With fewer, texts get an opening capital, and a closing stop, if more than half of the answers have one.

A *rewrite* is learned where workers typed a phrase that the gold never has, and at least 0.8 of the time the
gold has one other phrase in its place. The two may differ only in spacing, or as an abbreviation does
from its word. Given a language, a numeral may also stand for the words that spell that very number.

Gold that may be code teaches nothing. If most of it is such, there is no style.

For example, if workers typed `Mr. Cole saw the sun` and the gold is `mister cole saw the son`, the rewrite
`mr` → `mister` is learned. `sun` → `son` is not, because that word was misheard.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import LCSseq, Levenshtein

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.fields.text import literals
from hrrasa_spark.fields.text.cleanup import STOPS
from hrrasa_spark.fields.text.fusion.style import (
    BASIC_NUMBERS,
    Case,
    Style,
    number_in_words,
    spelt_out,
    words_for_numbers,
)

# Fewer gold texts than this do not set the style.
_MIN_GOLD_TEXTS = 3
# Hyphens and digits are rare, so it takes this many gold texts for their absence to mean anything.
_MIN_TEXTS_TO_SHOW_ABSENCE = 20
# These fractions stand for "hardly ever" and "nearly always". They leave room for slips in the gold.
_HARDLY_EVER = 0.05
_NEARLY_ALWAYS = 0.8
# A rewrite replaces at most this many typed words with at most this many words of the gold.
_MAX_TYPED_WORDS = 2
_MAX_GOLD_WORDS = 4
# These numbers may be rewritten from words to digits. `one` is left out, since it is a pronoun too.
_SMALL_NUMBERS = range(2, 100)
# The name of this number also holds the word, if there is one, that joins such words: `one hundred and one`.
_NUMBER_WITH_JOINER = 101

# A text of fewer than three words may be a name or a code, and says nothing about how sentences are written.
_THREE_WORDS = r"\pL.*?\s.*?\s\S"
_OPENS_WITH_CAPITAL = r"^\PL*\p{Lu}"
_ENDS_WITH_STOP = r"""[.!?…]["'”’)]*\s*$"""
_WORD = re.compile(r"\w+(?:['’.,:]\w+)*|[&%$€£+]")


@dataclass(frozen=True)
class CrowdHabits(Sums):
    """The number of answers with three words or more, and how many of them have each habit."""

    texts: int = 0
    opening_with_capital: int = 0
    ending_with_stop: int = 0


@dataclass(frozen=True)
class GoldHabits(Sums):
    """The number of gold texts in prose with three words or more, and how many of them have each habit.

    `code` counts the gold texts of any length that may be code.
    """

    texts: int = 0
    code: int = 0
    opening_with_capital: int = 0
    ending_with_stop: int = 0
    with_capitals: int = 0
    with_small_letters: int = 0
    with_punctuation: int = 0
    with_hyphens: int = 0
    with_digits: int = 0


@dataclass(frozen=True)
class StyleEvidence(Sums):
    """The sufficient statistics of a style. `StyleEvidence()` holds none.

    A fold of the gold is held out by subtracting its evidence, which may leave zeros in the counters.

    Attributes:
        crowd: How the answers are written.
        gold: How the gold texts are written.
        substitutions: For each pair of a typed phrase and a gold phrase that differ only in style, the number
            of gold tasks in which a worker typed the first where the gold has the second.
        gold_phrases: For each word and each pair of neighbouring words, in lower case, the number of gold
            texts that have it.
    """

    crowd: CrowdHabits = field(default_factory=CrowdHabits)
    gold: GoldHabits = field(default_factory=GoldHabits)
    substitutions: Counter[tuple[str, str]] = field(default_factory=Counter)
    gold_phrases: Counter[str] = field(default_factory=Counter)


def gather_style_evidence(answers: pa.Array, task: Array, gold: tuple[Any, Any] | None) -> StyleEvidence:
    """Count what one batch shows about the style.

    Args:
        answers: (answers,) The texts as they were typed, in order of task.
        task: (answers,) The number of each answer's task.
        gold: Two Arrow arrays, which hold the numbers of the gold tasks and their true texts. It is None if
            the batch has no gold.
    """
    crowd = _crowd_habits(answers)
    if gold is None:
        return StyleEvidence(crowd)
    gold_tasks, gold_texts = gold
    substitutions: Counter[tuple[str, str]] = Counter()
    gold_phrases: Counter[str] = Counter()
    for gold_task, gold_text in zip(gold_tasks.to_pylist(), gold_texts.to_pylist(), strict=True):
        start, end = np.searchsorted(task, [gold_task, gold_task + 1])
        gold_words = _WORD.findall(gold_text)
        substitutions.update(_style_substitutions(answers[start:end].unique().to_pylist(), gold_words))
        gold_phrases.update(_words_and_pairs(gold_words))
    return StyleEvidence(crowd, _gold_habits(gold_texts), substitutions, gold_phrases)


def _crowd_habits(answers: pa.Array) -> CrowdHabits:
    texts = answers.filter(pc.match_substring_regex(answers, _THREE_WORDS))
    return CrowdHabits(
        texts=len(texts),
        opening_with_capital=_count_matching(texts, _OPENS_WITH_CAPITAL),
        ending_with_stop=_count_matching(texts, _ENDS_WITH_STOP),
    )


def _gold_habits(gold_texts: pa.Array) -> GoldHabits:
    prose = gold_texts.filter(pa.array(~literals.may_be_code(gold_texts)))
    texts = prose.filter(pc.match_substring_regex(prose, _THREE_WORDS))
    return GoldHabits(
        texts=len(texts),
        code=len(gold_texts) - len(prose),
        opening_with_capital=_count_matching(texts, _OPENS_WITH_CAPITAL),
        ending_with_stop=_count_matching(texts, _ENDS_WITH_STOP),
        with_capitals=_count_matching(texts, r"\p{Lu}"),
        with_small_letters=_count_matching(texts, r"\p{Ll}"),
        with_punctuation=_count_matching(texts, rf"[{STOPS}](\s|$)"),
        with_hyphens=_count_matching(texts, r"\pL-\pL"),
        with_digits=_count_matching(texts, r"\d"),
    )


def _count_matching(texts: pa.Array, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(texts, pattern)).as_py() or 0


def _words_and_pairs(words: Sequence[str]) -> set[str]:
    lower = [word.lower() for word in words]
    return {*lower, *map(" ".join, pairwise(lower))}


def _style_substitutions(answers: Sequence[str], gold_words: list[str]) -> set[tuple[str, str]]:
    """Find the pairs (typed phrase, gold phrase) where a task's answers differ from its gold in style."""
    lower_gold_words = [word.lower() for word in gold_words]
    substitutions = set()
    for answer in answers:
        typed_words = _WORD.findall(answer.lower())
        for typed_span, gold_span in _short_substitutions(typed_words, lower_gold_words):
            typed = " ".join(typed_words[typed_span])
            wanted = " ".join(gold_words[gold_span])
            if _differ_only_in_style(typed, wanted.lower()):
                substitutions.add((typed, wanted))
    return substitutions


def _short_substitutions(typed_words: list[str], gold_words: list[str]) -> Iterator[tuple[slice, slice]]:
    """Align two texts by edit distance, and yield the short spans in which both have words that differ."""
    typed_start = gold_start = 0
    for match in Levenshtein.opcodes(typed_words, gold_words).as_matching_blocks():
        if 0 < match.a - typed_start <= _MAX_TYPED_WORDS and 0 < match.b - gold_start <= _MAX_GOLD_WORDS:
            yield slice(typed_start, match.a), slice(gold_start, match.b)
        typed_start = match.a + match.size
        gold_start = match.b + match.size


def _differ_only_in_style(typed: str, wanted: str) -> bool:
    """Return whether two phrases are one thing written in two ways, and not one word heard for another."""
    short, long = sorted((typed, wanted), key=len)
    long_letters = long.replace(" ", "")
    if short.replace(" ", "") == long_letters:
        return True  # They differ in spacing, as `today` and `to day` do.
    if " " in short:
        return False
    if short.isalpha():
        return _is_abbreviation(short, long)
    # A numeral may stand for words, as `42` does for `forty two`. Only a language can confirm that.
    return short[0].isdigit() and long_letters.isalpha()


def _keeps_numbers(typed: str, wanted: str, language: str | None) -> bool:
    """Return whether two phrases have no digits, or are one number as a numeral and in words."""
    if not re.search(r"\d", typed + wanted):
        return True
    if not language:
        return False
    first, second = (re.sub("[ -]", "", spelt_out(phrase, language)) for phrase in (typed, wanted.lower()))
    return first == second and first.isalpha()


def _is_abbreviation(short: str, long: str) -> bool:
    """Return whether a word without vowels abbreviates another, as `mr` does `mister` and `mrs` `missus`."""
    has_only_consonants = short.isascii() and not re.search("[aeiouy]", short)
    is_longer_word = " " not in long and len(long) > len(short) + 1
    if not (has_only_consonants and is_longer_word and short[0] == long[0]):
        return False
    letters_in_common = LCSseq.similarity(short, long)
    return letters_in_common > 1


def learn_style(evidence: StyleEvidence, language: str | None) -> Style:
    """Apply the rules above to the evidence of a whole log. The rules for numbers need a language."""
    gold, crowd = evidence.gold, evidence.crowd
    if gold.code > gold.texts:
        return Style()
    substitutions = {
        pair: tasks
        for pair, tasks in evidence.substitutions.items()
        if tasks > 0 and _keeps_numbers(*pair, language)
    }
    style = _style_of_words(substitutions, evidence.gold_phrases, language)
    if gold.texts < _MIN_GOLD_TEXTS:
        return replace(
            style,
            case="sentence" if 2 * crowd.opening_with_capital > crowd.texts else None,
            ends_with_stop=2 * crowd.ending_with_stop > crowd.texts,
            is_habit=True,
        )

    has_punctuation = gold.with_punctuation > _HARDLY_EVER * gold.texts
    is_verbatim = not has_punctuation and gold.texts >= _MIN_TEXTS_TO_SHOW_ABSENCE
    has_spelt_out_numeral = any(typed[0].isdigit() for typed, _ in substitutions)
    spells_numbers = gold.with_digits == 0 and (is_verbatim or has_spelt_out_numeral)
    return replace(
        style,
        case=_case_of(gold),
        has_punctuation=has_punctuation,
        has_hyphens=gold.with_hyphens > 0 or not is_verbatim,
        ends_with_stop=gold.ending_with_stop >= _NEARLY_ALWAYS * gold.texts,
        spells_numbers_in=language if spells_numbers else None,
    )


def _case_of(gold: GoldHabits) -> Case | None:
    if gold.with_capitals <= _HARDLY_EVER * gold.texts:
        return "lower"
    if gold.with_small_letters <= _HARDLY_EVER * gold.texts:
        return "upper"
    if gold.opening_with_capital >= _NEARLY_ALWAYS * gold.texts:
        return "sentence"
    return None


def _style_of_words(
    substitutions: Mapping[tuple[str, str], int], gold_phrases: Counter[str], language: str | None
) -> Style:
    """Return a style that has only the rewrites, and the number words that they need."""
    rewrites = _consistent_rewrites(substitutions, gold_phrases)
    gold_numerals = [int(wanted) for _, wanted in substitutions if wanted.isdecimal()]
    if not (language and gold_numerals):
        return Style(rewrites=rewrites)

    # If the gold has digits for several numbers, and never has words, all numbers from its least get digits.
    small_numbers = {
        number_in_words(number, language).replace("-", " "): str(number)
        for number in _SMALL_NUMBERS
        if number >= min(gold_numerals)
    }
    if len(gold_numerals) > 1 and not any(gold_phrases[words] > 0 for words in small_numbers):
        rewrites = small_numbers | rewrites
    number_words = words_for_numbers(language, BASIC_NUMBERS)
    number_joiners = words_for_numbers(language, (_NUMBER_WITH_JOINER,)) - number_words
    return Style(rewrites=rewrites, number_words=number_words, number_joiners=number_joiners)


def _consistent_rewrites(
    substitutions: Mapping[tuple[str, str], int], gold_phrases: Counter[str]
) -> dict[str, str]:
    """Map each typed phrase that the gold never has to the phrase that it nearly always has instead."""
    replacements: dict[str, Counter[str]] = defaultdict(Counter)
    for (typed, wanted), tasks in sorted(substitutions.items()):
        replacements[typed][wanted.lower()] += tasks

    rewrites = {}
    for typed, counts in replacements.items():
        ((wanted, tasks),) = counts.most_common(1)
        # One task is enough for an abbreviation. A change of spacing or of a numeral takes two.
        min_tasks = 1 if typed.isalpha() and wanted.isalpha() else 2
        if gold_phrases[typed] <= 0 and tasks >= _NEARLY_ALWAYS * counts.total() and tasks >= min_tasks:
            rewrites[typed] = wanted
    return rewrites
