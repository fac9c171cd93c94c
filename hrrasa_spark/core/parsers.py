"""From a flag's string, a TOML value or a Python one to a setting's value."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from hrrasa_spark.core.errors import SettingsError, suggest

Parser = Callable[[Any], Any]  # takes a flag's string or a Python value; a ValueError states the rule


def text(value: Any) -> str:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(value, str) or not value.strip():
        raise ValueError("must be text, and not empty.")
    return value


def switch(value: Any) -> bool:
    if isinstance(value, Iterable) or value not in (True, False):
        raise ValueError("must be true or false.")
    return bool(value)


def names(value: Any) -> tuple[str, ...]:
    if not isinstance(value, Iterable):
        raise ValueError("must be a list, or names with commas between them.")
    items = value.split(",") if isinstance(value, str) else value
    whole = (int(item) if isinstance(item, float) and item.is_integer() else item for item in items)
    return tuple(name for item in whole if (name := str(item).strip()))


def columns(value: Any) -> str:
    """One column's name, or several with commas between them."""
    return ",".join(names(value)) if isinstance(value, list | tuple) else text(value)


def paths(value: Any) -> tuple[str, ...]:
    return tuple(map(text, value if isinstance(value, list) else [value]))


def number(rule: str, holds: Callable[[float], bool], kind: type = float) -> Parser:
    def parse(value: Any) -> Any:
        try:
            found = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError):
            found = math.nan
        if not (math.isfinite(found) and holds(found) and kind(found) == found):
            raise ValueError(f"must be {rule}.")
        return kind(found)

    return parse


NUMBER = number("a number", math.isfinite)
NOT_NEGATIVE = number("a number, 0 or more", lambda x: x >= 0)
SHARE = number("a number from 0 to 1", lambda x: 0 <= x <= 1)
COUNT = number("a whole number, 1 or more", lambda x: x >= 1, int)


def pairs(flag: str, items: Iterable[str]) -> dict[str, str]:
    for item in items:
        if "=" not in item:
            raise SettingsError(f"{flag} has {item!r}, but it takes NAME=VALUE.")
    return {name.strip(): value for name, _, value in (item.partition("=") for item in items)}


def limits(value: Any) -> Any:
    """One number, or one for each of some names: `a=1,b=2`, a dict, or pairs."""
    if isinstance(value, str) and "=" in value:
        value = pairs("max_error", names(value))
    if isinstance(value, Mapping | tuple):
        return tuple((str(name), NOT_NEGATIVE(each)) for name, each in dict(value).items())
    return NOT_NEGATIVE(value)


def one_of(*options: str) -> Parser:
    def parse(value: Any) -> str:
        if not isinstance(value, str) or value not in options:
            raise ValueError(f"must be one of {', '.join(options)}.{suggest(str(value), options)}")
        return value

    return parse


def kinds_by_name(kinds: tuple[str, ...]) -> Parser:
    """`a:text,b:label`, a dict, or a list of such strings or of pairs."""

    def parse(value: Any) -> tuple[tuple[str, str], ...]:
        if not isinstance(value, Iterable):
            raise ValueError("must be names with their kinds, as in name:text,type:label.")
        items = (
            value.items() if isinstance(value, Mapping) else names(value) if isinstance(value, str) else value
        )
        named = [item.rpartition(":")[::2] if isinstance(item, str) else tuple(item) for item in items]
        for name, kind in named:
            if not name or str(kind).strip() not in kinds:
                hint = suggest(str(kind), kinds) if name else ""
                raise ValueError(
                    f"must be NAME:KIND for each column, with a kind of {', '.join(kinds)}.{hint}"
                )
        return tuple((str(name).strip(), kind.strip()) for name, kind in named)

    return parse


def encoding(value: Any) -> str:
    try:
        "".encode(text(value))
    except LookupError:
        raise ValueError("must name a text encoding, such as cp1252 or utf-16.") from None
    return str(value)


def scale(value: Any) -> tuple[float, ...]:
    rule = "two numbers, the lesser first, such as 0,10"
    ends = tuple(map(number(rule, math.isfinite), names(value)))
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError(f"must be {rule}.")
    return ends


def threshold(value: Any) -> Any:
    if value is False or str(value) in ("off", "none"):
        return None
    if str(value) == "auto":
        return "auto"
    return number("a number from -1 to 1, auto or off", lambda x: -1 <= x <= 1)(value)


def encoder(value: Any) -> Any:
    return value if callable(value) else text(value)


def similarity(value: Any) -> Any:
    return value if callable(value) else one_of("gleu", "bleu", "chrf")(value)


def is_table(value: Any) -> bool:
    """Whether it is a DataFrame or Series of any library, or an Arrow table."""
    return any(hasattr(type(value), name) for name in ("dtypes", "schema", "__arrow_c_stream__"))


def file_or_frame(value: Any) -> Any:
    return value if is_table(value) else text(value)


def parse_value(name: str, parse: Parser, value: Any) -> Any:
    try:
        return parse(value)
    except ValueError as rule:
        raise SettingsError(f"{name} is {value!r}, but it {rule}") from None
