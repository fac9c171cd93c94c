"""From records, which are JSON objects or a nesting platform's rows, to columns of text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.numbers import vectors
from hrrasa_spark.core.settings import KINDS
from hrrasa_spark.readers.columns.header import refusal
from hrrasa_spark.readers.columns.mapping import ColumnMapping
from hrrasa_spark.readers.platforms.platform import Control, Platform, Record

Chunk = tuple[list[Record], list[str]]  # the records, and what was wrong with each that is not one


def flattened(platform: Platform | None, chunk: Chunk) -> Chunk:
    if platform is None or platform.flatten is None:
        return chunk
    records: list[Record] = []
    faults = list(chunk[1])
    for record in chunk[0]:
        try:
            records += list(platform.flatten(record))
        except (ValueError, TypeError, KeyError, AttributeError):
            which = record.get(platform.assignment) or "a record"
            faults.append(f"{which} is not laid out as {platform.name} exports it")
    return records, faults


def kinds_in(records: Iterable[Record]) -> dict[str, str | None]:
    """Every key, with the kind of its control if the export says."""
    found: dict[str, set[str]] = {}
    for record in records:
        for name, value in record.items():
            found.setdefault(name, set()).update([value.kind] if isinstance(value, Control) else ())
    return {name: widest(kinds) for name, kinds in found.items()}


def widest(kinds: Iterable[str | None]) -> str | None:
    """A control with one tick here and two there is a set. One that is ever a span is no kind at all."""
    return max(filter(None, kinds), key=lambda kind: (kind not in KINDS, kind == "set", kind), default=None)


def record_table(chunk: Chunk, names: Sequence[str], mapping: ColumnMapping) -> tuple[pa.Table, list[str]]:
    records, faults = chunk
    try:
        return pa.table({name: _column(records, name, mapping.columns) for name in names}), faults
    except UnicodeEncodeError as error:  # JSON can hold half of a surrogate pair, and no text format can
        whole = [each for each in records if error.object not in map(_text, each.values())]
        faults = faults + ["a record has half of a UTF-16 surrogate pair"] * (len(records) - len(whole))
        return record_table((whole, faults), names, mapping)


def _column(records: list[Record], name: str, roles: Mapping[str, str]) -> pa.Array:
    values = [record.get(name) for record in records]
    if name == roles.get("embedding"):
        return vectors(values)
    types = set(map(type, values)) - {str, type(None)}
    if (
        Control in types
        and (kind := widest(each.kind for each in values if isinstance(each, Control))) not in KINDS
    ):
        raise refusal(name, str(kind))
    if name in (roles.get("task"), roles.get("worker")):
        if types & {dict, list}:
            raise InputError(
                f"In the JSON, {name!r} holds many values in place of an id. Save one object for each "
                "answer, as pandas does with orient='records'."
            )
        if Decimal in types:  # pandas writes integers so, where one is missing
            values = [
                re.sub(r"\.0$", "", str(each)) if isinstance(each, Decimal) else each for each in values
            ]
    return cells.from_values(list(map(_text, values)) if types else values)


def _text(value: Any) -> str | None:
    """A JSON number is kept as it was written, so that 1.10 is not 1.1."""
    if isinstance(value, Control):
        return value.text
    return str(value) if isinstance(value, Decimal) else cells.text_of(value)
