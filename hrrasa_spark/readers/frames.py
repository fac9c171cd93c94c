"""Read a log that is in memory already: a pandas DataFrame, an Arrow table, or whatever can become one."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.numbers import vectors
from hrrasa_spark.readers.columns.header import ColumnKinds
from hrrasa_spark.readers.columns.mapping import ColumnMapping
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.columns.reshape import to_roles
from hrrasa_spark.readers.formats.records import RecordChunk, column_kinds, flattened, to_table
from hrrasa_spark.readers.platforms.known import nesting_platform
from hrrasa_spark.readers.platforms.platform import Record
from hrrasa_spark.readers.where.filtering import condition_of

LocalFrame: TypeAlias = pd.DataFrame | pa.Table

# The kinds of an export's controls are told from this many rows, because flattening them is slow.
_SAMPLE_ROWS = 5_000


def read_frame(
    data: Any, request: ColumnRequest, origin: str = "The DataFrame"
) -> tuple[pa.Table, ColumnMapping]:
    """Return the answers that meet `--where`, with columns named by role, and the mapping that named them."""
    if isinstance(data, pd.Series):
        data = _series_as_frame(data, request, origin)
    frame = as_table(data, origin)
    if request.is_log and (records := _flat_records(frame)):
        kinds = column_kinds(records)
        mapping = request.resolve(list(kinds), origin, kinds)
        frame = _table_of_records(records, list(kinds), request, mapping)
    else:
        mapping = request.resolve(_column_names(frame), origin)
    return to_roles(mapping, _used_cells(frame, request, mapping)), mapping


def frame_kinds(data: Any) -> ColumnKinds:
    """Return the frame's columns, with the kinds of the controls if it is an export that states them."""
    if isinstance(data, pd.Series):
        return {}
    return column_kinds(_flat_records(data[:_SAMPLE_ROWS])) or dict.fromkeys(_column_names(data))


def as_table(data: Any, origin: str = "The DataFrame") -> Any:
    """Convert any other library's frame to an Arrow table, and leave those of pandas and Arrow as they are.

    A stream of batches can be read only once, so call this before anything else looks at the data.
    """
    if isinstance(data, pd.DataFrame | pd.Series | pa.Table):
        return data
    if hasattr(data, "collect"):  # This is a polars LazyFrame.
        data = data.collect()
    try:
        # Prefer `to_arrow`, since polars streams its text as views, which most of Arrow's functions refuse.
        return pa.table(data.to_arrow() if hasattr(data, "to_arrow") else data)
    except (TypeError, ValueError):
        raise InputError(
            f"{origin} is a {type(data).__name__}, which cannot become an Arrow table."
        ) from None


def _series_as_frame(series: "pd.Series[Any]", request: ColumnRequest, origin: str) -> pd.DataFrame:
    """Take a Series for the one column that is wanted or, if two are, for answers indexed by task."""
    names = [wanted.names[0] for wanted in request.inputs if not wanted.is_optional]
    if len(names) > 2:
        raise InputError(f"{origin} is a Series, and needs the columns {', '.join(names)}. Pass a DataFrame.")
    columns: dict[str, Any] = {names[-1]: series.array}
    if len(names) == 2:
        columns[names[0]] = series.index.to_flat_index()
    return pd.DataFrame(columns)


def _column_names(frame: LocalFrame) -> list[str]:
    return frame.column_names if isinstance(frame, pa.Table) else [str(name) for name in frame.columns]


def _column(frame: LocalFrame, name: str) -> Any:
    if isinstance(frame, pa.Table):
        return frame[name]
    # Go by position, because the labels of pandas' columns need not be strings.
    return frame.iloc[:, _column_names(frame).index(name)]


def _flat_records(frame: LocalFrame) -> list[Record]:
    """Flatten the export of a platform that nests its answers. Any other frame gives no records."""
    platform = nesting_platform(_column_names(frame))
    if platform is None:
        return []
    if isinstance(frame, pa.Table):
        rows = frame.to_pylist()
    else:
        rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    records, faults = flattened(platform, RecordChunk(rows, []))
    # If every record is malformed, then the frame has the platform's columns by chance.
    if faults and records:
        raise InputError(f"In the export, {faults[0]}.")
    return records


def _table_of_records(
    records: list[Record], names: Sequence[str], request: ColumnRequest, mapping: ColumnMapping
) -> pa.Table:
    """Make a table of the keys that have a role or that `--where` mentions."""
    wanted = mapping.used_columns(names)
    if condition := condition_of(request):
        wanted += condition.mentioned_columns(names)
    return to_table(RecordChunk(records, []), list(dict.fromkeys(wanted)), mapping).table


def _used_cells(frame: LocalFrame, request: ColumnRequest, mapping: ColumnMapping) -> pa.Table:
    """Convert to Arrow the columns that have a role, in the rows that meet `--where`."""
    vector_names = mapping.vector_columns
    other_names = [name for name in mapping.used_columns(_column_names(frame)) if name not in vector_names]
    table = _converted(frame, other_names)
    rows = _rows_meeting_condition(frame, request) if request.where else np.arange(len(table))

    if all(_is_arrow_vector(frame, name) for name in vector_names):
        for name in vector_names:
            lists = _column(frame, name)
            table = table.append_column(name, lists.cast(pa.large_list(cells.vector_number_type(lists.type))))
        return table.take(rows) if request.where else table

    # The vectors are Python objects, so grouping the rows by task now only moves pointers. Grouping them
    # after the conversion would copy every vector a second time.
    if mapping.columns.get("task") in table.column_names:
        task_numbers = cells.codes(table[mapping.columns["task"]])
        rows = rows[np.argsort(task_numbers[rows], kind="stable")]
    table = table.take(rows)
    for name in vector_names:
        table = table.append_column(name, vectors(_column(frame, name).to_numpy()[rows]))
    return table


def _is_arrow_vector(frame: LocalFrame, name: str) -> bool:
    return isinstance(frame, pa.Table) and cells.is_vector(frame[name].type)


def _converted(frame: LocalFrame, names: Sequence[str]) -> pa.Table:
    convert = cells.plain if isinstance(frame, pa.Table) else cells.from_pandas
    return pa.table({name: convert(_column(frame, name)) for name in names})


def _rows_meeting_condition(frame: LocalFrame, request: ColumnRequest) -> Array:
    condition = condition_of(request)
    assert condition
    names = _column_names(frame)
    condition.check(names)
    # A condition that mentions no column still needs one, to give the table its length.
    return np.flatnonzero(condition.mask(_converted(frame, condition.mentioned_columns(names) or names[:1])))
