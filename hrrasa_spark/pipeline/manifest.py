"""The manifest: a run's settings, counts and outcome, with the bounded summaries that the report shows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark import __version__
from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import find
from hrrasa_spark.core.reasons import DAMAGE, Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.tally import Bundle, Tally
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.checks import rejected_by_reason
from hrrasa_spark.pipeline.fit import Fit
from hrrasa_spark.pipeline.history import History
from hrrasa_spark.pipeline.pack import LOG
from hrrasa_spark.pipeline.rules import fields_for
from hrrasa_spark.pipeline.sample import SAMPLE, ReportSample
from hrrasa_spark.pipeline.workers import highlights
from hrrasa_spark.readers.columns.header import listed
from hrrasa_spark.readers.log import Log
from hrrasa_spark.storage.folder import FORMAT_VERSION


def make_manifest(
    settings: Settings,
    log: Log,
    fields: Sequence[Field],
    model: dict[str, Any],
    stats: Bundle,
    fit: Fit,
    workers: pa.Table,
    sums: Bundle,
) -> dict[str, Any]:
    totals = stats[LOG].totals
    rejected = rejected_by_reason(totals)
    used = totals[Reason.USED]
    removed = Counter(workers["reason"].drop_null().to_pylist())
    rings = workers["ring"].drop_null().to_pylist() if "ring" in workers.column_names else []
    tables = {"tasks": totals["tasks"], "workers": len(workers), "rejected": sum(rejected.values())}
    tables["answers"] = used + totals["rejoined"]
    figures = {
        name: each
        for number, field in enumerate(fields)
        for name, each in field.highlights(sums[number]).items()
    }
    return {
        "format_version": FORMAT_VERSION,
        "release": __version__,
        "created": datetime.now(UTC).isoformat(timespec="microseconds"),
        "name": settings.name or ", ".join(each.rpartition("/")[2] for each in log.inputs[:3]) or None,
        "inputs": list(log.inputs),
        "platforms": log.platforms,
        "settings": settings.as_json(),
        "model": model,
        "units": units_of(fields, stats),
        "counts": {
            "answers_read": used + tables["rejected"],
            "answers_used": used,
            "answers_rejected": tables["rejected"],
            "answers_damaged": sum(totals[reason] for reason in DAMAGE),
            "rejected_by_reason": rejected,
            "tasks": totals["tasks"],
            "tasks_with_one_answer": totals["lone tasks"],
            "tasks_with_no_answer": totals["empty tasks"],
            "gold_tasks": totals["gold tasks"],
            "checkpoint_tasks": totals["checkpoints"],
            "workers": len(workers),
            "rings": len(set(rings)),
            "workers_in_rings": len(rings),
            "answers_pasted": sum(sums[number].totals["pasted"] for number in range(len(fields))),
            "values_invalid": {
                each.name: n for i, each in enumerate(fields) if (n := stats[i].totals["invalid"])
            },
            "values_wild": sum(sums[number].totals["wild"] for number in range(len(fields))),
            "removed_by_reason": dict(sorted(removed.items())),
        },
        "tables": tables,
        "rounds": fit.rounds,
        "converged": fit.converged,
        "tolerance": fit.tolerance,
        "loss_history": fit.losses,
        "notes": _notes(settings, log, stats, len(fields)),
        "highlights": {
            "tasks": sums.get(SAMPLE, ReportSample()).as_json() | {"spreads": figures},
            "workers": highlights(workers),
        },
    }


def units_of(fields: Sequence[Field], stats: Bundle) -> dict[str, list[float]]:
    return {name: each for i, field in enumerate(fields) for name, each in field.units(stats[i]).items()}


def carried_on(history: History, bans: pa.Array, everyone: Tally) -> dict[str, Any]:
    """What the manifest says of the history, and what else it keeps for a later run."""
    absent = bans.filter(pa.array(find(everyone.keys, cells.id_keys(bans)) < 0))
    found: dict[str, Any] = {"absent_bans": sorted(set(absent.to_pylist()))}
    if history.manifest:
        found["history"] = {
            "format_version": history.manifest["format_version"],
            "chain": [link.as_json() for link in history.chain],
            "gone": sum(link.manifest is None for link in history.chain),
            "without_answers": sum(
                "answers" not in link.manifest["tables"] for link in history.chain if link.manifest
            ),
            "tasks_met_before": everyone.totals["earlier tasks"],
            "answers_met_before": everyone.totals["seen before"],
            "answers_rejoined": everyone.totals["rejoined"],
        }
    return found


def settings_in(manifest: Mapping[str, Any]) -> Settings:
    """Those of a result's settings that shape its fields. Functions and frames are there by name alone."""
    shaping = (
        "task_col",
        "output_col",
        "ratings",
        "fields",
        "date_order",
        "method",
        "clean",
        "fuse",
        "min_correlation",
        "decimal",
    )
    return Settings(**{name: value for name, value in manifest["settings"].items() if name in shaping})


def fields_in(manifest: Mapping[str, Any]) -> list[Field]:
    return fields_for(settings_in(manifest))


def _notes(settings: Settings, log: Log, stats: Bundle, fields: int) -> list[str]:
    totals, named = stats[LOG].totals, pa.array(settings.banned, pa.string())
    absent = named.take(np.flatnonzero(find(stats[LOG].keys, cells.id_keys(named)) < 0)).to_pylist()
    notes = {
        "The platform's golden answers were not used: the log has embeddings, and they have none.": any(
            {"true_output", "embedding"} <= set(mapping.columns) for mapping in log.mappings
        ),
        "None of the gold tasks is in the log.": settings.gold is not None and not totals["gold tasks"],
        f"These banned workers are not in the log: {listed(absent)}.": absent,
    }
    found = sorted({note for each in (LOG, *range(fields)) for note in stats[each].labelled("note")})
    return [note for note, applies in notes.items() if applies] + found
