"""Whom to keep. Pay hangs on this, so a worker is blocked only for what their interval shows.

A worker's *bar* lies a quarter of the way from what is ordinary on their tasks to the error of guessing.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, offsets_of, ratio, weighted_quantile
from hrrasa_spark.core.reasons import STATISTICAL
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.sample import shortened
from hrrasa_spark.pipeline.schemas import Names
from hrrasa_spark.storage.folder import Manifest

DECISIONS = ("block", "watch", "keep", "too_few")
_BLOCK, _WATCH, _KEEP, _TOO_FEW = range(4)
_LEAST_ANSWERS = 5
_TOWARD_GUESSING = 0.25
_LISTED = 15
_FIGURES = ("error", "error_low", "error_high")
_REMOVALS = {
    "banned": "They are banned.",
    "failed_checkpoint": "They failed the checkpoints.",
    "never_varies": "Their ratings never vary.",
    "low_correlation": "Their ratings do not follow the other raters'.",
}


class _Standing(NamedTuple):
    """In one field, by worker."""

    decision: Array
    ordinary: Array  # the error that is usual on their tasks
    severity: Array  # their error, where 0 is ordinary and 1 is the bar


def review(
    workers: pa.Table, fields: Sequence[Field], manifest: Manifest, most: int | None = None
) -> pa.Table:
    """A row for each worker, the worst first."""
    standings = [_standing(workers, field, manifest) for field in fields]
    decision = _decisions(workers, standings, manifest)
    severities = np.array([each.severity - 1e6 * each.decision for each in standings])
    order = np.lexsort((cells.ranks(workers["worker"]), -severities.max(axis=0), decision))[:most]
    worst = severities.argmax(axis=0)[order]
    workers, decision = workers.take(order), decision[order]
    ordinary = np.array([each.ordinary[order] for each in standings])

    leading = set(Names(fields).leading)
    columns = {
        "worker": workers["worker"],
        "decision": pa.array(DECISIONS).take(decision),
        "why": _reasons(workers, fields, decision, worst, ordinary),
    }
    for figure in _FIGURES:
        own = np.array(
            [workers[each.prefix + figure] for each in fields if each.assessed[0].name in leading], float
        )
        mean = ratio(np.nansum(own, axis=0), (~np.isnan(own)).sum(axis=0), np.nan)
        columns[figure] = pa.array(mean, from_pandas=True)
    columns["n_answers"] = workers["n_answers"]
    columns["n_judged"] = np.max([workers[each.prefix + "n_judged"] for each in fields], axis=0)
    named = (field.prefix + figure for field in fields if len(fields) > 1 for figure in _FIGURES)
    return pa.table(columns | {name: workers[name] for name in named})


def highlights(workers: pa.Table, fields: Sequence[Field], manifest: Manifest) -> dict[str, Any]:
    """How many get each decision, and the first of those to look at."""
    decision = _decisions(workers, [_standing(workers, field, manifest) for field in fields], manifest)
    counts = dict(zip(DECISIONS, np.bincount(decision, minlength=len(DECISIONS)).tolist(), strict=True))
    first = review(workers, fields, manifest, min(_LISTED, counts["block"] + counts["watch"]))
    rows = first.select(["worker", "decision", "why"]).to_pylist()
    return {"counts": counts, "first": [row | {"worker": shortened(str(row["worker"]))} for row in rows]}


def with_evidence(reviewed: pa.Table, answers: pa.Table) -> pa.Table:
    """With the `tasks`, and any `assignments`, of each worker to block or watch, the worst `error` first."""
    owner = np.asarray(pc.index_in(answers["worker"], cells.whole(reviewed["worker"])))
    order = np.lexsort((cells.ranks(answers["task"]), -np.asarray(answers["error"].fill_null(0)), owner))
    for name in (name for name in ("assignment", "task") if name in answers.column_names):
        ids = cells.whole(answers[name].take(order))
        at = np.unique(owner[order].astype(np.int64) << 32 | cells.codes(ids), return_index=True)[1]
        at = np.sort(at[np.asarray(ids.is_valid())[at]])
        offsets = offsets_of(np.bincount(owner[order][at], minlength=len(reviewed))).astype(np.int32)
        reviewed = reviewed.append_column(f"{name}s", pa.ListArray.from_arrays(offsets, ids.take(at)))
    return reviewed


def _standing(workers: pa.Table, field: Field, manifest: Manifest) -> _Standing:
    power, count = field.unit.power, np.asarray(workers[field.prefix + "n_judged"])
    error, low, peers = (
        np.nan_to_num(np.asarray(workers[field.prefix + name])) ** power
        for name in ("error", "error_low", "peers_error")
    )
    say = np.minimum(count, _LEAST_ANSWERS) * ~np.asarray(workers["removed"])
    ordinary = np.maximum(np.nan_to_num(weighted_quantile(error, 1.0 * say, 0.5)), peers)
    chance = np.mean([manifest["agreement"][each.name]["chance"] or 0 for each in field.assessed])
    guessing = np.maximum(chance, ordinary + 0.3 * (1 - ordinary) if field.unit.most == 1 else 6 * ordinary)
    room = np.maximum(_TOWARD_GUESSING * (guessing - ordinary), 1e-12)
    severity, shown = (error - ordinary) / room, (low - ordinary) / room
    decision = np.select(
        [count < _LEAST_ANSWERS, shown > 1, (severity > 1) | (shown > 0.5)], [_TOO_FEW, _BLOCK, _WATCH], _KEEP
    )
    return _Standing(decision, ordinary ** (1 / power), np.minimum(severity, 1e5))


def _decisions(workers: pa.Table, standings: Sequence[_Standing], manifest: Manifest) -> Array:
    """In a form, it takes a third of the fields to block a worker."""
    each = np.array([standing.decision for standing in standings])
    decision = each.min(axis=0)
    decision[(decision == _BLOCK) & (3 * (each == _BLOCK).sum(axis=0) < (each != _TOO_FEW).sum(axis=0))] = (
        _WATCH
    )
    removed = np.asarray(workers["removed"])
    # A fixed threshold on r removes honest raters too, so it shows nothing by itself.
    by_threshold = np.asarray(pc.is_in(workers["reason"], pa.array([why.label for why in STATISTICAL])))
    by_threshold = by_threshold & (manifest["settings"]["min_correlation"] != "auto")
    in_ring = np.asarray(workers["ring"].is_valid()) if "ring" in workers.column_names else False
    decision = np.where(
        by_threshold | (in_ring & (decision == _KEEP)), np.minimum(decision, _WATCH), decision
    )
    return np.where(removed & ~by_threshold, _BLOCK, decision)


def _reasons(
    workers: pa.Table, fields: Sequence[Field], decision: Array, worst: Array, ordinary: Array
) -> pa.Array:
    """Each tells of the worker's worst field."""

    def picked(name: str) -> Array:
        return np.array([workers[field.prefix + name] for field in fields], float)[
            worst, np.arange(len(worst))
        ]

    rings = workers["ring"].to_pylist() if "ring" in workers.column_names else [None] * len(workers)
    figures = (*map(picked, ("n_judged", *_FIGURES)), ordinary[worst, np.arange(len(worst))])
    reasons = []
    for own, number, removal, ring, count, *errors in zip(
        decision.tolist(),
        worst.tolist(),
        workers["reason"].to_pylist(),
        rings,
        *(each.tolist() for each in figures),
        strict=True,
    ):
        said = [_REMOVALS[removal]] if removal else []
        if count >= _LEAST_ANSWERS:
            field = fields[number]
            error, low, high, usual = map(field.unit.shown, errors)
            where = f" to {field.name}" * (len(fields) > 1)
            said.append(
                f"On {count:,.0f} answers{where}, their {field.unit.words} is {error} ({low} to {high}), "
                f"where {usual} is ordinary."
            )
        elif own == _TOO_FEW:
            said.append(f"Only {count:.0f} of their answers could be checked, and it takes {_LEAST_ANSWERS}.")
        if ring:
            said.append(f"They share errors with other accounts, as ring {ring}.")
        reasons.append(" ".join(said))
    return pa.array(reasons, pa.string())
