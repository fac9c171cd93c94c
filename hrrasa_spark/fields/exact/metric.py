"""The metric in which the distance is 0 between equal values, and 1 between any others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, run_heads
from hrrasa_spark.fields.exact.parser import ExactParser
from hrrasa_spark.fields.metric import Metric, Piece, ScoreSums


@dataclass(frozen=True)
class AccuracyScoreSums(ScoreSums):
    tasks: int
    correct: float

    def scores(self) -> dict[str, float | None]:
        return {"accuracy": self.correct / self.tasks if self.tasks else None}


@dataclass(frozen=True)
class ExactMetric(Metric):
    """The parser's hashes say which values are equal."""

    parser: ExactParser[Any]
    has_classes: bool = False

    def errors(self, given: pa.Array, true: pa.Array) -> Array:
        return 1.0 * (self._hashes(given) != self._hashes(true))

    def disagreements(self, values: pa.Array, group: Array) -> Array:
        """A value's summed distance is the size of its group, less the values there that equal it."""
        value_in_group = pd.factorize(self.parser.hashes(values) + group.astype(np.uint64))[0]
        return 1.0 * (np.bincount(group)[group] - np.bincount(value_in_group)[value_in_group])

    def passes(self, rows: pa.Table, expected: pa.Table, tolerance: float) -> Array:
        wanted = cells.whole(expected[self.parser.role])
        is_equal = self._hashes(rows[self.parser.role]) == self.parser.hashes(wanted)
        return is_equal | np.asarray(wanted.is_null())

    def score_sums(self, given: pa.Array, true: pa.Array, task: Array) -> AccuracyScoreSums:
        """A result is correct if it equals any of its task's truths."""
        is_correct = 1 - self.errors(given, true)
        task_starts = np.flatnonzero(run_heads(task))
        return AccuracyScoreSums(len(task_starts), float(np.maximum.reduceat(is_correct, task_starts).sum()))

    def class_hashes(self, results: cells.Column) -> Array:
        if not self.has_classes:
            return super().class_hashes(results)
        # A result's lists are values already, and would be slow to read again.
        is_listed = pa.types.is_list(results.type)
        return self.parser.hashes(cells.whole(results)) if is_listed else self._hashes(results)

    def marked_differences(self, values: Sequence[Any]) -> list[list[Piece]]:
        return [[(value, str(value).casefold() != str(values[0]).casefold())] for value in values]

    def _hashes(self, column: cells.Column) -> Array:
        return self.parser.hashes(self.parser.read(column))
