"""The `workers` table, which is made on the driver, and what the report shows of it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import Array, find, ratio
from hrrasa_spark.core.cells import Column, as_lists
from hrrasa_spark.core.reasons import LABELS, Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.comparisons import Comparisons
from hrrasa_spark.fields.defences import NO_RING
from hrrasa_spark.fields.error_scales import ErrorScale
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.gold import GoldSums
from hrrasa_spark.fields.layout import Columns
from hrrasa_spark.fields.learner import StartingPoint, WorkerEstimates
from hrrasa_spark.fields.model import Summary
from hrrasa_spark.fields.screen import ScreenErrors, Screening
from hrrasa_spark.fields.worker_errors import ErrorRecords, real_error_interval
from hrrasa_spark.pipeline.fitting.loop import Fit
from hrrasa_spark.pipeline.history.earlier import Removed
from hrrasa_spark.pipeline.intake.read import PackedLog
from hrrasa_spark.pipeline.mode import Mode
from hrrasa_spark.pipeline.results.decide import ResultSums
from hrrasa_spark.pipeline.results.sample import shortened
from hrrasa_spark.storage.manifest import ShownRing, WorkerHighlights

_RINGS_LISTED = 8
_MEMBERS_LISTED = 8
_WORKERS_PLOTTED = 1_000


def workers_table(
    packed: PackedLog,
    starts: Sequence[StartingPoint[Any]],
    fitted: Fit,
    sums: ResultSums,
    summaries: Sequence[Summary],
    settings: Settings,
    mode: Mode,
) -> pa.Table:
    """Make a row for every worker of today's log or of the history, in order of key."""
    keys = packed.workers.keys
    reason = _removal_reasons(keys, packed.removals)
    is_removed = reason != Reason.USED
    estimates = [learner.estimates() for learner in fitted.learners]
    skills = np.array([np.asarray(pc.if_else(is_removed, None, each.skill)) for each in estimates])
    mean_skill = ratio(np.nansum(skills, axis=0), (~np.isnan(skills)).sum(axis=0), np.nan)
    columns = {
        "worker": packed.workers.ids,
        "skill": pa.array(mean_skill, from_pandas=True),
        "n_answers": packed.workers.answers.astype(np.int64),
        "removed": is_removed,
        "reason": pa.array(LABELS).take(pa.array(reason, mask=~is_removed)),
    }
    if any(field.model.is_defended for field in packed.fields):
        columns["ring"] = _ring_numbers(fitted.defences.rings.ring)
        columns["is_careful"] = np.any(fitted.defences.rings.is_careful, axis=0)
    if settings.checkpoints is not None:
        checkpoints = packed.screened.checkpoints.for_keys(keys)
        columns["checkpoints_seen"] = checkpoints.seen.astype(np.int64)
        columns["checkpoints_failed"] = checkpoints.failed.astype(np.int64)

    has_gold_today = settings.gold is not None or packed.counts.gold_tasks > 0
    for number, field in enumerate(packed.fields):
        gold = starts[number].gold
        errors = packed.history.error_records(field).for_keys(keys)
        if (errors_today := sums.worker_errors[number]) is not None:
            errors = errors_today.for_keys(keys).plus_rows(errors)
        own_columns = _field_columns(
            field,
            estimates[number],
            is_removed,
            screening=packed.screened.screenings[number],
            gold=gold if has_gold_today or gold.answers.any() else None,
            errors=errors if mode.estimates_errors else None,
        )
        own_columns |= _comparison_columns(packed.history.comparisons(field), sums.comparisons[number], keys)
        columns |= {field.prefix + name: column for name, column in own_columns.items()}
    for field, summary in zip(packed.fields, summaries, strict=True):
        columns |= {field.prefix + name: column for name, column in summary.worker_columns.items()}
    return pa.table(columns)


def _removal_reasons(keys: Array, removals: Sequence[Removed]) -> Array:
    """Return the least reason for which each worker is removed, or `Reason.USED`."""
    reason = np.full(len(keys), int(Reason.USED))
    for removed in removals:
        for removal, workers in removed.items():
            reason[(find(workers, keys) >= 0) & (reason > removal)] = removal
    return reason


def _ring_numbers(ring: Array) -> pa.Array:
    """Number the rings from 1. `NO_RING` is appended so that it always takes the number 0."""
    _, numbers = np.unique(np.append(ring, NO_RING), return_inverse=True)
    return pa.array(numbers[:-1], pa.int64(), mask=ring == NO_RING)


def _field_columns(
    field: Field,
    estimates: WorkerEstimates,
    is_removed: Array,
    screening: Screening | None,
    gold: GoldSums | None,
    errors: ErrorRecords | None,
) -> Columns:
    """Return one field's columns: first those for people to read, and then the records for a later run."""
    keys, model_records = estimates.records.keys, estimates.records
    shown = {} if screening is None else screening.worker_columns(keys)
    shown |= {"skill": pc.if_else(is_removed, None, estimates.skill)} | estimates.columns
    records = {"evidence": model_records.evidence, "residuals": model_records.residuals}
    if field.model.record_width:
        records["record"] = as_lists(model_records.model_sums)
    if gold is not None:
        shown |= {"gold_seen": _whole_count(gold.answers)} | field.model.gold_columns(gold)
    if errors is not None:
        seen = errors if screening is None else _with_screen_errors(errors, screening.errors, is_removed)
        shown |= _error_columns(field.metric.scale, seen)
        records |= errors.columns()
    if gold is not None:
        records["gold_record"] = _as_record(gold.answers, gold.score, gold.best_score)
    if screening is not None:
        records["screen_record"] = as_lists(screening.records.for_keys(keys).sums)
    return shown | records


def _comparison_columns(earlier: Comparisons | None, today: Comparisons | None, keys: Array) -> Columns:
    runs = [run for run in (earlier, today) if run is not None]
    return reduce(Comparisons.plus, runs).columns(keys) if runs else {}


def _with_screen_errors(errors: ErrorRecords, screen_errors: ScreenErrors, is_removed: Array) -> ErrorRecords:
    """The model never sees a removed worker's answers, so show the errors that the screen saw in them."""
    seen = screen_errors.for_keys(errors.keys)
    is_replaced = is_removed & (seen.answers > 0)
    # The screen keeps no fourth moments. For normal errors, the mean of e⁴ is three times (mean of e²)².
    squared_errors = 3 * ratio(seen.error_sum**2, seen.answers)
    return replace(
        errors,
        answers=np.where(is_replaced, seen.answers, errors.answers),
        errors=np.where(is_replaced, seen.error_sum, errors.errors),
        squared_errors=np.where(is_replaced, squared_errors, errors.squared_errors),
        peers_errors=np.where(is_replaced, 0, errors.peers_errors),
    )


def _error_columns(scale: ErrorScale, records: ErrorRecords) -> Columns:
    """Give each worker's mean error with its 95% interval, and their peers' on the same tasks."""
    count = records.answers
    low, high = real_error_interval(scale, records)
    figures = {
        "error": records.mean(scale),
        "error_low": low,
        "error_high": high,
        "peers_error": ratio(records.peers_errors, count),
    }
    columns = {name: pa.array(scale.to_reported(errors), mask=count <= 0) for name, errors in figures.items()}
    return columns | {"n_judged": _whole_count(count)}


def _whole_count(count: Array) -> Array:
    """Round up a count that decay has made fractional, without letting rounding error add one."""
    return np.ceil(count - 1e-9).astype(np.int64)


def _as_record(*sums: Array) -> pa.Array:
    return as_lists(np.column_stack(sums).astype(float))


def shown_errors(workers: pa.Table, field: Field) -> ErrorRecords:
    """Read back the records behind a field's `error`, which are the screen's for a worker whom it removed."""
    records = ErrorRecords.read(workers, field.prefix, np.arange(len(workers)))
    judged = np.asarray(workers[field.prefix + "n_judged"], float)
    error = field.metric.scale.from_reported(np.nan_to_num(np.asarray(workers[field.prefix + "error"])))
    if field.screen is None:
        return records
    return _with_screen_errors(
        records, ScreenErrors(records.keys, judged, judged * error), np.asarray(workers["removed"])
    )


def careful_workers(workers: pa.Table) -> Array:
    """Return a mask of those in a careful minority. A result that looked for none has no such column."""
    has_column = "is_careful" in workers.column_names
    return np.asarray(workers["is_careful"]) if has_column else np.zeros(len(workers), bool)


def rings_of(workers: pa.Table) -> Column:
    """Return each worker's ring number, or null. The published methods look for no rings, and write none."""
    return workers["ring"] if "ring" in workers.column_names else pa.nulls(len(workers), pa.int64())


def highlights(workers: pa.Table, fields: Sequence[Field]) -> WorkerHighlights:
    """Describe a bounded few of the workers. They are in order of hash, so the first are a fair sample."""
    is_active = ~np.isnan(np.asarray(workers["skill"])) & (np.asarray(workers["n_answers"]) > 0)
    sample = workers.take(np.flatnonzero(is_active)[:_WORKERS_PLOTTED])
    screened = []
    # The report charts a screen's statistic, unless the log is a form, which may have several.
    if fields[0].screen is not None and not fields[0].prefix:
        statistic = workers[fields[0].screen.statistic_column]
        screened = np.asarray(statistic.drop_null()[:_WORKERS_PLOTTED]).round(4).tolist()
    return {
        "rings": _largest_rings(workers),
        "volume": sample["n_answers"].to_pylist(),
        "skill": [float(f"{skill:.4g}") for skill in sample["skill"].to_pylist()],
        "correlation": screened,
    }


def _largest_rings(workers: pa.Table) -> list[ShownRing]:
    ring_of_worker = np.asarray(rings_of(workers).fill_null(0))
    rings, sizes = np.unique(ring_of_worker[ring_of_worker > 0], return_counts=True)
    described: list[ShownRing] = []
    for position in np.argsort(-sizes, kind="stable")[:_RINGS_LISTED]:
        members = workers["worker"].take(np.flatnonzero(ring_of_worker == rings[position])[:_MEMBERS_LISTED])
        listed = [{"worker": shortened(str(member))} for member in members.to_pylist()]
        described.append({"ring": int(rings[position]), "accounts": int(sizes[position]), "workers": listed})
    return described
