"""The types of the tables and paths that a caller may pass.

This module imports neither pandas nor pyspark when it runs. The command line checks its settings before it
pays for pandas, and pyspark may not be installed.
"""

import os
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

# `Table` is the kind of DataFrame that a result holds. A type checker infers Spark's from a Spark DataFrame
# or session among the arguments, and otherwise takes the default.
if TYPE_CHECKING:
    import pandas as pd
    from typing_extensions import TypeVar

    Table = TypeVar("Table", covariant=True, default=pd.DataFrame)
else:
    from typing import TypeVar

    Table = TypeVar("Table", covariant=True)


class SparkFrame(Protocol[Table]):
    """A Spark DataFrame, classic or Connect, which is recognised by a method that only Spark has."""

    def dropDuplicates(self) -> Table: ...


class ArrowStream(Protocol):
    """An Arrow table, a polars DataFrame, or any other object that can be read as Arrow batches."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Path: TypeAlias = str | os.PathLike[str]
InMemoryTable: TypeAlias = "pd.DataFrame | pd.Series[Any] | ArrowStream | SparkFrame[Any]"
# A small table, such as the gold, is read whole on the driver.
SmallTable: TypeAlias = "Path | pd.DataFrame | pd.Series[Any] | ArrowStream | SparkFrame[Any]"
