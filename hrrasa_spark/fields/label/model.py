"""Connects the models of labels to the pipeline. The number of classes decides which model is used."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, find, offsets_of, run_heads
from hrrasa_spark.core.statistics import KeyCounts
from hrrasa_spark.fields.broadcast import BoundBlock
from hrrasa_spark.fields.class_counts import ExpectedClasses
from hrrasa_spark.fields.difficulty import Difficulty
from hrrasa_spark.fields.exact.block import ValueBlock
from hrrasa_spark.fields.exact.confusion_counts import count_confusions, split_keys
from hrrasa_spark.fields.exact.decision import ExactDecision
from hrrasa_spark.fields.exact.model import ExactModel
from hrrasa_spark.fields.exact.one_coin import OneCoinLearner
from hrrasa_spark.fields.features import Features, indicators
from hrrasa_spark.fields.label.confusion_matrices import MOST_CLASSES, ConfusionMatrices
from hrrasa_spark.fields.label.difficulty import label_difficulty
from hrrasa_spark.fields.label.expected_classes import expected_labels
from hrrasa_spark.fields.label.matrix_learner import ConfusionMatrixLearner
from hrrasa_spark.fields.label.parser import LabelParser
from hrrasa_spark.fields.layout import EXPECTED_ERROR, PROBABILITIES, PROBABILITY, Columns, Layout
from hrrasa_spark.fields.learner import Learner, StartingPoint
from hrrasa_spark.fields.model import Decision, Errors, Summary


@dataclass(frozen=True)
class LabelModel(ExactModel[LabelParser]):
    """If it `shows_probabilities`, `tasks` gets each class's probability, and `workers` their confusions."""

    kind: str = "label"
    shows_probabilities: bool = False

    @property
    def layout(self) -> Layout:
        layout, classes = super().layout, self.parser.classes
        if classes is not None and 1 < len(classes.names) <= MOST_CLASSES:
            layout = replace(layout, even_probability=1 / len(classes.names))
        if not self.shows_probabilities:
            return layout
        entry = pa.struct({"label": self.parser.value_type, PROBABILITY: pa.float64()})
        return replace(layout, task_types={**layout.task_types, PROBABILITIES: pa.list_(entry)})

    def start(self, start: StartingPoint[Any]) -> Learner[Any, Any]:
        classes = self.parser.classes
        if classes is None or not classes.names:
            return OneCoinLearner(start)
        if len(classes.names) <= MOST_CLASSES:
            return ConfusionMatrixLearner(start, classes.hashes)
        return OneCoinLearner(start, KeyCounts(classes.hashes, classes.counts))

    def decide(self, bound: BoundBlock[Any, Any], details: pa.Array) -> Decision:
        if self.parser.classes is None:
            return super().decide(bound, details)
        return LabelDecision(bound, self.parser.role, self.given_labels(bound.block, details), self)

    def difficulties(self, bound: BoundBlock[Any, Any], decision: Decision) -> Sequence[Difficulty | None]:
        if self.parser.classes is None or not isinstance(bound.parameters, ConfusionMatrices):
            return super().difficulties(bound, decision)
        assert isinstance(decision, ExactDecision)
        commonest = int(np.argmax(self.parser.classes.counts))
        return [label_difficulty(bound, self.gives_result(decision), commonest)]

    def features(self, block: ValueBlock, details: pa.Array) -> list[Features]:
        if (classes := self.parser.classes) is None:
            return []
        answers, given = np.arange(len(block.value)), block.hashes[block.value]
        features = indicators(classes.names, classes.hashes, classes.counts, answers, given)
        return [features._replace(are_classes=True)]

    def answer_hashes(self, block: ValueBlock) -> Array | None:
        """The usual label has a feature already."""
        return None

    def given_labels(self, block: ValueBlock, typed: pa.Array) -> pa.Array:
        """Return each answer for the `answers` table: as it was typed, unless the labels are not text."""
        if self.parser.classes is None or cells.is_text(self.parser.value_type):
            return typed
        return self.parser.labels(find(self.parser.classes.hashes, block.hashes)[block.value])

    def summarise(self, sums: KeyCounts | None, workers: int) -> Summary:
        """List each worker's confusions: of their answers to one true class, the share for each label."""
        if not self.shows_probabilities:
            return Summary()
        confusions = sums or KeyCounts.none()
        worker, true, given = split_keys(confusions.keys)
        matrix_row = np.cumsum(run_heads(worker) | run_heads(true)) - 1
        share = confusions.count / np.bincount(matrix_row, confusions.count)[matrix_row]
        entries = pa.StructArray.from_arrays(
            [self.parser.labels(true), self.parser.labels(given), confusions.count, share],
            ["true", "given", "answers", "share"],
        )
        offsets = offsets_of(np.bincount(worker, minlength=workers)).astype(np.int32)
        return Summary(worker_columns={"confusion": pa.ListArray.from_arrays(offsets, entries)})


@dataclass(frozen=True)
class LabelDecision(ExactDecision):
    """Each task gets a class, in the commonest spelling of the whole log."""

    model: LabelModel

    def results(self) -> pa.Array:
        tasks = np.arange(len(self.block.overlap))
        return self.model.parser.labels(self.posterior.candidates.values[tasks, self.choice.place])

    def task_columns(self) -> Columns:
        columns = super().task_columns()
        if self.model.shows_probabilities:
            classes = self.posterior.candidates.values
            columns[PROBABILITIES] = self.model.parser.ranked_labels(classes, self.choice.probabilities)
        return columns

    def class_counts(self, errors: Errors) -> ExpectedClasses:
        assert self.model.parser.classes is not None
        return expected_labels(len(self.model.parser.classes.names), self, errors.of_tasks[EXPECTED_ERROR])

    def sums(self) -> KeyCounts | None:
        if not self.model.shows_probabilities:
            return None
        candidates, task = self.posterior.candidates, self.block.task
        worker = self.bound.worker_numbers[self.block.worker]
        return count_confusions(
            worker, candidates.values[task], self.posterior.probabilities[task], candidates.given
        )
