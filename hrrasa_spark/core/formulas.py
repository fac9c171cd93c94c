"""Escaping text that a spreadsheet would run as a formula when it opens a CSV file, and undoing that."""

import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.numbers import NUMBER

# A formula may start with a tab or a carriage return, or after any spaces with one of = + - @ in either
# their ASCII or their full-width form. Text that looks escaped is escaped too, so that it can be read back.
_ESCAPED_START = r"'*(?:[\t\r]|[\s\pZ]*[=+\-@＝＋－＠])"


def escaped(texts: cells.Column) -> cells.Column:
    """Put an apostrophe before each text that starts like a formula, unless it is a number such as -4."""
    starts_like_formula = pc.match_substring_regex(texts, f"^{_ESCAPED_START}")
    if not pc.any(starts_like_formula).as_py():
        return texts
    is_formula = pc.and_not(starts_like_formula, pc.match_substring_regex(texts, NUMBER))
    quote, nothing = pa.scalar("'", texts.type), pa.scalar("", texts.type)
    return pc.if_else(is_formula, pc.binary_join_element_wise(quote, texts, nothing), texts)


def unescaped(texts: cells.Column) -> cells.Column:
    """Undo `escaped`."""
    return pc.replace_substring_regex(texts, f"^'({_ESCAPED_START})", r"\1")
