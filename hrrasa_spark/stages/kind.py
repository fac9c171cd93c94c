"""What differs between text and ratings. Everything else in a run is the same for both."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import pyarrow as pa

from hrrasa_spark.kernels.arrays import Array
from hrrasa_spark.kernels.choice import Forms
from hrrasa_spark.kernels.reliability import Skills
from hrrasa_spark.kernels.vectors import Vectors

Columns = dict[str, Any]  # NumPy or Arrow arrays of one length, by role


@dataclass(frozen=True)
class Reading:
    values: Array | None  # by row: its embedding or its ratings
    fault: Array  # by row: the `Reason` that its answer is unusable, or USED
    totals: Counter[Any] = field(default_factory=Counter)


@dataclass(frozen=True)
class Used:
    """The answers of a batch that go into the fit."""

    table: pa.Table
    task: Array  # by answer: numbered from 0, in order
    keys: Array  # by answer: its worker's hash
    values: Array | None  # the whole batch's
    at: Array  # by answer: its row in `values`
    gold: pa.Table | None  # with the tasks' `number`, in order


@dataclass(frozen=True)
class Answers:
    """What the last pass needs beside a block, with rows in the block's order."""

    table: pa.Table
    forms: Forms | None = None
    vectors: Vectors | None = None


class Kind(Protocol):
    @property
    def names(self) -> Mapping[str, str]:
        """The answer's roles, and their names in a result."""

    @property
    def task_fields(self) -> Mapping[str, pa.DataType]: ...

    @property
    def answer_fields(self) -> Mapping[str, pa.DataType]: ...

    def read(self, rows: pa.Table) -> Reading: ...

    def true_values(self, column: Any) -> Any:
        """A platform's golden cells as answers, with null where there is none."""

    def passes(self, rows: pa.Table, expected: pa.Table, tolerance: float) -> Array:
        """Whether each row matches its checkpoint."""

    def pack(self, used: Used) -> tuple[Any, Answers, Array]:
        """The block, its answers, and each answer's score against gold, or NaN."""

    def decide(self, block: Any, answers: Answers, skills: Skills, typical: float) -> Columns:
        """The `task_fields`. `typical` is the log's mean residual."""

    def describe(self, block: Any, answers: Answers, skills: Skills) -> Columns:
        """The `answer_fields`."""
