"""Judging a run. Its estimated error, agreement, verdict and trend go into the manifest and the tasks."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from hrrasa_spark.decisions.agreement import agreement
from hrrasa_spark.decisions.classes.estimates import class_highlights, estimated_classes
from hrrasa_spark.decisions.classes.limits import limits_on_recall
from hrrasa_spark.decisions.classes.tables import class_tables
from hrrasa_spark.decisions.estimate.batch import Estimate, Estimator
from hrrasa_spark.decisions.estimate.gold_tasks import GoldTasks
from hrrasa_spark.decisions.estimate.stating import Calibrator, Stater
from hrrasa_spark.decisions.review import table as review
from hrrasa_spark.decisions.slices.gold_spread import gold_bias
from hrrasa_spark.decisions.slices.table import sliced
from hrrasa_spark.decisions.verdict import verdict
from hrrasa_spark.engines.engine import itself
from hrrasa_spark.fields.error_scales import ErrorScale
from hrrasa_spark.pipeline.history.earlier import History
from hrrasa_spark.pipeline.names import Names
from hrrasa_spark.pipeline.results.measures import ErrorSums
from hrrasa_spark.pipeline.results.tables import Makers
from hrrasa_spark.pipeline.run import Run
from hrrasa_spark.storage.manifest import EstimatedError, Manifest, TrendEntry

_RESULTS_IN_TREND = 60


def assessed(run: Run) -> tuple[Manifest, Makers]:
    """Return the run's whole manifest, and the makers of its tables."""
    names, history, settings = Names(run.packed.fields), run.packed.history, run.manifest["settings"]
    assert run.sums.measures is not None and run.sums.sample is not None, "The run must estimate errors."
    manifest = copy.deepcopy(run.manifest)
    manifest["trend"] = _trend(history)
    calibrators, known_errors = {}, {}
    for number, ((field, column), measures) in enumerate(
        zip(names.estimated, run.sums.measures, strict=True)
    ):
        scale, earlier = field.metric.scale, _earlier_gold(history, column.name, names, settings)
        alpha = manifest["agreement"][column.name] = agreement(field, measures.answers)
        estimator = Estimator(scale, field.model.assumes_shared_errors, earlier, settings["history_decay"])
        estimated = estimator(measures, alpha, gold_bias(run, number))
        if (known := _known_error(measures.errors, scale)) is not None:
            known_errors[column.name] = known
        calibrators[column.name] = Calibrator(estimated.calibration, field.model.layout.even_probability)
        manifest["estimated_error"][column.name] = _estimate_as_json(estimated, scale)
        manifest["gold_errors"][column.name] = estimated.gold_for_later.as_json()
    classes = estimated_classes(names.fields, run.sums.classes, manifest)
    manifest["verdict"] = verdict(
        manifest, names, known_errors, limits_on_recall(manifest, names.fields, classes)
    )
    manifest["slices"], slice_tables = sliced(run, manifest)
    summaries = class_tables(classes) | slice_tables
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
    stater = Stater(names, calibrators)
    makers = run.tables(stater.tasks, stater.answers)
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


def _known_error(sums: ErrorSums, scale: ErrorScale) -> float | None:
    """Return the real error of the unaided results, as it is reported, if every task that has one is gold."""
    if len(sums.open_tasks.keys) or not len(sums.gold.keys):
        return None
    unanswered = sums.unanswered_tasks if scale.is_bounded else 0
    return scale.to_reported(float((sums.gold.real.sum() + unanswered) / (len(sums.gold.keys) + unanswered)))


def _estimate_as_json(estimated: Estimate, scale: ErrorScale) -> EstimatedError:
    value = low = high = None
    if estimated.interval is not None:
        value, low, high = (scale.to_reported(float(bound)) for bound in estimated.interval)
    earlier_gold_tasks = int(estimated.gold.is_earlier.sum())
    return {
        "value": value,
        "low": low,
        "high": high,
        "unit": scale.unit,
        "basis": "gold" if len(estimated.gold) else "model",
        "gold_tasks": len(estimated.gold) - earlier_gold_tasks,
        "earlier_gold_tasks": earlier_gold_tasks,
        "gold_bias": estimated.gold_bias,
        "why": estimated.why_unknown,
    }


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
