"""The summary of a result, in a few lines of text, which the command prints and `repr` returns."""

from collections.abc import Iterator

from hrrasa_spark.pipeline.names import fields_in
from hrrasa_spark.report import classes, slices, verdict, wording
from hrrasa_spark.report.wording import Line, breakdown, counted, interval
from hrrasa_spark.storage.manifest import Agreement, Counts, IntraclassCorrelations, Manifest

# A sample task's id and answer are cut to these lengths, so that it takes about one line.
_ID_CHARACTERS = 24
_ANSWER_CHARACTERS = 70


def text(manifest: Manifest) -> str:
    """Write the whole summary: what the run did, how good the batch is, and a few of its tasks."""
    lines = [f"{label:<9} {value}" for label, value in (*facts(manifest), *_quality(manifest))]
    return "\n".join([*lines, *_sample_tasks(manifest)])


def facts(manifest: Manifest) -> Iterator[Line]:
    """Say what the run read, what it left out, and how the fit ended."""
    counts = manifest["counts"]
    for platform in manifest["platforms"]:
        yield Line("Platform", platform)
    yield Line("Answers", _answers(counts))
    yield Line("Tasks", _tasks(counts))
    yield Line("Workers", _workers(manifest))
    yield from defences(counts)
    for sentence in _history(manifest):
        yield Line("History", sentence)
    yield Line("Fit", _fit(manifest))
    for note in manifest["notes"]:
        yield Line("Note", note)


def rejections(counts: Counts) -> dict[str, int]:
    """Count the rejected rows by reason. Answers to checkpoints are in that table too, but are no fault."""
    return {reason: count for reason, count in counts["rejected_by_reason"].items() if reason != "checkpoint"}


def defences(counts: Counts) -> Iterator[Line]:
    """Say which answers were used but given little or no weight."""
    if invalid := counts["values_invalid"]:
        yield Line(
            "Invalid", f"{sum(invalid.values()):,} left out of rows that were used{breakdown(invalid)}"
        )
    if rings := counts["rings"]:
        accounts = counts["workers_in_rings"]
        yield Line("Rings", f"{rings:,}, of {accounts:,} accounts. Each ring counts as one vote.")
    if pasted := counts["answers_pasted"]:
        yield Line("Pasted", f"{pasted:,} answers recur in unrelated tasks, and have no weight.")
    if outliers := counts["values_wild"]:
        yield Line("Outliers", f"{counted(outliers, 'value')} far from all others, with next to no weight.")


def _answers(counts: Counts) -> str:
    parts = [f"{counts['answers_read']:,} read", f"{counts['answers_used']:,} used"]
    if to_checkpoints := counts["rejected_by_reason"].get("checkpoint"):
        parts.append(f"{to_checkpoints:,} to checkpoints")
    rejected = rejections(counts)
    parts.append(f"{sum(rejected.values()):,} rejected{breakdown(rejected)}")
    return ", ".join(parts)


def _tasks(counts: Counts) -> str:
    notable = {
        "with no answer": counts["tasks_with_no_answer"],
        "with one answer": counts["tasks_with_one_answer"],
        "gold": counts["gold_tasks"],
    }
    return f"{counts['tasks']:,}" + breakdown({name: count for name, count in notable.items() if count})


def _workers(manifest: Manifest) -> str:
    """Count the workers and the removals. A screen that removed nobody is listed too, to show that it ran."""
    counts = manifest["counts"]
    screens = ["failed_checkpoint"] if manifest["settings"]["checkpoints"] else []
    for field in fields_in(manifest):
        if field.screen is not None:
            screens += [reason.label for reason in field.screen.reported_reasons]
    removed = dict.fromkeys(screens, 0) | dict(counts["removed_by_reason"])
    text, absent = f"{counts['workers']:,}", counts["workers_in_history_only"]
    if absent:
        text += f", and {absent:,} more in the history"
    if removed:
        text += f", {sum(removed.values()):,}{' of them all' if absent else ''} removed{breakdown(removed)}"
    return text


def _fit(manifest: Manifest) -> str:
    method = manifest["settings"]["method"]
    if method == "guarded":
        method = "the default method"
    rounds = counted(manifest["rounds"], "round")
    if manifest["converged"]:
        return f"{method}, converged in {rounds}"
    return f"{method}, NOT converged after {rounds}"


def _history(manifest: Manifest) -> Iterator[str]:
    """Say what was taken from earlier results, and what could not be."""
    history = manifest["history"]
    if history is None:
        return
    if not history["chain"]:
        was_asked = manifest["settings"]["rejoin"] == "never"
        why = "as was asked" if was_asked else "since their answers are unrelated"
        yield f"The workers' records go on. Tasks with earlier ids are taken to be new ones, {why}."
        return
    yield (
        f"{counted(len(history['chain']), 'result')}, with {history['tasks_met_before']:,} of these tasks: "
        f"{history['answers_met_before']:,} answers were counted already, and "
        f"{history['answers_rejoined']:,} earlier ones rejoin their tasks."
    )
    if history["gone"]:
        yield f"{history['gone']:,} of them are gone, so their answers cannot be recognised or rejoined."
    yield from history["caveats"]


def _quality(manifest: Manifest) -> Iterator[Line]:
    """Give the estimated error, the agreement and the verdict."""
    estimates = manifest["estimated_error"]
    scales = wording.error_scales(manifest)

    def naming(column: str, figures: str) -> str:
        return f"{column}: {figures}" if len(estimates) > 1 else figures

    for column, estimate in estimates.items():
        error = f"{wording.error_name(manifest, column)} {interval(estimate, scales[column].format)}"
        yield Line("Error", naming(column, error))
    for sentence in wording.bases_of_estimates(manifest):
        yield Line("", sentence)
    yield from classes.summary_lines(manifest)
    for column, alpha in manifest["agreement"].items():
        yield Line("Agreement", naming(column, _agreement(alpha)))
        if "icc" in alpha and alpha["icc"]["forms"]:
            yield Line("", naming(column, _intraclass(alpha["icc"])))
    yield from slices.summary_lines(manifest)
    yield from verdict.summary_lines(manifest)


def _agreement(alpha: Agreement) -> str:
    """Write Krippendorff's α, with its value before workers were removed if that differs."""
    before = alpha["before_screening"]
    if before["value"] == alpha["value"]:
        return f"α {interval(alpha)}"
    return f"α {interval(alpha)}, and {interval(before)} before screening"


def _intraclass(icc: IntraclassCorrelations) -> str:
    """Write the one-way forms, which every design has. The report has the others too."""
    one, mean = interval(icc["forms"]["ICC(1)"]), interval(icc["forms"]["ICC(1,k)"])
    return f"ICC(1) {one}, ICC(1,k) {mean}, k = {icc['k']:.3g}"


def _sample_tasks(manifest: Manifest) -> Iterator[str]:
    """Write a line for each of the first few tasks, with its answer."""
    columns = [name for field in fields_in(manifest) for name in field.parser.names.values()]
    for task in manifest["highlights"]["tasks"]["first"]:
        values = [_short_answer(value) for value in task["answer"]]
        if len(columns) > 1:
            answer = ", ".join(f"{column} {value}" for column, value in zip(columns, values, strict=False))
        else:
            answer = values[0]
        yield f"  {_short_id(task['task'])}: {answer} (confidence {task['confidence']:.2f})"


def _short_id(task: str) -> str:
    """Keep the end of a long id, where URLs and paths differ, and escape its control characters."""
    if len(task) > _ID_CHARACTERS:
        task = "…" + task[-_ID_CHARACTERS:]
    return repr(task)[1:-1]


def _short_answer(value: object) -> str:
    """Keep the start of a long text. `repr` stops a worker's control characters reaching the terminal."""
    if not isinstance(value, str):
        return str(wording.cell_text(value))
    if len(value) > _ANSWER_CHARACTERS:
        value = value[:_ANSWER_CHARACTERS] + "…"
    return repr(value)
