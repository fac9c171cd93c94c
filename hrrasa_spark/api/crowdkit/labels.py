"""crowd-kit's classes for labels, with its names, shapes and results, on pandas and on Spark."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.api.crowdkit.attributes import SparkFitted
from hrrasa_spark.api.crowdkit.estimator import Estimator, gold_frame
from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, find
from hrrasa_spark.core.errors import InputError, SettingsError
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.statistics import KeyCounts
from hrrasa_spark.fields.exact.metric import ExactMetric
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.fields.label.dawid_skene import DawidSkeneLearner, TextbookModel, VerbatimLabelParser
from hrrasa_spark.fields.label.parser import LabelParser
from hrrasa_spark.pipeline.run import Run

_PARSER = VerbatimLabelParser(Input("field0", None, ("label",), ""), "label")
_VOTE = TextbookModel(_PARSER)


@dataclass(eq=False)
class _OnLabels(Estimator):
    """These classes take a frame with `task`, `worker` and `label`."""

    @property
    def labels_(self) -> Any:
        """Each task's likeliest label."""
        return self._last.series("tasks", "task", "label", "agg_label")

    @property
    def probas_(self) -> Any:
        """Each task's probabilities, with a column for each label. On Spark they are one column of lists."""
        if isinstance(self._last, SparkFitted):
            return self._last.series("tasks", "task", "label_probabilities", "probas")
        tasks = self._last.result.frame("tasks")
        labels, probabilities = cells.whole(tasks["label_probabilities"]).flatten().flatten()
        classes = pc.unique(labels).sort()
        order = np.asarray(pc.index_in(labels, classes)).reshape(len(tasks), -1).argsort(axis=1)
        table = np.take_along_axis(np.asarray(probabilities).reshape(order.shape), order, axis=1)
        index = pd.Index(self._last.column(tasks, "task"), name="task")
        return pd.DataFrame(table, index, pd.Index(classes.to_pandas(), name="label")).loc[self.labels_.index]

    def _fit(self, data: Any, model: TextbookModel, **given: Any) -> Run:
        # `anonymous` turns off the check for repeats, since crowd-kit counts a worker's every answer.
        settings = Settings(fields={"label": "label"}, anonymous=True, scratch=self.scratch, **given)
        field = Field("label", "label_", _PARSER, model, ExactMetric(_PARSER))
        return self._run(data, {_PARSER.role: ("label",)}, field, settings)


@dataclass(eq=False)
class MajorityVote(_OnLabels):
    """The label with the most votes, which `skills` can weigh.

    For a worker who is not in `skills`, `on_missing_skill` is "error", "ignore" to leave their answers out,
    or "value" to give them `default_skill`.
    """

    default_skill: float | None = None
    on_missing_skill: Literal["error", "ignore", "value"] = "error"

    @property
    def skills_(self) -> Any:
        """The share of each worker's answers that won."""
        return self._last.series("workers", "worker", "label_won", "skill")

    def fit(self, data: Any, skills: "pd.Series[Any] | None" = None) -> Self:
        """Count the votes. `skills` is a Series with the weight of each worker's vote."""
        if skills is None:
            self._fit(data, _VOTE)
            return self
        if self.on_missing_skill not in ("error", "ignore", "value"):
            raise SettingsError(f"on_missing_skill is error, ignore or value, not {self.on_missing_skill!r}.")
        if (self.on_missing_skill == "value") != (self.default_skill is not None):
            raise SettingsError("default_skill and on_missing_skill='value' go together.")
        missing = {"error": None, "ignore": 0, "value": self.default_skill}[self.on_missing_skill]
        self._fit(data, replace(_VOTE, vote_weights=partial(_vote_weights, skills.dropna(), missing)))
        return self

    def fit_predict(self, data: Any, skills: "pd.Series[Any] | None" = None) -> Any:
        """Fit, and return `labels_`."""
        return self.fit(data, skills).labels_

    def fit_predict_proba(self, data: Any, skills: "pd.Series[Any] | None" = None) -> Any:
        """Fit, and return `probas_`."""
        return self.fit(data, skills).probas_


@dataclass(eq=False)
class DawidSkene(_OnLabels):
    """Dawid and Skene's model, with a confusion matrix for each worker. `aggregate` is more accurate.

    `initial_error_strategy` says whether `initial_error` replaces the first counts or is added to them.

    Attributes:
        priors_: Each label's share of the tasks.
        errors_: For each worker and each label that they gave, its probability under each true label.
        loss_history_: After each iteration, the lower bound on the log likelihood of an answer.
    """

    n_iter: int = 100
    tol: float = 1e-5
    initial_error_strategy: Literal["assign", "addition"] | None = None

    def fit(self, data: Any, true_labels: Any = None, initial_error: pd.DataFrame | None = None) -> Self:
        """Fit the model. `true_labels` is a Series by task, and `initial_error` is shaped like `errors_`."""
        if self.initial_error_strategy not in (None, "assign", "addition"):
            raise SettingsError("initial_error_strategy is 'assign', 'addition' or None.")
        model = replace(_VOTE, learns_errors=True)
        if self.initial_error_strategy and initial_error is not None:
            replaces = self.initial_error_strategy == "assign"
            model = replace(model, adjust_first_counts=partial(_with_initial_error, initial_error, replaces))
        # The first round is the vote that EM starts from, so it does not count as an iteration.
        done = self._fit(
            data, model, n_iter=self.n_iter + 1, tol=self.tol, gold=gold_frame(true_labels, "label")
        )

        learner, parser = done.fitted.learners[0], done.packed.fields[0].parser
        assert isinstance(learner, DawidSkeneLearner) and isinstance(parser, LabelParser)
        labels = pd.Index(parser.labels(np.arange(len(learner.priors))).to_pandas(), name="label")
        worker, given = np.divmod(learner.rows, len(labels))
        workers = done.workers["worker"].take(worker).to_pandas()
        rows = pd.MultiIndex.from_arrays([workers, labels[given]], names=["worker", "label"])
        self.priors_ = pd.Series(learner.priors, labels, name="prior").sort_index()
        self.errors_ = pd.DataFrame(learner.errors, rows, labels.rename(None)).sort_index().sort_index(axis=1)
        self.loss_history_ = learner.bounds
        return self

    def fit_predict(
        self, data: Any, true_labels: Any = None, initial_error: pd.DataFrame | None = None
    ) -> Any:
        """Fit, and return `labels_`."""
        return self.fit(data, true_labels, initial_error).labels_

    def fit_predict_proba(
        self, data: Any, true_labels: Any = None, initial_error: pd.DataFrame | None = None
    ) -> Any:
        """Fit, and return `probas_`."""
        return self.fit(data, true_labels, initial_error).probas_


def _vote_weights(skills: "pd.Series[Any]", missing: float | None, keys: Array) -> Array:
    """Return the skill of each worker in `keys`. One who has none gets `missing`, unless that is None."""
    position = find(keys, cells.id_keys(_cells(skills.index)))
    is_in_log = position >= 0
    weights = np.full(len(keys), missing, float)
    weights[position[is_in_log]] = skills.to_numpy(float)[is_in_log]
    if unknown := np.isnan(weights).sum():
        raise InputError(f"{unknown} workers have no skill. Give them one, or change on_missing_skill.")
    return weights


def _with_initial_error(
    initial_error: pd.DataFrame, replaces: bool, keys: Array, parser: LabelParser, counted: KeyCounts
) -> KeyCounts:
    """Add the caller's matrix to the counts of the first M-step, or put it in their place."""
    if list(initial_error.index.names) != ["worker", "label"]:
        raise InputError("initial_error needs an index of worker and label.")
    assert parser.classes is not None
    class_hashes = parser.classes.hashes

    def class_numbers(labels: "pd.Index[Any]") -> Array:
        return find(class_hashes, parser.hashes(parser.read(_cells(labels))))

    worker = find(keys, cells.id_keys(_cells(initial_error.index.get_level_values("worker"))))
    given, true = (
        class_numbers(initial_error.index.get_level_values("label")),
        class_numbers(initial_error.columns),
    )
    is_known_row, is_known_column = (worker >= 0) & (given >= 0), true >= 0
    callers_rows = (worker * len(class_hashes) + given)[is_known_row].astype(np.uint64)
    if replaces and not np.isin(counted.keys, callers_rows).all():
        raise InputError("initial_error needs a row for every label that each worker gave.")

    rows = np.union1d(counted.keys, callers_rows)
    counts = np.zeros((len(rows), len(class_hashes)))
    if not replaces:
        counts[np.searchsorted(rows, counted.keys)] = counted.count
    callers_counts = initial_error.fillna(0).to_numpy()[is_known_row][:, is_known_column]
    counts[np.ix_(np.searchsorted(rows, callers_rows), true[is_known_column])] += callers_counts
    return KeyCounts(rows, counts)


def _cells(index: "pd.Index[Any]") -> pa.Array:
    return cells.from_pandas(pd.Series(index))
