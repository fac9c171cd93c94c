"""The types in the public signatures. They tell an editor which kind of DataFrame a result holds."""

from collections.abc import Sequence
from typing import Protocol, TypeAlias

from hrrasa_spark.core.typing import Path, Table

Paths: TypeAlias = Path | Sequence[Path]


class SparkSession(Protocol[Table]):
    """A Spark session, classic or Connect. It is recognised by a method, since pyspark may be absent."""

    def table(self, name: str, /) -> Table: ...
