r"""Cut CSV into pieces that end between rows, and repair the quotes that workers typed.

Many tools write a worker's text into CSV without escaping its quotes. A strict parser then takes such a quote
for the start of a quoted cell, and swallows the rows that follow. So each cell with a quote is classified:

    valid      "say ""hi"" now"     It keeps CSV's rules, and is always read by them.
    escaped    "say \"hi\" now"     It has backslashes, as Spark writes them, and is rewritten as valid.
    typed      say "hi now          Its quotes are part of the answer, and it ends at the next separator.

Valid CSV, which is the usual case, is recognised with NumPy and never meets the slower regular expression.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import IO, NamedTuple

import numpy as np

from hrrasa_spark.core import limits
from hrrasa_spark.core.arrays import Array

# This much text is read at a time. Each piece is parsed on one thread.
PIECE_CHARACTERS = 8 * 2**20
# This row is put in place of a last row whose quote is never closed, for the parser to report.
UNCLOSED_ROW = b"\0"
# A quote that is still open after this many bytes is taken to have been typed.
_LONGEST_CELL = 16 * limits.ANSWER_CHARACTERS

_QUOTE = ord('"')
_LINE_FEED = ord("\n")
_CARRIAGE_RETURN = ord("\r")
# This matches a quoted cell that is still open at the end of the data.
_OPEN_CELL = re.compile(rb'"(?:[^"]++|"")*+\Z')


class Piece(NamedTuple):
    """Whole rows of valid CSV in UTF-8, and whether any quote had to be repaired to make them valid."""

    data: bytes
    was_repaired: bool


def pieces(text: IO[str], separator: str, is_padded: bool, has_quoting: bool) -> Iterator[Piece]:
    """Cut the text into pieces that can be parsed independently.

    Args:
        text: The rows of the file, without its header.
        separator: The character between cells.
        is_padded: Whether spaces follow each separator. They are removed.
        has_quoting: Whether a quote can enclose a cell. If not, it is a character like any other.
    """
    pending = b""
    while True:
        more = text.read(PIECE_CHARACTERS)
        is_last = not more
        pending += (more + text.readline()).encode()
        if is_padded:
            pending = _without_padding(pending, separator)

        open_cell = b""
        may_continue = not is_last and len(pending) <= _LONGEST_CELL
        needs_repair = has_quoting and not _has_valid_quotes(pending, separator, may_continue)
        if needs_repair:
            pending, open_cell = _repaired(pending, separator, may_continue)

        end = len(pending) if is_last else _end_of_last_row(pending, has_quoting)
        if end:
            yield Piece(pending[:end], needs_repair)
        if is_last:
            return
        pending = pending[end:] + open_cell


def line_ends(data: bytes) -> Array:
    """Return the position of the last byte of each line break, which may be LF, CR LF or a lone CR."""
    codes = np.frombuffer(data, np.uint8)
    is_break = codes == _LINE_FEED
    if b"\r" in data:
        precedes_line_feed = np.append(is_break[1:], False)
        is_break |= (codes == _CARRIAGE_RETURN) & ~precedes_line_feed
    return np.flatnonzero(is_break)


def row_ends(data: bytes, has_quoting: bool) -> Array:
    """Return the positions of the line breaks that end rows, which follow an even number of quotes."""
    breaks = line_ends(data)
    if not has_quoting:
        return breaks
    quotes = np.flatnonzero(np.frombuffer(data, np.uint8) == _QUOTE)
    quotes_before = np.searchsorted(quotes, breaks)
    return breaks[quotes_before % 2 == 0]


def _end_of_last_row(data: bytes, has_quoting: bool) -> int:
    """Return the number of bytes that the complete rows take."""
    ends = row_ends(data, has_quoting)
    return int(ends[-1]) + 1 if len(ends) else 0


def _without_padding(data: bytes, separator: str) -> bytes:
    """Remove the spaces after each separator that is not inside quotes."""
    quoted_or_padding = rb'("(?:[^"]|"")*+")|(%s) +' % re.escape(separator).encode()
    return re.sub(quoted_or_padding, rb"\1\2", data)


def _has_valid_quotes(data: bytes, separator: str, may_continue: bool) -> bool:
    """Tell whether the quotes keep CSV's rules. If more data may follow, the last cell may be open.

    Quotes then alternate between opening a cell and closing it. A doubled quote closes and opens again at
    once. So each opening quote follows, and each closing quote precedes, a quote or the edge of a cell.
    """
    codes = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    quotes = np.flatnonzero(codes == _QUOTE)
    if len(quotes) % 2 and not may_continue:
        return False
    allowed = [_QUOTE, _LINE_FEED, _CARRIAGE_RETURN, ord(separator)]
    before_opening = codes[quotes[::2] - 1]
    after_closing = codes[quotes[1::2] + 1]
    return bool(np.isin(before_opening, allowed).all() and np.isin(after_closing, allowed).all())


def _repaired(data: bytes, separator: str, may_continue: bool) -> tuple[bytes, bytes]:
    """Rewrite each escaped or typed cell as a valid one.

    Returns:
        The data that could be settled, and the rest. The rest starts at a quote that later data may close.
    """
    settled = []
    position = 0
    for cell in _cell_with_quotes(separator).finditer(data):
        if cell.lastgroup == "valid":
            continue
        settled.append(data[position : cell.start()])
        is_open = cell[0].startswith(b'"') and _OPEN_CELL.match(data, cell.start())
        if is_open and may_continue:
            return b"".join(settled), data[cell.start() :]
        if is_open and cell.end() == len(data):
            # The data ends inside the cell, without a line break, so the file has been cut short.
            rows = b"".join(settled)
            return rows[: _end_of_last_row(rows, has_quoting=True)] + UNCLOSED_ROW, b""
        settled.append(_as_valid_cell(cell))
        position = cell.end()
    return b"".join([*settled, data[position:]]), b""


def _as_valid_cell(cell: re.Match[bytes]) -> bytes:
    text = cell[0]
    if cell.lastgroup == "escaped":
        text = re.sub(rb'\\(["\\])', rb"\1", text[1:-1])
    return b'"' + text.replace(b'"', b'""') + b'"'


@cache
def _cell_with_quotes(separator: str) -> re.Pattern[bytes]:
    """Match a whole cell that has a quote, in the group `valid`, `escaped` or `typed`."""
    edge = re.escape(separator) + r"\r\n"
    cell_start = rf"(?<![^{edge}])"
    cell_end = rf"(?![^{edge}])"
    valid = rf'"(?:[^"]++|"")*+"{cell_end}'
    escaped = rf'"(?:[^"\\]++|\\.)*+"{cell_end}'
    typed = rf'[^"{edge}]*+"[^{edge}]*+'
    pattern = f"{cell_start}(?:(?P<valid>{valid})|(?P<escaped>{escaped})|(?P<typed>{typed}))"
    return re.compile(pattern.encode(), re.DOTALL)
