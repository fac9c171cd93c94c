"""One frozen settings object behind flags, config files and keywords."""

import math
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from hrrasa_spark.errors import SettingsError, suggest

METHODS = ("guarded", "hrrasa", "rasa")
Parser = Callable[[Any], Any]  # takes a flag's string or a Python value; a ValueError states the rule


def text(value: Any) -> str:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(value, str) or not value.strip():
        raise ValueError("must be text, and not empty.")
    return value


def switch(value: Any) -> bool:
    if isinstance(value, str) or value not in (True, False):
        raise ValueError("must be true or false.")
    return bool(value)


def names(value: Any) -> tuple[str, ...]:
    if not isinstance(value, Iterable):
        raise ValueError("must be a list, or names with commas between them.")
    items = value.split(",") if isinstance(value, str) else value
    whole = (int(item) if isinstance(item, float) and item.is_integer() else item for item in items)
    return tuple(name for item in whole if (name := str(item).strip()))


def paths(value: Any) -> tuple[str, ...]:
    return tuple(map(text, value if isinstance(value, list) else [value]))


def _number(rule: str, holds: Callable[[float], bool], kind: type = float) -> Parser:
    def parse(value: Any) -> Any:
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not (math.isfinite(number) and holds(number) and kind(number) == number):
            raise ValueError(f"must be {rule}.")
        return kind(number)

    return parse


NUMBER = _number("a number", math.isfinite)
_NOT_NEGATIVE = _number("a number, 0 or more", lambda x: x >= 0)
_SHARE = _number("a number from 0 to 1", lambda x: 0 <= x <= 1)


def _method(value: Any) -> str:
    if value not in METHODS:
        raise ValueError(f"must be one of {', '.join(METHODS)}.{suggest(str(value), METHODS)}")
    return str(value)


def _encoding(value: Any) -> str:
    try:
        "".encode(text(value))
    except LookupError:
        raise ValueError("must name a text encoding, such as cp1252 or utf-16.") from None
    return str(value)


def _scale(value: Any) -> tuple[float, ...]:
    rule = "two numbers, the lesser first, such as 0,10"
    ends = tuple(map(_number(rule, math.isfinite), names(value)))
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError(f"must be {rule}.")
    return ends


def _threshold(value: Any) -> Any:
    if value is False or value in ("off", "none"):
        return None
    return _number("a number from -1 to 1, or off", lambda x: -1 <= x <= 1)(value)


def _encoder(value: Any) -> Any:
    return value if callable(value) else text(value)


def _function(value: Any) -> Any:
    if not callable(value):
        raise ValueError("must be a function of two strings.")
    return value


def _file_or_frame(value: Any) -> Any:
    return value if hasattr(value, "dtypes") else text(value)


def _setting(default: Any, parse: Parser, metavar: str | None, about: str | None) -> Any:
    """A setting with nothing `about` it has no flag: only Python can give it a value."""
    return field(default=default, metadata={"parse": parse, "metavar": metavar, "about": about})


@dataclass(frozen=True)
class Settings:
    """Everything that shapes a run. docs/settings.md describes each."""

    task_col: str | None = _setting(None, text, "C", "the task column (default: task)")
    worker_col: str | None = _setting(None, text, "C", "the worker column (default: worker)")
    output_col: str | None = _setting(
        None, text, "C", "the answer column (default: output or text); a * stands for an item's number"
    )
    embedding_col: str | None = _setting(
        None, text, "C", "the embedding column (default: embedding, if it is there)"
    )
    time_col: str | None = _setting(
        None, text, "C", "of a worker's repeated answers, keep the latest by this column"
    )
    encoding: str = _setting("utf-8", _encoding, "NAME", "the encoding of text files")
    where: str | None = _setting(None, text, "SQL", "use only the rows that meet this Spark SQL condition")
    platform_status: bool = _setting(
        True, switch, None, "leave out work that the platform rejected, expired, cancelled or tainted"
    )
    platform_gold: bool = _setting(True, switch, None, "use the platform's golden answers as gold")

    method: str = _setting("guarded", _method, "|".join(METHODS), "how reliability is estimated")
    n_iter: int = _setting(
        100, _number("a whole number, 0 or more", lambda x: x >= 0, int), "N", "the most rounds"
    )
    tol: float = _setting(1e-9, _NOT_NEGATIVE, "X", "stop when the loss is under this")
    lambda_emb: float | None = _setting(
        None, _NOT_NEGATIVE, "X", "the embeddings' part in local reliability (default: 0.5)"
    )
    lambda_out: float | None = _setting(
        None, _NOT_NEGATIVE, "X", "the words' part in local reliability (default: 0.5)"
    )
    alpha: float = _setting(
        0.05,
        _number("a number between 0 and 1", lambda x: 0 < x < 1),
        "X",
        "the significance level of hrrasa and rasa",
    )
    encoder: Any = _setting(
        None, _encoder, "SPEC", "builtin, a sentence-transformers model or folder, or module:function"
    )
    output_similarity: Callable[[str, str], float] | None = _setting(None, _function, None, None)
    clean: bool = _setting(
        True, switch, None, "compare answers without case, spacing, Unicode form and sentence punctuation"
    )
    gold: Any = _setting(None, _file_or_frame, "FILE", "known answers to some tasks")
    history: str | None = _setting(
        None, text, "EARLIER_OUT", "start from what an earlier result learnt about the workers"
    )
    history_decay: float = _setting(1.0, _SHARE, "X", "how much of the history to keep")

    ratings: tuple[str, ...] = _setting(
        (), names, "C1,C2,...", "aggregate these numeric columns in place of text"
    )
    scale: tuple[float, float] | None = _setting(
        None, _scale, "LOW,HIGH", "reject ratings outside this range"
    )
    checkpoints: Any = _setting(None, _file_or_frame, "FILE", "remove the workers who fail these tasks")
    checkpoint_tolerance: float = _setting(
        0.0, _NOT_NEGATIVE, "X", "how far off a pass may be: in rating units, or as 1 - GLEU for text"
    )
    checkpoint_failures: float = _setting(
        0.0, _SHARE, "X", "the share of their checkpoints that a worker may fail"
    )
    min_correlation: float | None = _setting(
        0.4, _threshold, "X|off", "remove raters whose r with the others is under this"
    )
    banned: tuple[str, ...] = _setting((), names, "W1,W2,...", "remove these workers")
    banned_file: Any = _setting(
        None, _file_or_frame, "FILE", "remove the workers in this file's worker column"
    )
    reinstated: tuple[str, ...] = _setting(
        (), names, "W1,W2,...", "forget the history's removal of these workers"
    )

    ranks: bool = _setting(False, switch, None, "also write the answers table")
    fuse: bool = _setting(False, switch, None, "add the column fused, a word-by-word vote of the answers")
    keep_embeddings: bool = _setting(
        False, switch, None, "add the embeddings to the tasks and answers tables"
    )
    scratch: str | None = _setting(
        None, text, "DIR", "keep working data here in place of Spark's cache, as serverless requires"
    )
    partitions: int | None = _setting(
        None,
        _number("a whole number, 1 or more", lambda x: x >= 1, int),
        "N",
        "the partitions of the shuffle (default: from the input's size)",
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if value is not None or setting.name not in _MAY_BE_NONE:
                parsed = parse_value(setting.name, setting.metadata["parse"], value)
                object.__setattr__(self, setting.name, parsed)
        for broken, rule in self._conflicts():
            if broken:
                raise SettingsError(rule)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Settings":
        refuse_unknown(values, [setting.name for setting in fields(cls)])
        return cls(**values)

    @property
    def lambdas(self) -> tuple[float, float]:
        """(λ_emb, λ_out), summing to 1. Given one, the other is its complement."""
        emb, out = self.lambda_emb, self.lambda_out
        if emb is None:
            emb = 0.5 if out is None else 1 - out
        if out is None:
            out = 1 - emb
        total = emb + out
        return (emb / total, out / total) if total else (0.0, 0.0)

    def as_json(self) -> dict[str, Any]:
        """The settings for the manifest, with functions and frames by name."""
        return {setting.name: describe(getattr(self, setting.name)) for setting in fields(self)}

    def _conflicts(self) -> list[tuple[Any, str]]:
        for_text = ("output_col", "embedding_col", "encoder", "fuse", "keep_embeddings")
        return [
            (min(self.lambdas) < 0, "Given alone, lambda_emb or lambda_out must be from 0 to 1."),
            (not any(self.lambdas), "lambda_emb and lambda_out cannot both be 0."),
            (self.encoder and self.embedding_col, "Give encoder or embedding_col, not both."),
            (self.scale and not self.ratings, "scale is for ratings. Name their columns with ratings."),
            (self.history and self.method != "guarded", "history needs the method guarded."),
            (len(set(self.ratings)) < len(self.ratings), "ratings names a column twice."),
            *(
                (self.ratings and getattr(self, name), f"{name} is for text, and cannot go with ratings.")
                for name in for_text
            ),
        ]


_MAY_BE_NONE = {each.name for each in fields(Settings) if each.default is None} | {"min_correlation"}


def parse_value(name: str, parse: Parser, value: Any) -> Any:
    try:
        return parse(value)
    except ValueError as rule:
        raise SettingsError(f"{name} is {value!r}, but it {rule}") from None


def refuse_unknown(given: Iterable[str], known: list[str]) -> None:
    for name in given:
        if name not in known:
            raise SettingsError(f"There is no setting {name!r}.{suggest(name, known)}")


def describe(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return list(value)
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{named.__module__}:{named.__qualname__}"


def read_config(path: str) -> dict[str, Any]:
    """The keys of a TOML file, which are the flags' names with either - or _."""
    try:
        values = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot read the config file {path}: {error}") from None
    return {key.replace("-", "_"): value for key, value in values.items()}
