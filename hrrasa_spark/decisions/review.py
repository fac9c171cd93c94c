"""Whom to keep. Pay hangs on this, so errors block a worker only if their whole 95% interval is too high.

In each field, a worker's error is put on a scale from the *typical* error on their tasks to a *threshold*:

    threshold = typical + (guessing − typical) / 4        severity = (error − typical) / (threshold − typical)

They are blocked if the low end of their interval has a severity over 1. They are watched if that end has a
severity over 0.5, or if the error itself has one over 1. With a typical error of 10% and a guesser's of 50%,
the threshold is 20%, so an error of 30% (22% to 39%) is blocked, and one of 25% (12% to 45%) is watched.

A worker whom the run removed is blocked too, unless a fixed threshold of a screen removed them. That, or
being in a ring, leads only to a watch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, offsets_of, ratio, weighted_quantile
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.names import Names
from hrrasa_spark.pipeline.results.sample import shortened
from hrrasa_spark.pipeline.results.workers import rings_of
from hrrasa_spark.storage.manifest import Manifest, ReviewedWorker, ReviewHighlights


class Decision(IntEnum):
    """The gravest comes first, so the least of several decisions is the one that stands."""

    BLOCK = 0
    WATCH = 1
    KEEP = 2
    TOO_FEW = 3


_LABELS = [decision.name.lower() for decision in Decision]
_LEAST_ANSWERS = 5
_SHARE_TOWARD_GUESSING = 0.25
_MOST_SEVERITY = 1e5
_WORKERS_IN_REPORT = 15
_FIGURES = ("error", "error_low", "error_high")
_REMOVALS = {
    Reason.BANNED: "They are banned.",
    Reason.FAILED_CHECKPOINT: "They failed the checkpoints.",
}


@dataclass(frozen=True)
class _FieldReview:
    """Each worker's decision on one field alone, the typical error on their tasks, and their severity."""

    decision: Array
    typical_error: Array
    severity: Array


def review(
    workers: pa.Table, fields: Sequence[Field], manifest: Manifest, most: int | None = None
) -> pa.Table:
    """Make a row for each worker, the worst first, or for only the `most` worst."""
    reviews = [_review_field(workers, field, manifest) for field in fields]
    decision = _decisions(workers, fields, reviews)
    # A worker's worst field has the gravest decision, and then the greatest severity. Each step of decision
    # is made to count for more than any severity can, so that one number sorts by both.
    gravity = np.array([each.severity - 10 * _MOST_SEVERITY * each.decision for each in reviews])
    order = np.lexsort((cells.ranks(workers["worker"]), -gravity.max(axis=0), decision))[:most]
    worst_field = gravity.argmax(axis=0)[order]
    typical_error = np.array([each.typical_error for each in reviews])[worst_field, order]
    workers, decision = workers.take(order), decision[order]

    columns = {
        "worker": workers["worker"],
        "decision": pa.array(_LABELS).take(decision),
        "why": _explanations(workers, fields, decision, worst_field, typical_error),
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
    decision = _decisions(workers, fields, [_review_field(workers, field, manifest) for field in fields])
    counts = dict(zip(_LABELS, np.bincount(decision, minlength=len(Decision)).tolist(), strict=True))
    worst = review(workers, fields, manifest, min(_WORKERS_IN_REPORT, counts["block"] + counts["watch"]))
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


def _review_field(workers: pa.Table, field: Field, manifest: Manifest) -> _FieldReview:
    scale, judged = field.metric.scale, np.asarray(workers[field.prefix + "n_judged"])

    def errors_in(name: str) -> Array:
        return scale.from_reported(np.nan_to_num(np.asarray(workers[field.prefix + name])))

    # What is typical is the median worker's error, or the error of the worker's peers on harder tasks.
    weight = 1.0 * np.minimum(judged, _LEAST_ANSWERS) * ~np.asarray(workers["removed"])
    median_error = np.nan_to_num(weighted_quantile(errors_in("error"), weight, 0.5))
    typical = np.maximum(median_error, errors_in("peers_error"))
    # A guesser is as far from the truth as two answers to unrelated tasks are from each other. The
    # manifest has that distance as `chance`.
    unrelated = [manifest["agreement"][column.name]["chance"] or 0 for column in field.model.layout.estimated]
    guessing = np.maximum(np.mean(unrelated), scale.least_guessing_error(typical))

    allowance = np.maximum(_SHARE_TOWARD_GUESSING * (guessing - typical), 1e-12)
    severity = (errors_in("error") - typical) / allowance
    least_severity = (errors_in("error_low") - typical) / allowance
    decision = np.select(
        [judged < _LEAST_ANSWERS, least_severity > 1, (severity > 1) | (least_severity > 0.5)],
        [int(Decision.TOO_FEW), int(Decision.BLOCK), int(Decision.WATCH)],
        int(Decision.KEEP),
    )
    return _FieldReview(decision, scale.to_reported(typical), np.minimum(severity, _MOST_SEVERITY))


def _decisions(workers: pa.Table, fields: Sequence[Field], reviews: Sequence[_FieldReview]) -> Array:
    """Combine each worker's decisions on the fields with what else is known of them."""
    by_field = np.array([each.decision for each in reviews])
    decision = by_field.min(axis=0)
    # In a form it takes a third of the fields on which a worker can be judged to block them.
    blocking_fields, judged_fields = (
        (by_field == Decision.BLOCK).sum(axis=0),
        (by_field != Decision.TOO_FEW).sum(axis=0),
    )
    decision[(decision == Decision.BLOCK) & (3 * blocking_fields < judged_fields)] = Decision.WATCH
    decision[np.asarray(rings_of(workers).is_valid()) & (decision == Decision.KEEP)] = Decision.WATCH

    # A fixed threshold removes honest workers too, so by itself it leads only to a watch.
    fixed_screens = [
        each.screen for each in fields if each.screen and each.screen.fixed_threshold is not None
    ]
    their_reasons = [reason.label for screen in fixed_screens for reason in screen.explanations]
    is_by_threshold = np.asarray(pc.is_in(workers["reason"], pa.array(their_reasons, pa.string())))
    decision[is_by_threshold] = np.minimum(decision[is_by_threshold], Decision.WATCH)
    decision[np.asarray(workers["removed"]) & ~is_by_threshold] = Decision.BLOCK
    return decision


def _explanations(
    workers: pa.Table, fields: Sequence[Field], decision: Array, worst_field: Array, typical_error: Array
) -> pa.Array:
    """Say why each worker got their decision, with the figures of their worst field."""

    def in_worst_field(name: str) -> list[float]:
        return _by_field(workers, fields, name)[worst_field, np.arange(len(workers))].tolist()

    judged = in_worst_field("n_judged")
    figures = list(zip(*map(in_worst_field, _FIGURES), typical_error.tolist(), strict=True))
    removals = workers["reason"].to_pylist()
    rings = rings_of(workers).to_pylist()
    removal_sentences = dict(_REMOVALS)
    for field in fields:
        if field.screen is not None:
            removal_sentences |= field.screen.explanations
    explanations = []
    for row, field in enumerate(fields[number] for number in worst_field.tolist()):
        sentences = []
        if removals[row]:
            sentences.append(removal_sentences[Reason[removals[row].upper()]])
        if judged[row] >= _LEAST_ANSWERS:
            scale = field.metric.scale
            error, low, high, typical = map(scale.format, figures[row])
            answers = f"answers to {field.name}" if len(fields) > 1 else "answers"
            sentences.append(
                f"On {judged[row]:,.0f} {answers}, their {scale.name} is {error} ({low} to {high}), "
                f"where {typical} is typical."
            )
        elif decision[row] == Decision.TOO_FEW:
            sentences.append(
                f"Only {judged[row]:.0f} of their answers could be checked, and it takes {_LEAST_ANSWERS}."
            )
        if rings[row]:
            sentences.append(f"They share errors with other accounts, as ring {rings[row]}.")
        explanations.append(" ".join(sentences))
    return pa.array(explanations, pa.string())
