"""Tell prose, in which case and punctuation are a matter of style, from what must be taken as it was typed.

Prose is defined by a small grammar, and any text that falls outside it is *code*. So no list of programming
languages, operators or flags is needed, and an unforeseen mark errs on the side of being kept.

    prose    Dr. Lee paid $5.20 (tax: 8%) on 3/4, see https://lee.org/?a=1 <noise> 👍
    code     a != b        ls -l        f(x)        my_name        /usr/bin        a line that is indented

A *literal* is a word of prose that has a digit or a symbol, such as `$5.20`, `8%`, `3/4` and the address.

The patterns are for Arrow's regular expressions, which take time in proportion to the length of a text.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.text.cleanup import EMOTICON, UNSPACED

# The syntax of code is ASCII punctuation. A *run* is a stretch of any other visible characters.
_RUN = r"[^\s[:punct:]]+"
_OPENING = r"""["'(,;\p{Pi}„¿¡−]*(?:\.{3,})?"""
_CLOSING = r"""[.,;:!?"')\]\p{Pi}\p{Pf}…—।؟،-]*"""
# The runs of one token are joined by sentence punctuation, or as in and/or, AT&T, 3+4 and US$5.
_RUNS = rf"""{_RUN}(?:(?:[.,;:!?"'-]+|[/&+$@`]|%-|-\$){_RUN})*"""
_SIGN = r"[-+~<>]?\p{Sc}?-?\.?\d"
_TOKEN_KINDS = (
    rf"[#@]?{_RUNS}[%+#$]*",  # a word, a tag, or a number with its unit
    rf"{_SIGN}(?:[.,:/-]?{_RUNS})?%?",  # a signed number or a price
    rf"\[\pL(?:'?{_RUNS})?|<{_RUN}>|\*{_RUN}\*",  # a transcriber's note, such as [noise]
    r"(?:https?://|www\.)\S+|[\w.+-]+@\w[\w.-]*",  # an address
    rf"\S*[{UNSPACED}]\S*",  # a whole phrase in a script that has no spaces
)
_LONE_MARKS = r"""[.&%$+/#]|[,;:!?"'()\]-][.,;:!?"'()\]-]*|\.["')]+|\.{3,}"""
_TOKEN = rf"(?:{_OPENING}(?:{'|'.join(_TOKEN_KINDS)}){_CLOSING}|{_LONE_MARKS})"
_SPACING = r"(?:[\pZ\t]+|\s*[\n\r] ?)"  # A line may not be indented.
_PROSE = rf"^\s*(?:{_TOKEN}(?:{_SPACING}{_TOKEN})*\s*)?$"

_SYMBOL = r"[\pS/\\_@#%&*{}]"
_LITERAL_MARK = rf"\pN|{_SYMBOL}|\pL\.\p{{Ll}}{{2}}|(?:^|\s)(?:[-–](?:\s\d|$)|{EMOTICON})"

_LONE_OPERATOR = r"\s\p{Sm}\s"
_OPENS_AS_SENTENCE = r"^[^\pL]*\p{Lu}(?:[^\p{Lu}]|$)"
_SIGNS_OF_COMMAND = (
    r"\pL[/@]\pL|://|\pL\.\p{Ll}{2}",  # a path, an address or the name of a file
    r"(?:^|\s)[.+/#-]+(?:\s|$)",  # a mark that stands alone
    r"\p{Ll}\p{Lu}",  # a name in camel case
    r"^\p{Lu}{2,}\s(?s:.*)\p{Ll}",  # a keyword in capitals
)


def is_code(texts: pa.Array) -> Array:
    """Return whether each text falls outside the grammar of prose."""
    return ~_matches(pc.fill_null(texts, ""), _PROSE)


def may_be_code(texts: pa.Array) -> Array:
    """Return whether each text is code, or is a formula or a command that the grammar lets pass.

    Such a command, like `cat a.txt`, has some sign of being one, and does not open as a sentence does.
    """
    is_command = _matches(texts, "|".join(_SIGNS_OF_COMMAND)) & ~_matches(texts, _OPENS_AS_SENTENCE)
    return is_code(texts) | is_command | _matches(texts, _LONE_OPERATOR)


def has_literal(texts: pa.Array, number_words: frozenset[str] = frozenset()) -> Array:
    """Return whether each text has a digit, a symbol, or one of these words for numbers."""
    spelt_out = rf"|(?i:(?:^|\PL)(?:{'|'.join(sorted(number_words))})(?:\PL|$))" if number_words else ""
    return _matches(texts, _LITERAL_MARK + spelt_out)


def _matches(texts: pa.Array, pattern: str) -> Array:
    if not len(texts):  # Arrow compiles the pattern at every call, which takes milliseconds.
        return np.zeros(0, bool)
    return np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False))
