"""Convert Spark's types and schemas to Arrow's, in the same way on every supported version of pyspark."""

import inspect
from typing import Any

import pyarrow as pa
from pyspark.sql.pandas.types import to_arrow_type

# Earlier versions of pyspark assume that timestamps are in UTC, and later ones have to be told.
_TAKES_TIME_ZONE = "timezone" in inspect.signature(to_arrow_type).parameters
_TIME_ZONE_KEYWORDS: dict[str, Any] = {"timezone": "UTC"} if _TAKES_TIME_ZONE else {}


def arrow_type(kind: Any) -> pa.DataType:
    """Convert a Spark type. One that Spark cannot hand to Arrow becomes Arrow's null type."""
    try:
        return to_arrow_type(kind, **_TIME_ZONE_KEYWORDS)
    except TypeError:
        return pa.null()


def arrow_schema(frame: Any) -> pa.Schema:
    """Return the schema of a Spark DataFrame as an Arrow schema."""
    return pa.schema([(field.name, arrow_type(field.dataType)) for field in frame.schema])
