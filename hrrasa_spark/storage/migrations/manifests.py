"""Giving an older manifest every entry that a new one has. Doing so twice changes nothing more."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

from hrrasa_spark.storage.manifest import Manifest
from hrrasa_spark.storage.migrations.verdicts import upgraded_verdict

_FORMAT_1_CAVEAT = (
    "It has format 1: records, gold and bans go on, but not removals for low correlation, "
    "and not the answers of any result before it."
)
_NO_ANSWERS_CAVEAT = (
    "One of format 1 kept no answers: only its chosen texts rejoin, and its tasks count no more."
)
# Format 1 has none of these settings. These values describe how its release behaved.
_SETTINGS_SINCE_FORMAT_1: dict[str, Any] = {
    "fields": [],
    "date_order": "auto",
    "decimal": "auto",
    "name": None,
    "language": None,
    "language_model": None,
}
_COUNTS_SINCE_FORMAT_1 = {
    "tasks_with_no_answer": 0,
    "rings": 0,
    "workers_in_rings": 0,
    "answers_pasted": 0,
    "values_invalid": {},
    "values_wild": 0,
}


def upgraded_manifest(manifest: dict[str, Any]) -> Manifest:
    """Fill in what the manifest's format lacks. Its `format_version` still says how it is stored."""
    if manifest["format_version"] < 2:
        manifest = _from_format_1(manifest)
    if manifest["format_version"] < 3:
        manifest = _from_format_2(manifest)
    return cast(Manifest, manifest)


def caveats_of_history(latest: Manifest, chain: Sequence[Manifest]) -> list[str]:
    """Say what a run cannot take from its history, and from the results that it was built on."""
    return _caveats(latest["format_version"], any("answers" not in each["tables"] for each in chain))


def _caveats(format_version: int, lacks_answers: bool) -> list[str]:
    caveats = []
    if format_version < 2:
        caveats.append(_FORMAT_1_CAVEAT)
    if lacks_answers:
        caveats.append(_NO_ANSWERS_CAVEAT)
    return caveats


def _from_format_1(manifest: dict[str, Any]) -> dict[str, Any]:
    tasks, workers = manifest["highlights"]["tasks"], manifest["highlights"]["workers"]
    removals = [
        {
            "worker": each["worker"],
            "decision": "block",
            "why": f"Removed for: {each['reason'].replace('_', ' ')}.",
        }
        for each in workers["removed"]
    ]
    sampled = {key: [task | {"expected_errors": {}} for task in tasks[key]] for key in ("first", "doubtful")}
    return manifest | {
        "name": None,
        "settings": _SETTINGS_SINCE_FORMAT_1 | manifest["settings"],
        "counts": _COUNTS_SINCE_FORMAT_1 | manifest["counts"],
        "units": {name: _units(spreads) for name, spreads in tasks["agreement"].items()},
        "tolerance": manifest["settings"]["tol"],
        "absent_bans": [],
        "estimated_error": {},
        "agreement": {},
        "gold_errors": {},
        "trend": [],
        "verdict": None,
        "highlights": manifest["highlights"]
        | {
            "tasks": tasks | sampled | {"spreads": tasks["agreement"]},
            "workers": workers | {"rings": []},
            "review": {"counts": {}, "first": removals},
        },
    }


def _units(spreads: Mapping[str, float]) -> list[float]:
    """Work out a rating's spread and its size from the figures that format 1 kept for its report."""
    spread = math.hypot(spreads["between"], spreads["within"])
    return [spread, math.hypot(spreads["mean"], spread)]


def _from_format_2(manifest: dict[str, Any]) -> dict[str, Any]:
    """Format 2 leaves out the entries that do not apply, where format 3 has them empty."""
    history = manifest.get("history")
    if history is not None:
        history = history | {"caveats": _caveats(history["format_version"], history["without_answers"] > 0)}
    agreement = {
        name: {"tasks": 0} | alpha | {"before_screening": {"tasks": 0} | alpha["before_screening"]}
        for name, alpha in manifest["agreement"].items()
    }
    tasks, workers = manifest["highlights"]["tasks"], manifest["highlights"]["workers"]
    # A shown task's `doubt` was a number for sorting, and is a reason in format 3.
    shown = {
        key: [{"answers": []} | task | {"doubt": None, "kept": {}} for task in tasks[key]]
        for key in ("first", "doubtful")
    }
    tasks = tasks | shown | {"doubts": {}, "doubt_column": None}
    highlights = manifest["highlights"] | {"tasks": tasks, "workers": {"correlation": []} | workers}
    return manifest | {
        "counts": {"workers_in_history_only": 0} | manifest["counts"],
        "settings": {"min_recall": []} | manifest["settings"],
        "summary_tables": {},
        "history_tables": {},
        "slices": [],
        "history": history,
        "agreement": agreement,
        "estimated_error": {
            name: {"gold_bias": None, "why": None} | estimate
            for name, estimate in manifest["estimated_error"].items()
        },
        "gold_errors": {name: {"classes": None} | gold for name, gold in manifest["gold_errors"].items()},
        "highlights": {"classes": {}} | highlights,
        "verdict": upgraded_verdict(manifest),
    }
