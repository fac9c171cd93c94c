"""Whether a batch passes the limits that were set for it, fails one, or is unproven."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from hrrasa_spark.core.errors import SettingsError, suggest
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.decisions.gold_needed import Gold
from hrrasa_spark.decisions.limits import Limit
from hrrasa_spark.storage.manifest import Bounded, Manifest, Outcome, Verdict

if TYPE_CHECKING:  # The command imports this module before it pays for importing pandas.
    from hrrasa_spark.fields.error_scales import ErrorScale
    from hrrasa_spark.pipeline.names import Names

# If log RMSE has the variance 1 / n, this many ratings show an error that has doubled: (1.96 / log 2)².
_LEAST_GOLD_RATINGS = 8


def verdict(
    manifest: Manifest, names: "Names", known_errors: Mapping[str, float], on_recall: Iterable[Limit] = ()
) -> Verdict | None:
    """Return the manifest's entry, which is None if no limit was set.

    A batch fails if any of its limits does. It passes if they all do and the fit converged. `known_errors`
    has the real error of each result whose tasks are all gold, which is judged in place of the estimate.
    """
    limits = [
        *_on_error(manifest, names, known_errors),
        *_on_agreement(manifest, names),
        *on_recall,
        *_on_damage(manifest, manifest["settings"]["max_damaged"]),
    ]
    if not limits:
        return None
    judged = [limit.judged() for limit in limits]
    faults = [each["statement"] for each in judged if each["outcome"] != "pass"]
    if not manifest["converged"]:
        faults.append(f"the fit did not converge in {manifest['rounds']} rounds")

    outcome: Outcome = "unproven" if faults else "pass"
    if any(each["outcome"] == "fail" for each in judged):
        outcome = "fail"
    # One gold task serves every limit, so the limit that needs the most decides.
    needs = [each["gold_needed"] for each in judged if each["gold_needed"]]
    return {
        "outcome": outcome,
        "passed": outcome == "pass",
        "gold_needed": max(needs, default=None) if outcome == "unproven" else None,
        "faults": faults,
        "limits": judged,
    }


def is_sound(manifest: Manifest, max_damaged: float | None) -> bool:
    """Tell whether a later run may be built on a result."""
    is_whole = all(limit.outcome == "pass" for limit in _on_damage(manifest, max_damaged))
    return manifest["converged"] and is_whole


def open_tasks(manifest: Manifest) -> int:
    """Count the tasks that have a result and are not gold."""
    counts = manifest["counts"]
    return max(counts["tasks"] - counts["gold_tasks"] - counts["tasks_with_no_answer"], 0)


def _on_error(manifest: Manifest, names: "Names", known_errors: Mapping[str, float]) -> Iterator[Limit]:
    scales = _scales(names)
    for name, limit in _by_field(manifest["settings"]["max_error"], names.leading).items():
        estimate, scale = manifest["estimated_error"][name], scales[name]
        subject = f"the {scale.name} of {name}"
        if (known := known_errors.get(name)) is not None:
            exact: Bounded = {"value": known, "low": known, "high": known}
            subject += ", with every task scored against gold,"
            yield Limit("max_error", name, subject, exact, limit, is_upper=True, format=scale.format)
            continue
        chance = manifest["agreement"][name]["chance"]
        # A gold task of a form may lack this field, and can then still be given it.
        without_field = max(manifest["counts"]["gold_tasks"] - estimate["gold_tasks"], 0)
        gold = Gold(
            tasks=estimate["gold_tasks"],
            open_tasks=open_tasks(manifest) + without_field,
            earlier_tasks=estimate["earlier_gold_tasks"],
            is_share=scale.is_bounded,
            least_tasks=_gold_to_notice_a_break(limit, scale, chance)
            if estimate["earlier_gold_tasks"]
            else 1,
            expects_failure=chance == 0,  # Every answer is the same.
        )
        yield Limit(
            setting="max_error",
            field=name,
            subject=subject,
            figure=estimate,
            limit=limit,
            is_upper=True,
            format=scale.format,
            gold=gold,
            why_unknown=estimate["why"],
            gold_bias=estimate["gold_bias"],
        )


def _gold_to_notice_a_break(limit: float, scale: "ErrorScale", chance: float | None) -> int:
    """Earlier gold narrows an interval, but cannot see an error that all the workers share from today on.

    Today's gold must be enough to have, on average, one of the tasks of the least break that would exceed the
    limit. A broken task's error is 1. For a rating it is `chance`, as if the result were another task's.
    """
    broken = 1.0 if scale.is_bounded else chance or 0.0
    tasks = math.ceil(round(broken / max(scale.from_reported(limit), 1e-12), 6))
    return tasks if scale.is_bounded else max(tasks, _LEAST_GOLD_RATINGS)


def _on_agreement(manifest: Manifest, names: "Names") -> Iterator[Limit]:
    alphas = manifest["agreement"]
    for name, limit in _by_field(manifest["settings"]["min_agreement"], list(alphas)).items():
        yield Limit(
            setting="min_agreement",
            field=name,
            subject=f"the agreement α on {name}",
            figure=alphas[name],
            limit=limit,
            is_upper=False,
            format="{:.2f}".format,
            why_unknown="It takes two tasks with several answers, and answers that are not all the same.",
        )


def _on_damage(manifest: Manifest, limit: float | None) -> Iterator[Limit]:
    if limit is None:
        return
    damaged, read = manifest["counts"]["answers_damaged"], manifest["counts"]["answers_read"]
    share = damaged / max(read, 1)
    yield Limit(
        setting="max_damaged",
        field=None,
        subject=f"{damaged:,} of its {read:,} rows are unreadable or invalid, which",
        figure={"value": share, "low": share, "high": share},
        limit=limit,
        is_upper=True,
    )


def refuse_unknown_limits(settings: Settings, names: "Names") -> None:
    """Refuse, before the run, a limit that names no field or that no error could be past."""
    scales = _scales(names)
    for setting in ("max_error", "min_agreement"):
        for name in _by_field(getattr(settings, setting), ()):
            if name not in scales:
                raise SettingsError(f"{setting} names {name!r}, which is no field.{suggest(name, scales)}")
    for name, limit in _by_field(settings.max_error, names.leading).items():
        if limit > scales[name].upper_bound:
            raise SettingsError(
                f"max_error is {limit:g}, and the error of {name} is from 0 to 1. "
                f"For {limit:g}%, write {limit / 100:g}."
            )


def _scales(names: "Names") -> dict[str, "ErrorScale"]:
    return {column.name: field.metric.scale for field, column in names.estimated}


def _by_field(
    setting: float | Sequence[tuple[str, float]] | None, by_default: Sequence[str]
) -> dict[str, float]:
    """Return each result's limit. A single number is the limit of each of the results `by_default`."""
    if isinstance(setting, float | int):
        return dict.fromkeys(by_default, setting)
    return dict(setting or ())
