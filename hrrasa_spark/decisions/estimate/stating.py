"""Writing a calibration into the tables, so that every figure of a task comes from one expected error.

Where the result is right or wrong, its confidence is 1 less its stated error. If that error falls from e to
e', every other value's probability q is scaled by e' / e. If it rises, the probabilities are mixed with even
ones:

    q' = q + t (1 / K − q)        t = (e' − e) / (1 − 1 / K − e)

K is the number of classes, and is infinite for a kind with no list of them. Either way the values keep their
order, so the result stays the likeliest. That is why its stated error is at most 1 − 1 / K.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, owners, ratio
from hrrasa_spark.decisions.estimate.calibration import Calibration
from hrrasa_spark.fields.layout import CONFIDENCE, EXPECTED_ERROR, PROBABILITIES, PROBABILITY, Columns
from hrrasa_spark.pipeline.names import Names
from hrrasa_spark.pipeline.results.tables import DecidedAnswers, DecidedTasks

_LEAST_OPEN_ERROR = 1e-9  # No task is certain unless its answer is known.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Calibrator:
    """Turns the figures that the model gives one result into those that are stated.

    Attributes:
        even_probability: This is 1 / K, or None if the result's confidence is not a probability.
    """

    calibration: Calibration
    even_probability: float | None

    def __call__(self, expected: Array) -> Array:
        """Both the argument and the result are on the scale in which errors are reported."""
        scale = self.calibration.scale
        stated = scale.to_reported(self.calibration(scale.from_reported(expected)))
        if self.even_probability is not None:
            stated = np.minimum(stated, np.maximum(1 - self.even_probability, expected))
        return np.maximum(stated, _LEAST_OPEN_ERROR)

    def probabilities(self, by_model: Array, expected: Array) -> Array:
        """Restate the probabilities of some values. `expected` has their tasks' errors, or NaN for gold."""
        stated, even = self(expected), self.even_probability or 0.0
        share_of_even = ratio(stated - expected, 1 - even - expected)
        of_others = np.where(
            stated < expected,
            by_model * ratio(stated, expected),
            by_model + share_of_even * (even - by_model),
        )
        restated = np.where(np.abs(by_model + expected - 1) < _ROUNDING, 1 - stated, of_others)
        return np.where(np.isnan(expected), by_model, restated)


@dataclass(frozen=True)
class Stater:
    """Finishes each batch's tables. `calibrators` has one for each estimated result, by its name."""

    names: Names
    calibrators: Mapping[str, Calibrator]

    def tasks(self, tasks: DecidedTasks) -> pa.Table:
        """A whole task has the greatest error among its leading results, and its fields' least confidence."""
        names, columns, stated = self.names, cells.columns_of(tasks.table), {}
        for field, column in names.estimated:
            calibrator, error_column = self.calibrators[column.name], names.of(field, column.error)
            is_known, expected = tasks.is_known[column.name], np.asarray(tasks.table[error_column])
            errors = np.where(np.isnan(expected), field.metric.scale.error_of_no_answer, calibrator(expected))
            errors[is_known] = 0
            columns[error_column] = stated[column.name] = pa.array(errors, from_pandas=True)
            if calibrator.even_probability is not None:
                columns[names.of(field, CONFIDENCE)] = pa.array(1 - errors)
            if PROBABILITIES in field.model.layout.task_types:
                name = names.of(field, PROBABILITIES)
                columns[name] = _restated_lists(
                    columns[name], np.where(is_known, np.nan, expected), calibrator
                )
        confidences = [columns[names.of(field, CONFIDENCE)] for field in names.fields]
        columns[names.added(CONFIDENCE)] = reduce(pc.min_element_wise, confidences)
        leading_errors = [stated[name] for name in names.leading]
        columns[names.added(EXPECTED_ERROR)] = reduce(pc.max_element_wise, leading_errors)
        return pa.table(columns)

    def answers(self, answers: DecidedAnswers) -> pa.Table:
        names, columns = self.names, cells.columns_of(answers.table)
        for field, column in names.estimated:
            calibrator = self.calibrators[column.name]
            if column.name in answers.task_errors and not calibrator.calibration.changes_nothing:
                name = names.of(field, PROBABILITY)
                stated = calibrator.probabilities(np.asarray(columns[name]), answers.task_errors[column.name])
                restated: Columns = {name: stated, names.of(field, "error"): 1 - stated}
                columns |= {name: pa.array(values, from_pandas=True) for name, values in restated.items()}
        return pa.table(columns)


def _restated_lists(column: cells.Column, expected: Array, calibrator: Calibrator) -> pa.Array:
    """Restate a column in which each task lists its labels with their probabilities."""
    lists = cells.whole(column)
    if calibrator.calibration.changes_nothing or not len(lists):
        return lists
    entries, sizes = lists.flatten(), np.asarray(pc.fill_null(pc.list_value_length(lists), 0))
    stated = calibrator.probabilities(np.asarray(entries.field(PROBABILITY)), expected[owners(sizes)])
    entries = pa.StructArray.from_arrays([entries.field("label"), stated], fields=list(entries.type))
    # A null offset makes a null list.
    offsets = pa.array(np.append(0, sizes.cumsum()), pa.int32(), mask=np.append(lists.is_null(), False))
    return pa.ListArray.from_arrays(offsets, entries).cast(lists.type)
