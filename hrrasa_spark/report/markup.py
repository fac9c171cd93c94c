"""Building HTML safely. Every string is escaped as text, unless it is an `Html` that was built here."""

from collections.abc import Iterable, Sequence
from html import escape

from hrrasa_spark.report.wording import cell_text

# These elements have no content and no closing tag.
_VOID_ELEMENTS = ("img", "meta")


class Html(str):
    """Markup that is safe as it stands."""

    __slots__ = ()


def joined(children: Iterable[object]) -> Html:
    """Concatenate markup and text, escaping the text."""
    return Html("".join(child if isinstance(child, Html) else escape(str(child)) for child in children))


def tag(name: str, /, *children: object, **attributes: str) -> Html:
    """Make an element. A trailing `_` is dropped from an attribute's name, so `class_` gives `class`."""
    opening = name + "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    if name in _VOID_ELEMENTS:
        return Html(f"<{opening}>")
    return Html(f"<{opening}>{joined(children)}</{name}>")


def table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> Html:
    """Make a table, which scrolls sideways by itself if it is wider than the page."""
    lines = [tag("tr", *(tag("th", name) for name in header))]
    for row in rows:
        lines.append(tag("tr", *(tag("td", cell_text(cell)) for cell in row)))
    return tag("div", tag("table", *lines), class_="wide")


def side_by_side(children: Iterable[Html]) -> Html:
    """Lay elements out in a row, which wraps on a narrow screen."""
    return tag("div", *children, class_="row")


def footnote(text: str) -> Html:
    return tag("p", tag("small", text))
