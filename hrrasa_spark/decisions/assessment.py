"""Judging a run. Its estimated error, agreement, verdict and trend go into the manifest and the tasks."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.decisions.agreement import agreement
from hrrasa_spark.decisions.classes.estimates import class_highlights, estimated_classes
from hrrasa_spark.decisions.classes.limits import limits_on_recall
from hrrasa_spark.decisions.classes.tables import class_tables
from hrrasa_spark.decisions.estimate import Calibration, Estimate, GoldTasks, estimate
from hrrasa_spark.decisions.review import table as review
from hrrasa_spark.decisions.verdict import verdict
from hrrasa_spark.engines.engine import itself
from hrrasa_spark.fields.error_scales import ErrorScale
from hrrasa_spark.fields.layout import EXPECTED_ERROR
from hrrasa_spark.pipeline.history.earlier import History
from hrrasa_spark.pipeline.names import Names
from hrrasa_spark.pipeline.results.tables import DecidedTasks, Makers
from hrrasa_spark.pipeline.run import Run
from hrrasa_spark.storage.manifest import EstimatedError, Manifest, TrendEntry

_RESULTS_IN_TREND = 60
_LEAST_OPEN_ERROR = 1e-9  # No task is certain unless its answer is known.


@dataclass(frozen=True)
class _Calibrator:
    """Turns the errors that the model expects of one result into those that are stated."""

    scale: ErrorScale
    calibration: Calibration

    def __call__(self, expected: Array) -> Array:
        """Both the argument and the result are on the scale in which errors are reported."""
        on_line = self.calibration.intercept + self.calibration.slope * self.scale.from_reported(expected)
        return np.maximum(
            self.scale.to_reported(np.clip(on_line, 0, self.scale.upper_bound)), _LEAST_OPEN_ERROR
        )


def assessed(run: Run) -> tuple[Manifest, Makers]:
    """Return the run's whole manifest, and the makers of its tables."""
    names, history, settings = Names(run.packed.fields), run.packed.history, run.manifest["settings"]
    assert run.sums.measures is not None and run.sums.sample is not None, "The run must estimate errors."
    manifest = copy.deepcopy(run.manifest)
    manifest["trend"] = _trend(history)
    calibrators = {}
    for (field, column), measures in zip(names.estimated, run.sums.measures, strict=True):
        scale, earlier = field.metric.scale, _earlier_gold(history, column.name, names, settings)
        estimated = estimate(measures.errors, earlier, settings["history_decay"], scale)
        calibrators[column.name] = _Calibrator(scale, estimated.calibration)
        manifest["estimated_error"][column.name] = _estimate_as_json(estimated, scale)
        manifest["gold_errors"][column.name] = estimated.gold.as_json()
        manifest["agreement"][column.name] = agreement(field, measures.answers)
    classes = estimated_classes(names.fields, run.sums.classes, manifest)
    manifest["verdict"] = verdict(manifest, names, limits_on_recall(manifest, names.fields, classes))
    summaries = class_tables(classes)
    manifest["summary_tables"] = {name: len(table) for name, table in summaries.items() if len(table)}

    def calibrated(name: str, expected: float) -> float:
        return float(calibrators[name](np.array(expected)))

    highlights = manifest["highlights"]
    highlights["classes"] = {field.name: class_highlights(field) for field in classes}
    highlights["review"] = review.highlights(run.workers, names.fields, manifest)
    highlights["tasks"]["first"] = [task.as_json(calibrated) for task in run.sums.sample.first]
    highlights["tasks"]["doubtful"] = [task.as_json(calibrated) for task in run.sums.sample.doubtful]
    highlights["tasks"]["doubts"] = run.sums.sample.doubts_as_json()
    highlights["tasks"]["doubt_column"] = run.decider.schemas.doubt
    makers = run.tables(partial(_with_stated_errors, names, calibrators))
    return manifest, makers | {name: partial(itself, table) for name, table in summaries.items()}


def _earlier_gold(history: History, name: str, names: Names, settings: Mapping[str, Any]) -> GoldTasks:
    earlier = history.manifest
    if earlier is None or name not in earlier["gold_errors"]:
        return GoldTasks.none()
    # Earlier gold speaks for today's results only if those are made in the same way.
    shaping = [setting for field in names.fields for setting in field.model.result_settings]
    if any(earlier["settings"][setting] != settings[setting] for setting in shaping):
        return GoldTasks.none()
    return GoldTasks.from_json(earlier["gold_errors"][name])


def _estimate_as_json(estimated: Estimate, scale: ErrorScale) -> EstimatedError:
    value = low = high = None
    if estimated.interval is not None:
        value, low, high = (scale.to_reported(bound) for bound in estimated.interval)
    return {
        "value": value,
        "low": low,
        "high": high,
        "unit": scale.unit,
        "basis": "gold" if len(estimated.gold) else "model",
        "gold_tasks": len(estimated.gold) - estimated.earlier_gold_tasks,
        "earlier_gold_tasks": estimated.earlier_gold_tasks,
    }


def _with_stated_errors(
    names: Names, calibrators: Mapping[str, _Calibrator], tasks: DecidedTasks
) -> pa.Table:
    """Calibrate one batch's expected errors. A whole task's is the greatest among its leading results."""
    columns, stated = cells.columns_of(tasks.table), {}
    for field, column in names.estimated:
        error_column = names.of(field, column.error)
        expected = np.asarray(tasks.table[error_column])
        errors = calibrators[column.name](expected)
        errors[np.isnan(expected)] = field.metric.scale.error_of_no_answer
        errors[tasks.is_known[column.name]] = 0
        columns[error_column] = stated[column.name] = pa.array(errors, from_pandas=True)
    columns[names.added(EXPECTED_ERROR)] = reduce(
        pc.max_element_wise, [stated[name] for name in names.leading]
    )
    return pa.table(columns)


def _trend(history: History) -> list[TrendEntry]:
    """Describe the earlier results, the oldest first."""
    if history.manifest is None:
        return []
    name = history.manifest["settings"]["name"] or history.path.rpartition("/")[2]
    return [*history.manifest["trend"], trend_entry(history.manifest, name)][-_RESULTS_IN_TREND:]


def trend_entry(manifest: Manifest, name: str) -> TrendEntry:
    """Describe one result, as a point on the trend."""
    return {
        "name": name,
        "created": manifest["created"],
        "tasks": manifest["counts"]["tasks"],
        "workers_removed": sum(manifest["counts"]["removed_by_reason"].values()),
        "estimated_error": manifest["estimated_error"],
        "agreement": {column: alpha["value"] for column, alpha in manifest["agreement"].items()},
    }
