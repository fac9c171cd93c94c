"""Whether a batch passes the limits that were set for it."""

from collections.abc import Mapping
from typing import Any

Manifest = Mapping[str, Any]


def unsoundness(manifest: Manifest, max_damaged: float | None) -> list[str]:
    """Why a result is not to be built on."""
    damaged, read = manifest["counts"]["answers_damaged"], manifest["counts"]["answers_read"]
    faults = {
        f"the fit did not converge in {manifest['rounds']} rounds": not manifest["converged"],
        f"{damaged:,} of its {read:,} rows are unreadable or invalid": max_damaged is not None
        and damaged > max_damaged * read,
    }
    return [fault for fault, applies in faults.items() if applies]


def verdict(manifest: Manifest) -> dict[str, Any] | None:
    """None if no limit was set."""
    if (max_damaged := manifest["settings"]["max_damaged"]) is None:
        return None
    faults = unsoundness(manifest, max_damaged)
    return {"passed": not faults, "faults": faults}
