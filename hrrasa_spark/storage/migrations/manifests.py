"""Giving an older manifest every entry that a new one has. Doing so twice changes nothing more."""

import math
from collections.abc import Mapping
from typing import Any

_FORMAT_1_CAVEAT = (
    "It has format 1: records, gold and bans go on, but not removals for low correlation, "
    "and not the answers of any result before it."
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


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Fill in what the manifest's format lacks. Its `format_version` still says how it is stored."""
    if manifest["format_version"] < 2:
        manifest = _from_format_1(manifest)
    if manifest["format_version"] < 3:
        manifest = _from_format_2(manifest)
    return manifest


def caveats_as_history(manifest: Mapping[str, Any]) -> list[str]:
    """Say what a run cannot take from a history of this manifest's format."""
    return [_FORMAT_1_CAVEAT] if manifest["format_version"] < 2 else []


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
    manifest = manifest | {"history_tables": {}}
    if "history" in manifest:
        manifest["history"] = manifest["history"] | {"caveats": caveats_as_history(manifest["history"])}
    return manifest
