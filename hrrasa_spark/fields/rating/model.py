"""Connects the two models of ratings, in linear_raters.py and published.py, to the pipeline."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hrrasa_spark.core.arrays import Array, ratio, scramble, unique_inverse
from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.fields.answers import Answers
from hrrasa_spark.fields.broadcast import BoundBlock, P
from hrrasa_spark.fields.difficulty import Difficulty
from hrrasa_spark.fields.features import Features, rating_feature
from hrrasa_spark.fields.gold import GoldSums, best_in_task
from hrrasa_spark.fields.layout import CONFIDENCE, EXPECTED_ERROR, WEIGHT, Columns, Estimated, Layout
from hrrasa_spark.fields.learner import StartingPoint
from hrrasa_spark.fields.model import Decision, Errors, Model, Packed, Summary
from hrrasa_spark.fields.rating import linear_raters, published
from hrrasa_spark.fields.rating.block import RatingBlock, Scores, mean_square
from hrrasa_spark.fields.rating.difficulty import rating_difficulties
from hrrasa_spark.fields.rating.gold_trust import GoldMoments
from hrrasa_spark.fields.rating.learner import LinearRaterLearner, RatingStatistics
from hrrasa_spark.fields.rating.parser import RatingParser
from hrrasa_spark.fields.rating.record import SUMS_IN_A_COLUMN
from hrrasa_spark.fields.rating.scale import RaterMoments
from hrrasa_spark.fields.rating.scoring import scores_of
from hrrasa_spark.fields.rating.task_sample import TaskSample


@dataclass(frozen=True)
class SpreadSums(Sums):
    """Sums for the report, over the tasks that have several answers and no gold. Each array is (columns,)."""

    tasks: Array
    results: Array
    squared_results: Array
    within_task_variances: Array
    outliers: int


@dataclass(frozen=True)
class RatingModel(Model[RatingParser, RatingBlock, None, RatingStatistics, P]):
    """What the two models share."""

    @property
    @abstractmethod
    def _suffixes(self) -> tuple[str, ...]:
        """The endings of the columns of `tasks` that go with each rating."""

    @abstractmethod
    def _statistics(self, block: RatingBlock, gold: GoldSums) -> RatingStatistics: ...

    @property
    def layout(self) -> Layout:
        names = self.parser.names
        more = [f"{role}_{suffix}" for suffix in self._suffixes for role in names]
        return Layout(
            task_types=dict.fromkeys((*names, CONFIDENCE, *more), pa.float64()),
            answer_types=dict.fromkeys((*names, "local_skill", "skill", WEIGHT, "distance"), pa.float64()),
            delivered={role: role for role in names},
            estimated=[
                Estimated(name, role, role, f"{role}_{EXPECTED_ERROR}") for role, name in names.items()
            ],
            yields_to_kept=tuple(f"{role}_mean" for role in names),
        )

    def pack(self, answers: Answers, values: Array) -> Packed[RatingBlock, None, RatingStatistics]:
        keys, worker = unique_inverse(answers.worker_keys)
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32)
        block = RatingBlock(
            keys=keys,
            worker=worker.astype(np.int32),
            overlap=np.bincount(answers.task),
            task_keys=answers.task_keys,
            new_share=answers.fit_shares,
            ratings=narrow if np.array_equal(narrow, values, equal_nan=True) else values,
            gold_tasks=answers.gold_tasks,
            gold=values[:0] if answers.gold is None else self.parser.matrix(answers.gold),
        )
        statistics = self._statistics(block, _gold_sums(block, answers, values))
        return Packed(block, None, np.arange(len(values)), statistics)

    def empty_statistics(self) -> RatingStatistics:
        return RatingStatistics()

    def signature(self, statistics: RatingStatistics) -> dict[str, Any]:
        return {"kind_of_answer": "ratings", "dimensions": sorted(self.parser.names.values())}

    def units(self, statistics: RatingStatistics) -> dict[str, list[float]]:
        """Measure the spread of each column's ratings, and their size."""
        if statistics.moments is None:
            return {}
        columns = zip(self.parser.names.values(), *statistics.moments.scale(), strict=True)
        return {name: [float(unit), float(np.hypot(centre, unit))] for name, centre, unit in columns}

    def summarise(self, sums: SpreadSums | None, workers: int) -> Summary:
        if sums is None:
            return Summary()
        spreads = {}
        for column, name in enumerate(self.parser.names.values()):
            if tasks := int(sums.tasks[column]):
                mean = float(sums.results[column]) / tasks
                spreads[name] = {
                    "mean": mean,
                    "between": max(float(sums.squared_results[column]) / tasks - mean**2, 0) ** 0.5,
                    "within": (float(sums.within_task_variances[column]) / tasks) ** 0.5,
                }
        return Summary(spreads=spreads, outliers=sums.outliers)

    def features(self, block: RatingBlock, details: None) -> list[Features]:
        return list(map(rating_feature, self.parser.names.values(), block.ratings.T))

    def answer_hashes(self, block: RatingBlock) -> Array:
        """Hash each row of ratings, taking the columns in the order of their names."""
        hashes = np.zeros(len(block.worker), np.uint64)
        for column in block.filled.T[self.parser.in_name_order]:
            hashes = scramble(hashes + (column + 0.0).view(np.uint64))
        return hashes

    def gold_columns(self, gold: GoldSums) -> Columns:
        return {"gold_rmse": pa.array(np.sqrt(ratio(gold.score, gold.answers, np.nan)), from_pandas=True)}

    def explain(self, task: Mapping[str, Any], answers: pd.DataFrame) -> tuple[str, pd.DataFrame]:
        reason = (
            f"Each rating is a weighted mean of these {len(answers)} answers, each put on the crowd's scale."
        )
        return reason, answers.sort_values([WEIGHT, "worker"], ascending=[False, True])


@dataclass(frozen=True)
class LinearRaterModel(RatingModel[linear_raters.LinearRaters]):
    """A field of a form has one column, and its prefix already says which that is."""

    is_in_form: bool

    @property
    def _suffixes(self) -> tuple[str, ...]:
        return ("spread", "low", "high", "mean")

    @property
    def is_defended(self) -> bool:
        return True

    @property
    def record_width(self) -> int:
        return SUMS_IN_A_COLUMN * len(self.parser.columns)

    def _statistics(self, block: RatingBlock, gold: GoldSums) -> RatingStatistics:
        moments = RaterMoments(
            block.own_keys(),
            count=block.sum_by_worker(block.present),
            total=block.sum_by_worker(block.filled),
            squares=block.sum_by_worker(block.filled**2),
        )
        is_compared = linear_raters.compared_ratings(block).sum(axis=1) > 0
        return RatingStatistics(
            block.answer_counts(is_compared), gold, moments, TaskSample.of(block), GoldMoments.of(block.gold)
        )

    def start(self, start: StartingPoint[RatingStatistics]) -> LinearRaterLearner:
        prefixes = [""] if self.is_in_form else [f"{name}_" for name in self.parser.names.values()]
        return LinearRaterLearner(start, prefixes, self.parser.in_name_order)

    def decide(self, bound: BoundBlock[RatingBlock, linear_raters.LinearRaters], details: None) -> Decision:
        return RatingDecision(
            self.parser, bound.block, scores_of(bound.block, bound.parameters, bound.weights)
        )

    def difficulties(
        self, bound: BoundBlock[RatingBlock, linear_raters.LinearRaters], decision: Decision
    ) -> Sequence[Difficulty | None]:
        assert isinstance(decision, RatingDecision)
        return rating_difficulties(bound, decision.scores)


@dataclass(frozen=True)
class PublishedRatingModel(RatingModel[published.PublishedParameters]):
    @property
    def _suffixes(self) -> tuple[str, ...]:
        return ("spread", "mean")

    @property
    def is_defended(self) -> bool:
        return False

    def _statistics(self, block: RatingBlock, gold: GoldSums) -> RatingStatistics:
        return RatingStatistics(block.answer_counts(published.compared_ratings(block).sum(axis=1) > 0), gold)

    def start(self, start: StartingPoint[RatingStatistics]) -> published.PublishedLearner:
        return published.PublishedLearner(start, is_relative=False)

    def decide(
        self, bound: BoundBlock[RatingBlock, published.PublishedParameters], details: None
    ) -> Decision:
        return RatingDecision(self.parser, bound.block, bound.parameters.scores(bound.block))


@dataclass(frozen=True)
class RatingDecision(Decision):
    parser: RatingParser
    block: RatingBlock
    scores: Scores

    def task_columns(self) -> Columns:
        scores = self.scores
        columns = self._by_role(scores.mean) | self._by_role(scores.spread, "_spread")
        columns |= self._by_role(self.block.plain_means(), "_mean")
        columns[CONFIDENCE] = scores.confidence
        if scores.interval is not None:
            least, greatest = self.parser.valid_range
            columns |= self._by_role(np.maximum(scores.interval[0], least), "_low")
            columns |= self._by_role(np.minimum(scores.interval[1], greatest), "_high")
        return columns

    def answer_columns(self) -> Columns:
        distance = np.sqrt(mean_square(self.block.ratings - self.scores.mean[self.block.task]))
        return self._by_role(self.block.ratings.astype(float)) | {
            "local_skill": np.ones(len(distance)),
            "skill": self.scores.weights,
            WEIGHT: self.scores.weights,
            "distance": distance,
        }

    def errors(self) -> Errors:
        expected = self._by_role(np.sqrt(self.scores.variance), f"_{EXPECTED_ERROR}")
        return Errors(expected, mean_square(np.sqrt(self.scores.squared_errors)))

    def sums(self) -> SpreadSums:
        is_counted = (self.block.overlap > 1) & ~self.block.is_gold
        results, spreads = self.scores.mean[is_counted], self.scores.spread[is_counted]
        return SpreadSums(
            tasks=(~np.isnan(results)).sum(axis=0),
            results=np.nansum(results, axis=0),
            squared_results=np.nansum(results * results, axis=0),
            within_task_variances=np.nansum(spreads * spreads, axis=0),
            outliers=self.scores.outliers,
        )

    def _by_role(self, matrix: Array, suffix: str = "") -> Columns:
        """Turn each column of a matrix into one of a table, with null for NaN."""
        columns = zip(self.parser.names, matrix.T, strict=True)
        return {role + suffix: pa.array(column, from_pandas=True) for role, column in columns}


def _gold_sums(block: RatingBlock, answers: Answers, ratings: Array) -> GoldSums:
    """An answer to a gold task scores its mean squared error, so the best score is the least."""
    if answers.gold is None:
        return GoldSums.none()
    errors = np.full(ratings.shape, np.nan)
    to_gold = np.flatnonzero(block.is_gold[block.task])
    errors[to_gold] = ratings[to_gold] - block.gold[np.searchsorted(block.gold_tasks, block.task[to_gold])]
    score = mean_square(errors)
    return GoldSums.of(block, score, -best_in_task(-score, block.task), answers.novelty)
