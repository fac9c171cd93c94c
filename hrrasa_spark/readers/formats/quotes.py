"""Cutting CSV into pieces that end between rows, and mending the quotes that workers typed.

A cell that keeps CSV's rules is always read by them. A quote that breaks them is part of what was typed,
so its cell ends at the next separator.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import IO

import numpy as np

from hrrasa_spark.core import limits
from hrrasa_spark.core.arrays import Array

PIECE_CHARACTERS = 8 * 2**20
CUT_SHORT = b"\0"  # in place of a last row whose quote was never closed
_LONGEST_CELL = 16 * limits.ANSWER_CHARACTERS
_QUOTE, _LF, _CR = b'"\n\r'


def pieces(text: IO[str], separator: str, padded: bool, has_quoting: bool) -> Iterator[tuple[bytes, bool]]:
    """Valid CSV in UTF-8, each piece with whether a quote in it had to be mended."""
    held = b""
    while True:
        more = text.read(PIECE_CHARACTERS)
        held += (more + text.readline()).encode()
        if padded:
            held = re.sub(rb'("(?:[^"]|"")*+")|(%s) +' % re.escape(separator).encode(), rb"\1\2", held)
        rest, is_mended = b"", has_quoting and not _is_valid(held, separator, is_last=not more)
        if is_mended:
            held, rest = _mended(held, separator, is_last=not more or len(held) > _LONGEST_CELL)
        ends = row_ends(held, has_quoting)
        cut = len(held) if not more else ends[-1] + 1 if len(ends) else 0
        if cut:
            yield held[:cut], is_mended
        held = held[cut:] + rest
        if not more:
            return


def row_ends(piece: bytes, has_quoting: bool) -> Array:
    """Where the line breaks are that end rows."""
    data = np.frombuffer(piece, np.uint8)
    breaks = line_ends(piece)
    return breaks[np.searchsorted(np.flatnonzero(data == _QUOTE), breaks) % 2 == 0] if has_quoting else breaks


def line_ends(piece: bytes) -> Array:
    data = np.frombuffer(piece, np.uint8)
    breaks = data == _LF
    if b"\r" in piece:
        breaks |= (data == _CR) & ~np.append(breaks[1:], False)
    return np.flatnonzero(breaks)


def _is_valid(held: bytes, separator: str, is_last: bool) -> bool:
    """Every other quote opens a cell and the rest close one, but for pairs that stand for a quote."""
    data = np.frombuffer(b"\n" + held + b"\n", np.uint8)
    at, allowed = np.flatnonzero(data == _QUOTE), [_QUOTE, _LF, _CR, ord(separator)]
    is_open = len(at) % 2 and (is_last or len(held) > _LONGEST_CELL)
    return not is_open and bool(
        np.isin(data[at[::2] - 1], allowed).all() and np.isin(data[at[1::2] + 1], allowed).all()
    )


def _mended(held: bytes, separator: str, is_last: bool) -> tuple[bytes, bytes]:
    """As much as can be settled, and the rest, which starts with a quoted cell that may go on."""
    done, at = [], 0
    for cell in _cells_with_quotes(separator).finditer(held):
        if cell.lastgroup == "valid":
            continue
        done.append(held[at : cell.start()])
        is_open = cell[0].startswith(b'"') and _OPEN.match(held, cell.start())
        if is_open and not is_last:
            return b"".join(done), held[cell.start() :]
        if is_open and cell.end() == len(held):
            whole = b"".join(done)
            return whole[: np.append(-1, row_ends(whole, True))[-1] + 1] + CUT_SHORT, b""
        typed = re.sub(rb'\\(["\\])', rb"\1", cell[0][1:-1]) if cell.lastgroup == "escaped" else cell[0]
        done.append(b'"' + typed.replace(b'"', b'""') + b'"')
        at = cell.end()
    return b"".join([*done, held[at:]]), b""


_OPEN = re.compile(rb'"(?:[^"]++|"")*+\Z')


@cache
def _cells_with_quotes(separator: str) -> re.Pattern[bytes]:
    stop = re.escape(separator) + r"\r\n"
    return re.compile(
        (
            rf"(?<![^{stop}])(?:"
            rf'(?P<valid>"(?:[^"]++|"")*+"(?![^{stop}]))'
            rf'|(?P<escaped>"(?:[^"\\]++|\\.)*+"(?![^{stop}]))'  # as Spark's own CSV writer has them
            rf'|(?P<typed>[^"{stop}]*+"[^{stop}]*+))'
        ).encode(),
        re.DOTALL,
    )
