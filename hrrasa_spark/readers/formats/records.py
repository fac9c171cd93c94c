"""Turn records, which are JSON objects or the rows of a nested export, into columns of text."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.numbers import vectors
from hrrasa_spark.core.settings import KINDS
from hrrasa_spark.readers.columns.header import unsupported_kind_error
from hrrasa_spark.readers.columns.mapping import ColumnMapping
from hrrasa_spark.readers.platforms.platform import Control, Platform, Record


class RecordChunk(NamedTuple):
    """Some records of a file, and a description of each one among them that could not be read."""

    records: list[Record]
    faults: list[str]


class TableChunk(NamedTuple):
    """Some rows of a file under their own column names, and a description of each that could not be read."""

    table: pa.Table
    faults: list[str]


def flattened(platform: Platform | None, chunk: RecordChunk) -> RecordChunk:
    """Flatten the records if the platform nests its answers. A malformed record becomes a fault."""
    if platform is None or platform.nesting is None:
        return chunk
    records: list[Record] = []
    faults = list(chunk.faults)
    for record in chunk.records:
        try:
            # The list is made first, so that a record which fails half way adds nothing.
            records += list(platform.nesting.flatten(record))
        except (ValueError, TypeError, KeyError, AttributeError):
            record_id = record.get(platform.assignment) if platform.assignment else None
            faults.append(f"{record_id or 'a record'} is not laid out as {platform.name} exports it")
    return RecordChunk(records, faults)


def column_kinds(records: Iterable[Record]) -> dict[str, str | None]:
    """Return every key of the records, with the kind of its control if the export states one."""
    kinds_of_key: dict[str, set[str]] = {}
    for record in records:
        for key, value in record.items():
            kinds = kinds_of_key.setdefault(key, set())
            if isinstance(value, Control):
                kinds.add(value.kind)
    return {key: widest_kind(kinds) for key, kinds in kinds_of_key.items()}


def widest_kind(kinds: Iterable[str | None]) -> str | None:
    """Return the one kind of a control that seems to be of several kinds in different records.

    A kind that cannot be aggregated wins. Next comes `set`, because a set with one tick looks like a label.
    Any other tie goes to the last name in alphabetical order, so that the records' order does not matter.
    """
    return max(filter(None, kinds), key=lambda kind: (kind not in KINDS, kind == "set", kind), default=None)


def to_table(chunk: RecordChunk, names: Sequence[str], mapping: ColumnMapping) -> TableChunk:
    """Make a column of each of these keys. It holds vectors if its role does, and otherwise text."""
    records, faults = chunk
    try:
        return TableChunk(pa.table({name: _column(records, name, mapping) for name in names}), faults)
    except UnicodeEncodeError as error:
        # JSON can hold half of a surrogate pair, and UTF-8 cannot. Drop the records that have this text.
        valid = [record for record in records if error.object not in map(_text, record.values())]
        new_faults = ["a record has half of a UTF-16 surrogate pair"] * (len(records) - len(valid))
        return to_table(RecordChunk(valid, faults + new_faults), names, mapping)


def _column(records: list[Record], name: str, mapping: ColumnMapping) -> pa.Array:
    values = [record.get(name) for record in records]
    if name in mapping.vector_columns:
        return vectors(values)
    other_types = set(map(type, values)) - {str, type(None)}
    if not other_types:
        return cells.from_values(values)
    if Control in other_types:
        kind = widest_kind(value.kind for value in values if isinstance(value, Control))
        if kind not in KINDS:
            raise unsupported_kind_error(name, str(kind))
    if name in mapping.id_columns:
        values = _checked_ids(values, other_types, name)
    return cells.from_values(list(map(_text, values)))


def _checked_ids(values: list[Any], types: set[type], name: str) -> list[Any]:
    """Refuse ids that are lists or objects, and write the id 7.0 as 7."""
    if types & {dict, list}:
        raise InputError(
            f"In the JSON, {name!r} holds many values in place of an id. Save one object for each "
            "answer, as pandas does with orient='records'."
        )
    if Decimal not in types:
        return values
    # pandas writes a column of integers as floats if one of them is missing.
    return [re.sub(r"\.0$", "", str(value)) if isinstance(value, Decimal) else value for value in values]


def _text(value: Any) -> str | None:
    """Write a value as text. A JSON number stays as it was written, so that 1.10 is not 1.1."""
    if isinstance(value, Control):
        return value.text
    return str(value) if isinstance(value, Decimal) else cells.text_of(value)
