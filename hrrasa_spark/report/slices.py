"""What the report and the summary say about the slices of `--by`.

The chart is a forest plot, with a small SVG in each row of a table. So the browser lays out the slices'
values, which may be in any script and of any length.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

from hrrasa_spark.report import wording
from hrrasa_spark.report.markup import Html, footnote, tag
from hrrasa_spark.report.wording import Line, counted, interval
from hrrasa_spark.storage.manifest import Manifest, ShownSlice, SlicedColumn, SlicedField

_BLUE, _RED, _GREY = "#2b6cb0", "#c53030", "#718096"
_WIDTH, _HEIGHT, _MARGIN = 320, 20, 22  # These are in pixels. The margin has room for half of a tick's label.
_NAMED_FOR_ATTENTION = 5
_NO_VALUE = "(no value)"
_WHAT_ERRS = {"tasks": "the results", "answers": "the answers"}


class _Part(NamedTuple):
    """The slices of one column, for one field."""

    column: SlicedColumn
    field: str
    slices: SlicedField
    title: str
    measure: str
    format: Callable[[float], str]

    @property
    def flagged(self) -> list[ShownSlice]:
        return [each for each in self.slices["shown"] if each["stands_out"]]

    @property
    def with_one_answer(self) -> list[ShownSlice]:
        """The slices that have no error because they have one answer everywhere."""
        shown = self.slices["shown"]
        return [each for each in shown if each["has_one_answer"] and each["error"]["value"] is None]


def summary_lines(manifest: Manifest) -> Iterator[Line]:
    """Write one line for each column: what it describes, and which of its slices need a look."""
    for column in manifest["slices"]:
        parts = [part for part in _parts(manifest) if part.column is column]
        name, count = _printable(column["column"]), counted(column["slices"], "slice")
        findings = [*_worst(parts), *_unknown(parts)] or ["None stands out."]
        yield Line("Slices", " ".join([f"{name} has {count} of {column['describes']}.", *findings]))


def _worst(parts: Sequence[_Part]) -> Iterator[str]:
    if part := next((part for part in parts if part.flagged), None):
        others = sum(each.slices["standing_out"] for each in parts) - 1
        more = f", as {'does' if others == 1 else 'do'} {others:,} more" if others else ""
        worst = part.flagged[0]
        yield f"{_name(worst)} stands out{_in_field(part)}, with {_comparison(part, worst)}{more}."


def _unknown(parts: Sequence[_Part]) -> Iterator[str]:
    if part := next((part for part in parts if part.with_one_answer), None):
        yield f"{_name(part.with_one_answer[0])} has one answer everywhere{_in_field(part)}."
    part = max(parts, key=lambda part: part.slices["unknown"])
    if unknown := part.slices["unknown"]:
        yield f"The error of {counted(unknown, 'slice')} is unknown{_in_field(part)}."


def _in_field(part: _Part) -> str:
    return f" in {part.field}" if len(part.column["fields"]) > 1 else ""


def attention(manifest: Manifest) -> Iterator[Line]:
    """Name the worst slices that stand out, and the largest of those with one answer everywhere."""
    for part in _parts(manifest):
        for each in part.flagged[:_NAMED_FOR_ATTENTION]:
            what = _WHAT_ERRS[part.column["describes"]]
            text = f"{_name(each)} stands out. The {part.measure} of {what} is {_comparison(part, each)}."
            yield Line(part.title, text)
        if (others := part.slices["standing_out"] - _NAMED_FOR_ATTENTION) > 0:
            yield Line(part.title, f"{others:,} more of its slices stand out too.")
        if named := part.with_one_answer[:_NAMED_FOR_ATTENTION]:
            count = part.slices["with_one_answer"]
            names = ", ".join(map(_name, named)) + (
                f" and {count - len(named):,} more" * (count > len(named))
            )
            text = f"{names} {'has' if count == 1 else 'have'} one answer everywhere, or nearly."
            yield Line(part.title, f"{text} Only gold can show whether it is right.")


def section(manifest: Manifest) -> Iterator[Html]:
    for part in _parts(manifest):
        yield tag("h3", part.title)
        yield tag("p", _introduction(part))
        yield _chart(part)
    if manifest["slices"]:
        yield footnote(
            "Each bar is a 95% interval. A slice stands out, in red, if it is much worse than the rest, and "
            "by more than chance. The bars may overlap even so, since they all include the uncertainty "
            "of the whole batch."
        )


def _parts(manifest: Manifest) -> Iterator[_Part]:
    for column in manifest["slices"]:
        scales = wording.error_scales(manifest)
        for field, slices in column["fields"].items():
            title = (
                f"By {column['column']}" if len(column["fields"]) == 1 else f"{field}, by {column['column']}"
            )
            yield _Part(column, field, slices, title, scales[field].name, scales[field].format)


def _name(shown: ShownSlice) -> str:
    return "The slice with no value" if shown["value"] is None else repr(shown["value"])


def _printable(text: str) -> str:
    """Escape any control characters, so that none reaches the terminal or turns the page's text around."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def _comparison(part: _Part, shown: ShownSlice) -> str:
    assert shown["error_of_rest"] is not None, "A slice can stand out only from others."
    return (
        f"{interval(shown['error'], part.format)} against {part.format(shown['error_of_rest'])} in the rest"
    )


def _introduction(part: _Part) -> str:
    count, shown = part.column["slices"], part.slices["shown"]
    if part.column["describes"] == "tasks":
        text = "This column describes tasks, so a slice's error is that of its results."
    else:
        text = "This column differs within tasks, so a slice's error is that of its answers, before any vote."
    if len(shown) < count:
        text += f" These are the worst {len(shown)} of {count:,} slices. The slices table has them all."
    if any(each["error"]["value"] is None for each in shown):
        text += " An error is unknown where nothing can check it, as with one answer a task and no gold."
    return text


def _chart(part: _Part) -> Html:
    shown = part.slices["shown"]
    highest = max((each["error"]["high"] or 0 for each in shown), default=0)
    ticks = [float(tick) for tick in MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(0, highest or 1)]
    header = (
        part.column["column"],
        "answers",
        "agreement",
        part.measure,
        _axis(ticks, part) if highest else "",
    )
    rows = [tag("tr", *(tag("th", cell) for cell in header))]
    for each in shown:
        value = tag("i", _NO_VALUE) if each["value"] is None else _printable(each["value"])
        figures = (
            f"{each['answers']:,}",
            "unknown" if each["agreement"] is None else f"{round(each['agreement'], 2) + 0.0:.2f}",
            interval(each["error"], part.format),
            _bar(each, ticks, part),
        )
        name = tag("td", tag("b", value) if each["stands_out"] else value)
        rows.append(tag("tr", name, *(tag("td", figure, class_="whole") for figure in figures)))
    return tag("div", tag("table", *rows, class_="slices"), class_="wide")


def _axis(ticks: Sequence[float], part: _Part) -> Html:
    style = {"text-anchor": "middle", "font-size": "11", "fill": "currentColor"}
    labels = (tag("text", part.format(tick), x=_across(tick, ticks), y="15", **style) for tick in ticks)
    return _svg(f"The axis of the {part.measure}", *labels)


def _bar(shown: ShownSlice, ticks: Sequence[float], part: _Part) -> Html:
    """Draw the slice's interval as a bar, and its error as a dot, over a line at each tick."""
    value, low, high = shown["error"]["value"], shown["error"]["low"], shown["error"]["high"]
    if value is None or low is None or high is None:
        return Html()
    colour, middle = _RED if shown["stands_out"] else _BLUE, str(_HEIGHT // 2)
    grid = "".join(f"M{_across(tick, ticks)} 0v{_HEIGHT}" for tick in ticks)
    bar = f"M{_across(low, ticks)} {middle}H{_across(high, ticks)}"
    return _svg(
        interval(shown["error"], part.format),
        tag("path", d=grid, stroke=_GREY, opacity="0.3"),
        tag("path", d=bar, stroke=colour, opacity="0.45", **{"stroke-width": "4"}),
        tag("circle", cx=_across(value, ticks), cy=middle, r="4", fill=colour),
    )


def _across(error: float, ticks: Sequence[float]) -> str:
    return f"{_MARGIN + (_WIDTH - 2 * _MARGIN) * error / ticks[-1]:.1f}"


def _svg(description: str, *shapes: Html) -> Html:
    return tag(
        "svg", *shapes, width=str(_WIDTH), height=str(_HEIGHT), role="img", **{"aria-label": description}
    )
