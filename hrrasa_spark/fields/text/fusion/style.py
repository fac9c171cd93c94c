"""A house style: the one way in which fused texts are written. `lessons` learns it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import Array

_CODE_MARK = r"\w[/=_@]\w|://|www\.|#\w"
_HAS_CODE = rf"{_CODE_MARK}|\d \d"
_MARKED = rf"\S*(?:{_CODE_MARK})\S*"
# A match starts only where a word or a number does, or a long one would cost its length squared.
_CODE = re.compile(rf"(?<!\S){_MARKED}|(?<!\d)\d+(?: \d+)+(?:{_MARKED})?")
_HELD = "\ue001"
_NUMERAL = re.compile(
    r"(?<![\w.,:/$€£-])([1-9]\d{0,5}|[1-9]\d{0,2}(?:,\d{3})+)(st|nd|rd|th)?(?![\w%/-]|[.,:]\d)"
)


def is_sentence(texts: pa.Array) -> Array:
    return np.asarray(pc.match_substring_regex(texts, r"^\PL*\p{Lu}.*\p{Ll}"))


@dataclass(frozen=True)
class Style:
    case: str | None = None  # `lower`, `upper` or `sentence`
    has_punctuation: bool = True
    has_hyphens: bool = True
    ends_with_stop: bool = False
    rewrites: Mapping[str, str] = field(default_factory=dict)
    numbers_in: str | None = None  # the language in which numerals are spelt out
    number_words: frozenset[str] = frozenset()
    number_joiners: frozenset[str] = frozenset()  # such as `and`

    def applied(self, texts: pa.Array) -> pa.Array:
        """Addresses and codes are held out of the way, and put back as they were."""
        has_codes = pc.match_substring_regex(texts, _HAS_CODE).fill_null(False)
        codes = [iter(_CODE.findall(text)) for text in texts.filter(has_codes).to_pylist()]
        styled = self._styled(_changed(texts, _HAS_CODE, partial(_CODE.sub, _HELD)))
        restored = [
            re.sub(_HELD, lambda _, own=own: next(own, _HELD), text)  # type: ignore[misc]
            for text, own in zip(styled.filter(has_codes).to_pylist(), codes, strict=True)
        ]
        return pc.replace_with_mask(styled, has_codes, pa.array(restored, pa.string()))

    def _styled(self, texts: pa.Array) -> pa.Array:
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
        near = (found.string[max(found.start() - 40, 0) : found.start()], found.string[found.end() :][:40])
        before, after = (
            [word for word in re.findall(r"\w+", each.lower()) if word not in self.number_joiners]
            for each in near
        )
        beside = before[-1:] + after[:1]
        is_acronym = found[1].isupper() and len(old) > 1 and not found.string.isupper()
        if is_acronym or (
            new[0].isdigit() and not self.number_words.isdisjoint(beside)
        ):  # part of a longer number
            return found[0]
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
            else spelt(number, self.numbers_in, form)
        )


def spelt(number: int, language: str, form: str = "cardinal") -> str:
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
