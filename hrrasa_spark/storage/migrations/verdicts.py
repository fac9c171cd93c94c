"""Giving an outcome to a verdict of format 2, which says only whether the batch passed."""

from collections.abc import Iterator, Mapping
from typing import Any


def upgraded_verdict(manifest: Mapping[str, Any]) -> dict[str, Any] | None:
    """A pass stays a pass. Any other verdict is a failure only if a figure is shown to be past its limit.

    Format 2 needed no gold for a pass, and did not work out how much gold would settle a verdict.
    """
    verdict = manifest["verdict"]
    if verdict is None or "outcome" in verdict:
        return verdict
    limits = [*_on_error(manifest), *_on_damage(manifest)]
    faults = [limit["statement"] for limit in limits if limit["outcome"] != "pass"]
    faults += [fault for fault in verdict["faults"] if "did not converge" in fault]
    if verdict["passed"]:
        outcome = "pass"
    else:
        outcome = "fail" if any(limit["outcome"] == "fail" for limit in limits) else "unproven"
    return {**verdict, "outcome": outcome, "gold_needed": None, "faults": faults, "limits": limits}


def _on_error(manifest: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    estimates, setting = manifest["estimated_error"], manifest["settings"]["max_error"]
    shares = [name for name, estimate in estimates.items() if estimate["unit"] != "RMSE"]
    is_one_number = isinstance(setting, float | int)
    limits = dict.fromkeys(shares or estimates, setting) if is_one_number else dict(setting or ())
    for name, limit in limits.items():
        value, low, high = (estimates[name][key] for key in ("value", "low", "high"))
        style, shown_limit = (".1%", f"{100 * limit:g}%") if name in shares else (".3g", f"{limit:g}")
        figure = "unknown" if value is None else f"{value:{style}} ({low:{style}} to {high:{style}})"
        statement = f"the error of {name} is {figure}, and the upper limit is {shown_limit}"
        yield {"setting": "max_error", "field": name, "statement": statement} | _judged(
            value, low, high, limit
        )


def _on_damage(manifest: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    limit = manifest["settings"]["max_damaged"]
    if limit is not None:
        share = manifest["counts"]["answers_damaged"] / max(manifest["counts"]["answers_read"], 1)
        statement = (
            f"{share:.1%} of its rows are unreadable or invalid, and the upper limit is {100 * limit:g}%"
        )
        yield {"setting": "max_damaged", "field": None, "statement": statement} | _judged(
            share, share, share, limit
        )


def _judged(value: float | None, low: float | None, high: float | None, limit: float) -> dict[str, Any]:
    outcome = "unproven"
    if high is not None and high <= limit:
        outcome = "pass"
    elif low is not None and low > limit:
        outcome = "fail"
    return {"limit": limit, "value": value, "low": low, "high": high, "outcome": outcome, "gold_needed": None}
