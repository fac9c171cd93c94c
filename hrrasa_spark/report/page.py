"""The report, as one page that works offline or as a notebook's display.

It is written for whoever accepts the batch, so it opens with the verdict and ends with technical details.
"""

from collections.abc import Iterator

from hrrasa_spark.report import classes, details, slices, summary, verdict, wording
from hrrasa_spark.report.doubtful_tasks import doubtful_tasks
from hrrasa_spark.report.markup import Html, footnote, side_by_side, table, tag
from hrrasa_spark.report.style import STYLE
from hrrasa_spark.report.trend import trend
from hrrasa_spark.report.wording import Line, breakdown, counted
from hrrasa_spark.storage.manifest import Manifest

# The page shows text that workers typed, so the browser is told to run no script and to fetch nothing.
_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def document(manifest: Manifest, folder: str = "") -> str:
    """Make the whole of report.html. `folder` is the name of the result folder, for the title."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", content=_CONTENT_SECURITY_POLICY, **{"http-equiv": "Content-Security-Policy"}),
        tag("meta", name="viewport", content="width=device-width"),
        tag("title", f"{_batch_name(manifest, folder)}: hrrasa-spark report"),
    )
    return "<!doctype html>\n" + tag("html", head, tag("body", fragment(manifest, folder)), lang="en")


def fragment(manifest: Manifest, folder: str = "") -> Html:
    """Make the report as one element with its own style, which a notebook can display."""
    parts = [
        tag("style", STYLE, classes.STYLE),
        tag("h1", _batch_name(manifest, folder)),
        tag("small", _size_and_time(manifest)),
        *_headline(manifest, folder),
    ]
    sections = {
        "What needs attention": _attention(manifest),
        "Quality by class": classes.classes(manifest),
        "Slices": slices.section(manifest),
        "The trend": trend(manifest),
        "Tasks to look at": doubtful_tasks(manifest),
        "Workers to review": _workers(manifest),
        "Do the workers agree?": details.agreement(manifest),
        "The run": details.run(manifest),
        "Convergence": details.convergence(manifest),
    }
    for title, section in sections.items():
        if content := list(section):
            parts += [tag("h2", title), *content]
    # Without the two `ignore` classes, a notebook would typeset any text between dollar signs as maths.
    return tag("div", *parts, class_="hrrasa tex2jax_ignore mathjax_ignore")


def _batch_name(manifest: Manifest, folder: str) -> str:
    """Return the name that the user gave, or else one made from the log's name and the folder's."""
    if given := manifest["settings"]["name"]:
        return given
    log = manifest["name"]
    if log and folder and log != folder:
        return f"{log} → {folder}"
    return log or folder or "A batch"


def _size_and_time(manifest: Manifest) -> str:
    counts = manifest["counts"]
    day, _, time = manifest["created"].partition("T")
    return (
        f"{counts['tasks']:,} tasks, {counts['answers_used']:,} answers, {counts['workers']:,} workers. "
        f"Aggregated {day} at {time[: len('HH:MM')]} UTC."
    )


def _headline(manifest: Manifest, folder: str) -> Iterator[Html]:
    """Show the verdict and each column's estimated error, if the result has any."""
    if not manifest["estimated_error"]:
        return
    yield verdict.banner(manifest, is_in_folder=bool(folder))
    yield side_by_side(_error_figures(manifest))
    yield footnote(" ".join(wording.bases_of_estimates(manifest)))


def _error_figures(manifest: Manifest) -> Iterator[Html]:
    """Show each column's estimated error in large type, above its interval."""
    estimates = manifest["estimated_error"]
    scales = wording.error_scales(manifest)
    for column, estimate in estimates.items():
        measure = wording.error_name(manifest, column)
        title = f"{column}: estimated {measure}" if len(estimates) > 1 else f"Estimated {measure}"
        if estimate["value"] is None:
            value = "unknown"
            bounds = ""
        else:
            value = scales[column].format(estimate["value"])
            bounds = wording.bounds(estimate, scales[column].format)
        yield tag("div", tag("small", title), tag("b", value), bounds, class_="figure")


def _attention(manifest: Manifest) -> Iterator[Html]:
    problems = [
        *verdict.attention(manifest),
        *slices.attention(manifest),
        *_rings_and_defences(manifest),
        *_counted_problems(manifest),
    ]
    if not manifest["converged"]:
        problems.append(Line("The fit", "it did not converge."))
    problems += [Line("Note", note) for note in manifest["notes"]]
    if problems:
        yield tag("ul", *(tag("li", tag("b", f"{label}: "), text) for label, text in problems))
    else:
        yield tag("p", "Nothing.")


def _rings_and_defences(manifest: Manifest) -> Iterator[Line]:
    """Name the accounts in each ring that the manifest lists, and say what else was given less weight."""
    rings = manifest["highlights"]["workers"]["rings"]
    for ring in rings:
        accounts = ", ".join(member["worker"] for member in ring["workers"])
        if ring["accounts"] > len(ring["workers"]):
            accounts += "…"
        yield Line(f"Ring {ring['ring']}", f"{ring['accounts']:,} accounts count as one vote: {accounts}")
    for line in summary.defences(manifest["counts"]):
        # The count of the rings adds nothing if every one has just been named.
        if line.label != "Rings" or manifest["counts"]["rings"] > len(rings):
            yield line


def _counted_problems(manifest: Manifest) -> Iterator[Line]:
    """Count the tasks, rows and workers that have something wrong, where there are any."""
    counts = manifest["counts"]
    if unanswered := counts["tasks_with_no_answer"]:
        yield Line("Tasks with no usable answer", f"{unanswered:,}")
    if unconfirmed := counts["tasks_with_one_answer"]:
        yield Line("Tasks with one answer, which nothing confirms", f"{unconfirmed:,}")
    rejected = summary.rejections(counts)
    if total := sum(rejected.values()):
        yield Line("Rejected rows", f"{total:,}{breakdown(rejected)}")
    if to_block := manifest["highlights"]["review"]["counts"].get("block"):
        yield Line("Workers to block", f"{to_block:,}")
    removed = counts["removed_by_reason"]
    if total := sum(removed.values()):
        yield Line("Removed workers", f"{total:,}{breakdown(removed)}")


def _workers(manifest: Manifest) -> Iterator[Html]:
    """Count the workers by the review's decision, and list the worst of them."""
    review = manifest["highlights"]["review"]
    if counts := review["counts"]:
        decisions = (
            f"{counts['block']:,} to block, {counts['watch']:,} to watch, {counts['keep']:,} to keep, "
            f"and {counts['too_few']:,} with too few answers."
        )
        if absent := manifest["counts"]["workers_in_history_only"]:
            decisions += f" These include {counted(absent, 'worker')} of earlier batches only."
        yield tag("p", decisions, " The command ", tag("code", "review"), " lists them all.")
    if review["first"]:
        rows = [(row["worker"], row["decision"], row["why"]) for row in review["first"]]
        yield table(("worker", "decision", "why"), rows)
