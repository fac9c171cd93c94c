"""The report, as one offline page or as a notebook's display. It is for whoever accepts the batch."""

from collections.abc import Iterable, Iterator, Sequence

from hrrasa_spark.decisions.assessment import trend_entry
from hrrasa_spark.fields.handover import Piece
from hrrasa_spark.pipeline.manifest import fields_in
from hrrasa_spark.report import details, summary
from hrrasa_spark.report.markup import Html, joined, shown, table, tag
from hrrasa_spark.report.style import STYLE
from hrrasa_spark.storage.folder import Manifest

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_TREND_ROWS = 7
_TREND_CHARTS = 3


def document(manifest: Manifest, folder: str = "") -> str:
    policy = tag("meta", content=_POLICY, **{"http-equiv": "Content-Security-Policy"})
    width = tag("meta", name="viewport", content="width=device-width")
    title = tag("title", f"{_name(manifest, folder)}: hrrasa-spark report")
    head = tag("head", tag("meta", charset="utf-8"), policy, width, title)
    return "<!doctype html>\n" + tag("html", head, tag("body", fragment(manifest, folder)), lang="en")


def fragment(manifest: Manifest, folder: str = "") -> Html:
    counts = manifest["counts"]
    size = ", ".join(
        f"{counts[name]:,} {name.removesuffix('_used')}" for name in ("tasks", "answers_used", "workers")
    )
    sections: dict[str, Iterable[Html]] = {
        "What needs attention": _attention(manifest),
        "The trend": _trend(manifest),
        "Tasks to look at": [tag("div", *tasks, class_="row")] if (tasks := list(_tasks(manifest))) else [],
        "Workers to review": _workers(manifest),
        "Do the workers agree?": details.agreement(manifest),
        "The run": details.run(manifest),
        "Convergence": details.convergence(manifest),
    }
    return tag(
        "div",
        tag("style", STYLE),
        tag("h1", _name(manifest, folder)),
        tag("small", f"{size}. Aggregated {manifest['created'][:16].replace('T', ' at ')} UTC."),
        *_verdict(manifest),
        *(joined([tag("h2", title), *parts]) for title, each in sections.items() if (parts := list(each))),
        class_="hrrasa tex2jax_ignore mathjax_ignore",  # or a notebook would typeset text between two $
    )


def _name(manifest: Manifest, folder: str) -> str:
    return (
        manifest["settings"].get("name")
        or " → ".join(dict.fromkeys(filter(None, (manifest.get("name"), folder))))
        or "A batch"
    )


def _verdict(manifest: Manifest) -> Iterator[Html]:
    if not (estimates := manifest.get("estimated_error")):
        return
    if not (verdict := manifest["verdict"]):
        yield tag(
            "p", tag("b", "No verdict. "), "Set --max-error to have the batch pass or fail.", class_="verdict"
        )
    elif verdict["passed"]:
        yield tag(
            "p", tag("b", "Passes. "), "It is within the limits that were set.", class_="verdict passes"
        )
    else:
        yield tag("p", tag("b", "Fails: "), "; ".join(verdict["faults"]) + ".", class_="verdict fails")
    figures, units = [], summary.units_of(manifest)
    for name, each in estimates.items():
        value, _, bounds = summary.interval(each, units[name].shown).partition(" ")
        title = tag(
            "small",
            f"{name}: estimated {each['unit']}" if len(estimates) > 1 else f"Estimated {each['unit']}",
        )
        figures.append(tag("div", title, tag("b", value), bounds.strip("()"), class_="figure"))
    yield tag("div", *figures, class_="row")
    yield tag("p", tag("small", " ".join(dict.fromkeys(map(summary.basis, estimates.values())))))


def _attention(manifest: Manifest) -> Iterator[Html]:
    counts, found = manifest["counts"], []
    for ring in manifest["highlights"]["workers"].get("rings", ()):
        accounts = ", ".join(each["worker"] for each in ring["workers"]) + "…" * (
            ring["accounts"] > len(ring["workers"])
        )
        found.append(
            (f"Ring {ring['ring']}", f"{ring['accounts']:,} accounts count as one voice: {accounts}")
        )
    found += [each for each in summary.defences(counts) if each[0] != "Rings" or counts["rings"] > len(found)]
    rejected, removed = summary.rejections(counts), counts["removed_by_reason"]
    troubles = {
        "Tasks with no usable answer": (counts.get("tasks_with_no_answer"), ""),
        "Tasks with one answer, which nothing confirms": (counts["tasks_with_one_answer"], ""),
        "Rejected rows": (sum(rejected.values()), summary.by_reason(rejected)),
        "Workers to block": (manifest["highlights"].get("review", {}).get("counts", {}).get("block"), ""),
        "Removed workers": (sum(removed.values()), summary.by_reason(removed)),
    }
    found += [(title, f"{count:,}{more}") for title, (count, more) in troubles.items() if count]
    found += [("The fit", "it did not converge.")] * (not manifest["converged"])
    found += [("Note", note) for note in manifest["notes"]]
    yield (
        tag("ul", *(tag("li", tag("b", f"{title}: "), text) for title, text in found))
        if found
        else tag("p", "Nothing.")
    )


def _trend(manifest: Manifest) -> Iterator[Html]:
    from hrrasa_spark.report import charts  # Matplotlib is slow to import

    if not manifest.get("trend"):
        return
    units = summary.units_of(manifest)
    days = [*manifest["trend"], trend_entry(manifest, "this batch")]
    known = {name: [day["estimated_error"].get(name, {"value": None}) for day in days] for name in units}
    drawn = (
        charts.trend(known[name], f"{unit.words} of {name}", unit.shown)
        for name, unit in list(units.items())[:_TREND_CHARTS]
    )
    yield tag("div", *drawn, class_="row")
    rows = [
        (
            day["name"],
            day["tasks"],
            *(summary.interval(known[name][i], unit.shown) for name, unit in units.items()),
            min((each for each in day["agreement"].values() if each is not None), default=None),
            day["workers_removed"],
        )
        for i, day in enumerate(days)
    ]
    errors = (f"{name} {unit.words}" for name, unit in units.items())
    header = ("batch", "tasks", *errors, "least α" if len(units) > 1 else "α", "workers removed")
    yield tag("div", table(header, rows[::-1][:_TREND_ROWS]), class_="trend")


def _tasks(manifest: Manifest) -> Iterator[Html]:
    columns = [(each.name, field) for field in fields_in(manifest) for each in field.assessed]
    for task in manifest["highlights"]["tasks"]["doubtful"]:
        answers = [task["answer"], *(given["answer"] for given in task["answers"])]
        by_column = [
            list(map(_marked, field.compared(values)))
            for (_, field), values in zip(columns, zip(*answers, strict=True), strict=True)
        ]
        labels = [
            (tag("b", "result"), ""),
            *((given["worker"], f"{given['share']:.0%}") for given in task["answers"]),
        ]
        errors = [
            (each, name, field)
            for name, field in columns
            if (each := task.get("expected_errors", {}).get(name))
        ]
        about = f" {task['n_answers']:,} answers"
        if errors:
            error, name, field = max(errors, key=lambda each: (-each[2].unit.most, each[0]))
            about += f", expected {field.unit.words} {field.unit.shown(error)}" + f" in {name}" * (
                len(columns) > 1
            )
        rows = ((*a, *b) for a, b in zip(labels, zip(*by_column, strict=True), strict=True))
        header = ("worker", "weight", *(name for name, _ in columns))
        yield tag("div", tag("h3", task["task"], tag("small", about)), table(header, rows), class_="task")


def _workers(manifest: Manifest) -> Iterator[Html]:
    if not (review := manifest["highlights"].get("review")):
        yield from details.removed_in_format_1(manifest)
        return
    counts = "{block:,} to block, {watch:,} to watch, {keep:,} to keep, and {too_few:,} with too few answers."
    yield tag(
        "p", counts.format(**review["counts"]), " The command ", tag("code", "review"), " lists them all."
    )
    if review["first"]:
        yield table(("worker", "decision", "why"), (row.values() for row in review["first"]))


def _marked(pieces: Sequence[Piece]) -> Html:
    return joined(tag("mark", shown(piece)) if is_marked else shown(piece) for piece, is_marked in pieces)
