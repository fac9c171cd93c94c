"""Clean up one token (a stretch of text between white space) for comparison.

Two workers who wrote the same words should agree, however they typed them. The clean-up therefore drops
case, Unicode form and sentence punctuation, and keeps the marks that change the meaning:

    token         words            token       words
    "WORLD!"      "world"          "3.5,"      "3.5"
    "yes,no"      "yes", "no"      "C++"       "c++"
    "air-tight"   "airtight"       "(500)"     "(500)"
    "Straße"      "strasse"        "很好。"    "很", "好"
    "Jo-Ann@x.io" "jo-ann@x.io"    "t.co/Ab."  "t.co/Ab"

That is for prose. In code, which `literals.py` tells from prose, nothing is dropped.

Each word is returned beside the text that it was typed as, so that the original can be put back together.
"""

import re
import unicodedata
from functools import lru_cache

from hrrasa_spark.core.cells import INVISIBLE

# `UNSPACED`, `_COMBINING_MARKS` and `STOPS` are each the inside of a regular expression's [...].

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han are written without spaces, so each character is a word.
UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003134f"
)
# In those scripts these marks belong to the character before them. They are the voicing marks of kana,
# the variation selectors, and the vowel and tone marks from Thai to Khmer.
_COMBINING_MARKS = "\u3099\u309a\uff9e\uff9f\ufe00-\ufe0f" + "".join(
    character
    for character in map(chr, range(0x0E00, 0x1800))
    if unicodedata.category(character).startswith("M")
)
# This is the sentence punctuation of many scripts. It separates words, and is dropped.
STOPS = re.escape('.,;:!?"()[]…“”„«»‹›¿¡—।॥؟،؛۔։።。、，．；：！？（）「」『』【】《》〈〉＂｡､')

_UNSPACED_CHARACTER = rf"[{UNSPACED}][{_COMBINING_MARKS}]*"
_BRACKETED_AMOUNT = r"\([$€£]?\d[\d.,]*%?\)"  # Accounts write -500 as (500).
_WORD_CHARACTER = (
    rf"[^\s{STOPS}{UNSPACED}]"
    r"|(?<=\d)[.,:．](?=\d)"  # A separator between digits stays, as in 3.5, 1,000 and 9:30.
    r"|!(?==)"  # The operator != keeps its first half.
    r'|(?<=\d)["”]'  # A double quote after a digit means inches.
    r"|(?<![\w.])\.(?=\d)"  # A decimal point may open a number, as in .5.
    r"|(?<!\w)—(?=\d)"  # So may a long dash that stands for a minus sign.
)
_WORD = re.compile(rf"{_UNSPACED_CHARACTER}|{_BRACKETED_AMOUNT}|(?:{_WORD_CHARACTER})+")
# An address, or the name of a file, is one word. Its case matters only in the path.
_ADDRESS = re.compile(
    r"""["'(]*(?P<name>(?:https?://)?[\w.+@-]*?\w(?:@\w|\.[a-z]{2}|\.[A-Z]{2})[\w.@:-]*?)"""
    r"""(?P<path>/\S*?)?[.,;:!?"')]*""",
    re.ASCII,
)
EMOTICON = r"[:;]'?-?[()]+"
_LONGEST_ADDRESS = 2_000  # Browsers take no more, and the pattern is slow on a token that is far longer.

# This table turns typographic apostrophes, quotes and dashes into ASCII, and deletes invisible characters.
_LOOKALIKES_TO_ASCII = str.maketrans("’‘ʼ´`′”″‐‑–−—", "''''''" + '""-----', INVISIBLE)
# Superscripts, subscripts and fractions are not normalised, because NFKC would turn 2² into 22.
_SAFE_TO_NORMALISE = re.compile("[^²³¹⁰-₟¼-¾⅐-⅟]+")
_FEET_OR_INCHES = re.compile(r"\d(?:.*\d)?'{1,2}")
_HYPHEN_BETWEEN_LETTERS = re.compile(r"(?<=[^\W\d])-(?=[^\W\d])")

# A token of this length is likely a sentence without spaces. It will not come again, so it is not cached.
_LONG_TOKEN_CHARACTERS = 20
# The same tokens come in batch after batch. These sizes bound the memory of the two caches.
_CACHED_TOKENS = 200_000
_CACHED_WORDS = 50_000

# A piece is a stretch of typed text, and the word that it is compared as, or "" if it holds none.
Piece = tuple[str, str]


def plain_pieces(token: str) -> tuple[Piece, ...]:
    """Cut a token without clean-up, at any Unicode white space that a split on ASCII has left in it."""
    return tuple((word + " ", word) for word in token.split())


def clean_pieces(token: str) -> tuple[Piece, ...]:
    """Cut a token into cleaned words: "Yes,no" → (("Yes,", "yes"), ("no ", "no"))."""
    if len(token) < _LONG_TOKEN_CHARACTERS:
        return _cut_with_cache(token)
    return _cut(token)


def code_pieces(spaced_token: str) -> tuple[Piece, ...]:
    """Keep a token of code as it is. Any spacing after it but a single space is a word too, typed as nothing.

    So `x:` before an indented line is compared as `x:` and `¶····`.
    """
    spacing = spaced_token[len(spaced_token.rstrip()) :]
    piece = (spaced_token, spaced_token.strip())
    if spacing == " ":
        return (piece,)
    indentation = spacing.rpartition("\n")[2].replace(" ", "·").replace("\t", "→")
    return piece, ("", "¶" * spacing.count("\n") + indentation)


def _cut(token: str) -> tuple[Piece, ...]:
    """Cut before each word but the first, so that the pieces join to the token and a space."""
    typed = token + " "
    if re.fullmatch(EMOTICON, token):
        return ((typed, token),)
    if len(token) <= _LONGEST_ADDRESS and (address := _ADDRESS.fullmatch(token)):
        return ((typed, address["name"].lower() + (address["path"] or "")),)
    matches = list(_WORD.finditer(_without_false_inches(token)))
    if not matches:
        return ((typed, ""),) if token.strip() else ()
    cuts = [0, *(match.start() for match in matches[1:]), len(typed)]
    return tuple(
        (typed[start:end], _normalise(match[0]))
        for match, start, end in zip(matches, cuts, cuts[1:], strict=False)
    )


_cut_with_cache = lru_cache(maxsize=_CACHED_TOKENS)(_cut)


def _without_false_inches(token: str) -> str:
    """In a token that opens with a quote, replace the closing one, which would be read as inches in "5"."""
    if token.startswith(('"', "“")):
        return re.sub('["”]', "“", token)
    return token


@lru_cache(maxsize=_CACHED_WORDS)
def _normalise(word: str) -> str:
    """Return the form in which a word is compared, or "" if it is only dashes and apostrophes."""
    if not word.isascii():
        word = _SAFE_TO_NORMALISE.sub(_fold_case_and_form, word.translate(_LOOKALIKES_TO_ASCII))
    word = _HYPHEN_BETWEEN_LETTERS.sub("", word.lower())
    if not _FEET_OR_INCHES.fullmatch(word):
        word = word.strip("'")
    return word if word.strip("-") else ""


def _fold_case_and_form(match: re.Match[str]) -> str:
    """Apply NFKC before and after case folding, since folding can undo the normal form."""
    folded = unicodedata.normalize("NFKC", match[0]).casefold()
    return unicodedata.normalize("NFKC", folded)
