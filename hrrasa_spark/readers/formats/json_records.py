"""Read records from JSON Lines, a JSON array, or a series of indented objects, a chunk at a time."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import IO, Any

from hrrasa_spark.core import limits
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.readers.formats.records import RecordChunk

# The layout of a file is told from this many characters at its start.
_HEAD_CHARACTERS = 4096
# This much text is read at a time, which bounds the memory that its Python objects take.
_CHUNK_CHARACTERS = 4 * 2**20
# Text that is this long and still not a whole value is taken to be invalid, before it fills the memory.
_LONGEST_RECORD = 64 * limits.ANSWER_CHARACTERS
_BETWEEN_VALUES = re.compile(r"[\s,]*")


def read_records(text: IO[str], origin: str, start_byte: int = 0) -> Iterator[RecordChunk]:
    """Yield the records of a JSON file in chunks.

    Args:
        text: The text of the file, or of one piece of a JSON Lines file.
        origin: What error messages call the file.
        start_byte: Where the piece starts in the file. Its lines are numbered from there.
    """
    head = text.read(_HEAD_CHARACTERS)
    if start_byte:
        yield from _read_lines(head, text, f" after byte {start_byte:,}")
    elif head.lstrip().startswith("["):
        yield from _read_values(head.lstrip()[1:], text, origin, closing="]")
    elif is_indented(head):
        yield from _read_values(head, text, origin, closing="")
    else:
        yield from _read_lines(head, text, "")


def is_indented(head: str) -> bool:
    """Tell whether a file starts with an object that is spread over several lines."""
    return bool(re.match(r"\s*\{[ \t]*[\r\n]", head))


def _decoder() -> json.JSONDecoder:
    """Make a decoder that allows control characters in text, and keeps the digits of every number."""
    return json.JSONDecoder(strict=False, parse_float=Decimal)


def _chunk_of(values: list[Any], faults: list[str]) -> RecordChunk:
    records = [value for value in values if type(value) is dict]
    return RecordChunk(records, faults + ["a value is not a JSON object"] * (len(values) - len(records)))


def _read_lines(head: str, text: IO[str], place: str) -> Iterator[RecordChunk]:
    """Read JSON Lines. An invalid line is a fault, whose message has `place` after the line's number."""
    decode = _decoder().decode
    lines = (head + text.readline()).removesuffix("\n").split("\n") + text.readlines(_CHUNK_CHARACTERS)
    first_number = 1
    while lines:
        values = []
        faults = []
        for number, line in enumerate(lines, first_number):
            try:
                values.append(decode(line))
            except (ValueError, RecursionError):
                if line.strip():
                    faults.append(f"line {number}{place} is not valid JSON")
        yield _chunk_of(values, faults)
        first_number += len(lines)
        lines = text.readlines(_CHUNK_CHARACTERS)


def _read_values(head: str, text: IO[str], origin: str, closing: str) -> Iterator[RecordChunk]:
    """Read values that follow one another until `closing` ends the file, without holding them all."""
    pending = head
    while True:
        more = text.read(_CHUNK_CHARACTERS)
        values, pending = _leading_values(pending + more)
        yield _chunk_of(values, [])
        if not more and pending.strip() == closing:
            return
        if not more or len(pending) > _LONGEST_RECORD:
            raise InputError(f"{origin} is cut short, or is not valid JSON. Export it again.")


def _leading_values(text: str) -> tuple[list[Any], str]:
    """Decode the complete values at the start of the text. Return them and the text that is left."""
    decode = _decoder().raw_decode
    values = []
    position = 0
    try:
        while True:
            gap = _BETWEEN_VALUES.match(text, position)
            position = gap.end() if gap else position
            value, position = decode(text, position)
            values.append(value)
    except (ValueError, RecursionError):
        return values, text[position:]
