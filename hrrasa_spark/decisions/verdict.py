"""Whether a batch passes the limits that were set for it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hrrasa_spark.core.errors import SettingsError, suggest
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.storage.manifest import Manifest, Verdict

if TYPE_CHECKING:  # The command imports this module before it pays for importing pandas.
    from hrrasa_spark.pipeline.names import Names


def unsoundness(manifest: Manifest, max_damaged: float | None) -> list[str]:
    """List the reasons, if any, that a later run should not be built on a result."""
    damaged, read = manifest["counts"]["answers_damaged"], manifest["counts"]["answers_read"]
    faults = []
    if not manifest["converged"]:
        faults.append(f"the fit did not converge in {manifest['rounds']} rounds")
    if max_damaged is not None and damaged > max_damaged * read:
        faults.append(f"{damaged:,} of its {read:,} rows are unreadable or invalid")
    return faults


def verdict(manifest: Manifest, leading: Sequence[str]) -> Verdict | None:
    """Return the manifest's entry, which is None if no limit was set.

    An error passes only if the top of its interval is within the limit.
    """
    max_error, max_damaged = manifest["settings"]["max_error"], manifest["settings"]["max_damaged"]
    if max_error is None and max_damaged is None:
        return None
    faults = unsoundness(manifest, max_damaged)
    for name, limit in _limits(max_error, leading).items():
        high = manifest["estimated_error"][name]["high"]
        if high is None:
            faults.append(f"the error of {name} is unknown, and the limit is {limit:g}")
        elif high > limit:
            faults.append(f"the error of {name} may be as high as {high:.3g}, and the limit is {limit:g}")
    return {"passed": not faults, "faults": faults}


def refuse_unknown_limits(settings: Settings, names: "Names") -> None:
    """Refuse, before the run, a limit that names no field or that no error could be past."""
    scales = {column.name: field.metric.scale for field, column in names.estimated}
    for name, limit in _limits(settings.max_error, names.leading).items():
        if name not in scales:
            raise SettingsError(f"max_error names {name!r}, which is no field.{suggest(name, scales)}")
        if limit > scales[name].upper_bound:
            raise SettingsError(
                f"max_error is {limit:g}, and the error of {name} is from 0 to 1. "
                f"For {limit:g}%, write {limit / 100:g}."
            )


def _limits(
    max_error: float | Sequence[tuple[str, float]] | None, leading: Sequence[str]
) -> dict[str, float]:
    """Return each result's limit. A single number is the limit of every leading result."""
    if isinstance(max_error, float | int):
        return dict.fromkeys(leading, max_error)
    return dict(max_error or ())
