"""Puts the kind `date` together."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.dates import read_dates
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.date.model import DateModel
from hrrasa_spark.fields.date.parser import DateParser
from hrrasa_spark.fields.exact.metric import ExactMetric
from hrrasa_spark.fields.exact.model import refuse_published_method
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.inputs import Input


@dataclass(frozen=True)
class DateMetric(ExactMetric):
    parser: DateParser

    def passes(self, rows: pa.Table, expected: pa.Table, tolerance: float) -> Array:
        """Checkpoints are judged before the order is settled. Unless it is set, either reading passes."""
        readings = read_dates(rows[self.parser.role])
        wanted = cells.whole(expected[self.parser.role])
        passes = np.asarray(wanted.is_null())
        for order in ("dmy", "mdy"):
            if self.parser.order in (order, "auto"):
                passes = passes | (self.parser.hashes(readings.in_order(order)) == self.parser.hashes(wanted))
        return passes


def date_field(column: Input, name: str, settings: Settings) -> Field:
    refuse_published_method(settings, name, "date")
    parser = DateParser(column, name, settings.date_order)
    return Field(name, f"{name}_", parser, DateModel(parser), DateMetric(parser))
