"""Whether a batch passes the limits that were set for it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hrrasa_spark.core.errors import SettingsError, suggest
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.storage.folder import Manifest

if TYPE_CHECKING:  # the command imports this before it pays for pandas
    from hrrasa_spark.fields.field import Field


def unsoundness(manifest: Manifest, max_damaged: float | None) -> list[str]:
    """Why a result is not to be built on."""
    damaged, read = manifest["counts"]["answers_damaged"], manifest["counts"]["answers_read"]
    faults = {
        f"the fit did not converge in {manifest['rounds']} rounds": not manifest["converged"],
        f"{damaged:,} of its {read:,} rows are unreadable or invalid": max_damaged is not None
        and damaged > max_damaged * read,
    }
    return [fault for fault, applies in faults.items() if applies]


def verdict(manifest: Manifest, leading: Sequence[str]) -> dict[str, Any] | None:
    """None if no limit was set. One `max_error` for all is for the `leading` columns."""
    max_error, max_damaged = (manifest["settings"][name] for name in ("max_error", "max_damaged"))
    if max_error is None and max_damaged is None:
        return None
    faults = unsoundness(manifest, max_damaged)
    limits = dict.fromkeys(leading, max_error) if isinstance(max_error, float) else dict(max_error or ())
    for name, limit in limits.items():
        high = manifest["estimated_error"][name]["high"]
        if high is None or high > limit:
            reach = "is unknown" if high is None else f"may be as high as {high:.3g}"
            faults.append(f"the error of {name} {reach}, and the limit is {limit:g}")
    return {"passed": not faults, "faults": faults}


def refuse_unknown_limits(settings: Settings, fields: Sequence["Field"]) -> None:
    units = {each.name: field.unit for field in fields for each in field.assessed}
    given, shares = settings.max_error, [name for name, unit in units.items() if unit.most == 1]
    for name, limit in (
        [(name, given) for name in shares or units] if isinstance(given, float) else given or ()
    ):
        if name not in units:
            raise SettingsError(f"max_error names {name!r}, which is no field.{suggest(name, units)}")
        if limit > units[name].most:
            raise SettingsError(
                f"max_error is {limit:g}, and the error of {name} is from 0 to 1. "
                f"For {limit:g}%, write {limit / 100:g}."
            )
