"""HTML in which every string is text, unless it was built here."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any


class Html(str):
    """Markup that is safe as it stands."""

    __slots__ = ()


def joined(children: Iterable[Any]) -> Html:
    return Html("".join(child if isinstance(child, Html) else escape(str(child)) for child in children))


def tag(name: str, /, *children: Any, **attributes: str) -> Html:
    """An attribute's trailing `_` is dropped, as in `class_`."""
    opening = name + "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    return Html(f"<{opening}>" if name in ("img", "meta") else f"<{opening}>{joined(children)}</{name}>")


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Html:
    head = tag("tr", *(tag("th", name) for name in header))
    body = (tag("tr", *(tag("td", shown(cell)) for cell in row)) for row in rows)
    return tag("div", tag("table", head, *body), class_="wide")


def shown(value: Any) -> Any:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else value
