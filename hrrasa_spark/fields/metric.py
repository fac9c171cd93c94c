"""The third part of a kind: a metric, which is a distance between two values.

The errors on gold, the workers' agreement, checkpoints and `evaluate` all follow from it. Its arguments are
values as `Parser.parse_known` returns them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.cells import Column
from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.fields.error_scales import ErrorRate, ErrorScale

# A part of an answer, and whether the report should mark it as differing from the result.
Piece = tuple[Any, bool]


@dataclass(frozen=True)
class ScoreSums(Sums, ABC):
    """The sums over tasks from which `evaluate` computes a column's scores."""

    @abstractmethod
    def scores(self) -> dict[str, float | None]:
        """Return each score by its name. A score is None if there is nothing to compute it from."""


class Metric(ABC):
    """Compares the values of one field."""

    scale: ErrorScale = ErrorRate("error rate", "error rate")
    # Agreement is measured on a sample of about this many answers, which the driver holds.
    agreement_sample_size = 100_000
    # If the distance is the squared difference of two numbers, intraclass correlations are reported too.
    has_intraclass_correlation = False
    # If the same few values recur from task to task, errors are estimated for each class of result.
    has_classes = False

    @abstractmethod
    def errors(self, given: pa.Array, true: pa.Array) -> Array:
        """Return how wrong each given value is, on `scale`: 0 or 1, a word error rate or a squared error."""

    @abstractmethod
    def disagreements(self, values: pa.Array, group: Array) -> Array:
        """Sum each value's distances from the others in its group, for Krippendorff's α.

        The groups are numbered from 0, and the values are in order of group.
        """

    @abstractmethod
    def passes(self, rows: pa.Table, expected: pa.Table, tolerance: float) -> Array:
        """Say whether each row of the log matches its checkpoint. A null in `expected` matches anything."""

    @abstractmethod
    def score_sums(self, given: pa.Array, true: pa.Array, task: Array) -> ScoreSums:
        """Sum the scores of a batch, which may be empty. A task has one pair for each of its truths."""

    def class_hashes(self, results: Column) -> Array:
        """Hash each result's class. A kind that has no classes gives 0 for all."""
        return np.zeros(len(results), np.uint64)

    def marked_differences(self, values: Sequence[Any]) -> list[list[Piece]]:
        """Cut each value into pieces for the report, and mark the pieces that differ from the first value."""
        return [[(value, False)] for value in values]
