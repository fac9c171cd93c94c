"""The kind `number`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.cells import Column
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.numbers import numbers, written
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.handover import Answers, Packed, Parsed
from hrrasa_spark.fields.label.exact import Exact

# What people write around a number: a currency or a percent sign, brackets for a debit, a space after a sign.
_TIDYING = ((r"\p{Sc}|%\s*$", ""), (r"^\s*\((.*)\)\s*$", r"-\1"), (r"^\s*([-+−]?)\s*", r"\1"))
_SIGNS = {
    "decimal commas": r"\d,\d\d?\D*$",
    "decimal points": r"\d\.\d\d?\D*$",
    "either": r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$",
}


@dataclass(frozen=True)
class Number(Exact):
    decimal: str = "auto"  # under which 1,000 is a thousand, unless the log says otherwise

    kind = "number"
    value_type = pa.float64()

    def values(self, column: Column) -> pa.Array:
        found = self._numbers(column)
        return pa.array(found + 0.0, mask=~np.isfinite(found))  # adding 0 makes one value of -0 and 0

    def parse(self, rows: pa.Table) -> Parsed:
        found = self._numbers(rows[self.role])
        return Parsed(
            None,
            np.select([np.isnan(found), np.isinf(found)], [Reason.BLANK, Reason.NOT_A_NUMBER], Reason.USED),
        )

    def pack(self, answers: Answers) -> Packed:
        packed, column = super().pack(answers), answers.table[self.role]
        if self.decimal == "auto" and cells.is_text(column.type):
            texts, counts = pc.value_counts(column).flatten()
            for name, pattern in _SIGNS.items():
                found = np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False))
                packed.stats.totals[name] = int(np.asarray(counts)[found].sum())
        return packed

    def for_stats(self, stats: Tally) -> Self:
        if stats.totals["either"] and stats.totals["decimal commas"] > stats.totals["decimal points"]:
            raise InputError(
                f"{self.name} has decimal commas, and numbers such as 1.250 or 1,250 that could be read two "
                "ways. Pass --decimal comma or --decimal point."
            )
        return self

    def as_cells(self, values: Column) -> Column:
        return written(values, self.decimal)

    def passes(self, rows: pa.Table, expected: pa.Table, tolerance: float) -> Array:
        wanted = numbers(expected[self.role])
        return (np.abs(self._numbers(rows[self.role]) - wanted) <= tolerance) | np.isnan(wanted)

    def _numbers(self, column: Column) -> Array:
        if not cells.is_text(column.type):
            return numbers(column)
        coded = pc.fill_null(cells.whole(column), "").dictionary_encode()
        texts = coded.dictionary
        for pattern, replacement in _TIDYING:
            texts = pc.replace_substring_regex(texts, pattern, replacement, max_replacements=1)
        found = numbers(texts, self.decimal.replace("auto", "point"))
        is_rounded = (np.abs(found) >= 2.0**53) & ~np.asarray(
            pc.match_substring(texts, "e", ignore_case=True)
        )
        return np.where(is_rounded, np.inf, found)[np.asarray(coded.indices)]
