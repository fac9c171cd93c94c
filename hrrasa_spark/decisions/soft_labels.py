"""Spreading the probabilities of a label's classes over a column each, for `export`."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import owners
from hrrasa_spark.engines.engine import Engine, Frame

# A label with more classes keeps only its list. Excel's sheet has room for 16 labels of this size.
_MOST_CLASSES = 1_000
_CELLS_AT_ONCE = 5_000_000
_LABEL_CHARACTERS = 200


def with_class_columns(engine: Engine, table: Frame) -> Iterator[pa.Table]:
    """Bring a table to the driver in pieces. If it lists probabilities, add a column for each class."""
    schema = table.schema if isinstance(table, pa.Table) else engine.schema(table)
    taken, spread = {name.lower() for name in schema.names}, {}
    for name in (column.name for column in schema if _holds_probabilities(column.type)):
        if labels := _labels_in(engine.pieces(table, [name])):
            prefix = name.rpartition("probabilities")[0] + "probability_"
            spread[name] = labels, [_free_name(prefix + _as_heading(label), taken) for label in labels]
    if not spread:
        yield from engine.pieces(table)
        return
    rows_at_once = _CELLS_AT_ONCE // len(taken)
    for piece in engine.pieces(table):
        for start in range(0, max(len(piece), 1), rows_at_once):
            rows = piece.slice(start, rows_at_once)
            columns = cells.columns_of(rows)
            for name, (labels, headings) in spread.items():
                columns |= zip(headings, _by_class(cells.whole(rows[name]), labels), strict=True)
            yield pa.table(columns)


def _holds_probabilities(column_type: pa.DataType) -> bool:
    if not pa.types.is_list(column_type) or not pa.types.is_struct(column_type.value_type):
        return False
    return [entry.name for entry in column_type.value_type] == ["label", "probability"]


def _labels_in(pieces: Iterable[pa.Table]) -> list[str]:
    """List the classes as text, in the order of their own type. The list is empty if there are too many."""
    labels = pa.concat_arrays([pc.unique(cells.whole(piece[0]).flatten().field("label")) for piece in pieces])
    labels = pc.unique(labels)
    if len(labels) > _MOST_CLASSES:
        return []
    return pc.fill_null(cells.as_text(labels.take(pc.sort_indices(labels))), "").to_pylist()


def _as_heading(label: str) -> str:
    """Keep a heading to one line. It follows a prefix, so it cannot start a formula."""
    printable = "".join(character if character.isprintable() else " " for character in label)
    return printable[:_LABEL_CHARACTERS] or "empty"


def _free_name(name: str, taken: set[str]) -> str:
    """Take a name that no other column has, in any case."""
    while name.lower() in taken:
        name += "_"
    taken.add(name.lower())
    return name


def _by_class(lists: pa.Array, labels: Sequence[str]) -> list[pa.Array]:
    """A class that a task does not list has the probability 0. A task with no result has none at all."""
    entries = lists.flatten()
    listed = pc.fill_null(cells.as_text(entries.field("label")), "")
    task = owners(np.asarray(lists.value_lengths().fill_null(0)))
    probabilities = np.zeros((len(labels), len(lists)))
    probabilities[np.asarray(pc.index_in(listed, pa.array(labels))), task] = entries.field("probability")
    has_no_result = np.asarray(lists.is_null())
    return [pa.array(row, mask=has_no_result) for row in probabilities]
