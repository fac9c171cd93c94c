"""Reading dates. Only the whole log can say whether 03/05/1921 has its day or its month first."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.cells import Column
from hrrasa_spark.core.dates import DateReadings, OrderEvidence, read_dates
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.fields.answers import Answers
from hrrasa_spark.fields.exact.parser import ExactParser
from hrrasa_spark.fields.parser import Parsed


@dataclass(frozen=True)
class DateParser(ExactParser[OrderEvidence]):
    """Its `order` is the setting `date_order`. Once the parser is settled, that is never `auto`."""

    order: str = "auto"

    @property
    def value_type(self) -> pa.DataType:
        return pa.date32()

    def read(self, column: Column) -> pa.Array:
        """Read a column that has to settle its own order, such as that of gold."""
        readings = read_dates(column)
        order = readings.order_evidence().settle(self.order, self.name, is_known_answers=True)
        return readings.in_order(order)

    def parse(self, rows: pa.Table) -> Parsed:
        readings = read_dates(rows[self.role])
        faults = [readings.is_blank, np.asarray(readings.day_first.is_null())]
        return Parsed(np.select(faults, [Reason.BLANK, Reason.NOT_A_DATE], Reason.USED))

    def values(self, answers: Answers) -> DateReadings:
        """Return the answers read in both orders."""
        return read_dates(answers.table[self.role])

    def survey(self, parsed: Parsed, answers: Answers, values: DateReadings) -> OrderEvidence:
        """Count the dates that fit only one order, and those that another answer to their task confirms."""
        evidence = values.order_evidence()
        is_ambiguous = values.is_ambiguous
        if not is_ambiguous.any():
            return evidence

        def confirmed(dates: pa.Array) -> int:
            task_and_date = self.hashes(dates) + answers.task.astype(np.uint64)
            return int(np.isin(task_and_date[is_ambiguous], task_and_date[~is_ambiguous]).sum())

        return evidence + OrderEvidence(
            day_first=confirmed(values.day_first), month_first=confirmed(values.month_first)
        )

    def settled(self, survey: OrderEvidence) -> Self:
        return replace(self, order=survey.settle(self.order, self.name))
