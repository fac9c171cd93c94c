"""JSON Lines, JSON arrays and indented objects."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import IO, Any

from hrrasa_spark.core import limits
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.readers.formats.records import Chunk

_CHUNK_CHARACTERS = 4 * 2**20
_LONGEST_RECORD = 64 * limits.ANSWER_CHARACTERS
_BETWEEN = re.compile(r"[\s,]*")


def read_records(text: IO[str], origin: str, place: str = "") -> Iterator[Chunk]:
    """Chunks of records from JSON Lines, an array, or indented objects. `place` says where line 1 is."""
    head = text.read(4096)
    if head.lstrip().startswith("[") and not place:
        chunks = _values(head.lstrip()[1:], text, origin, "]")
    elif is_indented(head) and not place:
        chunks = _values(head, text, origin, "")
    else:
        chunks = _lines(head, text, place)
    for values, faults in chunks:
        records = [value for value in values if type(value) is dict]
        yield records, faults + ["a value is not a JSON object"] * (len(values) - len(records))


def is_indented(head: str) -> bool:
    return bool(re.match(r"\s*\{[ \t]*[\r\n]", head))


def _lines(head: str, text: IO[str], place: str) -> Iterator[tuple[list[Any], list[str]]]:
    lines, before = (head + text.readline()).removesuffix("\n").split("\n"), 0
    decode = json.JSONDecoder(strict=False, parse_float=Decimal).decode
    while lines := lines + text.readlines(_CHUNK_CHARACTERS):
        values, faults = [], []
        for number, line in enumerate(lines, before + 1):
            try:
                values.append(decode(line))
            except (ValueError, RecursionError):
                if line.strip():
                    faults.append(f"line {number}{place} is not valid JSON")
        yield values, faults
        lines, before = [], before + len(lines)


def _values(held: str, text: IO[str], origin: str, end: str) -> Iterator[tuple[list[Any], list[str]]]:
    """The values up to `end`, without holding them all."""
    decode = json.JSONDecoder(strict=False, parse_float=Decimal).raw_decode
    while True:
        more = text.read(_CHUNK_CHARACTERS)
        held += more
        values, at = [], 0
        try:
            while True:
                at = _BETWEEN.match(held, at).end()  # type: ignore[union-attr]
                value, at = decode(held, at)
                values.append(value)
        except (ValueError, RecursionError):
            held = held[at:]
        yield values, []
        if not more and held.strip() == end:
            return
        if not more or len(held) > _LONGEST_RECORD:
            raise InputError(f"{origin} is cut short, or is not valid JSON. Export it again.")
