"""Read cells as numbers, and as vectors of numbers. Every rule about decimal marks is in this file.

Most cells can be read in only one way, whichever mark their writer uses: `3,5`, `1.250,5` and `1 250.5` are
all plain. A cell is *ambiguous* if its only mark comes before exactly three digits, as in `1,250` and
`1.250`, because that mark may be decimal or may group thousands. The setting `--decimal` settles it:

    cell     point    comma    auto, as a rating    auto, as an amount
    1,250    1250     1.25     not a number         1250
    1.250    1.25     1250     1.25                 1.25

Parsed numbers are float64, with NaN for a missing value and infinity for a cell that is not a finite number.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import Array, offsets_of
from hrrasa_spark.core.cells import Column, as_text, distinct_texts, is_text, text_of
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.statistics import Sums

# This matches a number as programs write it, with a decimal point and no marks for thousands.
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# Spreadsheets, pandas and SQL write these, in lower or upper case, for a missing value.
MISSING = ("", "na", "n/a", "nan", "nat", "null", "none", "#n/a")

# The `%s` in each of the next two patterns stands for the marks to look for.
_AMBIGUOUS = r"^\s*[+-]?[1-9]\d{0,2}[%s]\d{3}\s*$"
_GROUPED_THOUSANDS = r"[+-]?[1-9]\d{0,2}(?:[%s]\d{3})+"
_WITH_DECIMAL_COMMA = r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?"
# Beside each decimal mark, these marks may group thousands. The last two are no-break spaces.
_THOUSANDS_MARKS = {".": ", '\xa0\u202f", ",": ". '\xa0\u202f"}
# East Asian keyboards type full-width digits, and word processors a true minus sign.
_TO_ASCII = str.maketrans("０１２３４５６７８９．－−", "0123456789.--")

# Each pair is a pattern of what people write around an amount, and its replacement.
_AMOUNT_REWRITES = (
    (r"\p{Sc}|%\s*$", ""),  # Drop a currency sign or a percent sign.
    (r"^\s*\((.*)\)\s*$", r"-\1"),  # Accountants put a debit in brackets.
    (r"^\s*([-+−]?)\s*", r"\1"),  # Drop any space after the sign.
)
# From here on, float64 cannot hold every integer, so two different amounts could be read as one.
_LEAST_INEXACT_INTEGER = 2.0**53

_AMBIGUOUS_RATING_NOTE = (
    "A rating such as 1,250 could be read two ways, and was rejected. Pass --decimal point or comma."
)


@dataclass(frozen=True)
class DecimalMarks(Sums):
    """Counts of the cells that show which decimal mark a column of amounts uses.

    Attributes:
        commas: The cells whose comma can only be decimal, such as `3,5`.
        points: The cells whose point can only be decimal, such as `3.5`.
        ambiguous: The cells such as `1,250` and `1.250`.
    """

    commas: int = 0
    points: int = 0
    ambiguous: int = 0

    def refuse_ambiguous(self, name: str) -> None:
        """Raise if ambiguous cells were read with a decimal point, in a column that mostly uses commas."""
        if self.ambiguous and self.commas > self.points:
            raise InputError(
                f"{name} has decimal commas, and numbers such as 1.250 or 1,250 that could be read two "
                "ways. Pass --decimal comma or --decimal point."
            )


@dataclass(frozen=True)
class NumberFormat:
    """How a log writes its numbers.

    Attributes:
        decimal: The decimal mark of ambiguous cells, which is `point`, `comma` or `auto`.
    """

    decimal: str = "auto"

    def parse(self, column: Column) -> Array:
        """Read each cell on its own as a float64: NaN if it is missing, and infinity if it is no number."""
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            return np.asarray(pc.fill_null(column.cast(pa.float64(), safe=False), np.nan))
        if pa.types.is_boolean(column.type):
            return self.parse(column.cast(pa.int8()))
        texts, text_of_cell = distinct_texts(column)
        return np.asarray(self._parse_texts(texts)[text_of_cell])

    def parse_amounts(self, column: Column) -> Array:
        """Read cells as `parse` does, but allow for the way people copy amounts, such as `($1,000)`.

        Under `auto`, `1,000` is a thousand. An integer with too many digits for a float64 is no number.
        """
        if not is_text(column.type):
            return numbers(column)
        texts, text_of_cell = distinct_texts(column)
        for pattern, replacement in _AMOUNT_REWRITES:
            texts = pc.replace_substring_regex(texts, pattern, replacement, max_replacements=1)
        number_format = NumberFormat("point") if self.decimal == "auto" else self
        values = number_format.parse(texts)
        has_exponent = np.asarray(pc.match_substring(texts, "e", ignore_case=True))
        has_lost_digits = (np.abs(values) >= _LEAST_INEXACT_INTEGER) & ~has_exponent
        return np.asarray(np.where(has_lost_digits, np.inf, values)[text_of_cell])

    def write(self, column: Column) -> Column:
        """Write cells as text that `parse` reads as the same values. Text stays as it is."""
        texts = as_text(column)
        if self.decimal == "comma" and texts.type != column.type:
            return pc.replace_substring(texts, ".", ",")
        return texts

    def write_float(self, number: float) -> str:
        """Write one number as text that `parse` reads as the same value."""
        text = text_of(number) or ""
        return text.replace(".", ",") if self.decimal == "comma" else text

    def ambiguity_notes(self, unparsed: Column) -> frozenset[str]:
        """Return a note for the user if `--decimal` would mend any of the cells that `parse` rejected."""
        if self.decimal == "auto" and _is_ambiguous(unparsed, ",").any():
            return frozenset({_AMBIGUOUS_RATING_NOTE})
        return frozenset()

    def count_marks(self, column: Column) -> DecimalMarks:
        """Count the evidence for each decimal mark in a column of amounts, unless the mark has been set."""
        if self.decimal != "auto" or not is_text(column.type):
            return DecimalMarks()
        texts, counts = pc.value_counts(column).flatten()

        def count_cells(pattern: str) -> int:
            return int(np.asarray(counts)[_matches(texts, pattern)].sum())

        # `\D*` allows for a currency sign, a percent sign or brackets.
        return DecimalMarks(
            commas=count_cells(r"\d,\d\d?\D*$"),
            points=count_cells(r"\d\.\d\d?\D*$"),
            ambiguous=count_cells(r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"),
        )

    def settle_for_semicolon_file(self, column: Column, path: str) -> Column:
        """Rewrite `1,250` as `1.250` in a column of a file whose cells are separated by semicolons.

        Spreadsheets save such files in countries where the comma is decimal, so `auto` takes it to be.

        Raises:
            InputError: The column has decimal commas and also a cell such as `1.250`.
        """
        if self.decimal != "auto":
            return column
        has_decimal_commas = pc.any(pc.match_substring_regex(column, r"\d,\d+\s*$")).as_py()
        if has_decimal_commas:
            has_ambiguous_point = _is_ambiguous(column, ".")
            if has_ambiguous_point.any():
                example = column[int(has_ambiguous_point.argmax())].as_py()
                raise InputError(
                    f"{path} has decimal commas, and {example!r}, whose point may "
                    "mark thousands. Pass --decimal comma if it does, or --decimal point if not."
                )
        return pc.if_else(_is_ambiguous(column, ","), pc.replace_substring(column, ",", "."), column)

    def _parse_texts(self, texts: pa.Array) -> Array:
        texts = pc.utf8_trim_whitespace(texts)
        # The loop in Python is slow, so skip it when Arrow can read every cell as it stands.
        if self.decimal == "comma" or not pc.all(pc.match_substring_regex(texts, NUMBER + "|^$")).as_py():
            texts = pa.array([_normalized(text, self.decimal) for text in texts.to_pylist()], pa.string())
        values = pc.if_else(pc.match_substring_regex(texts, NUMBER), texts, "inf").cast(pa.float64())
        is_missing = np.asarray(pc.is_in(pc.utf8_lower(texts), pa.array(MISSING)))
        return np.where(is_missing, np.nan, np.asarray(values))


def numbers(column: Column) -> Array:
    """Read a typed column, or text with no setting for its decimal mark, as `NumberFormat.parse` does."""
    return NumberFormat().parse(column)


def _matches(texts: Column, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False))


def _is_ambiguous(column: Column, mark: str) -> Array:
    """Flag the cells in which this mark could be decimal or could group thousands."""
    return _matches(as_text(column), _AMBIGUOUS % mark)


@lru_cache(maxsize=100_000)
def _normalized(text: str, decimal: str) -> str:
    """Rewrite a number with a decimal point and no marks for thousands. Other text is left unreadable."""
    text = text.translate(_TO_ASCII)
    if re.match(_AMBIGUOUS % ".,", text):
        return _disambiguated(text, decimal)
    for decimal_mark, thousands_marks in _THOUSANDS_MARKS.items():
        if re.fullmatch(rf"{_GROUPED_THOUSANDS % thousands_marks}(?:[{decimal_mark}]\d+)?", text):
            return re.sub(f"[{thousands_marks}]", "", text).replace(",", ".")
    if re.fullmatch(_WITH_DECIMAL_COMMA, text):
        return text.replace(",", ".")
    return text


def _disambiguated(text: str, decimal: str) -> str:
    """Rewrite a cell such as `1,250` as `1.250` or as `1250`, if the setting says which."""
    if decimal == "auto":
        return text
    head, mark, last_digits = text[:-4], text[-4], text[-3:]
    mark_is_decimal = (mark == ",") == (decimal == "comma")
    return f"{head}.{last_digits}" if mark_is_decimal else head + last_digits


def vectors(cells: Iterable[Any]) -> pa.Array:
    """Read lists, arrays, or text such as `[0.1, 0.2]`, as lists of numbers.

    Any other cell becomes an empty list. The numbers are float32 if every vector was, and otherwise float64.
    """
    rows = list(cells)
    if not _are_uniform_arrays(rows):
        rows = list(map(_vector, rows))
    values = np.concatenate([np.zeros(0, np.float32), *rows])
    offsets = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
    return pa.LargeListArray.from_arrays(offsets, values)


def _are_uniform_arrays(rows: list[Any]) -> bool:
    """Tell whether the rows are flat NumPy arrays of one float type, which need no conversion."""
    if set(map(type, rows)) != {np.ndarray}:
        return False
    layouts = set(map(attrgetter("dtype", "ndim"), rows))
    return layouts in ({(np.dtype(np.float32), 1)}, {(np.dtype(np.float64), 1)})


def _vector(cell: Any) -> Array:
    """Read one cell as a flat array. The empty array is float32, so that it does not widen the others."""
    if isinstance(cell, str):
        cell = _split_vector_text(cell)
    dtype = np.float32 if getattr(cell, "dtype", None) == np.float32 else np.float64
    try:
        vector = np.asarray(cell, dtype)
    except (TypeError, ValueError):
        return np.zeros(0, np.float32)
    return vector if vector.ndim == 1 else np.zeros(0, np.float32)


def _split_vector_text(text: str) -> list[str]:
    """Split `[0.1, 0.2]`, `0.1 0.2` or `0,1;0,2` into `0.1` and `0.2`."""
    # If spaces or semicolons alone separate the numbers, then any comma is decimal.
    commas_are_decimal = re.search(r"\d[\s;]+[-\d]", text)
    inside = text.strip("[]() \r\n")
    return inside.replace(",", "." if commas_are_decimal else " ").replace(";", " ").split()
