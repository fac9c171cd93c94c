"""Learning a house style. Gold sets it, and with none the crowd does."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import LCSseq, Levenshtein

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.text.cleanup import STOPS
from hrrasa_spark.fields.text.fusion.style import Style, spelt

_SENTENCE = r"\pL.*\s.*\s\S"  # three words: anything shorter may be a name or a code, and says nothing
_HABITS = {
    "capitals": r"\p{Lu}",
    "small letters": r"\p{Ll}",
    "opens with a capital": r"^\PL*\p{Lu}",
    "punctuation": rf"[{STOPS}](\s|$)",
    "ends with a stop": r"""[.!?…]["'”’)]*\s*$""",
    "hyphens": r"\pL-\pL",
    "digits": r"\d",
}
_LEAST_GOLD = 3  # texts
_ENOUGH_FOR_ABSENCE = 20  # gold texts, before something rare that they lack is taken to be against the style
_WORD = re.compile(r"\w+(?:['’.,:]\w+)*|[&%$€£+]")


def evidence_of_style(answers: pa.Array, task: Array, gold: tuple[Any, Any] | None) -> Counter[Any]:
    """From a batch's answers, in order of task, and its gold tasks with their texts."""
    found = _habits(answers, "crowd")
    if gold:
        found.update(_habits(gold[1], "gold"))
        for number, true in zip(*(each.to_pylist() for each in gold), strict=True):
            found.update(
                _lessons(
                    true, answers[slice(*np.searchsorted(task, [number, number + 1]))].unique().to_pylist()
                )
            )
    return found


def _habits(texts: pa.Array, whose: str) -> Counter[Any]:
    texts = texts.filter(pc.match_substring_regex(texts, _SENTENCE))
    names = list(_HABITS) if whose == "gold" else ["opens with a capital", "ends with a stop"]
    counts = {
        (whose, name): pc.sum(pc.match_substring_regex(texts, _HABITS[name])).as_py() or 0 for name in names
    }
    return Counter(counts | {(whose, "texts"): len(texts)})


def _lessons(true: str, answers: Sequence[str]) -> Counter[Any]:
    """From one gold task: the words that its text has, and how its workers wrote some of them otherwise."""
    wanted, found = _WORD.findall(true), set()
    lower = [word.lower() for word in wanted]
    for answer in answers:
        words = _WORD.findall(answer.lower())
        for ours, theirs in _differences(words, lower):
            pair = " ".join(words[ours]), " ".join(wanted[theirs])
            if all(pair) and _is_matter_of_style(pair[0], pair[1].lower()):
                found.add(("rewritten", pair))
    pairs = map(" ".join, pairwise(lower))
    return Counter([*found, *(("gold has", each) for each in {*lower, *pairs})])


def _differences(ours: list[str], theirs: list[str]) -> Iterator[tuple[slice, slice]]:
    start, other = 0, 0
    for block in Levenshtein.opcodes(ours, theirs).as_matching_blocks():
        if 0 < block.a - start <= 2 and 0 < block.b - other <= 4:
            yield slice(start, block.a), slice(other, block.b)
        start, other = block.a + block.size, block.b + block.size


def _is_matter_of_style(typed: str, wanted: str) -> bool:
    """Spacing, a numeral or an abbreviation, and never one word that was heard for another."""
    short, long = sorted((typed, wanted), key=len)
    if short.replace(" ", "") == long.replace(" ", ""):
        return True
    if " " in short or (
        bool(re.search(r"[\d&%+]", short)) == bool(re.search(r"[\d&%+]", long)) and not short.isalpha()
    ):
        return False
    if not short.isalpha():
        return long.replace(" ", "").isalpha()
    is_clipped = short.isascii() and not re.search("[aeiouy]", short) and " " not in long
    return (
        is_clipped
        and short[0] == long[0]
        and len(long) > len(short) + 1
        and LCSseq.similarity(short, long) > 1
    )


def style_of(stats: Tally, language: str | None) -> Style:
    gold, crowd = (defaultdict(int, stats.labelled(whose)) for whose in ("gold", "crowd"))
    seen = {pair: n for pair, n in stats.labelled("rewritten").items() if n > 0}
    style = _words(seen, stats.labelled("gold has"), language)
    if (count := gold["texts"]) < _LEAST_GOLD:
        case = "sentence" if 2 * crowd["opens with a capital"] > crowd["texts"] else None
        return replace(style, case=case, ends_with_stop=2 * crowd["ends with a stop"] > crowd["texts"])
    cases = {
        "lower": gold["capitals"] <= 0.05 * count,
        "upper": gold["small letters"] <= 0.05 * count,
        "sentence": gold["opens with a capital"] >= 0.8 * count,
    }
    has_punctuation = gold["punctuation"] > 0.05 * count
    is_verbatim = not has_punctuation and count >= _ENOUGH_FOR_ABSENCE
    spells_out = not gold["digits"] and (is_verbatim or any(typed[0].isdigit() for typed, _ in seen))
    return replace(
        style,
        case=next((name for name, holds in cases.items() if holds), None),
        has_punctuation=has_punctuation,
        has_hyphens=bool(gold["hyphens"]) or not is_verbatim,
        ends_with_stop=gold["ends with a stop"] >= 0.8 * count,
        numbers_in=language if spells_out else None,
    )


def _words(seen: Mapping[tuple[str, str], int], in_gold: Mapping[str, int], language: str | None) -> Style:
    """Words become digits only with a language, without which one could be part of a longer number."""
    rewrites, numerals = _rewrites(seen, in_gold), [int(wanted) for _, wanted in seen if wanted.isdecimal()]
    if not (language and numerals):
        return Style(
            rewrites={typed: wanted for typed, wanted in rewrites.items() if not wanted[0].isdigit()}
        )
    small = {spelt(n, language).replace("-", " "): str(n) for n in range(max(min(numerals), 2), 100)}
    if len(numerals) > 1 and not any(in_gold.get(words, 0) > 0 for words in small):
        rewrites = small | rewrites
    plain, joined = (
        frozenset(re.findall(r"\w+", " ".join(spelt(n, language) for n in some)))
        for some in ((*range(21), *range(30, 101, 10), 10**3, 10**6, 10**9), (101,))
    )
    return Style(rewrites=rewrites, number_words=plain, number_joiners=joined - plain)


def _rewrites(seen: Mapping[tuple[str, str], int], in_gold: Mapping[str, int]) -> dict[str, str]:
    """A form that gold never has, and nearly always writes one other way. Spacing takes two sightings."""
    by_typed: dict[str, Counter[str]] = defaultdict(Counter)
    for (typed, wanted), tasks in sorted(seen.items()):
        by_typed[typed][wanted.lower()] += tasks
    return {
        typed: wanted
        for typed, others in by_typed.items()
        for wanted, tasks in others.most_common(1)
        if in_gold.get(typed, 0) <= 0
        and tasks >= 0.8 * others.total()
        and tasks >= (1 if typed.isalpha() and " " not in wanted and wanted.isalpha() else 2)
    }
