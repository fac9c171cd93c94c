"""Logs that are in memory already: pandas frames, Arrow tables, and whatever can become one."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.numbers import vectors
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.where.filtering import condition_of
from hrrasa_spark.readers.columns.header import Kinds
from hrrasa_spark.readers.columns.mapping import ColumnMapping
from hrrasa_spark.readers.platforms.known import nesting
from hrrasa_spark.readers.platforms.platform import Record
from hrrasa_spark.readers.formats.records import flattened, kinds_in, record_table
from hrrasa_spark.readers.columns.reshape import pick

_SAMPLE_ROWS = 5_000


def read_frame(
    data: Any, request: ColumnRequest, origin: str = "The DataFrame"
) -> tuple[pa.Table, ColumnMapping]:
    """The rows by role, those that meet `where` alone."""
    data = as_table(_from_series(data, request, origin) if isinstance(data, pd.Series) else data, origin)
    names = _names(data)
    if request.is_log and (records := _flat_records(data)):
        return _from_records(records, request, origin)
    return _from_columns(data, names, request, request.resolve(names, origin))


def frame_kinds(data: Any) -> Kinds:
    """Its columns, with the kinds of the controls if it is an export that says."""
    if isinstance(data, pd.Series):
        return {}
    return kinds_in(_flat_records(data[:_SAMPLE_ROWS])) or dict.fromkeys(_names(data))


def _names(data: pd.DataFrame | pa.Table) -> list[str]:
    return data.column_names if isinstance(data, pa.Table) else [str(name) for name in data.columns]


def _flat_records(data: pd.DataFrame | pa.Table) -> list[Record]:
    """None unless it is the export of a platform that nests its answers."""
    if not (platform := nesting(_names(data))):
        return []
    is_arrow = isinstance(data, pa.Table)
    rows = data.to_pylist() if is_arrow else data.astype(object).where(data.notna(), None).to_dict("records")
    records, faults = flattened(platform, (rows, []))
    if faults and records:
        raise InputError(f"In the export, {faults[0]}.")
    return records


def _from_records(
    records: list[Record], request: ColumnRequest, origin: str
) -> tuple[pa.Table, ColumnMapping]:
    names = list(kinds := kinds_in(records))
    mapping, condition = request.resolve(names, origin, kinds), condition_of(request)
    wanted = list(dict.fromkeys([*mapping.used(names), *(condition.mentions(names) if condition else ())]))
    return _from_columns(record_table((records, []), wanted, mapping)[0], wanted, request, mapping)


def _from_columns(
    data: Any, names: list[str], request: ColumnRequest, mapping: ColumnMapping
) -> tuple[pa.Table, ColumnMapping]:
    def column(name: str) -> Any:
        return data[name] if isinstance(data, pa.Table) else data.iloc[:, names.index(name)]

    def typed(names: list[str]) -> pa.Table:
        convert = cells.plain if isinstance(data, pa.Table) else cells.from_pandas
        return pa.table({name: convert(column(name)) for name in names})

    embedding = mapping.columns.get("embedding")
    table = typed([name for name in mapping.used(names) if name != embedding])
    rows = np.arange(len(table))
    if condition := condition_of(request):
        condition.check(names)
        rows = rows[condition.mask(typed(condition.mentions(names) or names[:1]))]
    if embedding is None:
        return pick(mapping, table.take(rows) if condition else table), mapping
    if isinstance(data, pa.Table) and cells.is_vector(column(embedding).type):
        lists = column(embedding)
        narrow = lists.type.value_type == pa.float32()
        table = table.append_column(
            embedding, lists.cast(pa.large_list(pa.float32() if narrow else pa.float64()))
        )
        return pick(mapping, table.take(rows) if condition else table), mapping
    # Grouping by task now moves pointers. Later it would copy every embedding a second time.
    if mapping.columns.get("task") in table.column_names:
        rows = rows[np.argsort(cells.codes(table[mapping.columns["task"]])[rows], kind="stable")]
    table = table.take(rows).append_column(embedding, vectors(column(embedding).to_numpy()[rows]))
    return pick(mapping, table), mapping


def as_table(data: Any, origin: str = "The DataFrame") -> Any:
    """As pandas or Arrow. A stream can be read only once, so this comes before anything looks at it."""
    if isinstance(data, pd.DataFrame | pd.Series | pa.Table):
        return data
    if hasattr(data, "collect"):  # a polars LazyFrame
        data = data.collect()
    try:
        # `to_arrow` first, since polars streams its text as views, which most of Arrow's functions refuse.
        return pa.table(data.to_arrow() if hasattr(data, "to_arrow") else data)
    except (TypeError, ValueError):
        raise InputError(
            f"{origin} is a {type(data).__name__}, which cannot become an Arrow table."
        ) from None


def _from_series(series: "pd.Series[Any]", request: ColumnRequest, origin: str) -> pd.DataFrame:
    """The values are the one column that is wanted, or else the answers, by task."""
    names = [each.names[0] for each in request.inputs if not each.is_optional]
    if len(names) > 2:
        raise InputError(f"{origin} is a Series, and needs the columns {', '.join(names)}. Pass a DataFrame.")
    return pd.DataFrame(dict(zip(names[::-1], (series.array, series.index.to_flat_index()), strict=False)))
