"""The manifest: a run's settings, counts and outcome. decisions/assessment.py fills in its quality."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

import pyarrow as pa

from hrrasa_spark import __version__
from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array, find
from hrrasa_spark.core.reasons import DAMAGE, Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.model import Summary
from hrrasa_spark.pipeline.fitting.loop import Fit
from hrrasa_spark.pipeline.intake.read import PackedLog
from hrrasa_spark.pipeline.results.workers import highlights, rings_of
from hrrasa_spark.readers.columns.header import listed
from hrrasa_spark.readers.columns.mapping import GOLD_PREFIX
from hrrasa_spark.readers.log import Log
from hrrasa_spark.storage.contents import FORMAT_VERSION, KNOWN_ANSWERS
from hrrasa_spark.storage.manifest import Counts, HistoryUse, Manifest
from hrrasa_spark.storage.migrations.manifests import caveats_of_history

_INPUTS_IN_NAME = 3


def make_manifest(
    log: Log,
    packed: PackedLog,
    fitted: Fit,
    summaries: Sequence[Summary],
    workers: pa.Table,
    settings: Settings,
) -> Manifest:
    counts, history = packed.counts, packed.history
    file_names = [path.rpartition("/")[2] for path in log.inputs[:_INPUTS_IN_NAME]]
    tables = {
        "tasks": counts.tasks,
        "workers": len(workers),
        "rejected": sum(counts.rejected_by_reason.values()),
        "answers": counts.answers_in_fit,
    }
    spreads = {name: figures for summary in summaries for name, figures in summary.spreads.items()}
    every_ban = pa.concat_arrays([packed.banned, pa.array(history.absent_bans, pa.string())])
    return {
        "format_version": FORMAT_VERSION,
        "release": __version__,
        "created": datetime.now(UTC).isoformat(timespec="microseconds"),
        "name": settings.name or ", ".join(file_names) or None,
        "inputs": list(log.inputs),
        "platforms": log.platforms,
        "settings": settings.as_json(),
        "model": packed.signature(settings),
        "units": packed.units,
        "counts": _counts(packed, summaries, workers),
        "tables": tables | {name: len(table) for name, table in fitted.own_tables.items()},
        "summary_tables": {},
        "history_tables": {KNOWN_ANSWERS: counts.gold_tasks} if counts.gold_tasks else {},
        "rounds": fitted.rounds,
        "converged": fitted.converged,
        "tolerance": fitted.tolerance,
        "loss_history": fitted.losses,
        "notes": _notes(log, packed, settings),
        "highlights": {
            "tasks": {"first": [], "doubtful": [], "doubts": {}, "doubt_column": None, "spreads": spreads},
            "classes": {},
            "workers": highlights(workers, packed.fields),
            "review": {"counts": {}, "first": []},
        },
        "absent_bans": sorted(set(_not_among(every_ban, packed.workers.keys))),
        "history": None if history.manifest is None else _history(packed, history.manifest),
        "estimated_error": {},
        "agreement": {},
        "gold_errors": {},
        "slices": [],
        "trend": [],
        "verdict": None,
    }


def _counts(packed: PackedLog, summaries: Sequence[Summary], workers: pa.Table) -> Counts:
    counts = packed.counts
    rings = rings_of(workers).drop_null().to_pylist()
    invalid = {
        field.name: own.invalid_values
        for field, own in zip(packed.fields, packed.statistics.fields, strict=True)
    }
    removed = Counter(workers["reason"].drop_null().to_pylist())
    return {
        "answers_read": counts.rows.total(),
        "answers_used": counts.rows[Reason.USED],
        "answers_rejected": sum(counts.rejected_by_reason.values()),
        "answers_damaged": counts.rows_with(DAMAGE),
        "rejected_by_reason": counts.rejected_by_reason,
        "tasks": counts.tasks,
        "tasks_with_one_answer": counts.tasks_with_one_answer,
        "tasks_with_no_answer": counts.tasks_with_no_answer,
        "gold_tasks": counts.gold_tasks,
        "checkpoint_tasks": counts.checkpoint_tasks,
        "workers": len(packed.todays_workers.keys),
        "workers_in_history_only": len(workers) - len(packed.todays_workers.keys),
        "rings": len(set(rings)),
        "workers_in_rings": len(rings),
        "answers_pasted": sum(summary.pasted_answers for summary in summaries),
        "values_invalid": {name: count for name, count in invalid.items() if count},
        "values_wild": sum(summary.outliers for summary in summaries),
        "removed_by_reason": dict(sorted(removed.items())),
    }


def _history(packed: PackedLog, earlier: Manifest) -> HistoryUse:
    chain, counts = packed.history.chain, packed.counts
    found = [link.manifest for link in chain if link.manifest is not None]
    return {
        "format_version": earlier["format_version"],
        "caveats": caveats_of_history(earlier, found),
        "chain": [link.as_json() for link in chain],
        "gone": len(chain) - len(found),
        "tasks_met_before": counts.tasks_met_before,
        "answers_met_before": counts.answers_met_before,
        "answers_rejoined": counts.answers_rejoined,
    }


def _notes(log: Log, packed: PackedLog, settings: Settings) -> list[str]:
    notes = []
    has_platform_gold = any(
        role.startswith(GOLD_PREFIX) for mapping in log.mappings for role in mapping.columns
    )
    if has_platform_gold and packed.vector_roles:
        notes.append(
            "The platform's golden answers were not used: the log has embeddings, and they have none."
        )
    if settings.gold is not None and not packed.counts.gold_tasks:
        notes.append("None of the gold tasks is in the log.")
    if absent := _not_among(pa.array(settings.banned, pa.string()), packed.todays_workers.keys):
        notes.append(f"These banned workers are not in the log: {listed(absent)}.")
    return notes + sorted(packed.counts.notes)


def _not_among(ids: pa.Array, keys: Array) -> list[str]:
    """Return the ids whose keys are not among the given ones."""
    return ids.filter(pa.array(find(keys, cells.id_keys(ids)) < 0)).to_pylist()
