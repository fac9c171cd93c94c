"""The first part of a kind: a parser, which turns the log's cells into values.

Some things cannot be told from one batch, such as whether the dates have the day or the month first. Each
batch therefore makes a *survey* of what it sees, and the parser is *settled* on the driver once all the
surveys are merged.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Self, TypeVar

import pyarrow as pa

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.cells import Column, as_text
from hrrasa_spark.fields.answers import Answers
from hrrasa_spark.fields.inputs import Input

Values = TypeVar("Values")  # The form in which the kind's model takes a batch's answers.
Survey = TypeVar("Survey")  # A `Mergeable`, or None for a parser that needs no survey.


@dataclass(frozen=True)
class Parsed:
    """What a parser finds in every row of a batch.

    Attributes:
        reason: For each row, the `Reason` that its answer cannot be used, or `Reason.USED`.
        matrix: The numbers in each row, for a kind whose answers are vectors.
        notes: Sentences for the run's summary.
    """

    reason: Array  # (rows,)
    matrix: Array | None = None  # (rows, dimensions)
    notes: frozenset[str] = frozenset()


class Known(NamedTuple):
    """A column of gold or of a truth, parsed. A value is null where the cell gives no valid answer."""

    values: Column
    is_invalid: Array


class Parser(ABC, Generic[Values, Survey]):
    """Reads one field's cells."""

    @property
    @abstractmethod
    def inputs(self) -> Sequence[Input]:
        """The columns to read. Beside the answer, they may include others of its row that the model needs."""

    @property
    @abstractmethod
    def names(self) -> Mapping[str, str]:
        """The roles of the columns that hold the answer, each with its name in a result."""

    @property
    def accepts_blanks(self) -> bool:
        """Whether an empty cell can be an answer."""
        return True

    def for_log(self, schema: pa.Schema, is_typed: bool) -> Self:
        """Adapt to a log whose columns, named by role, have this schema."""
        return self

    def combine_rows(self, rows: pa.Table) -> pa.Table:
        """Join the rows over which one answer is spread. The tasks must stay whole, and in their order."""
        return rows

    @abstractmethod
    def parse(self, rows: pa.Table) -> Parsed:
        """Say which rows of a batch hold a usable answer."""

    @abstractmethod
    def values(self, answers: Answers) -> Values:
        """Return the usable answers of a batch in the form that the model takes."""

    @abstractmethod
    def parse_known(self, role: str, column: Column) -> Known:
        """Parse a column of gold, of checkpoints or of a truth."""

    def survey(self, parsed: Parsed, answers: Answers, values: Values) -> Survey | None:
        """Count whatever `settled` needs to know about this batch."""
        return None

    def settled(self, survey: Survey) -> Self:
        """Return the parser as the whole log shows that it should be, or raise if the log is ambiguous."""
        return self

    def must_reread(self, survey: Survey) -> bool:
        """Whether some batch was misread, so that the log has to be read again with the settled parser."""
        return False

    def to_cells(self, values: Column) -> Column:
        """Write values as text that this parser reads as the same values."""
        return as_text(values)

    def to_result(self, known: Column) -> Column:
        """Convert known values to the form that they have in the `tasks` table."""
        return known
