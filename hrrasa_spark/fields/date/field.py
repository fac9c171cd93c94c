"""The kind `date`.

Only the whole log can say whether its days or its months come first. So a batch with dates that could be
either is packed both ways, and the log need not be read again.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.cells import Column
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.date.parsing import Readings, readings
from hrrasa_spark.fields.field import WorkerModel
from hrrasa_spark.fields.handover import Answers, Columns, Packed, Parsed
from hrrasa_spark.fields.label.block import ValueBlock
from hrrasa_spark.fields.label.exact import Exact, stats_of
from hrrasa_spark.fields.label.model import Accuracies

_CLEAR = 9  # times as many cells must show one order as the other, since a few will be slips


@dataclass(frozen=True)
class EitherBlock(ValueBlock):
    """Itself with the day first."""

    month_first: ValueBlock

    def under(self, parameters: Parameters) -> ValueBlock:
        return self.month_first if parameters.crowd["order"] == "mdy" else self


@dataclass(frozen=True)
class Date(Exact):
    order: str = "auto"

    kind = "date"
    value_type = pa.date32()

    def values(self, column: Column) -> pa.Array:
        """For a column that has to settle its own order, such as gold's."""
        found = readings(column)
        order = self._settled(
            _evidence(found, column), " among the known answers", ", or write them as 2024-05-31"
        )
        return found.month_first if order == "mdy" else found.day_first

    def parse(self, rows: pa.Table) -> Parsed:
        found = readings(rows[self.role])
        faults = [found.is_blank, np.asarray(found.day_first.is_null())]
        return Parsed(None, np.select(faults, [Reason.BLANK, Reason.NOT_A_DATE], Reason.USED))

    def passes(self, rows: pa.Table, expected: pa.Table, tolerance: float) -> Array:
        """Checkpoints are judged before the order is known, so unless it is set either reading passes."""
        found, wanted = readings(rows[self.role]), cells.whole(expected[self.role])
        ways = [
            each for order, each in zip(("dmy", "mdy"), found, strict=False) if self.order in (order, "auto")
        ]
        return np.any([self.hashes(each) == self.hashes(wanted) for each in ways], axis=0) | np.asarray(
            wanted.is_null()
        )

    def pack(self, answers: Answers) -> Packed:
        column = answers.table[self.role]
        found = readings(column)
        block = self.block_of(answers, found.day_first)
        stats = stats_of(block, answers)
        stats.totals.update(_evidence(found, column))
        if found.is_either.any():
            other = self.block_of(answers, found.month_first)
            stats.sums.update({f"{name}, mdy": each for name, each in stats_of(other, answers).sums.items()})
            for order, reading in (
                ("dmy", block),
                ("mdy", other),
            ):  # one that a plain date in its task confirms
                pairs = block.task << 32 | reading.value
                stats.totals[order] += int(np.isin(pairs[found.is_either], pairs[~found.is_either]).sum())
            block = EitherBlock(**block.parts(), month_first=other)
        else:
            stats.sums.update({f"{name}, mdy": each for name, each in stats.sums.items()})
        return Packed(
            block, {"dmy": found.day_first, "mdy": found.month_first}, np.arange(len(column)), stats
        )

    def for_stats(self, stats: Tally) -> Self:
        return replace(self, order=self._settled(stats.totals))

    def model(self, today: Tally, earlier: Tally, settings: Settings) -> WorkerModel:
        model = Accuracies(today, earlier)
        model.parameters = model.parameters.plus(Parameters(today.keys, {}, {"order": self.order}))
        return model

    def given(self, block: Any, details: Any, at: Array, parameters: Parameters) -> Columns:
        return {self.role: details[self.order].take(at)}

    def in_force(self, stats: Tally) -> Tally:
        other = {
            name.removesuffix(", mdy"): each for name, each in stats.sums.items() if name.endswith("mdy")
        }
        return replace(stats, sums=other) if self.order == "mdy" else stats

    def _settled(self, evidence: Mapping[Any, int], where: str = "", or_else: str = "") -> str:
        unsure = sorted(key[1] for key in evidence if isinstance(key, tuple) and key[0] == "either")
        if self.order != "auto" or not unsure:
            return "mdy" if self.order == "mdy" else "dmy"
        for order, other in (("dmy", "mdy"), ("mdy", "dmy")):
            if evidence.get(order, 0) > _CLEAR * evidence.get(other, 0):
                return order
        raise InputError(
            f"The {self.name} {unsure[0]!r}{where} could have the day or the month first, and the other "
            f"dates do not settle it. Aggregate with --date-order dmy or --date-order mdy{or_else}."
        )


def _evidence(found: Readings, column: Column) -> Counter[Any]:
    evidence: Counter[Any] = Counter(dmy=int((found.shows > 0).sum()), mdy=int((found.shows < 0).sum()))
    if found.is_either.any():
        evidence["either", column[int(found.is_either.argmax())].as_py()] = 1
    return evidence
