"""Numeric ratings: each task gets the weighted mean and the spread of every dimension."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark.io import cells
from hrrasa_spark.kernels import ratings
from hrrasa_spark.kernels.arrays import Array, ratio
from hrrasa_spark.kernels.ratings import RatingsBlock
from hrrasa_spark.kernels.reliability import Skills
from hrrasa_spark.stages.kind import Answers, Columns, Reading, Used
from hrrasa_spark.stages.reasons import Reason


@dataclass(frozen=True)
class Ratings:
    names: dict[str, str]
    scale: tuple[float, float] | None
    guard: bool

    @property
    def task_fields(self) -> dict[str, pa.DataType]:
        spreads = (f"{role}_spread" for role in self.names)
        return dict.fromkeys((*self.names, *spreads, "confidence"), pa.float64())

    @property
    def answer_fields(self) -> dict[str, pa.DataType]:
        return dict.fromkeys((*self.names, "local_skill", "skill", "weight", "distance"), pa.float64())

    def read(self, rows: pa.Table) -> Reading:
        values = self._matrix(rows)
        low, high = self.scale or (-np.inf, np.inf)
        faults = {
            Reason.BLANK: np.isnan(values).all(axis=1),
            Reason.NOT_A_NUMBER: np.isinf(values).any(axis=1),
            Reason.OUT_OF_SCALE: ((values < low) | (values > high)).any(axis=1),
        }
        return Reading(values, np.select(list(faults.values()), list(map(int, faults)), Reason.USED))

    def true_values(self, column: Any) -> Any:
        values = cells.numbers(column)
        return pa.array(values, mask=~np.isfinite(values))

    def passes(self, rows: pa.Table, expected: pa.Table, tolerance: float) -> Array:
        given, wanted = self._matrix(rows), self._matrix(expected)
        near = np.abs(given - wanted) <= tolerance + 1e-12 * np.abs(wanted)
        return np.asarray((near | np.isnan(wanted)).all(axis=1))

    def pack(self, used: Used) -> tuple[RatingsBlock, Answers, Array]:
        assert used.values is not None
        values = used.values[used.at]
        gold_tasks, gold = np.zeros(0, np.int64), values[:0]
        if used.gold is not None:
            gold_tasks, gold = np.asarray(used.gold["number"]), self._matrix(used.gold)
        keys, worker = np.unique(used.keys, return_inverse=True)
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32)  # a block crosses to Python in every round
        kept = narrow if np.array_equal(narrow, values, equal_nan=True) else values
        block = RatingsBlock(
            keys, worker.astype(np.int32), kept, np.bincount(used.task), gold_tasks, gold, self.guard
        )

        errors = np.full(len(values), np.nan)
        judged = np.flatnonzero(np.isin(used.task, gold_tasks))
        errors[judged] = _mean_square(values[judged] - gold[np.searchsorted(gold_tasks, used.task[judged])])
        return block, Answers(used.table.drop(list(self.names))), errors

    def decide(self, block: RatingsBlock, answers: Answers, skills: Skills, typical: float) -> Columns:
        means, spreads = block.summary(skills.entering, skills.bias)
        spread_columns = {f"{role}_spread": column for role, column in self._columns(spreads).items()}
        return (
            self._columns(means)
            | spread_columns
            | {"confidence": ratings.confidence(block.overlap, spreads, typical)}
        )

    def describe(self, block: RatingsBlock, answers: Answers, skills: Skills) -> Columns:
        means = block.summary(skills.entering, skills.bias)[0]
        distance = np.sqrt(_mean_square(block.values - means[block.task]))
        return self._columns(block.values.astype(float)) | {
            "local_skill": np.ones(len(distance)),
            "distance": distance,
        }

    def _matrix(self, rows: pa.Table) -> Array:
        return np.stack([cells.numbers(rows[role]) for role in self.names], axis=1)

    def _columns(self, matrix: Array) -> Columns:
        return {
            role: pa.array(column, from_pandas=True)
            for role, column in zip(self.names, matrix.T, strict=True)
        }


def _mean_square(differences: Array) -> Array:
    """Over the dimensions that have a value, and NaN if none has."""
    return ratio(np.nansum(differences**2, axis=1), (~np.isnan(differences)).sum(axis=1), np.nan)
