"""A house style: the one way in which fused texts are written. Gold sets it, and with none the crowd does."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import LCSseq, Levenshtein

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.text.cleanup import STOPS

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
_NUMERAL = re.compile(
    r"(?<![\w.,:/$€£-])([1-9]\d{0,5}|[1-9]\d{0,2}(?:,\d{3})+)(st|nd|rd|th)?(?![\w%/-]|[.,:]\d)"
)


def is_sentence(texts: pa.Array) -> Array:
    return np.asarray(pc.match_substring_regex(texts, r"^\PL*\p{Lu}.*\p{Ll}"))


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


@dataclass(frozen=True)
class Style:
    case: str | None = None  # `lower`, `upper` or `sentence`
    has_punctuation: bool = True
    has_hyphens: bool = True
    ends_with_stop: bool = False
    rewrites: Mapping[str, str] = field(default_factory=dict)
    numbers_in: str | None = None  # the language in which numerals are spelt out

    @classmethod
    def of(cls, stats: Tally, language: str | None) -> Self:
        gold, crowd = (defaultdict(int, stats.labelled(whose)) for whose in ("gold", "crowd"))
        seen, in_gold = (
            {pair: n for pair, n in stats.labelled("rewritten").items() if n > 0},
            stats.labelled("gold has"),
        )
        rewrites = _rewrites(seen, in_gold)
        if (count := gold["texts"]) < _LEAST_GOLD:
            case = "sentence" if 2 * crowd["opens with a capital"] > crowd["texts"] else None
            stop = 2 * crowd["ends with a stop"] > crowd["texts"]
            return cls(case, ends_with_stop=stop, rewrites=rewrites)
        cases = {
            "lower": gold["capitals"] <= 0.05 * count,
            "upper": gold["small letters"] <= 0.05 * count,
            "sentence": gold["opens with a capital"] >= 0.8 * count,
        }
        has_punctuation = gold["punctuation"] > 0.05 * count
        spelt, numerals = (sum(n for pair, n in seen.items() if pair[side][0].isdigit()) for side in (0, 1))
        is_large = count >= _ENOUGH_FOR_ABSENCE
        if language and numerals > 1 and not spelt:
            small = {_spelt(n, language).replace("-", " "): str(n) for n in range(2, 101)}
            least = min(int(pair[1]) if pair[1].isdigit() else 101 for pair in seen)
            if not any(in_gold.get(words) for words, n in small.items() if int(n) >= least):
                rewrites = {words: n for words, n in small.items() if int(n) >= least} | rewrites
        return cls(
            next((name for name, holds in cases.items() if holds), None),
            has_punctuation,
            has_punctuation or bool(gold["hyphens"]) or not is_large,
            gold["ends with a stop"] >= 0.8 * count,
            rewrites,
            language if not gold["digits"] and (spelt or (is_large and not has_punctuation)) else None,
        )

    def applied(self, texts: pa.Array) -> pa.Array:
        if self.numbers_in:
            texts = _changed(texts, r"\d", lambda text: _NUMERAL.sub(self._spelt_out, text))
        if self.rewrites:
            names = "|".join(
                re.escape(each).replace(r"\ ", "[ -]")
                for each in sorted(self.rewrites, key=len, reverse=True)
            )
            whole = re.compile(rf"(?<![\w'’.,:$€£-])({names})(?![\w'’%-]|[.,:]\d)(\.(?= ))?", re.I)
            texts = _changed(
                texts, rf"(?i)(^|\PL)({names})(\PL|$)", lambda text: whole.sub(self._rewritten, text)
            )
        if not self.has_hyphens:
            for _ in range(2):  # a letter between two hyphens is taken by the first
                texts = pc.replace_substring_regex(texts, r"(\pL)-(\pL)", r"\1 \2")
        if not self.has_punctuation:
            bare = pc.replace_substring_regex(texts, r'(^|\s)["“‘«¿¡]+', " ")
            bare = pc.replace_substring_regex(bare, r'[.,;:!?"”»…]+(\s|$)', " ")
            bare = pc.utf8_trim_whitespace(pc.replace_substring_regex(bare, "  +", " "))
            texts = pc.if_else(pc.equal(bare, ""), texts, bare)
        if self.case in ("lower", "upper"):
            texts = pc.utf8_lower(texts) if self.case == "lower" else pc.utf8_upper(texts)
        if self.case == "sentence":
            opening = pc.utf8_upper(pc.utf8_slice_codeunits(texts, 0, 1))
            capital = pc.binary_join_element_wise(opening, pc.utf8_replace_slice(texts, 0, 1, ""), "")
            texts = pc.if_else(pc.match_substring_regex(texts, r"^\p{Ll}[\p{Ll}'’-]*,?\s+\S"), capital, texts)
        if self.ends_with_stop:
            texts = pc.replace_substring_regex(texts, r"(\s\S*[\p{Ll}\p{Lu}\d]),?\s*$", r"\1.")
        return texts

    def _rewritten(self, found: re.Match[str]) -> str:
        old = found[1].lower().replace("-", " ")
        new = self.rewrites.get(old, found[1])
        was_abbreviation = old.isalpha() and len(old) + 1 < len(new)
        return (new[0].upper() + new[1:] if found[1][0].isupper() else new) + (found[2] or "") * (
            not was_abbreviation
        )

    def _spelt_out(self, found: re.Match[str]) -> str:
        assert self.numbers_in
        number = int(found[1].replace(",", ""))
        form = (
            "ordinal" if found[2] else "year" if 1100 <= number < 2000 and "," not in found[1] else "cardinal"
        )
        return (
            found[0]
            if "," in found[1] and self.numbers_in[:2] != "en"
            else _spelt(number, self.numbers_in, form)
        )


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


def _spelt(number: int, language: str, form: str = "cardinal") -> str:
    from num2words import num2words

    with suppress(NotImplementedError, AttributeError):
        return str(num2words(number, lang=language, to=form)).replace(",", "")
    return str(number)


def _changed(texts: pa.Array, pattern: str, change: Any) -> pa.Array:
    """Only the texts that match reach Python."""
    has_it = pc.match_substring_regex(texts, pattern).fill_null(False)
    return pc.replace_with_mask(
        texts, has_it, pa.array(map(change, texts.filter(has_it).to_pylist()), pa.string())
    )
