"""The small files that go with a log, read on the driver: gold, checkpoints and banned workers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hrrasa_spark import limits
from hrrasa_spark.config import Settings
from hrrasa_spark.errors import InputError
from hrrasa_spark.io import cells, log
from hrrasa_spark.io.inspection import common_schema
from hrrasa_spark.io.layout import Request
from hrrasa_spark.io.picking import refuse_faults
from hrrasa_spark.kernels.arrays import Array, run_heads
from hrrasa_spark.kernels.text import is_blank
from hrrasa_spark.runners.base import is_spark_frame
from hrrasa_spark.runners.local import LocalRunner


@dataclass(frozen=True)
class Known:
    """Answers by task, in the order of the tasks' sorted `keys`."""

    keys: Array
    table: pa.Table


def read_small(data: Any, roles: Sequence[str], settings: Settings, spark: Any, what: str) -> pa.Table:
    request = Request.beside_log(settings, roles)
    if is_spark_frame(data):
        data = data.limit(limits.KNOWN_ANSWERS + 1).toPandas()
    if isinstance(data, pd.DataFrame):
        request.resolve([str(name) for name in data.columns], f"The {what}")
        tables = [log.open_log(data, request, LocalRunner()).frame]
    else:
        sources = log.inspect_all(log.find_files([data], spark), request, spark)
        schema = common_schema(sources)
        tables = [schema.empty_table()]
        for table in log.read_on_driver(sources, schema, spark):
            tables.append(refuse_faults(table))
            if sum(map(len, tables)) > limits.KNOWN_ANSWERS:
                break
    table = pa.concat_tables(tables)
    if len(table) > limits.KNOWN_ANSWERS:
        raise InputError(f"The {what} has more than {limits.KNOWN_ANSWERS:,} rows, which is the limit.")
    if "embedding" in roles and "embedding" not in table.column_names:
        raise InputError(f"The log has embeddings, so the {what} needs an embedding column too.")
    return table.select(roles).combine_chunks()


def read_known(data: Any, roles: Sequence[str], settings: Settings, spark: Any, what: str) -> Known:
    """One answer for each task. A row with no answer says nothing, and rows that repeat must agree."""
    table = read_small(data, ["task", *roles], settings, spark, what)
    columns: dict[str, Any] = {"task": cells.id_text(table["task"])}
    answered = np.zeros(len(table), bool)
    for role in roles:
        if role.startswith("rating"):
            columns[role] = values = cells.numbers(table[role])
            _refuse(np.isinf(values), table, f"has a rating that is not a number in the {what}")
            answered |= ~np.isnan(values)
        elif role == "output":
            columns[role] = table[role].cast(pa.string())
            answered |= ~is_blank(columns[role])
        else:
            columns[role] = table[role].cast(pa.list_(pa.float64()))
    if (answered & is_blank(columns["task"])).any():
        raise InputError(f"A row of the {what} has an answer and no task.")
    if not answered.any():
        raise InputError(f"The {what} holds no answers.")

    table = pa.table(columns).filter(answered)
    keys = cells.id_keys(table["task"])
    table, heads = table.take(np.argsort(keys)), run_heads(np.sort(keys))
    again = np.flatnonzero(~heads)
    pairs = zip(table.take(again).to_pylist(), table.take(again - 1).to_pylist(), strict=True)
    _refuse(
        np.array([repr(a) != repr(b) for a, b in pairs]), table.take(again), f"has two answers in the {what}"
    )
    return Known(np.unique(keys), table.filter(heads).combine_chunks())


def _refuse(wrong: Array, table: pa.Table, how: str) -> None:
    if wrong.any():
        raise InputError(f"The task {table['task'][int(wrong.argmax())].as_py()!r} {how}.")
