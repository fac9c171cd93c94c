"""Parsers, which check a value from a flag, a config file or a Python caller, and return the value to store.

A parser refuses a value by raising a `ValueError` that states the rule, such as "must be true or false."
`parse_value` completes the sentence with the setting's name and the value. A parser also accepts whatever it
returns, because `dataclasses.replace` sends stored values through it again.
"""

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, TypeAlias, TypeVar

from hrrasa_spark.core.errors import SettingsError, suggest

T = TypeVar("T")
Number = TypeVar("Number", int, float)
Parser: TypeAlias = Callable[[object], T]


def parse_value(name: str, parse: Parser[T], value: object) -> T:
    """Parse the value of the setting or argument `name`, or raise a `SettingsError` that names both."""
    try:
        return parse(value)
    except ValueError as rule:
        raise SettingsError(f"{name} is {value!r}, but it {rule}") from None


def refuse_unknown(given: Iterable[str], known: list[str]) -> None:
    """Raise a `SettingsError` for the first name that is no setting, and suggest the nearest that is."""
    for name in given:
        if name not in known:
            raise SettingsError(f"There is no setting {name!r}.{suggest(name, known)}")


def text(value: object) -> str:
    """Parse a string that is not blank, or a path."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str) or not value.strip():
        raise ValueError("must be text, and not empty.")
    return value


def switch(value: object) -> bool:
    """Parse a truth value. An array is refused first, because comparing it gives no single answer."""
    if isinstance(value, Iterable) or value not in (True, False):
        raise ValueError("must be true or false.")
    return bool(value)


def names(value: object) -> tuple[str, ...]:
    """Parse a list of names, or one string with commas between them. Blank names are dropped."""
    if not isinstance(value, Iterable):
        raise ValueError("must be a list, or names with commas between them.")
    items = value.split(",") if isinstance(value, str) else value
    return tuple(name for name in map(_as_name, items) if name)


def _as_name(item: object) -> str:
    # pandas holds integer ids as floats once one is missing, and the id 7.0 must match the log's 7.
    if isinstance(item, float) and item.is_integer():
        return str(int(item))
    return str(item).strip()


def columns(value: object) -> str:
    """Parse the names of one or more columns into one string, with commas between them."""
    if isinstance(value, list | tuple):
        return ",".join(names(value))
    return text(value)


def paths(value: object) -> tuple[str, ...]:
    """Parse one path or a list of paths. A comma does not separate them, since a path may have one."""
    items = value if isinstance(value, list) else [value]
    return tuple(map(text, items))


def _number(rule: str, holds: Callable[[float], bool], kind: type[Number]) -> Parser[Number]:
    """Make a parser of the finite numbers of a `kind` that satisfy `holds`. `rule` says so in words."""

    def parse(value: object) -> Number:
        found = _float_or_nan(value)
        if not (math.isfinite(found) and holds(found) and kind(found) == found):
            raise ValueError(f"must be {rule}.")
        return kind(found)

    return parse


def _float_or_nan(value: Any) -> float:
    if isinstance(value, bool):
        return math.nan
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


NUMBER = _number("a number", math.isfinite, float)
NOT_NEGATIVE = _number("a number, 0 or more", lambda x: x >= 0, float)
SHARE = _number("a number from 0 to 1", lambda x: 0 <= x <= 1, float)
SIGNIFICANCE_LEVEL = _number("a number between 0 and 1", lambda x: 0 < x < 1, float)
WHOLE_NUMBER = _number("a whole number, 0 or more", lambda x: x >= 0, int)
COUNT = _number("a whole number, 1 or more", lambda x: x >= 1, int)


def pairs(flag: str, items: Iterable[str]) -> dict[str, str]:
    """Split each `NAME=VALUE` that was given to a flag."""
    values = {}
    for item in items:
        name, equals_sign, value = item.partition("=")
        if not equals_sign:
            raise SettingsError(f"{flag} has {item!r}, but it takes NAME=VALUE.")
        values[name.strip()] = value
    return values


def limits(setting: str, parse_limit: Parser[float]) -> Parser[float | tuple[tuple[str, float], ...]]:
    """Make a parser of one limit for all fields, or of one for each of some as `a=1,b=2`, a dict or pairs."""

    def parse(value: object) -> float | tuple[tuple[str, float], ...]:
        if isinstance(value, str) and "=" in value:
            value = pairs(setting, names(value))
        if isinstance(value, Mapping | tuple):
            return tuple((str(name), parse_limit(limit)) for name, limit in dict(value).items())
        return parse_limit(value)

    return parse


def limits_by_class(value: object) -> tuple[tuple[str, float], ...]:
    """Parse (class, limit) pairs from `a=0.9,b=0.8`, a list of those, a dict, or a dict for each field."""
    try:
        return tuple((name, SHARE(limit)) for name, limit in _named_limits(value))
    except ValueError:
        raise ValueError("must be CLASS=X for each class, with X from 0 to 1, as in spam=0.9.") from None


def _named_limits(value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, str):
        # A class's name may have commas and equals signs of its own, so a pair ends only after a number.
        *parts, rest = re.split(r"=\s*([-+]?[\d.]+(?:e-?\d+)?)\s*(?:,|$)", value)
        if not parts or rest.strip():
            raise ValueError
        yield from zip(map(str.strip, parts[::2]), parts[1::2], strict=True)
    elif isinstance(value, Mapping):
        for name, limit in value.items():
            if isinstance(limit, Mapping):
                yield from ((f"{name}:{label}", each) for label, each in _named_limits(limit))
            else:
                yield str(name).lower() if isinstance(name, bool) else _as_name(name), limit
    elif isinstance(value, list | tuple):
        for item in value:
            is_pair = isinstance(item, list | tuple) and len(item) == 2
            yield from _named_limits(dict([item]) if is_pair else str(item))
    elif value is not None:
        raise ValueError


def one_of(*options: str) -> Parser[str]:
    """Make a parser that accepts only these strings."""

    def parse(value: object) -> str:
        if not isinstance(value, str) or value not in options:
            raise ValueError(f"must be one of {', '.join(options)}.{suggest(str(value), options)}")
        return value

    return parse


def kinds_by_name(kinds: tuple[str, ...]) -> Parser[tuple[tuple[str, str], ...]]:
    """Make a parser of (column, kind) pairs, from `a:text,b:label`, a dict, or a list of strings or pairs."""

    def parse(value: object) -> tuple[tuple[str, str], ...]:
        parsed = []
        for name, kind in _named_kinds(value):
            if not name or str(kind).strip() not in kinds:
                hint = suggest(str(kind), kinds) if name else ""
                raise ValueError(
                    f"must be NAME:KIND for each column, with a kind of {', '.join(kinds)}.{hint}"
                )
            parsed.append((str(name).strip(), kind.strip()))
        return tuple(parsed)

    return parse


def _named_kinds(value: object) -> list[tuple[str, str]]:
    """Bring every way of giving the fields to a list of (column, kind), which is not yet checked."""
    if not isinstance(value, Iterable):
        raise ValueError("must be names with their kinds, as in name:text,type:label.")
    if isinstance(value, Mapping):
        return list(value.items())
    items = names(value) if isinstance(value, str) else value
    named = []
    for item in items:
        if isinstance(item, str):
            # The split is at the last colon, because a column's name may have colons of its own.
            name, _, kind = item.rpartition(":")
        else:
            name, kind = item
        named.append((name, kind))
    return named


def encoding(value: object) -> str:
    """Parse the name of a text encoding that Python knows."""
    try:
        "".encode(text(value))
    except LookupError:
        raise ValueError("must name a text encoding, such as cp1252 or utf-16.") from None
    return str(value)


def scale(value: object) -> tuple[float, float]:
    """Parse the lowest and the highest valid rating."""
    rule = "two numbers, the lesser first, such as 0,10"
    parse_end = _number(rule, math.isfinite, float)
    ends = [parse_end(end) for end in names(value)]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError(f"must be {rule}.")
    return ends[0], ends[1]


def threshold(value: object) -> float | Literal["auto"] | None:
    """Parse a threshold on a correlation, or `auto`, or `off`, which is stored as None."""
    if value is None or value is False or str(value) in ("off", "none"):
        return None
    if str(value) == "auto":
        return "auto"
    parse_correlation = _number("a number from -1 to 1, auto or off", lambda x: -1 <= x <= 1, float)
    return parse_correlation(value)


def encoder(value: object) -> object:
    """Parse an encoder's name. A function or a model is kept as it is."""
    return value if callable(value) else text(value)


def similarity(value: object) -> object:
    """Parse the name of a similarity between two texts. A function is kept as it is."""
    return value if callable(value) else one_of("gleu", "bleu", "chrf")(value)


def is_table(value: object) -> bool:
    """Tell whether a value is a DataFrame or Series of any library, or an Arrow table."""
    return any(hasattr(type(value), name) for name in ("dtypes", "schema", "__arrow_c_stream__"))


def file_or_frame(value: object) -> object:
    """Parse a file's name. A table is kept as it is."""
    return value if is_table(value) else text(value)
