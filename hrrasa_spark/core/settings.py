"""One frozen settings object behind flags, config files and keywords."""

import dataclasses
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

from hrrasa_spark.core import parsers
from hrrasa_spark.core.errors import SettingsError, suggest

Method: TypeAlias = Literal["guarded", "hrrasa", "rasa"]
EngineName: TypeAlias = Literal["auto", "local", "spark"]
KINDS = ("text", "rating", "label", "set", "number", "date")
METHODS, ENGINES = get_args(Method), get_args(EngineName)


def _setting(default: Any, parse: parsers.Parser, metavar: str | None, about: str) -> Any:
    return field(default=default, metadata={"parse": parse, "metavar": metavar, "about": about})


@dataclass(frozen=True)
class Settings:
    """Everything that shapes a run, checked as it is made. `aggregate` describes each setting."""

    task_col: str | None = _setting(
        None, parsers.columns, "C", "the task column, or several with commas (default: task)"
    )
    worker_col: str | None = _setting(None, parsers.text, "C", "the worker column (default: worker)")
    output_col: str | None = _setting(
        None,
        parsers.text,
        "C",
        "the answer column (default: output or text); a * stands for an item's number",
    )
    embedding_col: str | None = _setting(
        None, parsers.text, "C", "the embedding column (default: embedding, if it is there)"
    )
    time_col: str | None = _setting(
        None, parsers.text, "C", "of a worker's repeated answers, keep the latest by this column"
    )
    keep_cols: tuple[str, ...] = _setting(
        (), parsers.names, "C1,C2,...", "carry these columns of a task to the tasks table"
    )
    anonymous: bool = _setting(False, parsers.switch, None, "the log has no worker ids")
    allow_repeats: bool = _setting(
        False, parsers.switch, None, "go on even if many answers are a worker's repeats that differ"
    )
    quotes: Literal["auto", "csv", "none"] = _setting(
        "auto",
        parsers.one_of("auto", "csv", "none"),
        "auto|csv|none",
        "whether a quote in a text file can be CSV's own",
    )
    decimal: Literal["auto", "point", "comma"] = _setting(
        "auto",
        parsers.one_of("auto", "point", "comma"),
        "auto|point|comma",
        "the decimal mark in 1,250 and 1.250",
    )
    encoding: str = _setting("utf-8", parsers.encoding, "NAME", "the encoding of text files")
    where: str | None = _setting(
        None, parsers.text, "SQL", "use only the rows that meet this Spark SQL condition"
    )
    platform_status: bool = _setting(
        True, parsers.switch, None, "leave out work that the platform rejected, expired, cancelled or tainted"
    )
    platform_gold: bool = _setting(True, parsers.switch, None, "use the platform's golden answers as gold")

    method: Method = _setting(
        "guarded", parsers.one_of(*METHODS), "|".join(METHODS), "how reliability is estimated"
    )
    n_iter: int = _setting(
        100, parsers.number("a whole number, 0 or more", lambda x: x >= 0, int), "N", "the most rounds"
    )
    tol: float | None = _setting(
        None, parsers.NOT_NEGATIVE, "X", "stop when the loss is under this (default: by the model)"
    )
    lambda_emb: float | None = _setting(
        None, parsers.NOT_NEGATIVE, "X", "the embeddings' part in local reliability (default: 0.5)"
    )
    lambda_out: float | None = _setting(
        None, parsers.NOT_NEGATIVE, "X", "the words' part in local reliability (default: 0.5)"
    )
    alpha: float = _setting(
        0.05,
        parsers.number("a number between 0 and 1", lambda x: 0 < x < 1),
        "X",
        "the significance level of hrrasa and rasa",
    )
    encoder: Any = _setting(
        None, parsers.encoder, "SPEC", "builtin, a sentence-transformers model or folder, or module:function"
    )
    output_similarity: str | Callable[[str, str], float] | None = _setting(
        None,
        parsers.similarity,
        "gleu|bleu|chrf",
        "how alike two texts are, in local reliability (default: gleu)",
    )
    clean: bool = _setting(
        True,
        parsers.switch,
        None,
        "compare answers without case, spacing, Unicode form and sentence punctuation",
    )
    blank: Literal["skip", "answer"] = _setting(
        "skip", parsers.one_of("skip", "answer"), "skip|answer", "whether a wholly empty answer votes"
    )
    gold: Any = _setting(None, parsers.file_or_frame, "FILE", "known answers to some tasks")
    history: str | None = _setting(
        None, parsers.text, "EARLIER_OUT", "start from what an earlier result learnt about the workers"
    )
    history_decay: float = _setting(1.0, parsers.SHARE, "X", "how much of the history to keep")
    rejoin: Literal["auto", "always", "never"] = _setting(
        "auto",
        parsers.one_of("auto", "always", "never"),
        "auto|always|never",
        "whether a task with the id of one in the history is that task; auto goes by their answers",
    )

    fields: Any = _setting(
        (),
        parsers.kinds_by_name(KINDS),
        "C1:KIND,...",
        f"a form's columns, each with its kind: {', '.join(KINDS)}",
    )
    date_order: Literal["auto", "dmy", "mdy"] = _setting(
        "auto",
        parsers.one_of("auto", "dmy", "mdy"),
        "auto|dmy|mdy",
        "whether 03/05/2026 has its day or its month first",
    )
    ratings: tuple[str, ...] = _setting(
        (), parsers.names, "C1,C2,...", "aggregate these numeric columns in place of text"
    )
    scale: tuple[float, float] | None = _setting(
        None, parsers.scale, "LOW,HIGH", "reject ratings outside this range"
    )
    checkpoints: Any = _setting(
        None, parsers.file_or_frame, "FILE", "remove the workers who fail these tasks"
    )
    checkpoint_tolerance: float = _setting(
        0.0, parsers.NOT_NEGATIVE, "X", "how far off a pass may be: in rating units, or as 1 - GLEU for text"
    )
    checkpoint_failures: float = _setting(
        0.0, parsers.SHARE, "X", "the share of their checkpoints that a worker may fail"
    )
    min_correlation: float | Literal["auto"] | None = _setting(
        "auto",
        parsers.threshold,
        "auto|X|off",
        "remove raters whose r with the others is under X; auto, if that is shown",
    )
    banned: tuple[str, ...] = _setting((), parsers.names, "W1,W2,...", "remove these workers")
    banned_file: Any = _setting(
        None, parsers.file_or_frame, "FILE", "remove the workers in this file's worker column"
    )
    reinstated: tuple[str, ...] = _setting(
        (), parsers.names, "W1,W2,...", "forget the history's removal of these workers"
    )

    name: str | None = _setting(
        None, parsers.text, "TEXT", "the batch's name in the report (default: the log's)"
    )
    max_error: Any = _setting(
        None,
        parsers.limits,
        "X",
        "fail, after writing, unless the error is shown to be at most X, or C1=X,C2=X,...",
    )
    max_damaged: float | None = _setting(
        None,
        parsers.SHARE,
        "X",
        "fail, after writing, if a greater share of the rows is unreadable or invalid",
    )

    ranks: bool = _setting(False, parsers.switch, None, "add each text's score and rank to the answers table")
    fuse: bool = _setting(
        False, parsers.switch, None, "add the column fused, a word-by-word vote of the answers"
    )
    language: str | None = _setting(
        None, parsers.text, "CODE", "fuse with this language's word frequencies, such as en"
    )
    language_model: str | None = _setting(
        None, parsers.text, "NAME", "fuse with a causal language model too, from a hub or a folder"
    )
    probabilities: bool = _setting(
        False, parsers.switch, None, "add each class's probability, and each worker's confusions"
    )
    keep_embeddings: bool = _setting(
        False, parsers.switch, None, "add the embeddings to the tasks and answers tables"
    )
    engine: EngineName = _setting(
        "auto",
        parsers.one_of(*ENGINES),
        "|".join(ENGINES),
        "run in this process or on Spark; auto goes by the log",
    )
    scratch: str | None = _setting(
        None, parsers.text, "DIR", "keep working data here in place of Spark's cache, as serverless requires"
    )
    partitions: int | None = _setting(
        None,
        parsers.COUNT,
        "N",
        "the partitions of the shuffle (default: from the input's size)",
    )

    def __post_init__(self) -> None:
        for setting in dataclasses.fields(self):
            value = getattr(self, setting.name)
            if value is not None or setting.name not in _MAY_BE_NONE:
                parsed = parsers.parse_value(setting.name, setting.metadata["parse"], value)
                object.__setattr__(self, setting.name, parsed)
        for broken, rule in self._conflicts():
            if broken:
                raise SettingsError(rule)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Settings":
        """From a dict, whose unknown keys are refused with the nearest known one."""
        refuse_unknown(values, [setting.name for setting in dataclasses.fields(cls)])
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
        return {setting.name: describe(getattr(self, setting.name)) for setting in dataclasses.fields(self)}

    def _conflicts(self) -> list[tuple[Any, str]]:
        for_text = ("output_col", "embedding_col", "encoder", "fuse", "keep_embeddings")
        kinds = {kind for _, kind in self.fields}
        return [
            (
                self.fields and (self.output_col or self.ratings or self.embedding_col),
                "fields names every column, so it cannot go with output_col, ratings or embedding_col.",
            ),
            (kinds and "text" not in kinds and (self.fuse or self.encoder), "fuse and encoder are for text."),
            (
                (self.language or self.language_model) and not self.fuse,
                "language and language_model are for fuse. Turn that on.",
            ),
            (min(self.lambdas) < 0, "Given alone, lambda_emb or lambda_out must be from 0 to 1."),
            (not any(self.lambdas), "lambda_emb and lambda_out cannot both be 0."),
            (self.encoder and self.embedding_col, "Give encoder or embedding_col, not both."),
            (
                self.anonymous and (self.worker_col or self.banned or self.checkpoints is not None),
                "anonymous means that there are no workers to name, ban or check.",
            ),
            (
                self.scale and not (self.ratings or "rating" in kinds),
                "scale is for ratings. Name their columns with ratings.",
            ),
            (self.history and self.method != "guarded", "history needs the method guarded."),
            (len(set(self.ratings)) < len(self.ratings), "ratings names a column twice."),
            *(
                (self.ratings and getattr(self, name), f"{name} is for text, and cannot go with ratings.")
                for name in for_text
            ),
        ]


_MAY_BE_NONE = {each.name for each in dataclasses.fields(Settings) if each.default is None} | {
    "min_correlation"
}


def refuse_unknown(given: Iterable[str], known: list[str]) -> None:
    for name in given:
        if name not in known:
            raise SettingsError(f"There is no setting {name!r}.{suggest(name, known)}")


def describe(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return list(map(describe, value))
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{named.__module__}:{named.__qualname__}"


def read_config(path: str) -> dict[str, Any]:
    """The keys of a TOML file, which are the flags' names with either - or _."""
    try:
        values = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot read the config file {path}: {error}") from None
    return {key.replace("-", "_"): value for key, value in values.items()}
