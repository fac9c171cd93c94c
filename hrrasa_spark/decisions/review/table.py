"""The table that `review` returns, and the part of it that the report shows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, offsets_of, ratio
from hrrasa_spark.decisions.review.reasons import explanations
from hrrasa_spark.decisions.review.rules import Decision, FieldReview, decisions, review_field
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.names import Names
from hrrasa_spark.pipeline.results.sample import shortened
from hrrasa_spark.storage.manifest import Manifest, ReviewedWorker, ReviewHighlights

_LABELS = [decision.name.lower() for decision in Decision]
_WORKERS_IN_REPORT = 15
_FIGURES = ("error", "error_low", "error_high")


def review(workers: pa.Table, fields: Sequence[Field], manifest: Manifest) -> pa.Table:
    """Make a row for each worker, the worst first."""
    reviews = [review_field(workers, field, manifest, len(fields)) for field in fields]
    return _table(workers, fields, reviews, decisions(workers, fields, reviews))


def _table(
    workers: pa.Table,
    fields: Sequence[Field],
    reviews: Sequence[FieldReview],
    decision: Array,
    most: int | None = None,
) -> pa.Table:
    """Make the rows of all the workers, or of only the `most` worst."""
    # A worker's worst field has the gravest decision, and then the greatest severity.
    by_field = np.array([each.decision for each in reviews])
    is_gravest = by_field == by_field.min(axis=0)
    severity = np.where(is_gravest, [each.errors.severity for each in reviews], -np.inf)
    order = np.lexsort((cells.ranks(workers["worker"]), -severity.max(axis=0), decision))[:most]
    why = explanations(workers, fields, reviews, decision, severity.argmax(axis=0), order)
    workers, decision = workers.take(order), decision[order]

    columns = {
        "worker": workers["worker"],
        "decision": pa.array(_LABELS).take(decision),
        "why": why,
    }
    for figure in _FIGURES:
        by_field = _by_field(workers, Names(fields).leading_fields, figure)
        mean = ratio(np.nansum(by_field, axis=0), (~np.isnan(by_field)).sum(axis=0), np.nan)
        columns[figure] = pa.array(mean, from_pandas=True)
    columns["n_answers"] = workers["n_answers"]
    columns["n_judged"] = np.max([workers[field.prefix + "n_judged"] for field in fields], axis=0)
    if len(fields) > 1:
        columns |= {
            field.prefix + figure: workers[field.prefix + figure] for field in fields for figure in _FIGURES
        }
    return pa.table(columns)


def highlights(workers: pa.Table, fields: Sequence[Field], manifest: Manifest) -> ReviewHighlights:
    """Count the workers who get each decision, and list the first of those to block or watch."""
    reviews = [review_field(workers, field, manifest, len(fields)) for field in fields]
    decision = decisions(workers, fields, reviews)
    counts = dict(zip(_LABELS, np.bincount(decision, minlength=len(Decision)).tolist(), strict=True))
    worst = _table(
        workers, fields, reviews, decision, min(_WORKERS_IN_REPORT, counts["block"] + counts["watch"])
    )
    rows = worst.select(["worker", "decision", "why"]).to_pylist()
    listed: list[ReviewedWorker] = [
        {"worker": shortened(str(row["worker"])), "decision": row["decision"], "why": row["why"]}
        for row in rows
    ]
    return {"counts": counts, "first": listed}


def with_evidence(reviewed: pa.Table, answers: pa.Table) -> pa.Table:
    """List the `tasks`, and any `assignments`, of each worker who has rows in `answers`, the worst first."""
    worker = np.asarray(pc.index_in(answers["worker"], cells.whole(reviewed["worker"])))
    worst_first = np.lexsort(
        (cells.ranks(answers["task"]), -np.asarray(answers["error"].fill_null(0)), worker)
    )
    for name in ("assignment", "task"):
        if name in answers.column_names:
            ids = cells.whole(answers[name].take(worst_first))
            reviewed = reviewed.append_column(
                f"{name}s", _distinct_lists(worker[worst_first], ids, len(reviewed))
            )
    return reviewed


def _distinct_lists(worker: Array, ids: pa.Array, workers: int) -> pa.Array:
    """List each worker's distinct ids, in the order in which they first come. `worker` is sorted."""
    _, first = np.unique(worker.astype(np.int64) << 32 | cells.codes(ids), return_index=True)
    first = np.sort(first[np.asarray(ids.is_valid())[first]])
    offsets = offsets_of(np.bincount(worker[first], minlength=workers)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, ids.take(first))


def _by_field(workers: pa.Table, fields: Sequence[Field], name: str) -> Array:
    """Return each field's column of this name, as (fields, workers) with NaN for null."""
    return np.array([workers[field.prefix + name] for field in fields], float)
