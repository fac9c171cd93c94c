"""The parser and the metric of numbers. Their model is the one-coin model, in exact/one_coin.py."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.cells import Column
from hrrasa_spark.core.numbers import DecimalMarks, NumberFormat, numbers
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.answers import Answers
from hrrasa_spark.fields.exact.metric import ExactMetric
from hrrasa_spark.fields.exact.model import ExactModel, refuse_published_method
from hrrasa_spark.fields.exact.parser import ExactParser
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.fields.parser import Parsed


@dataclass(frozen=True)
class NumberParser(ExactParser[DecimalMarks]):
    """Reads amounts such as `$1,250.00`, and refuses a log whose decimal mark is in doubt."""

    format: NumberFormat

    @property
    def value_type(self) -> pa.DataType:
        return pa.float64()

    def read(self, column: Column) -> pa.Array:
        amounts = self.format.parse_amounts(column)
        return pa.array(amounts + 0.0, mask=~np.isfinite(amounts))  # Adding 0 turns -0 into 0.

    def parse(self, rows: pa.Table) -> Parsed:
        amounts = self.format.parse_amounts(rows[self.role])
        faults = [np.isnan(amounts), np.isinf(amounts)]
        return Parsed(np.select(faults, [Reason.BLANK, Reason.NOT_A_NUMBER], Reason.USED))

    def survey(self, parsed: Parsed, answers: Answers, values: pa.Array) -> DecimalMarks:
        return self.format.count_marks(answers.table[self.role])

    def settled(self, survey: DecimalMarks) -> Self:
        survey.refuse_ambiguous(self.name)
        return self

    def to_cells(self, values: Column) -> Column:
        return self.format.write(values)


@dataclass(frozen=True)
class NumberMetric(ExactMetric):
    """A number is right only if it is exact, but a checkpoint may allow a tolerance."""

    parser: NumberParser

    def passes(self, rows: pa.Table, expected: pa.Table, tolerance: float) -> Array:
        given = self.parser.format.parse_amounts(rows[self.parser.role])
        wanted = numbers(expected[self.parser.role])
        return (np.abs(given - wanted) <= tolerance) | np.isnan(wanted)


def number_field(column: Input, name: str, settings: Settings) -> Field:
    refuse_published_method(settings, name, "number")
    parser = NumberParser(replace(column, holds="numbers"), name, NumberFormat(settings.decimal))
    return Field(name, f"{name}_", parser, ExactModel(parser, "number"), NumberMetric(parser))
