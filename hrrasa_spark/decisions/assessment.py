"""Judging a run: its estimated error, agreement, verdict and trend go into the manifest and the tasks."""

from collections.abc import Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.decisions import review
from hrrasa_spark.decisions.agreement import agreement
from hrrasa_spark.decisions.estimate import Calibration, Gold, estimate
from hrrasa_spark.decisions.verdict import verdict
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.history import History
from hrrasa_spark.pipeline.measures import ANSWERS, ERRORS, KNOWN
from hrrasa_spark.pipeline.run import Run
from hrrasa_spark.pipeline.schemas import Schemas
from hrrasa_spark.pipeline.tables import Makers

_TREND = 60  # earlier results
_NO_ANSWERS = pa.schema({"task": pa.uint64(), "value": pa.string(), "is used": pa.bool_()}).empty_table()
# A calibration holds only for results that are made the same way.
_SHAPING = ("fuse", "language", "language_model")


def assessed(run: Run) -> tuple[dict[str, Any], Makers]:
    """The manifest and the tables."""
    schemas, settings, before = run.decider.schemas, run.manifest["settings"], run.history.manifest
    is_alike = before and all(before["settings"].get(name) == settings[name] for name in _SHAPING)
    earlier = before.get("gold_errors", {}) if is_alike else {}
    found: dict[str, dict[str, Any]] = {"estimated_error": {}, "agreement": {}, "gold_errors": {}}
    calibrations = {}
    for field in schemas.fields:
        for name in (each.name for each in field.assessed):
            own = estimate(
                run.sums[ERRORS, name],
                Gold.from_json(earlier.get(name)),
                settings["history_decay"],
                field.unit.most,
            )
            figures = (
                [each ** (1 / field.unit.power) for each in own.interval] if own.interval else [None] * 3
            )
            found["estimated_error"][name] = dict(zip(("value", "low", "high"), figures, strict=True)) | {
                "unit": field.unit.words,
                "basis": "gold" if len(own.gold.keys) else "model",
                "gold_tasks": len(own.gold.keys) - own.earlier,
                "earlier_gold_tasks": own.earlier,
            }
            found["gold_errors"][name], calibrations[name] = own.gold.as_json(), own.calibration
            answers = run.sums[ANSWERS, name].table if (ANSWERS, name) in run.sums else _NO_ANSWERS
            found["agreement"][name] = agreement(field, answers)

    manifest: dict[str, Any] = run.manifest | found | {"trend": _trend(run.history)}
    manifest |= {"verdict": verdict(manifest, schemas.leading)}
    manifest["highlights"]["review"] = review.highlights(run.workers, schemas.fields, manifest)
    for task in (task for key in ("first", "doubtful") for task in manifest["highlights"]["tasks"][key]):
        task["expected_errors"] = {
            each.name: None
            if (raw := task["expected_errors"][each.name]) is None
            else float(_stated(field, calibrations[each.name], np.array(raw)))
            for field in schemas.fields
            for each in field.assessed
        }
    return manifest, run.tables(partial(_calibrated, schemas, calibrations))


def _stated(field: Field, calibration: Calibration, raw: Any) -> Any:
    """Only a known answer's is 0, which is how a later run tells it."""
    stated = calibration(raw**field.unit.power, field.unit.most) ** (1 / field.unit.power)
    return np.maximum(stated, 1e-9) * (raw != KNOWN)


def _calibrated(schemas: Schemas, calibrations: Mapping[str, Calibration], tasks: pa.Table) -> pa.Table:
    columns, stated = cells.columns_of(tasks), {}
    for field in schemas.fields:
        for each in field.assessed:
            raw = np.asarray(tasks[name := schemas.of(field, each.error)])
            error = _stated(field, calibrations[each.name], raw)
            error[np.isnan(raw)] = 1 if field.unit.most == 1 else np.nan  # a missing answer is all error
            columns[name] = stated[each.name] = pa.array(error, from_pandas=True)
    columns[schemas.own("expected_error")] = reduce(pc.max_element_wise, map(stated.get, schemas.leading))
    return pa.table(columns)


def _trend(history: History) -> list[dict[str, Any]]:
    """The earlier results, the oldest first."""
    if not (before := history.manifest):
        return []
    name = before["settings"].get("name") or history.path.rpartition("/")[2]
    return [*before.get("trend", ()), trend_entry(before, name)][-_TREND:]


def trend_entry(manifest: Mapping[str, Any], name: str) -> dict[str, Any]:
    return {
        "name": name,
        "created": manifest["created"],
        "tasks": manifest["counts"]["tasks"],
        "workers_removed": sum(manifest["counts"]["removed_by_reason"].values()),
        "estimated_error": manifest.get("estimated_error", {}),
        "agreement": {column: each["value"] for column, each in manifest.get("agreement", {}).items()},
    }
