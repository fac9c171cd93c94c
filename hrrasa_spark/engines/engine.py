"""The few operations on which every step of a run is written, once, for both engines.

An engine groups the log's rows into *batches* of whole tasks, and keeps a *part* for each batch. A part is a
dataclass. Its fields are stored separately, so that a pass reads only the `Slot`s that it needs.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.statistics import Mergeable

Frame = Any  # Rows are an Arrow table or a `Stream` in-process, and a DataFrame on Spark.
T = TypeVar("T")
M = TypeVar("M", bound=Mergeable)
Part = TypeVar("Part")

# A batch has about this many rows, if they have about this many bytes each.
BATCH_ROWS = 40_000
_USUAL_ROW_BYTES = 240


@dataclass(frozen=True)
class Slot(Generic[T]):
    """The name and the type of one field of a part."""

    name: str


def itself(value: T) -> T:
    """Return the value. This is the function for reducing, or writing out, what a part already holds."""
    return value


class Parts(Protocol):
    """One part for each batch. A function is called on each, with the values of the slots that it `reads`."""

    def map(self, function: Callable[..., Part], reads: Sequence[Slot[Any]], makes: type[Part]) -> "Parts":
        """Make new parts, which are kept until the engine is released."""

    def reduce(self, function: Callable[[T], M], reads: Slot[T], then: Callable[[M], M] = itself) -> M:
        """Merge the function's values over all the parts.

        `then` gets each piece of the result once it is wholly merged, and can cut it down before it goes to
        the driver.
        """

    def rows(self, function: Callable[..., pa.Table], schema: pa.Schema, *reads: Slot[Any]) -> Frame:
        """Join the tables that the function makes of the parts into one frame."""

    def sized_for(self, answers: int) -> "Parts":
        """Return the same parts, in no more partitions than this many answers warrant."""


class Engine(Protocol):
    """Runs the steps in this process, or on the session `spark`, which is None in-process."""

    spark: Any

    def by_task(
        self,
        frame: Frame,
        function: Callable[[pa.Table], Part],
        makes: type[Part],
        size: int | None = None,
        keep: bool = True,
    ) -> Parts:
        """Group the rows into batches of whole tasks, and keep the part that the function makes of each.

        `size` is that of the input in bytes, where the frame itself cannot tell. Parts that will be read only
        once need not be kept.
        """

    def map_rows(self, frame: Frame, function: Callable[[pa.Table], pa.Table], schema: pa.Schema) -> Frame:
        """Apply a function to pieces of a frame, which are cut anywhere. Its tables must have the schema."""

    def union(self, frames: Sequence[Frame]) -> Frame:
        """Join frames end to end by their columns' names, with nulls for the columns that a frame lacks."""

    def without(self, frame: Frame, columns: Collection[str]) -> Frame:
        """Drop those of these columns that the frame has."""

    def task_ids(self, frame: Frame) -> Frame:
        """Return the distinct values of the column `task`."""

    def matching(self, frame: Frame, ids: Frame) -> Frame:
        """Keep the rows whose id is in the one column of `ids`, which has the same name and type."""

    def schema(self, frame: Frame) -> pa.Schema:
        """Return the frame's columns, with Arrow's types."""

    def task_rows(self, frame: Frame, task: str) -> pa.Table:
        """Bring the rows of one task to the driver."""

    def pieces(self, frame: Frame, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Bring a frame, or some of its columns, to the driver in pieces. The first piece is empty."""

    def native(self, frame: Frame) -> Any:
        """Convert a frame, or a table on the driver, to the kind of DataFrame that the user gets."""

    def release(self) -> None:
        """Free every cache, broadcast and scratch file."""


def batch_rows(rows: int, size: int) -> int:
    """Return the rows that a batch should have, given that this many rows take `size` bytes.

    Every round pays for each worker of each batch, so a batch takes up to six times as many small rows.
    """
    return int(BATCH_ROWS * np.clip(_USUAL_ROW_BYTES * rows // (size + 1), 1, 6))


def is_spark_frame(data: Any) -> bool:
    """Recognise a Spark DataFrame without importing pyspark, which may not be installed."""
    return any(kind.__module__.startswith("pyspark.sql") for kind in type(data).__mro__)


def merged(values: Sequence[M]) -> M:
    if not values:
        raise InputError("The log is empty: it has no rows, or none that meet --where.")
    return values[0].merge(values)


def task_heads(tasks: pa.Array | pa.ChunkedArray) -> Array:
    """Flag each row that starts a task. A row without a task id stands alone."""
    heads = np.ones(len(tasks), bool)
    heads[1:] = np.asarray(pc.fill_null(pc.not_equal(tasks[1:], tasks[:-1]), True))
    return heads
