"""Reading a written date, in both of the ways that 03/05/1921 can be."""

import re
from datetime import date, datetime
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.cells import Column
from hrrasa_spark.core.numbers import MISSING

_NUMERIC = re.compile(r"(\d\d?)\s*([-/. ])\s*(\d\d?)\s*[-/. ]\s*(\d\d|\d{4})(?:[ T].*)?")
_NAMED = re.compile(r"(\d\d?) ([A-Za-z]+) ([12]\d{3})")
_MONTHS = parser.parserinfo()
_UNLIKE = (datetime(2004, 1, 1), datetime(2008, 3, 3))  # a part that a cell leaves out differs between them
_LONGEST = 60
_CENTURY_TURNS = 69  # as in POSIX, so that a result does not depend on the year of the run


class Readings(NamedTuple):
    """By cell. A date is null if the cell is empty, or is no date either way."""

    day_first: pa.Array
    month_first: pa.Array
    is_blank: Array
    shows: Array  # 1 if it can only have its day first, -1 if only its month, and otherwise 0

    @property
    def is_either(self) -> Array:
        return np.asarray(pc.not_equal(self.day_first, self.month_first).fill_null(False))


def readings(column: Column) -> Readings:
    if pa.types.is_timestamp(column.type):  # the day where it was written, not in UTC
        column = pc.local_timestamp(column)
    coded = pc.utf8_trim_whitespace(pc.fill_null(cells.whole(cells.as_text(column)), "")).dictionary_encode()
    texts, which = coded.dictionary.to_pylist(), np.asarray(coded.indices)
    found = list(map(_read, texts))
    day_first, month_first = (pa.array([each[i] for each in found], pa.date32()).take(which) for i in (0, 1))
    is_blank = np.array([text.lower() in MISSING for text in texts], bool)
    return Readings(
        day_first, month_first, is_blank[which], np.array([each[2] for each in found], np.int8)[which]
    )


@lru_cache(maxsize=100_000)
def _read(text: str) -> tuple[date | None, date | None, int]:
    if numeric := _NUMERIC.fullmatch(text):
        first, second, year = map(int, numeric.group(1, 3, 4))
        year += 0 if len(numeric[4]) > 2 else 1900 if year >= _CENTURY_TURNS else 2000
        day_first, month_first = _date(year, second, first), _date(year, first, second)
        if numeric[2] == "." and day_first:  # nobody puts the month first with points
            return day_first, day_first, 0
        return day_first or month_first, month_first or day_first, bool(day_first) - bool(month_first)
    found = _written_out(text) if len(text) <= _LONGEST else None
    return found, found, 0


def _written_out(text: str) -> date | None:
    try:
        return datetime.fromisoformat(text).date()
    except ValueError:
        if text.isdigit():
            return None
    if (named := _NAMED.fullmatch(text)) and (month := _MONTHS.month(named[2])):  # dateutil is far slower
        return _date(int(named[3]), month, int(named[1]))
    try:
        one, other = (parser.parse(text, default=each, ignoretz=True).date() for each in _UNLIKE)
    except (ValueError, OverflowError):
        return None
    return one if one == other else None


def _date(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day)
    except ValueError:
        return None
