"""Write texts in a house style, which is the one way in which all the fused texts of a log are written.

`learn_style` learns the style. For example, a style with lower case, no punctuation, numbers spelt out in
English and the rewrite `mr` → `mister` makes this change, in which the address is left as it was typed:

    Mr. Lee sold 40, see www.Lee.com    →    mister lee sold forty see www.Lee.com

No style changes a literal, such as `-72` or `5MW`, or any part of a text that may be code.

The work is done by Arrow on whole arrays. Only the texts that need a rule which Arrow lacks reach Python.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import compress
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.text import literals

Case = Literal["lower", "upper", "sentence"]
NumberForm = Literal["cardinal", "ordinal", "year"]

# The whole numbers that a style may spell out, or end a sentence with, stand alone among words.
_NUMERAL = re.compile(r"(?P<digits>[1-9]\d{0,5}|[1-9]\d{0,2}(?:,\d{3})+)(?P<ordinal>st|nd|rd|th)?")
# A short word with a capital is taken for a unit if it follows a number, as in 5 mW.
_UNIT = re.compile(r"(?=.*[A-Z])[^\W\d]{1,3}")
# This character, from Unicode's private use area, stands in for a literal while the style is applied.
_PLACEHOLDER = "\ue001"
# The names of these numbers hold the words that other numbers are made of.
BASIC_NUMBERS = (*range(21), *range(30, 101, 10), 10**3, 10**6, 10**9)

# A number in this range is read as a year, so that 1850 is `eighteen fifty`.
_YEARS = range(1100, 2000)
# The words beside a match are looked for within this many characters, so that a long text stays cheap.
_CONTEXT_CHARACTERS = 40


@dataclass(frozen=True)
class Style:
    """A house style. The default changes nothing.

    Attributes:
        case: The case in which texts are written, or None to leave it as typed.
        has_punctuation: Whether texts keep their sentence punctuation.
        has_hyphens: Whether hyphens between letters stay. If not, they become spaces.
        ends_with_stop: Whether a text that ends without punctuation gets a full stop.
        rewrites: Phrases in lower case, each with the phrase that replaces it.
        spells_numbers_in: The language in which numerals are spelt out, or None to leave them as digits.
        number_words: The words that numbers are made of. A phrase beside one is not rewritten as digits,
            since it is part of a longer number.
        number_joiners: The words, such as `and`, that may stand between the words of one number.
        is_habit: Whether the case and the closing stop come from the crowd's habits, and not from gold.
    """

    case: Case | None = None
    has_punctuation: bool = True
    has_hyphens: bool = True
    ends_with_stop: bool = False
    rewrites: Mapping[str, str] = field(default_factory=dict)
    spells_numbers_in: str | None = None
    number_words: frozenset[str] = frozenset()
    number_joiners: frozenset[str] = frozenset()
    is_habit: bool = field(default=False, compare=False)

    def without_habits(self) -> "Style":
        """Keep only what gold has shown."""
        return replace(self, case=None, ends_with_stop=False) if self.is_habit else self

    def apply(self, texts: pa.Array) -> pa.Array:
        """Write the texts in this style. Literals are taken out first, and put back as they were typed."""
        if self == Style():
            return texts
        has_literal = pa.array(literals.has_literal(texts))
        hidden = _hide_literals(texts.filter(has_literal).to_pylist(), self.spells_numbers_in)
        masked = pa.array([text for text, _ in hidden], pa.string())
        styled = self._apply_rules(pc.replace_with_mask(texts, has_literal, masked))
        restored = [
            _restore_literals(text, own_literals)
            for text, (_, own_literals) in zip(styled.filter(has_literal).to_pylist(), hidden, strict=True)
        ]
        styled = pc.replace_with_mask(styled, has_literal, pa.array(restored, pa.string()))
        is_changed = pc.not_equal(styled, texts).fill_null(False)
        as_typed = texts.filter(is_changed)
        changed = pc.if_else(literals.may_be_code(as_typed), as_typed, styled.filter(is_changed))
        return pc.replace_with_mask(texts, is_changed, changed)

    def _apply_rules(self, texts: pa.Array) -> pa.Array:
        if self.rewrites:
            texts = self._rewrite_phrases(texts)
        if not self.has_hyphens:
            texts = _remove_hyphens(texts)
        if not self.has_punctuation:
            texts = _remove_punctuation(texts)
        if self.case == "lower":
            texts = pc.utf8_lower(texts)
        elif self.case == "upper":
            texts = pc.utf8_upper(texts)
        elif self.case == "sentence":
            texts = _capitalise_first_word(texts)
        if self.ends_with_stop:
            texts = _add_full_stop(texts)
        return texts

    def _rewrite_phrases(self, texts: pa.Array) -> pa.Array:
        """Replace each phrase of `rewrites` where it stands alone, in any case and with spaces or hyphens."""
        longest_first = sorted(self.rewrites, key=len, reverse=True)
        any_phrase = "|".join(re.escape(phrase).replace(r"\ ", "[ -]") for phrase in longest_first)
        whole_phrase = re.compile(
            rf"(?<![\w'’.,:$€£-])(?P<phrase>{any_phrase})(?![\w'’%-]|[.,:]\d)(?P<stop>\.(?= ))?",
            re.IGNORECASE,
        )
        # Arrow's regular expressions cannot look around a match, so a looser one picks the texts for Python.
        may_have_phrase = _matches(texts, rf"(?i)(^|\PL)({any_phrase})(\PL|$)")
        return _change_where(texts, may_have_phrase, partial(whole_phrase.sub, self._replacement))

    def _replacement(self, match: re.Match[str]) -> str:
        """Return what a matched phrase becomes. It keeps its capital, and an abbreviation loses its stop."""
        typed = match["phrase"]
        old = typed.lower().replace("-", " ")
        new = self.rewrites.get(old, typed)
        is_acronym = typed.isupper() and len(old) > 1 and not match.string.isupper()
        if is_acronym or (new[0].isdigit() and self._is_beside_number_word(match)):
            return match[0]
        replacement = new[0].upper() + new[1:] if typed[0].isupper() else new
        is_abbreviation = old.isalpha() and len(new) > len(old) + 1
        if match["stop"] and not is_abbreviation:
            return replacement + "."
        return replacement

    def _is_beside_number_word(self, match: re.Match[str]) -> bool:
        """Return whether a match is part of a longer number, as `forty` is in `one hundred and forty`."""
        before = match.string[max(match.start() - _CONTEXT_CHARACTERS, 0) : match.start()]
        after = match.string[match.end() : match.end() + _CONTEXT_CHARACTERS]
        neighbours = self._words_but_joiners(before)[-1:] + self._words_but_joiners(after)[:1]
        return not self.number_words.isdisjoint(neighbours)

    def _words_but_joiners(self, text: str) -> list[str]:
        return [word for word in re.findall(r"\w+", text.lower()) if word not in self.number_joiners]


def is_sentence(texts: pa.Array) -> Array:
    """Return whether each text opens with a capital and has a small letter after it."""
    return np.asarray(pc.match_substring_regex(texts, r"^\PL*\p{Lu}.*?\p{Ll}"))


def number_in_words(number: float, language: str, form: NumberForm = "cardinal") -> str:
    """Spell a number out. It stays as digits if the package num2words lacks the language or the form."""
    from num2words import num2words

    with suppress(NotImplementedError, AttributeError):
        return str(num2words(number, lang=language, to=form)).replace(",", "")
    return str(number)


@cache
def words_for_numbers(
    language: str, numbers: tuple[float, ...] = (*BASIC_NUMBERS, -1, 0.5)
) -> frozenset[str]:
    """Return the words in the names of some numbers. By default they include `minus` and `point`."""
    names = " ".join(number_in_words(number, language) for number in numbers)
    return frozenset(re.findall(r"[^\W\d]+", names))


def spelt_out(numeral: str, language: str) -> str:
    """Return the words for a whole number or an ordinal. Any other text is returned as it is."""
    match = _NUMERAL.fullmatch(numeral)
    # In other languages than English, a comma may be a decimal mark.
    if not match or ("," in numeral and not language.startswith("en")):
        return numeral
    number = int(match["digits"].replace(",", ""))
    if match["ordinal"]:
        return number_in_words(number, language, "ordinal")
    return number_in_words(
        number, language, "year" if number in _YEARS and "," not in numeral else "cardinal"
    )


def _hide_literals(texts: list[str], spells_numbers_in: str | None) -> list[tuple[str, list[str]]]:
    """Return each text with placeholders for its literals, and those literals in order.

    A whole number that has no other literal beside it is not hidden, and is spelt out if there is a language.
    """
    parts_by_text = [re.split(r"(\s+)", text) for text in texts]
    distinct = list({token for parts in parts_by_text for token in parts[::2]})
    marked = set(compress(distinct, literals.has_literal(pa.array(distinct, pa.string()))))
    results = []
    for parts in parts_by_text:
        tokens, hidden = ["", *parts[::2], ""], []
        for position, (before, token, after) in enumerate(zip(tokens, tokens[1:], tokens[2:], strict=False)):
            opening, core, closing = _token_parts(token)
            if _NUMERAL.fullmatch(core) and marked.isdisjoint((before, after)):
                core = spelt_out(core, spells_numbers_in) if spells_numbers_in else core
            elif token in marked or (before[-1:].isdigit() and _UNIT.fullmatch(core)):
                hidden.append(core)
                core = _PLACEHOLDER
            parts[2 * position] = opening + core + closing
        results.append(("".join(parts), hidden))
    return results


def _token_parts(token: str) -> tuple[str, str, str]:
    """Split a token from the sentence punctuation around it. A quote that nothing opened may mean inches."""
    unopened = token.lstrip('"“‘«¿¡')
    core = unopened.rstrip(".,;:!?»…" if unopened == token else '.,;:!?»…"”')
    return token[: len(token) - len(unopened)], core, unopened[len(core) :]


def _remove_hyphens(texts: pa.Array) -> pa.Array:
    """Turn each hyphen between two letters into a space."""
    # Matches cannot overlap, so the second hyphen of `jack-o-lantern` needs a second pass.
    for _ in range(2):
        texts = pc.replace_substring_regex(texts, r"(\pL)-(\pL)", r"\1 \2")
    return texts


def _remove_punctuation(texts: pa.Array) -> pa.Array:
    """Remove the marks that open and close words. A text that is nothing but punctuation stays as it is."""
    stripped = pc.replace_substring_regex(texts, r'(^|\s)["“‘«¿¡]+', r"\1")
    stripped = pc.replace_substring_regex(stripped, r'[.,;:!?"”»…]+(\s|$)', r"\1")
    stripped = pc.utf8_trim_whitespace(pc.replace_substring_regex(stripped, "  +", " "))
    return pc.if_else(pc.equal(stripped, ""), texts, stripped)


def _capitalise_first_word(texts: pa.Array) -> pa.Array:
    """Capitalise a text of several words whose first is all small letters, which leaves `iPhone` alone."""
    first_letter = pc.utf8_upper(pc.utf8_slice_codeunits(texts, 0, 1))
    rest = pc.utf8_replace_slice(texts, 0, 1, "")
    opens_with_small_word = pc.match_substring_regex(texts, r"^\p{Ll}[\p{Ll}'’-]*,?\s+\S")
    return pc.if_else(opens_with_small_word, pc.binary_join_element_wise(first_letter, rest, ""), texts)


def _add_full_stop(texts: pa.Array) -> pa.Array:
    """End a text of several words with a full stop, if it ends in a letter, a digit or a comma after one."""
    return pc.replace_substring_regex(texts, r"(\s\S*[\p{Ll}\p{Lu}\d]),?\s*$", r"\1.")


def _restore_literals(text: str, hidden: list[str]) -> str:
    """Replace a text's placeholders with its literals, in order."""
    remaining = iter(hidden)
    return re.sub(_PLACEHOLDER, lambda _: next(remaining, _PLACEHOLDER), text)


def _matches(texts: pa.Array, pattern: str) -> pa.Array:
    """Return whether each text has a match of the pattern. A null text has none."""
    return pc.match_substring_regex(texts, pattern).fill_null(False)


def _change_where(texts: pa.Array, mask: pa.Array, change: Callable[[str], str]) -> pa.Array:
    """Apply a Python function to just the texts that the mask marks."""
    changed = [change(text) for text in texts.filter(mask).to_pylist()]
    return pc.replace_with_mask(texts, mask, pa.array(changed, pa.string()))
