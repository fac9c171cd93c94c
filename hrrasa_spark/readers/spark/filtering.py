"""Apply `--where` to a Spark DataFrame."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import functions as sql

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import SettingsError
from hrrasa_spark.engines.spark.schemas import arrow_schema

if TYPE_CHECKING:
    from hrrasa_spark.readers.where.condition import Condition


def filter_frame(
    frame: Any, condition: "Condition", untyped: Sequence[str] = (), also_keep: Any = None
) -> Any:
    """Keep the rows that meet the condition, or for which the Spark column `also_keep` is true.

    `untyped` names the columns that come from a text file.
    """
    try:
        is_kept = sql.expr(condition.for_spark(arrow_schema(frame), untyped))
        frame = frame.where(is_kept if also_keep is None else is_kept | also_keep)
        # Have the condition analysed now. Spark Connect gives a bare filter's schema without analysing it.
        _ = frame.select("*").schema
    except AnalysisException as error:
        raise SettingsError(
            f"where is {condition.text!r}, which Spark refuses. {analysis_cause(error)}"
        ) from None
    return frame


def partition_mask(condition: "Condition", engine: Any, partitions: pa.Table) -> Array:
    """Flag the rows of a table on the driver that meet the condition, with a Spark job only if need be."""
    if not condition.needs_spark:
        return condition.mask(partitions, partitions.column_names)
    row_numbers = np.arange(len(partitions))
    frame = engine.native(partitions.append_column("row number", [row_numbers]))
    kept = filter_frame(frame, condition, partitions.column_names).select("row number").collect()
    return np.isin(row_numbers, [row[0] for row in kept])


def analysis_cause(error: Exception) -> str:
    """Return the first line of Spark's message, without the query plan or the SQL state."""
    return str(error).strip().splitlines()[0].partition("SQLSTATE")[0]
