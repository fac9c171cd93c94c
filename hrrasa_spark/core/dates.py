"""Read cells as dates and as times. Every rule about the order of day and month is in this file.

There are two jobs, with different needs:

- `read_dates` reads the dates that workers give as answers. `03/05/1921` is *ambiguous*, and only the whole
  log can say whether days or months come first. So each cell is read both ways, each batch counts its
  `OrderEvidence`, and the driver settles the order. A cell that lacks its day, month or year is no date.
- `instants` reads the times at which answers were submitted, only in order to sort them. It is told the
  order, takes account of time zones, and accepts any number as a time.
"""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser as dateutil_parser

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.cells import Column, distinct_texts, is_text
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.numbers import MISSING, NUMBER, numbers
from hrrasa_spark.core.statistics import Sums

# An order wins if more than this many times as many cells show it as show the other, since a few are slips.
_WINNING_RATIO = 9

# This matches `3/5/21`, `03.05.1921` and the like, with or without a time of day.
_NUMERIC_DATE = re.compile(
    r"(?P<first>\d\d?)\s*(?P<separator>[-/. ])\s*(?P<second>\d\d?)\s*[-/. ]\s*(?P<year>\d\d|\d{4})(?:[ T].*)?"
)
_DAY_MONTH_NAME_YEAR = re.compile(r"(?P<day>\d\d?) (?P<month>[A-Za-z]+) (?P<year>[12]\d{3})")
_MONTH_NAMES = dateutil_parser.parserinfo()
# dateutil fills the parts that a cell leaves out from a default date. These two differ in every part.
_FIRST_DEFAULT = datetime(2004, 1, 1)
_SECOND_DEFAULT = datetime(2008, 3, 3)
# Longer text is not offered to dateutil, which is slow.
_LONGEST_DATE = 60
# A two-digit year from 69 up is in the 1900s, as in POSIX. dateutil's rule depends on the year of the run.
_FIRST_YEAR_IN_1900S = 69

# Amazon Mechanical Turk writes times such as `Tue Mar 03 09:30:00 PST 2026`, and dateutil needs the offsets.
_US_ZONE_HOURS = {"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CST": -6, "CDT": -5, "EST": -5, "EDT": -4}
_US_ZONE_SECONDS = {zone: hours * 3600 for zone, hours in _US_ZONE_HOURS.items()}


@dataclass(frozen=True)
class OrderEvidence(Sums):
    """What some cells show about whether a column's dates have the day or the month first.

    Attributes:
        day_first: The number of cells that show the day first, such as `25/03/1921`.
        month_first: The number of cells that show the month first, such as `03/25/1921`.
        ambiguous_cells: One example from each batch that has ambiguous cells, for the error message.
    """

    day_first: int = 0
    month_first: int = 0
    ambiguous_cells: frozenset[str] = frozenset()

    def settle(self, setting: str, name: str, is_known_answers: bool = False) -> str:
        """Return `dmy` or `mdy`: the order that the user set, or else the one that the evidence shows.

        Args:
            setting: The value of `--date-order`, which is `dmy`, `mdy` or `auto`.
            name: The field's name, for the error message.
            is_known_answers: Whether the cells are gold or other known answers, which the user can rewrite.

        Raises:
            InputError: Some cell is ambiguous, and neither order clearly wins.
        """
        if setting != "auto":
            return setting
        if not self.ambiguous_cells:
            return "dmy"  # Both orders read every cell alike.
        if self.day_first > _WINNING_RATIO * self.month_first:
            return "dmy"
        if self.month_first > _WINNING_RATIO * self.day_first:
            return "mdy"
        place = " among the known answers" if is_known_answers else ""
        other_remedy = ", or write them as 2024-05-31" if is_known_answers else ""
        raise InputError(
            f"The {name} {min(self.ambiguous_cells)!r}{place} could have the day or the month first, and the "
            "other dates do not settle it. "
            f"Aggregate with --date-order dmy or --date-order mdy{other_remedy}."
        )


@dataclass(frozen=True)
class DateReadings:
    """Both readings of each cell of a column. Every array has the shape (cells,).

    A cell that is a date in only one order has that date in both readings. A cell that is blank, or is a date
    in neither order, is null in both.

    Attributes:
        cells: The column as it was written.
        day_first: The dates if ambiguous cells have the day first.
        month_first: The dates if ambiguous cells have the month first.
        is_blank: Whether the cell is empty or stands for a missing value.
        is_ambiguous: Whether the two readings differ.
        shows_day_first: Whether the cell is evidence that days come first, as `25/03/1921` is.
        shows_month_first: Whether the cell is evidence that months come first, as `03/25/1921` is.
    """

    cells: Column
    day_first: pa.Array
    month_first: pa.Array
    is_blank: Array
    is_ambiguous: Array
    shows_day_first: Array
    shows_month_first: Array

    def in_order(self, order: str) -> pa.Array:
        """Return the dates under a settled order, which is `dmy` or `mdy`."""
        return self.month_first if order == "mdy" else self.day_first

    def order_evidence(self) -> OrderEvidence:
        """Count the cells that show each order, and keep the first ambiguous cell as an example."""
        examples: frozenset[str] = frozenset()
        if self.is_ambiguous.any():
            examples = frozenset({self.cells[int(self.is_ambiguous.argmax())].as_py()})
        return OrderEvidence(int(self.shows_day_first.sum()), int(self.shows_month_first.sum()), examples)


def read_dates(column: Column) -> DateReadings:
    """Read each cell as a date, once with the day first and once with the month first."""
    if pa.types.is_timestamp(column.type):
        column = pc.local_timestamp(column)  # The date is the one where it was written, not the one in UTC.
    distinct, text_of_cell = distinct_texts(column)
    texts = pc.utf8_trim_whitespace(distinct).to_pylist()
    readings = list(map(_read_date, texts))

    def dates_by_cell(dates: list[date | None]) -> pa.Array:
        return pa.array(dates, pa.date32()).take(text_of_cell)

    def flags_by_cell(flags: list[bool]) -> Array:
        return np.asarray(np.array(flags, bool)[text_of_cell])

    return DateReadings(
        cells=column,
        day_first=dates_by_cell([reading.day_first for reading in readings]),
        month_first=dates_by_cell([reading.month_first for reading in readings]),
        is_blank=flags_by_cell([text.lower() in MISSING for text in texts]),
        is_ambiguous=flags_by_cell([reading.day_first != reading.month_first for reading in readings]),
        shows_day_first=flags_by_cell([reading.shows_day_first for reading in readings]),
        shows_month_first=flags_by_cell([reading.shows_month_first for reading in readings]),
    )


class _Reading(NamedTuple):
    """One cell's entries in `DateReadings`."""

    day_first: date | None
    month_first: date | None
    shows_day_first: bool = False
    shows_month_first: bool = False


@lru_cache(maxsize=100_000)
def _read_date(text: str) -> _Reading:
    if match := _NUMERIC_DATE.fullmatch(text):
        return _read_numeric_date(match)
    found = _read_unambiguous_date(text)
    return _Reading(found, found)


def _read_numeric_date(match: re.Match[str]) -> _Reading:
    """Try the first two numbers of a date such as `3/5/21` in both orders."""
    first, second = int(match["first"]), int(match["second"])
    year = _full_year(match["year"])
    day_first = _date_or_none(year, month=second, day=first)
    month_first = _date_or_none(year, month=first, day=second)
    if day_first and match["separator"] == ".":
        # Those who write dates with points put the day first, so this says nothing about other cells.
        return _Reading(day_first, day_first)
    if day_first and not month_first:
        return _Reading(day_first, day_first, shows_day_first=True)
    if month_first and not day_first:
        return _Reading(month_first, month_first, shows_month_first=True)
    return _Reading(day_first, month_first)


def _full_year(digits: str) -> int:
    year = int(digits)
    if len(digits) > 2:
        return year
    return year + (1900 if year >= _FIRST_YEAR_IN_1900S else 2000)


def _read_unambiguous_date(text: str) -> date | None:
    """Read a date that has its year first or its month's name, such as `1921-05-03` or `May 3rd, 1921`."""
    if len(text) > _LONGEST_DATE:
        return None
    if time := _iso_time_or_none(text):
        return time.date()
    if text.isdigit():
        return None
    # dateutil reads this common form too, but far more slowly.
    match = _DAY_MONTH_NAME_YEAR.fullmatch(text)
    if match and (month := _MONTH_NAMES.month(match["month"])):
        return _date_or_none(int(match["year"]), month, int(match["day"]))
    return _complete_date_or_none(text)


def _complete_date_or_none(text: str) -> date | None:
    """Read a date with dateutil, and reject it if any part came from the default and not from the text."""
    try:
        first = dateutil_parser.parse(text, default=_FIRST_DEFAULT, ignoretz=True).date()
        second = dateutil_parser.parse(text, default=_SECOND_DEFAULT, ignoretz=True).date()
    except (ValueError, OverflowError):
        return None
    return first if first == second else None


def _date_or_none(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day)
    except ValueError:
        return None


def _iso_time_or_none(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def instants(column: Column, day_first: bool) -> Array:
    """Return a float64 for each cell that sorts the times. A missing time comes before all others.

    The unit depends on the column's type, so compare only the numbers that came from one type.

    Raises:
        InputError: A cell of text is not a time.
    """
    if is_text(column.type):
        texts, text_of_cell = distinct_texts(column)
        seconds = np.array([_instant(text.strip(), day_first) for text in texts.to_pylist()])
        return np.asarray(seconds[text_of_cell])
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.int32() if pa.types.is_date32(column.type) else pa.int64())
    return np.asarray(np.nan_to_num(numbers(column), nan=-np.inf))


def _instant(text: str, day_first: bool) -> float:
    """Read one time as seconds since 1970. A time without a zone is in UTC."""
    if text.lower() in MISSING:
        return -np.inf
    if re.match(NUMBER, text):
        return float(text)
    time = _iso_time_or_none(text) or _read_local_time(text, day_first)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _read_local_time(text: str, day_first: bool) -> datetime:
    """Read a time in a national format, such as `03/05/2026 9:30 PM`."""
    # dateutil would apply `dayfirst` to `2026/03/05` too, so pass it only if the year does not come first.
    has_points = re.match(r"\d\d?\.\d", text)
    starts_with_day_or_month = re.match(r"\d\d?[/-]", text)
    starts_with_day = bool(has_points or (day_first and starts_with_day_or_month))
    try:
        return dateutil_parser.parse(text, dayfirst=starts_with_day, tzinfos=_US_ZONE_SECONDS)
    except (ValueError, OverflowError):
        raise InputError(f"Cannot read the time {text!r:.60}. Write it as 2026-03-01 09:30:00.") from None


def as_iso_times(texts: Column, time_format: str) -> Column:
    """Rewrite the times that are in a known `strptime` format as ISO 8601, and leave other text alone."""
    parsed = pc.strptime(texts, time_format, "s", error_is_null=True)
    return pc.coalesce(parsed.cast(pa.string()), texts)
