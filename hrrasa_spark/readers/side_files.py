"""Read the small files that go with a log, on the driver: gold, checkpoints and banned workers.

These hold the user's own cells and not the crowd's, so a bad row stops the run instead of being set aside.
In every function here, `what` is the name that error messages give the file, such as `gold`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells, formulas, limits
from hrrasa_spark.core.arrays import Array, run_heads
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.parsers import is_table
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.engines.engine import is_spark_frame
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.readers import log
from hrrasa_spark.readers.columns.request import ColumnRequest, id_inputs
from hrrasa_spark.readers.columns.reshape import refuse_faults
from hrrasa_spark.readers.files.inspection import common_schema
from hrrasa_spark.readers.frames import read_frame


@dataclass(frozen=True)
class ReferenceAnswers:
    """One known answer for each of some tasks.

    Attributes:
        keys: The hashes of the tasks' ids, sorted.
        table: A row for each key, with the column `task` and a column for each of the fields' roles.
    """

    keys: Array
    table: pa.Table


def read_small(data: Any, inputs: Sequence[Input], settings: Settings, spark: Any, what: str) -> pa.Table:
    """Read a frame or a file whole, with columns named by role. One past the limit of rows is refused."""
    request = ColumnRequest.beside_log(settings, inputs)
    if is_spark_frame(data):
        data = data.limit(limits.KNOWN_ANSWERS + 1).toPandas()
    if is_table(data):
        table, _ = read_frame(data, request, f"The {what}")
    else:
        table = _read_until_past_limit(data, request, spark)
    if len(table) > limits.KNOWN_ANSWERS:
        raise InputError(f"The {what} has more than {limits.KNOWN_ANSWERS:,} rows, which is the limit.")
    return table.combine_chunks()


def _read_until_past_limit(name: Any, request: ColumnRequest, spark: Any) -> pa.Table:
    sources = log.mapped_sources(log.find_files([name], spark), request, spark)
    schema = common_schema(sources)
    tables = [schema.empty_table()]
    for source in sources:
        for table in map(refuse_faults, log.read_on_driver([source], schema, spark)):
            tables.append(_as_before_export(table) if source.format == "delimited" else table)
            if sum(map(len, tables)) > limits.KNOWN_ANSWERS:
                return pa.concat_tables(tables)
    return pa.concat_tables(tables)


def _as_before_export(table: pa.Table) -> pa.Table:
    """An audit, a review or an export may come back as a CSV file, with its formulas escaped."""
    columns = [
        formulas.unescaped(column) if cells.is_text(column.type) else column for column in table.columns
    ]
    return pa.table(columns, schema=table.schema)


def read_reference(
    data: Any,
    fields: Sequence[Field],
    settings: Settings,
    spark: Any,
    what: str,
    with_vectors: bool = False,
) -> ReferenceAnswers:
    """Read one known answer for each task. A row without an answer is ignored, and repeated rows must agree.

    Set `with_vectors` if the log has a vector for each answer. The known answers then need theirs too.
    """
    inputs = [
        each
        for field in fields
        for each in field.parser.inputs
        if with_vectors or each.role in field.parser.names
    ]
    table = read_small(data, [*id_inputs(settings, "task"), *inputs], settings, spark, what)
    for wanted in inputs:
        if wanted.holds == "vectors" and with_vectors and wanted.role not in table.column_names:
            raise InputError(f"The log has {wanted.role}s, so the {what} needs an {wanted.role} column too.")

    columns = {"task": cells.as_text(table["task"])} | known_answers(table, fields, what)
    is_answered = has_answer(columns, fields)
    if (is_answered & cells.is_blank(columns["task"])).any():
        raise InputError(f"A row of the {what} has an answer and no task.")
    if not is_answered.any():
        raise InputError(f"The {what} holds no answers.")
    return _one_row_per_task(pa.table(columns).filter(is_answered), what)


def _one_row_per_task(table: pa.Table, what: str) -> ReferenceAnswers:
    """Sort the rows by their tasks' keys, and drop the repeats after checking that they agree."""
    keys = cells.id_keys(table["task"])
    order = np.argsort(keys)
    table = table.take(order)
    is_first = run_heads(keys[order])
    repeats = np.flatnonzero(~is_first)
    repeated_rows = table.take(repeats).to_pylist()
    previous_rows = table.take(repeats - 1).to_pylist()
    for row, previous in zip(repeated_rows, previous_rows, strict=True):
        # The rows are compared as text, because NaN does not equal itself.
        if repr(row) != repr(previous):
            raise InputError(f"The task {row['task']!r} has two answers in the {what}.")
    return ReferenceAnswers(keys[order][is_first], table.filter(is_first).combine_chunks())


def known_answers(table: pa.Table, fields: Sequence[Field], what: str) -> dict[str, Any]:
    """Parse the fields' columns, and return their values by role. A missing answer column becomes nulls.

    Raises:
        InputError: A cell is not a valid answer.
    """
    columns = {}
    for field in fields:
        for wanted in field.parser.inputs:
            role = wanted.role
            if role in table.column_names:
                column = table[role]
            elif role in field.parser.names:
                column = pa.nulls(len(table), pa.string())
            else:
                continue
            columns[role], is_invalid = field.parser.parse_known(role, column)
            if is_invalid.any():
                row = int(is_invalid.argmax())
                raise InputError(
                    f"The task {table['task'][row].as_py()!r} has {column[row].as_py()!r:.60} in the {what}, "
                    f"which is no valid {field.parser.names[role]}."
                )
    return columns


def has_answer(columns: Mapping[str, Any], fields: Sequence[Field]) -> Array:
    """Flag the rows in which at least one field has a value."""
    has_value = [np.asarray(columns[role].is_valid()) for field in fields for role in field.parser.names]
    return np.any(has_value, axis=0)
