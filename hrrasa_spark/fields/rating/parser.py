"""Reading ratings. A row may leave some of the columns empty, and a missing rating is NaN."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.cells import Column
from hrrasa_spark.core.numbers import NumberFormat
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.fields.answers import Answers
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.fields.parser import Known, Parsed, Parser


@dataclass(frozen=True)
class RatingParser(Parser[Array, None]):
    """`valid_range` has the least and the greatest valid rating, which are infinite if no scale is set."""

    columns: tuple[Input, ...]
    valid_range: tuple[float, float]
    format: NumberFormat

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.columns

    @property
    def names(self) -> dict[str, str]:
        return {column.role: column.usual[0] for column in self.columns}

    @property
    def accepts_blanks(self) -> bool:
        return False

    @property
    def in_name_order(self) -> Array:
        """The columns' positions, sorted by name. Records use this order, which no setting changes."""
        return np.argsort(list(self.names.values()))

    def matrix(self, rows: pa.Table) -> Array:
        """Return the ratings as (rows, columns), with infinity for a cell that is not a number."""
        return np.stack([self.format.parse(rows[role]) for role in self.names], axis=1)

    def parse(self, rows: pa.Table) -> Parsed:
        ratings = self.matrix(rows)
        low, high = self.valid_range
        is_blank = np.isnan(ratings).all(axis=1)
        has_non_number = np.isinf(ratings).any(axis=1)
        is_out_of_scale = ((ratings < low) | (ratings > high)).any(axis=1)
        reason = np.select(
            [is_blank, has_non_number, is_out_of_scale],
            [int(Reason.BLANK), int(Reason.NOT_A_NUMBER), int(Reason.OUT_OF_SCALE)],
            Reason.USED,
        )
        unparsed = rows.select(list(self.names)).filter(reason == Reason.NOT_A_NUMBER)
        notes = frozenset(note for column in unparsed.columns for note in self.format.ambiguity_notes(column))
        return Parsed(reason, ratings, notes)

    def values(self, answers: Answers) -> Array:
        assert answers.batch_matrix is not None
        return answers.batch_matrix[answers.batch_rows]

    def parse_known(self, role: str, column: Column) -> Known:
        ratings = self.format.parse(column)
        return Known(pa.array(ratings, mask=~np.isfinite(ratings)), is_invalid=np.isinf(ratings))

    def to_cells(self, values: Column) -> Column:
        return self.format.write(values)
