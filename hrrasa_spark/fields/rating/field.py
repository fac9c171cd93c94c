"""The kind `rating`, between the pipeline and the kernels."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from hrrasa_spark.core.arrays import Array, numbered, ratio
from hrrasa_spark.core.cells import Column, as_lists
from hrrasa_spark.core.numbers import is_either, numbers, written
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.field import Field, WorkerModel
from hrrasa_spark.fields.handover import Answers, Assessed, Assessment, Columns, Decision, ErrorUnit, Packed, Parsed, Reduce, Screening
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.fields.rating import correlation
from hrrasa_spark.fields.rating.block import RatingsBlock
from hrrasa_spark.fields.rating.published import PublishedBlock
from hrrasa_spark.fields.rating.raters import Raters
from hrrasa_spark.fields.rating.robust import RobustBlock
from hrrasa_spark.fields.rating.scale import scale_of
from hrrasa_spark.fields.rating.screen import screen_raters
from hrrasa_spark.fields.reliability import RECORD, Reliability
from hrrasa_spark.fields.voices import best_in_task

_UNSURE = "A rating such as 1,250 could be read two ways, and was rejected. Pass --decimal point or comma."


@dataclass(frozen=True)
class Ratings(Field):
    """One or more columns that are screened together."""

    columns: tuple[Input, ...]
    scale: tuple[float, float] | None
    min_correlation: float | str | None
    is_defended: bool = True
    decimal: str = "auto"
    name: str = "ratings"
    prefix: str = ""

    is_screened = True
    unit = ErrorUnit("RMSE", 2, np.inf)

    @classmethod
    def of(cls, settings: Settings, columns: tuple[Input, ...]) -> Self:
        return cls(
            columns, settings.scale, settings.min_correlation, settings.method == "guarded", settings.decimal
        )

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.columns

    @property
    def names(self) -> dict[str, str]:
        return {column.role: column.usual[0] for column in self.columns}

    @property
    def assessed(self) -> list[Assessed]:
        return [Assessed(name, role, role, f"{role}_expected_error") for role, name in self.names.items()]

    @property
    def record_names(self) -> tuple[str, ...]:
        return (*RECORD, "record") if self.is_defended else RECORD

    @property
    def takes_blanks(self) -> bool:
        return False

    @property
    def screens_for(self) -> tuple[Reason, ...]:
        return () if self.min_correlation is None else (Reason.LOW_CORRELATION,)

    @property
    def task_types(self) -> dict[str, pa.DataType]:
        suffixes = ("spread", "low", "high") if self.is_defended else ("spread",)
        more = (f"{role}_{suffix}" for suffix in suffixes for role in self.names)
        return dict.fromkeys((*self.names, "confidence", *more), pa.float64())

    @property
    def answer_types(self) -> dict[str, pa.DataType]:
        return dict.fromkeys((*self.names, "local_skill", "skill", "weight", "distance"), pa.float64())

    def signature(self, stats: Tally) -> dict[str, Any]:
        return {"kind_of_answer": "ratings", "dimensions": sorted(self.names.values())}

    def units(self, stats: Tally) -> dict[str, list[float]]:
        """The spread of a column's values, and their size."""
        if "count" not in stats.sums:
            return {}
        scales = zip(
            self.names.values(), *scale_of(stats["count"], stats["sum"], stats["squares"]), strict=True
        )
        return {name: [float(unit), float(np.hypot(centre, unit))] for name, centre, unit in scales}

    def parse(self, rows: pa.Table) -> Parsed:
        values = self._matrix(rows)
        low, high = self.scale or (-np.inf, np.inf)
        faults = {
            Reason.BLANK: np.isnan(values).all(axis=1),
            Reason.NOT_A_NUMBER: np.isinf(values).any(axis=1),
            Reason.OUT_OF_SCALE: ((values < low) | (values > high)).any(axis=1),
        }
        fault = np.select(list(faults.values()), list(map(int, faults)), Reason.USED)
        odd = rows.select(list(self.names)).filter(fault == Reason.NOT_A_NUMBER)
        is_unsure = any(is_either(column, ",").any() for column in odd.columns) and self.decimal == "auto"
        return Parsed(values, fault, Counter({("note", _UNSURE): 1} if is_unsure else {}))

    def known(self, role: str, column: Column) -> tuple[Column, Array]:
        values = numbers(column, self.decimal)
        return pa.array(values, mask=~np.isfinite(values)), np.isinf(values)

    def as_cells(self, values: Column) -> Column:
        return written(values, self.decimal)

    def passes(self, rows: pa.Table, expected: pa.Table, tolerance: float) -> Array:
        given, wanted = self._matrix(rows), self._matrix(expected)
        near = np.abs(given - wanted) <= tolerance + 1e-12 * np.abs(wanted)
        return np.asarray((near | np.isnan(wanted)).all(axis=1))

    def screen(self, reduce: Reduce, earlier: Tally) -> Screening:
        return screen_raters(reduce, self.min_correlation, earlier, np.argsort(list(self.names.values())))

    def screening_columns(self, screening: Screening, keys: Array) -> Columns:
        r, has_r, is_flat = (screening.sums.at(keys, name) for name in ("r", "has r", "flat"))
        return {"correlation": pa.array(r, mask=has_r == 0), "judged": has_r + is_flat > 0} | (
            {"screen_record": as_lists(screening.sums.at(keys, "record"))}
            if "record" in screening.sums.sums
            else {}
        )

    def pack(self, answers: Answers) -> Packed:
        assert answers.values is not None
        values = answers.values[answers.at]
        gold_tasks, gold = np.zeros(0, np.int64), values[:0]
        if answers.gold is not None:
            gold_tasks, gold = np.asarray(answers.gold["number"]), self._matrix(answers.gold)
        keys, worker = numbered(answers.keys)
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32)  # a block crosses to Python in every round
        kept = narrow if np.array_equal(narrow, values, equal_nan=True) else values
        kind = RobustBlock if self.is_defended else PublishedBlock
        block = kind(
            keys,
            worker.astype(np.int32),
            np.bincount(answers.task),
            answers.task_keys,
            kept,
            gold_tasks,
            gold,
            novelty=answers.fit_shares(),
        )

        sums = block.stats()
        if len(gold):
            errors = np.full(values.shape, np.nan)
            judged = np.flatnonzero(np.isin(answers.task, gold_tasks))
            errors[judged] = values[judged] - gold[np.searchsorted(gold_tasks, answers.task[judged])]
            mean = _mean_square(errors)
            sums |= answers.gold_sums(block, mean, -best_in_task(-mean, block.task))
        return Packed(block, None, np.arange(len(values)), block.tally({}, **sums))

    def model(self, today: Tally, earlier: Tally, settings: Settings) -> WorkerModel:
        if self.is_defended:
            return Raters(today, earlier, list(self.names.values()), bool(self.prefix))
        return Reliability(today, earlier, settings)

    def gold_columns(self, today: Tally) -> Columns:
        rmse = np.sqrt(ratio(today["gold score"], today["gold seen"], np.nan))
        return {"gold_rmse": pa.array(rmse, from_pandas=True)}

    def decide(self, block: RatingsBlock, details: None, parameters: Parameters) -> Decision:
        scores = block.scores(parameters)
        columns = (
            self._columns(scores.mean)
            | self._columns(scores.spread, "_spread")
            | {"confidence": scores.confidence}
        )
        if scores.interval is not None:
            low, high = self.scale or (-np.inf, np.inf)
            columns |= self._columns(np.maximum(scores.interval[0], low), "_low")
            columns |= self._columns(np.minimum(scores.interval[1], high), "_high")

        contested = block.overlap > 1
        contested[block.gold_tasks] = False
        x, spread = scores.mean[contested], scores.spread[contested]
        terms = {"n": ~np.isnan(x), "x": x, "xx": x * x, "within": spread * spread}
        totals = Counter({name: np.nansum(each, axis=0) for name, each in terms.items()})
        totals["wild"] = scores.wild
        return Decision(columns, scores.weights, sums=Tally(totals=totals), working=scores)

    def highlights(self, sums: Tally) -> dict[str, Any]:
        terms = (
            np.broadcast_to(sums.totals[name], len(self.names)).tolist()
            for name in ("n", "x", "xx", "within")
        )
        return {
            name: {
                "mean": x / n,
                "between": max(xx / n - (x / n) ** 2, 0) ** 0.5,
                "within": (within / n) ** 0.5,
            }
            for name, n, x, xx, within in zip(self.names.values(), *terms, strict=True)
            if n
        }

    def given(self, block: RatingsBlock, details: None, at: Array, parameters: Parameters) -> Columns:
        return self._columns(block.values[at].astype(float))

    def describe(
        self, block: RatingsBlock, details: None, parameters: Parameters, decision: Decision
    ) -> Columns:
        scores = decision.working
        distance = np.sqrt(_mean_square(block.values - scores.mean[block.task]))
        return {
            "local_skill": np.ones(len(distance)),
            "skill": scores.weights,
            "weight": scores.weights,
            "distance": distance,
        }

    def assess(
        self, block: Any, details: None, parameters: Parameters, decision: Decision, described: Columns
    ) -> Assessment:
        scores = decision.working
        return Assessment(
            self._columns(np.sqrt(scores.doubt), "_expected_error"), _mean_square(np.sqrt(scores.errors))
        )

    def errors_of_removed(self, screening: Screening, keys: Array) -> tuple[Array, Array]:
        return screening.sums.at(keys, "tasks"), screening.sums.at(keys, "errors")

    def disagreements(self, values: pa.Array, group: Array) -> Array:
        x = numbers(values)
        count = np.bincount(group)[group]
        squares = (x - np.bincount(group, x)[group] / count) ** 2
        return count * squares + np.bincount(group, squares)[group]

    def errors(self, given: pa.Array, true: pa.Array) -> Array:
        return (numbers(given) - numbers(true)) ** 2

    def score_sums(self, given: pa.Array, true: pa.Array, task: Array) -> dict[str, float]:
        x, y = numbers(given), numbers(true)
        sums = {name: float(terms.sum()) for name, terms in correlation.moments(x, y).items()}
        return sums | {"squared error": float(np.nansum((x - y) ** 2))}

    def scores(self, sums: Mapping[str, float]) -> dict[str, float | None]:
        r = float(
            correlation.pearson({name: np.array([sums[name]], float) for name in correlation.MOMENTS}).r[0]
        )
        rmse = (sums["squared error"] / sums["n"]) ** 0.5 if sums["n"] else None
        return {"r": None if np.isnan(r) else r, "rmse": rmse}

    def explain(self, task: Mapping[str, Any], answers: pd.DataFrame) -> tuple[str, pd.DataFrame]:
        reason = (
            f"Each rating is a weighted mean of these {len(answers)} answers, each put on the crowd's scale."
        )
        return reason, answers.sort_values(["weight", "worker"], ascending=[False, True])

    def _matrix(self, rows: pa.Table) -> Array:
        return np.stack([numbers(rows[role], self.decimal) for role in self.names], axis=1)

    def _columns(self, matrix: Array, suffix: str = "") -> Columns:
        return {
            role + suffix: pa.array(column, from_pandas=True)
            for role, column in zip(self.names, matrix.T, strict=True)
        }


def _mean_square(differences: Array) -> Array:
    """Over the dimensions that have a value, and NaN if none has."""
    return ratio(np.nansum(differences**2, axis=1), (~np.isnan(differences)).sum(axis=1), np.nan)
