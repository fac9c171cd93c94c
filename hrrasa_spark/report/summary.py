"""A result in a few lines of text."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from hrrasa_spark.fields.handover import ErrorUnit
from hrrasa_spark.pipeline.manifest import fields_in
from hrrasa_spark.report.markup import shown
from hrrasa_spark.storage.folder import Manifest


def facts(manifest: Manifest) -> list[tuple[str, str]]:
    counts, settings = manifest["counts"], manifest["settings"]
    checks, rejected = counts["rejected_by_reason"].get("checkpoint", 0), rejections(counts)
    answers = f"{counts['answers_read']:,} read, {counts['answers_used']:,} used, "
    answers += f"{checks:,} to checkpoints, " * bool(checks) + f"{sum(rejected.values()):,} rejected"
    special = {
        "with no answer": counts.get("tasks_with_no_answer"),
        "with one answer": counts["tasks_with_one_answer"],
        "gold": counts["gold_tasks"],
    }
    removed = dict(counts["removed_by_reason"])
    screens = ["failed_checkpoint"] * bool(settings["checkpoints"])
    screens += [reason.label for field in fields_in(manifest) for reason in field.screens_for]
    removed = dict.fromkeys(screens, 0) | removed
    workers = f"{counts['workers']:,}" + (
        f", {sum(removed.values()):,} removed{by_reason(removed)}" if removed else ""
    )
    rounds = f"{manifest['rounds']} round{'s' * (manifest['rounds'] != 1)}"
    outcome = f"converged in {rounds}" if manifest["converged"] else f"NOT converged after {rounds}"
    return [
        *(("Platform", name) for name in manifest["platforms"]),
        ("Answers", answers + by_reason(rejected)),
        ("Tasks", f"{counts['tasks']:,}" + by_reason({name: n for name, n in special.items() if n})),
        ("Workers", workers),
        *defences(counts),
        *(("History", line) for line in _history(manifest)),
        ("Fit", f"{settings['method']}, {outcome}"),
        *(("Note", note) for note in manifest["notes"]),
    ]


def rejections(counts: Mapping[str, Any]) -> dict[str, int]:
    """An answer to a checkpoint is in the `rejected` table, but has done its job."""
    return {reason: n for reason, n in counts["rejected_by_reason"].items() if reason != "checkpoint"}


def findings(manifest: Manifest) -> Iterator[tuple[str, str]]:
    """How good the batch is. A result of format 1 does not say."""
    estimates = manifest.get("estimated_error", {})
    units = units_of(manifest)
    for name, each in estimates.items():
        yield (
            "Error",
            f"{name}: " * (len(estimates) > 1) + f"{each['unit']} {interval(each, units[name].shown)}",
        )
    for sentence in dict.fromkeys(map(basis, estimates.values())):
        yield "", sentence
    for name, each in manifest.get("agreement", {}).items():
        before = each["before_screening"]
        screened = f", and {interval(before)} before screening" * (before["value"] != each["value"])
        yield "Agreement", f"{name}: " * (len(estimates) > 1) + f"α {interval(each)}{screened}"
    if verdict := manifest.get("verdict"):
        yield "Verdict", "passes" if verdict["passed"] else f"FAILS: {'; '.join(verdict['faults'])}"


def units_of(manifest: Manifest) -> dict[str, ErrorUnit]:
    return {each.name: field.unit for field in fields_in(manifest) for each in field.assessed}


def interval(figures: Mapping[str, Any], written: Callable[[float], str] = "{:.2f}".format) -> str:
    if figures["value"] is None:
        return "unknown"
    return "{} ({} to {})".format(*(written(figures[name]) for name in ("value", "low", "high")))


def basis(estimate: Mapping[str, Any]) -> str:
    if estimate["basis"] == "model":
        return "With no gold, this comes from the model, which cannot see errors that all workers share."
    today, earlier = estimate["gold_tasks"], estimate["earlier_gold_tasks"]
    pooled = f" and {earlier:,} of earlier days" * bool(earlier)
    return f"From {today:,} gold task{'s' * (today != 1)}{pooled}, scored as if unknown. The interval is 95%."


def _history(manifest: Manifest) -> Iterator[str]:
    if not (history := manifest.get("history")):
        return
    if not history["chain"]:
        why = (
            "as was asked"
            if manifest["settings"]["rejoin"] == "never"
            else "since their answers are unrelated"
        )
        yield f"The workers' records go on. Tasks with earlier ids are taken to be new ones, {why}."
        return
    results = len(history["chain"])
    yield (
        f"{results:,} result{'s' * (results > 1)}, with {history['tasks_met_before']:,} of these tasks: "
        f"{history['answers_met_before']:,} answers were counted already, and "
        f"{history['answers_rejoined']:,} earlier ones rejoin their tasks."
    )
    if history["gone"]:
        yield f"{history['gone']:,} of them are gone, so their answers cannot be recognised or rejoined."
    if history["format_version"] == 1:
        yield (
            "It has format 1: records, gold and bans go on, but not removals for low correlation, "
            "and not the answers of any result before it."
        )
    if history["without_answers"]:
        yield "One of format 1 kept no answers: only its chosen texts rejoin, and its tasks count no more."


def defences(counts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if invalid := counts.get("values_invalid"):
        yield "Invalid", f"{sum(invalid.values()):,} left out of rows that were used{by_reason(invalid)}"
    if rings := counts.get("rings"):
        yield (
            "Rings",
            f"{rings:,}, of {counts['workers_in_rings']:,} accounts. Each ring counts as one voice.",
        )
    if pasted := counts.get("answers_pasted"):
        yield "Pasted", f"{pasted:,} answers recur in unrelated tasks, and have no weight."
    if wild := counts.get("values_wild"):
        yield "Wild", f"{wild:,} value{'s' * (wild > 1)} far from all others, with next to no weight."


def text(manifest: Manifest) -> str:
    lines = [f"{name:<9} {value}" for name, value in (*facts(manifest), *findings(manifest))]
    columns = [name for field in fields_in(manifest) for name in field.names.values()]
    for task in manifest["highlights"]["tasks"]["first"]:
        values = list(map(_brief, task["answer"]))
        answer = ", ".join(map("{} {}".format, columns, values)) if len(columns) > 1 else values[0]
        name = repr("…" * (len(task["task"]) > 24) + task["task"][-24:])[1:-1]
        lines.append(f"  {name}: {answer} (confidence {task['confidence']:.2f})")
    return "\n".join(lines)


def by_reason(counts: Mapping[str, int]) -> str:
    listed = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in counts.items())
    return f" ({listed})" if listed else ""


def _brief(value: Any) -> str:
    """`repr` keeps a worker's control characters from reaching the terminal."""
    return repr(value[:70] + "…" * (len(value) > 70)) if isinstance(value, str) else shown(value)
