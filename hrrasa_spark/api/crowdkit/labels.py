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
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.fields.label.classic import Classic, Expectations
from hrrasa_spark.fields.label.field import Label
from hrrasa_spark.pipeline.run import Run

_CLASSIC = Classic(Input("field0", None, ("label",), ""), "label", "label_")


@dataclass(eq=False)
class _OnLabels(Estimator):
    """For a frame with `task`, `worker` and `label`."""

    @property
    def labels_(self) -> Any:
        """By task: the likeliest label."""
        return self._last.series("tasks", "task", "label", "agg_label")

    @property
    def probas_(self) -> Any:
        """By task: a column for each label. On Spark, a list of `label` and `probability`."""
        if isinstance(self._last, SparkFitted):
            return self._last.series("tasks", "task", "label_probabilities", "probas")
        tasks = self._last.result.frame("tasks")
        labels, chances = cells.whole(tasks["label_probabilities"]).flatten().flatten()
        classes = pc.unique(labels).sort()
        order = np.asarray(pc.index_in(labels, classes)).reshape(len(tasks), -1).argsort(axis=1)
        table = np.take_along_axis(np.asarray(chances).reshape(order.shape), order, axis=1)
        index = pd.Index(self._last.column(tasks, "task"), name="task")
        return pd.DataFrame(table, index, pd.Index(classes.to_pandas(), name="label")).loc[self.labels_.index]

    def _fit(self, data: Any, answer: Classic, **given: Any) -> Run:
        settings = Settings(fields={"label": "label"}, anonymous=True, scratch=self.scratch, **given)
        return self._run(data, {answer.role: ("label",)}, answer, settings, lambda done: {})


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
        """By worker: the share of their answers that won."""
        return self._last.series("workers", "worker", "label_won", "skill")

    def fit(self, data: Any, skills: "pd.Series[Any] | None" = None) -> Self:
        """`skills` is by worker."""
        if skills is None:
            self._fit(data, _CLASSIC)
            return self
        if self.on_missing_skill not in ("error", "ignore", "value"):
            raise SettingsError(f"on_missing_skill is error, ignore or value, not {self.on_missing_skill!r}.")
        if (self.on_missing_skill == "value") != (self.default_skill is not None):
            raise SettingsError("default_skill and on_missing_skill='value' go together.")
        missing = {"error": None, "ignore": 0, "value": self.default_skill}[self.on_missing_skill]
        self._fit(data, replace(_CLASSIC, votes=partial(_votes, skills.dropna(), missing)))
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
        priors_: By label, its share of the tasks.
        errors_: By worker and the label that they gave, its chance under each true label.
        loss_history_: After each iteration, the lower bound on the log likelihood of an answer.
    """

    n_iter: int = 100
    tol: float = 1e-5
    initial_error_strategy: Literal["assign", "addition"] | None = None

    def fit(self, data: Any, true_labels: Any = None, initial_error: pd.DataFrame | None = None) -> Self:
        """`true_labels` is a Series by task, and `initial_error` is shaped like `errors_`."""
        answer = replace(_CLASSIC, is_learnt=True)
        if self.initial_error_strategy not in (None, "assign", "addition"):
            raise SettingsError("initial_error_strategy is 'assign', 'addition' or None.")
        if self.initial_error_strategy and initial_error is not None:
            answer = replace(
                answer, start=partial(_start, initial_error, self.initial_error_strategy == "assign")
            )
        done = self._fit(
            data, answer, n_iter=self.n_iter + 1, tol=self.tol, gold=gold_frame(true_labels, "label")
        )

        (model,), (fitted,) = done.models, done.decider.schemas.fields
        assert isinstance(model, Expectations) and isinstance(fitted, Classic)
        labels = pd.Index(fitted.named(np.arange(len(model.priors))).to_pandas(), name="label")
        worker, given = np.divmod(model.pairs, len(labels))
        workers = done.workers["worker"].take(worker).to_pandas()
        rows = pd.MultiIndex.from_arrays([workers, labels[given]], names=["worker", "label"])
        self.priors_ = pd.Series(model.priors, labels, name="prior").sort_index()
        self.errors_ = pd.DataFrame(model.errors, rows, labels.rename(None)).sort_index().sort_index(axis=1)
        self.loss_history_ = model.bounds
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


def _votes(skills: "pd.Series[Any]", missing: float | None, keys: Array) -> Array:
    at = find(keys, cells.id_keys(_cells(skills.index)))
    votes = np.full(len(keys), missing, float)
    votes[at[at >= 0]] = skills.to_numpy(float)[at >= 0]
    if unknown := np.isnan(votes).sum():
        raise InputError(f"{unknown} workers have no skill. Give them one, or change on_missing_skill.")
    return votes


def _start(
    given: pd.DataFrame, replaces: bool, keys: Array, field: Label, pairs: Array, counts: Array
) -> tuple[Array, Array]:
    if list(given.index.names) != ["worker", "label"]:
        raise InputError("initial_error needs an index of worker and label.")
    assert field.classes
    worker = find(keys, cells.id_keys(_cells(given.index.get_level_values("worker"))))
    label, true = (
        find(field.classes.hashes, field.hashes(field.values(_cells(each))))
        for each in (given.index.get_level_values("label"), given.columns)
    )
    rows = (worker >= 0) & (label >= 0)
    theirs = (worker * counts.shape[1] + label)[rows]
    if replaces and not np.isin(pairs, theirs).all():
        raise InputError("initial_error needs a row for every label that each worker gave.")
    every = np.union1d(pairs, theirs)
    started = np.zeros((len(every), counts.shape[1]))
    started[np.searchsorted(every, pairs)] = 0 if replaces else counts
    started[np.ix_(np.searchsorted(every, theirs), true[true >= 0])] += given.fillna(0).to_numpy()[rows][
        :, true >= 0
    ]
    return every, started


def _cells(index: "pd.Index[Any]") -> pa.Array:
    return cells.from_pandas(pd.Series(index))
