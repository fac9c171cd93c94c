"""The manifest: a run's settings, counts and outcome, with the bounded summaries that the report shows."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from hrrasa_spark import __version__, limits
from hrrasa_spark.config import Settings
from hrrasa_spark.errors import InputError
from hrrasa_spark.fit import Fit
from hrrasa_spark.io.folder import FORMAT_VERSION
from hrrasa_spark.io.layout import dimensions
from hrrasa_spark.io.log import Log
from hrrasa_spark.kernels.tally import Tally
from hrrasa_spark.stages.digest import Digest
from hrrasa_spark.stages.reasons import DAMAGE, Reason
from hrrasa_spark.workers import highlights


def check_census(census: Tally) -> None:
    """Refuse a log that has nothing to fit, or that was mostly not understood."""
    totals = census.totals
    read = sum(totals[reason] for reason in Reason)
    if not read:
        raise InputError("The log is empty: none of its rows has an answer.")
    if not totals[Reason.USED] or 2 * sum(totals[reason] for reason in DAMAGE) > read:
        reasons = ", ".join(f"{count:,} {label}" for label, count in _rejected(totals).items())
        example = min(census.labelled("fault"), default=None)
        raise InputError(
            f"Only {totals[Reason.USED]:,} of the log's {read:,} answers can be used ({reasons})"
            + (f": {example}" if example else "")
            + ". Check the columns that are named, and how the file was saved."
        )
    if len(census.keys) > limits.WORKERS:
        raise InputError(
            f"The log has {len(census.keys):,} workers, and the limit is {limits.WORKERS:,}. "
            "Check that --worker-col names the workers."
        )


def make_manifest(
    settings: Settings,
    log: Log,
    model: dict[str, Any],
    census: Tally,
    fit: Fit,
    workers: pa.Table,
    digest: Digest,
) -> dict[str, Any]:
    totals, rejected = census.totals, _rejected(census.totals)
    used = totals[Reason.USED]
    removed = Counter(workers["reason"].drop_null().to_pylist())
    tables = {"tasks": totals["tasks"], "workers": len(workers), "rejected": sum(rejected.values())}
    return {
        "format_version": FORMAT_VERSION,
        "release": __version__,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "inputs": list(log.inputs),
        "platforms": log.platforms,
        "settings": settings.as_json(),
        "model": model,
        "counts": {
            "answers_read": used + tables["rejected"],
            "answers_used": used,
            "answers_rejected": tables["rejected"],
            "answers_damaged": sum(totals[reason] for reason in DAMAGE),
            "rejected_by_reason": rejected,
            "tasks": totals["tasks"],
            "tasks_with_one_answer": totals["lone tasks"],
            "gold_tasks": totals["gold tasks"],
            "checkpoint_tasks": totals["checkpoints"],
            "workers": len(workers),
            "removed_by_reason": dict(sorted(removed.items())),
        },
        "tables": tables | ({"answers": used} if settings.ranks else {}),
        "rounds": fit.rounds,
        "converged": fit.converged,
        "loss_history": fit.losses,
        "notes": _notes(settings, log, totals),
        "highlights": {
            "dimensions": dimensions(settings),
            "tasks": digest.as_json(dimensions(settings)),
            "workers": highlights(workers),
        },
    }


def _rejected(totals: Counter[Any]) -> dict[str, int]:
    return {reason.label: totals[reason] for reason in Reason if totals[reason] and reason != Reason.USED}


def _notes(settings: Settings, log: Log, totals: Counter[Any]) -> list[str]:
    notes = {
        "The platform's golden answers were not used: the log has embeddings, and they have none.": any(
            {"true_output", "embedding"} <= set(layout.columns) for layout in log.layouts
        ),
        "None of the gold tasks is in the log.": settings.gold is not None and not totals["gold tasks"],
        "None of the checkpoints is in the log.": settings.checkpoints is not None
        and not totals["checkpoints"],
    }
    return [note for note, applies in notes.items() if applies]
