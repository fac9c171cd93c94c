"""The base of the parsers that read one value from one column."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.cells import Column
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.fields.answers import Answers
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.fields.parser import Known, Parsed, Parser, Survey


@dataclass(frozen=True)
class ExactParser(Parser[Any, Survey]):
    """A subclass need only say what `value_type` its values have, and how to `read` a column.

    Attributes:
        name: The name of the answer's column in a result.
    """

    column: Input
    name: str

    @property
    @abstractmethod
    def value_type(self) -> pa.DataType:
        """The type of the values in a result."""

    @abstractmethod
    def read(self, column: Column) -> pa.Array:
        """Convert cells to values, with null for a cell that is empty or invalid."""

    def hashes(self, values: pa.Array) -> Array:
        """Return a 64-bit hash of each value. Values that count as the same answer have the same hash."""
        return cells.id_keys(values)

    @property
    def role(self) -> str:
        return self.column.role

    @property
    def inputs(self) -> list[Input]:
        return [self.column]

    @property
    def names(self) -> dict[str, str]:
        return {self.role: self.name}

    def parse(self, rows: pa.Table) -> Parsed:
        return Parsed(np.where(self.read(rows[self.role]).is_null(), Reason.BLANK, Reason.USED))

    def values(self, answers: Answers) -> Any:
        return self.read(answers.table[self.role])

    def parse_known(self, role: str, column: Column) -> Known:
        values = self.read(column)
        return Known(values, is_invalid=np.asarray(values.is_null()) & ~cells.is_blank(cells.as_text(column)))
