"""The few operations on which every stage is written, once, for pandas and for Spark."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.errors import InputError

Frame = Any  # rows: an Arrow table or a `Stream` in-process, a DataFrame on Spark
Part = dict[str, Any]  # what a stage keeps of one batch of whole tasks, by name

BATCH_ROWS = 40_000
_USUAL_ROW_BYTES = 240


class Mergeable(Protocol):
    @classmethod
    def merge(cls, values: Sequence[Self]) -> Self: ...

    def split(self, pieces: int) -> Sequence[Self]: ...


M = TypeVar("M", bound=Mergeable)


def itself(value: Any) -> Any:
    """For reducing, or writing out, what a stage has already made."""
    return value


class Parts(Protocol):
    """One part for each batch. A function gets the values that `reads` names, as its last arguments."""

    def map(self, function: Callable[..., Part], reads: Sequence[str], makes: Sequence[str]) -> "Parts":
        """New parts, which are kept until the engine is released."""

    def reduce(self, function: Callable[..., M], *reads: str, then: Callable[[M], M] = itself) -> M:
        """The merged values of all the parts.

        `then` gets each piece once it is wholly merged, and can cut it down before it goes to the driver.
        """

    def rows(self, function: Callable[..., pa.Table], schema: pa.Schema, *reads: str) -> Frame: ...

    def sized_for(self, answers: int) -> "Parts":
        """The same parts, in no more partitions than this many answers warrant."""


class Engine(Protocol):
    spark: Any  # the session, or None in-process

    def by_task(
        self,
        frame: Frame,
        function: Callable[[pa.Table], Part],
        makes: Sequence[str],
        size: int | None = None,
        keep: bool = True,
    ) -> Parts:
        """Group the rows into batches of whole tasks, and keep what `function` makes of each.

        `size` is that of the input, in bytes, where the frame itself cannot tell. Parts that will be
        read only once need not be kept.
        """

    def map_rows(
        self, frame: Frame, function: Callable[[pa.Table], pa.Table], schema: pa.Schema
    ) -> Frame: ...

    def union(self, frames: Sequence[Frame]) -> Frame:
        """By name, with nulls for the columns that a frame lacks."""

    def without(self, frame: Frame, columns: Collection[str]) -> Frame: ...

    def task_ids(self, frame: Frame) -> Frame:
        """Its distinct tasks."""

    def matching(self, frame: Frame, ids: Frame) -> Frame:
        """The rows whose id is in the one column of `ids`, which has the same name and type."""

    def schema(self, frame: Frame) -> pa.Schema: ...

    def task_rows(self, frame: Frame, task: str) -> pa.Table:
        """The rows of one task, on the driver."""

    def pieces(self, frame: Frame, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """A frame, or some of its columns, on the driver a piece at a time. The first is empty."""

    def native(self, frame: Frame) -> Any:
        """A frame, or a table on the driver, as the user's kind of DataFrame."""

    def release(self) -> None:
        """Free every cache, broadcast and scratch file."""


def batch_rows(rows: int, size: int) -> int:
    """How many such rows make a batch. Each of its workers costs every round, so it takes more small rows."""
    return int(BATCH_ROWS * np.clip(_USUAL_ROW_BYTES * rows // (size + 1), 1, 6))


def is_spark_frame(data: Any) -> bool:
    return any(kind.__module__.startswith("pyspark.sql") for kind in type(data).__mro__)


def merged(values: Sequence[M]) -> M:
    if not values:
        raise InputError("The log is empty: it has no rows, or none that meet --where.")
    return values[0].merge(values)


def task_heads(tasks: pa.Array | pa.ChunkedArray) -> Any:
    """True on each row that starts a task. A row without a task stands alone."""
    heads = np.ones(len(tasks), bool)
    heads[1:] = np.asarray(pc.fill_null(pc.not_equal(tasks[1:], tasks[:-1]), True))
    return heads
