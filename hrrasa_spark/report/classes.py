"""The report's section on classes, and their line in the summary.

The chart is written as SVG, a row at a time, beside the classes' names. Those are workers' text in any
script, which a browser can lay out and Matplotlib's one font cannot.
"""

from collections.abc import Iterator, Sequence

from hrrasa_spark.report.markup import Html, footnote, table, tag
from hrrasa_spark.report.wording import Line, interval
from hrrasa_spark.storage.manifest import Bounded, ClassHighlights, Manifest, ShownClass

_COLOURS = {"precision": "#2b6cb0", "recall": "#c05621"}
_RIGHT_RGB, _WRONG_RGB = "66, 153, 225", "237, 100, 60"
_TICKS = (0, 0.25, 0.5, 0.75, 1)
_CHARACTERS_IN_MATRIX = 14
_CHARACTERS_IN_SUMMARY = 30

STYLE = Html("""
.hrrasa .classes { width: auto; max-width: 100%; }
.hrrasa .classes td { vertical-align: middle; overflow: hidden; }
.hrrasa .classes svg { display: block; width: 240px; overflow: visible; margin: 0 14px; }
.hrrasa .classes .figures { white-space: nowrap; }
.hrrasa .classes .name { max-width: 220px; min-width: 6em; }
.hrrasa .matrix td, .hrrasa .matrix th { text-align: center; padding: 3px 6px; min-width: 3em;
                                         overflow: hidden; unicode-bidi: plaintext; }
.hrrasa .matrix td, .hrrasa .matrix th:first-child { white-space: nowrap; }
.hrrasa .matrix th:first-child { text-align: left; }
""")


def summary_lines(manifest: Manifest) -> Iterator[Line]:
    """Name each field's class with the weakest recall."""
    for field, shown in manifest["highlights"]["classes"].items():
        weakest = shown["weakest"][0]
        if shown["classes"] > 1 and weakest["recall"]["value"] is not None:
            # `repr` stops a worker's control characters reaching the terminal.
            label = repr(_cut(weakest["label"], _CHARACTERS_IN_SUMMARY))
            text = f"{shown['classes']:,}. The weakest recall is {_percent(weakest['recall'])}, for {label}."
            yield Line("Classes", f"{field}: {text}" if len(manifest["estimated_error"]) > 1 else text)


def classes(manifest: Manifest) -> Iterator[Html]:
    fields = manifest["highlights"]["classes"]
    if not fields:
        return
    yield tag(
        "p",
        "Precision is the share of the tasks delivered as a class that truly have it. Recall is the share of "
        "the tasks that truly have it that were delivered so. Both leave out gold tasks.",
    )
    for field, shown in fields.items():
        if len(manifest["estimated_error"]) > 1:
            yield tag("h3", field)
        if manifest["estimated_error"][field]["value"] is None:
            yield tag("p", "They are unknown, as the error is.")
            continue
        yield _chart(shown)
        if not manifest["estimated_error"][field]["gold_tasks"]:
            yield footnote("With no gold, these leave out the cases that all the workers miss together.")
        elif bias := manifest["estimated_error"][field]["gold_bias"]:
            yield footnote(f"These intervals are wide, since the gold {bias}. An audit would narrow them.")
        else:
            yield footnote(
                "An audit turns many of a rare class's found cases into gold, which lowers the recall of the "
                "tasks that are left. A limit on recall is judged with the gold tasks included."
            )
        if shown["confused"]:
            yield from _confusions(shown)


def _chart(shown: ClassHighlights) -> Html:
    caption = "Precision and recall with 95% intervals, the weakest recall first"
    if shown["classes"] > len(shown["weakest"]):
        caption += f": {len(shown['weakest'])} of {shown['classes']:,} classes."
    keys = (
        tag("th", tag("span", f"● {name}", style=f"color: {colour}")) for name, colour in _COLOURS.items()
    )
    header = tag("tr", tag("th", "class"), tag("th", "tasks"), *keys, tag("th", _axis()))
    rows = tag("table", header, *map(_row, shown["weakest"]))
    return tag("figure", tag("figcaption", caption), tag("div", rows, class_="wide"), class_="classes")


def _row(shown: ShownClass) -> Html:
    precision, recall = shown["precision"], shown["recall"]
    grid = (tag("line", x1=_at(x), x2=_at(x), y1="0", y2="26", stroke="#e2e8f0") for x in _TICKS)
    marks = (*_marks(precision, _COLOURS["precision"], "8"), *_marks(recall, _COLOURS["recall"], "18"))
    return tag(
        "tr",
        tag("td", _name(shown["label"]), class_="name"),
        tag("td", f"{shown['tasks']:,}", class_="figures"),
        tag("td", _percent(precision) if shown["tasks"] else "never delivered", class_="figures"),
        tag("td", _percent(recall), class_="figures"),
        tag("td", tag("svg", *grid, *marks, height="26", **{"aria-hidden": "true"})),
    )


def _axis() -> Html:
    ticks = (tag("text", f"{x:.0%}", x=_at(x), y="14", fill="#4a5568") for x in _TICKS)
    return tag(
        "svg", *ticks, height="18", **{"text-anchor": "middle", "font-size": "11", "aria-hidden": "true"}
    )


def _marks(figure: Bounded, colour: str, y: str) -> Iterator[Html]:
    """Draw a dot for a figure, on a line for its interval."""
    value, low, high = figure["value"], figure["low"], figure["high"]
    if value is not None and low is not None and high is not None:
        yield tag("line", x1=_at(low), x2=_at(high), y1=y, y2=y, stroke=colour, **{"stroke-width": "2"})
        yield tag("circle", cx=_at(value), cy=y, r="4", fill=colour)


def _confusions(shown: ClassHighlights) -> Iterator[Html]:
    yield tag("h3", "The classes most often confused")
    rows = [
        (_name(pair["true_label"]), _name(pair["label"]), f"{pair['tasks']:,.0f}", f"{pair['share']:.1%}")
        for pair in shown["confused"]
    ]
    header = ("true class", "delivered as", "estimated tasks", "share of the true class")
    yield tag("div", table(header, rows), class_="classes")

    labels, title = shown["matrix_labels"], "The confusion matrix, in estimated tasks"
    if shown["classes"] > len(labels):
        title += f", for the {len(labels)} classes most often confused"
    yield tag("h3", title)
    headings = [tag("th", _cut(_name(label), _CHARACTERS_IN_MATRIX), title=label) for label in labels]
    lines = [
        tag("tr", heading, *_matrix_cells(row, true))
        for true, (heading, row) in enumerate(zip(headings, shown["matrix"], strict=True))
    ]
    corner_and_top = tag("tr", tag("th", "true ↓  delivered →"), *headings)
    yield tag("div", tag("table", corner_and_top, *lines, class_="matrix"), class_="wide")


def _matrix_cells(row: Sequence[float], true: int) -> Iterator[Html]:
    """Shade each cell by the root of its share of the row, so that a small share still shows."""
    for delivered, tasks in enumerate(row):
        if round(tasks):
            rgb, opacity = _RIGHT_RGB if delivered == true else _WRONG_RGB, 0.7 * (tasks / sum(row)) ** 0.5
            yield tag("td", f"{tasks:,.0f}", style=f"background: rgba({rgb}, {opacity:.2f})")
        else:
            yield tag("td", "·")


def _percent(figure: Bounded) -> str:
    return interval(figure, "{:.1%}".format)


def _at(share: float) -> str:
    return f"{share:.1%}"


def _name(label: str) -> str:
    return label or "(empty)"


def _cut(label: str, characters: int) -> str:
    return label if len(label) <= characters else label[:characters] + "…"
