"""The small files that go with a log, read on the driver: gold, checkpoints and banned workers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.arrays import Array, run_heads
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.parsers import is_table
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.engines.engine import is_spark_frame
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.handover import Columns
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.readers import log
from hrrasa_spark.readers.columns.request import ColumnRequest, id_inputs
from hrrasa_spark.readers.frames import read_frame
from hrrasa_spark.readers.files.inspection import common_schema
from hrrasa_spark.readers.columns.reshape import refuse_faults


@dataclass(frozen=True)
class ReferenceAnswers:
    """Answers by task, in the order of the tasks' sorted `keys`."""

    keys: Array
    table: pa.Table


def read_small(data: Any, inputs: Sequence[Input], settings: Settings, spark: Any, what: str) -> pa.Table:
    request = ColumnRequest.beside_log(settings, inputs)
    if is_spark_frame(data):
        data = data.limit(limits.KNOWN_ANSWERS + 1).toPandas()
    if is_table(data):
        tables = [read_frame(data, request, f"The {what}")[0]]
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
    return table.combine_chunks()


def read_reference(
    data: Any, fields: Sequence[Field], settings: Settings, spark: Any, what: str, embedded: bool = False
) -> ReferenceAnswers:
    """One answer for each task. A row with no answer says nothing, and rows that repeat must agree."""
    inputs = [each for field in fields for each in field.inputs if embedded or each.role in field.names]
    table = read_small(data, [*id_inputs(settings, "task"), *inputs], settings, spark, what)
    if embedded and "embedding" not in table.column_names:
        raise InputError(f"The log has embeddings, so the {what} needs an embedding column too.")
    columns = {"task": cells.as_text(table["task"])} | known_answers(table, fields, what)
    answered = has_answer(columns, fields)
    if (answered & cells.is_blank(columns["task"])).any():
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
    return ReferenceAnswers(np.unique(keys), table.filter(heads).combine_chunks())


def known_answers(table: pa.Table, fields: Sequence[Field], what: str) -> Columns:
    """The fields' columns as values. These are the user's own cells, so a bad one is refused."""
    columns = {}
    for field in fields:
        for role in (each.role for each in field.inputs if each.role in (*table.column_names, *field.names)):
            column = table[role] if role in table.column_names else pa.nulls(len(table), pa.string())
            columns[role], invalid = field.known(role, column)
            if invalid.any():
                cell = table[role][int(invalid.argmax())].as_py()
                _refuse(
                    invalid, table, f"has {cell!r:.60} in the {what}, which is no valid {field.names[role]}"
                )
    return columns


def has_answer(columns: Columns, fields: Sequence[Field]) -> Array:
    return np.any([np.asarray(columns[role].is_valid()) for field in fields for role in field.names], axis=0)


def _refuse(wrong: Array, table: pa.Table, how: str) -> None:
    if wrong.any():
        raise InputError(f"The task {table['task'][int(wrong.argmax())].as_py()!r} {how}.")
