"""Every setting of a run, each declared once.

The flags, the keys of a config file, the keywords of `aggregate` and the reference in docs/ are all derived
from the fields of `Settings`. `core/declarations.py` explains a declaration. After changing one, run
`python -m scripts.reference` to bring the reference up to date.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from hrrasa_spark.core import parsers
from hrrasa_spark.core.declarations import Converted, Group, choice, declarations_of, setting, switch
from hrrasa_spark.core.errors import SettingsError
from hrrasa_spark.core.typing import InMemoryTable, Path, SmallTable

KINDS = ("text", "rating", "label", "set", "number", "date")

Method: TypeAlias = Literal["guarded", "hrrasa", "rasa"]
EngineName: TypeAlias = Literal["auto", "local", "spark"]
Quotes: TypeAlias = Literal["auto", "csv", "none"]
DecimalMark: TypeAlias = Literal["auto", "point", "comma"]
BlankRule: TypeAlias = Literal["skip", "answer"]
RejoinRule: TypeAlias = Literal["auto", "always", "never"]
DateOrder: TypeAlias = Literal["auto", "dmy", "mdy"]
Encoder: TypeAlias = Callable[[str], Any]
Similarity: TypeAlias = Literal["gleu", "bleu", "chrf"] | Callable[[str, str], float]

_Columns: TypeAlias = Converted[str | Sequence[str], tuple[str, ...]]
_Workers: TypeAlias = Converted[str | Iterable[str | int], tuple[str, ...]]
_Path: TypeAlias = Converted[Path | None, str | None]
_FileOrTable: TypeAlias = Converted["SmallTable | None", "str | InMemoryTable | None"]
_Fields: TypeAlias = Converted[
    str | Mapping[str, str] | Sequence[str | tuple[str, str]], tuple[tuple[str, str], ...]
]
_Recalls: TypeAlias = Converted[str | Mapping[Any, Any] | Sequence[str] | None, tuple[tuple[str, float], ...]]
_Limits: TypeAlias = Converted[
    float | str | Mapping[str, float] | None, float | tuple[tuple[str, float], ...] | None
]


@dataclass(frozen=True)
class Settings:
    """Everything that shapes a run, as one frozen object that is checked when it is made.

    It takes the same keywords as `aggregate`, which describes them, and has an attribute for each.

    Raises:
        SettingsError: A value is not valid, or two settings cannot go together.
    """

    # The order of the fields is the order of the keys in a result's manifest.
    # fmt: off
    task_col: Converted[str | Sequence[str] | None, str | None] = setting(
        None, parsers.columns, "C", Group.COMMON,
        "Read the task from this column, or from several that identify it together. The default is `task`.",
    )
    worker_col: str | None = setting(
        None, parsers.text, "C", Group.COMMON,
        "Read the worker from this column. The default is `worker`. With `_file`, each file is one worker.",
    )
    output_col: str | None = setting(
        None, parsers.text, "C", Group.COMMON,
        "Read the answer from this column. The default is `output`, or else `text`. "
        "If a row holds several answers, name their columns with a `*`, as in `answer_*`.",
    )
    embedding_col: str | None = setting(
        None, parsers.text, "C", Group.TEXT,
        "Read each answer's embedding from this column. The default is `embedding`, if the log has it.",
    )
    time_col: str | None = setting(
        None, parsers.text, "C", Group.READING,
        "If a worker answered a task more than once, keep the answer that is latest by this column. "
        "The default is the platform's own time.",
    )
    keep_cols: _Columns = setting(
        (), parsers.names, "C1,C2,...", Group.OUTPUT,
        "Copy these columns, which describe a task, from the log to the `tasks` table.",
    )
    by: _Columns = setting(
        (), parsers.names, "C1,C2,...", Group.OUTPUT,
        "Give the error and the agreement for each value of these columns, such as a language or a vendor, "
        "in the `slices` table.",
    )
    anonymous: bool = switch(False, Group.READING, "Read a log that has no worker ids.")
    allow_repeats: bool = switch(
        False, Group.READING, "Go on even if workers often gave different answers to the same task."
    )
    quotes: Quotes = choice(
        "auto", Quotes, Group.READING,
        "Say what a quotation mark means in a text file: "
        "with `csv` it may enclose a cell, and with `none` a worker typed it.",
    )
    decimal: DecimalMark = choice(
        "auto", DecimalMark, Group.READING, "Take this for the decimal mark in `1,250` and `1.250`."
    )
    encoding: str = setting(
        "utf-8", parsers.encoding, "NAME", Group.READING, "Read text files in this encoding."
    )
    where: str | None = setting(
        None, parsers.text, "SQL", Group.READING, "Use only the rows that meet this Spark SQL condition."
    )
    platform_status: bool = switch(
        True, Group.READING, "Leave out work that the platform marks rejected, expired, cancelled or tainted."
    )
    platform_gold: bool = switch(True, Group.READING, "Use the platform's golden answers as gold.")

    method: Method = choice(
        "guarded", Method, Group.FITTING,
        "Estimate the workers' reliability by this method. `hrrasa` and `rasa` follow the published "
        "equations exactly, and `guarded` adds defences against spam and collusion.",
    )
    n_iter: int = setting(100, parsers.WHOLE_NUMBER, "N", Group.FITTING, "Run at most this many rounds.")
    tol: float | None = setting(
        None, parsers.NOT_NEGATIVE, "X", Group.FITTING,
        "Stop once a round changes the estimates by less than this. "
        "The default is 1e-9 for text, and 1e-5 for other kinds, or more in a small log.",
    )
    lambda_emb: float | None = setting(
        None, parsers.NOT_NEGATIVE, "X", Group.TEXT,
        "Give the embeddings this weight in an answer's agreement with the other answers to its task. "
        "The default is 0.5, or 1 minus `lambda_out` if that is given.",
    )
    lambda_out: float | None = setting(
        None, parsers.NOT_NEGATIVE, "X", Group.TEXT,
        "Give the words this weight in that agreement. The default is 1 minus `lambda_emb`. "
        "If both are given, they are scaled to sum to 1.",
    )
    alpha: float = setting(
        0.05, parsers.SIGNIFICANCE_LEVEL, "X", Group.FITTING,
        "Use this significance level in the methods `hrrasa` and `rasa`. No other uses one.",
    )
    encoder: Converted[Path | Encoder | None, str | Encoder | None] = setting(
        None, parsers.encoder, "SPEC", Group.TEXT,
        "Embed the texts with `builtin`, a sentence-transformers model or folder, or `module:function`. "
        "In Python it may be a model, or a function from a text to a vector. "
        "The default is the log's `embedding` column, or else `builtin`.",
    )
    output_similarity: Similarity | None = setting(
        None, parsers.similarity, "gleu|bleu|chrf", Group.TEXT,
        "Compare the words of two texts by this score. The default is `gleu`. "
        "In Python it may be a function of two texts.",
    )
    clean: bool = switch(
        True, Group.TEXT, "Ignore case, spacing, Unicode form and sentence punctuation in comparing answers."
    )
    blank: BlankRule = choice(
        "skip", BlankRule, Group.READING, "Leave out a wholly empty answer, or let it vote as an answer."
    )
    gold: _FileOrTable = setting(
        None, parsers.file_or_frame, "FILE", Group.COMMON,
        "Read the known answers to some tasks from this file. They help to judge the workers and to estimate "
        "the error. In Python it may be a table, or a Series indexed by task.",
    )
    history: _Path = setting(
        None, parsers.text, "EARLIER_OUT", Group.HISTORY,
        "Start from what this earlier result folder learnt about the workers.",
    )
    history_decay: float = setting(
        1.0, parsers.SHARE, "X", Group.HISTORY, "Multiply the history's weight by this number, from 0 to 1."
    )
    rejoin: RejoinRule = choice(
        "auto", RejoinRule, Group.HISTORY,
        "Say whether a task that has the id of a task in the history is the same task. "
        "With `auto`, their answers decide.",
    )

    fields: _Fields = setting(
        (), parsers.kinds_by_name(KINDS), "C1:KIND,...", Group.COMMON,
        f"Aggregate these columns, each as its kind: {', '.join(KINDS)}. "
        "An example is `name:text,type:label`. The default is a `label` column, or every question in a "
        "platform's export.",
    )
    date_order: DateOrder = choice(
        "auto", DateOrder, Group.READING,
        "Say whether `03/05/2026` has its day or its month first. With `auto`, its column decides.",
    )
    ratings: _Columns = setting(
        (), parsers.names, "C1,C2,...", Group.COMMON, "Aggregate these numeric columns as ratings."
    )
    scale: Converted[str | Sequence[float] | None, tuple[float, float] | None] = setting(
        None, parsers.scale, "LOW,HIGH", Group.READING, "Reject ratings that are outside this range."
    )
    checkpoints: _FileOrTable = setting(
        None, parsers.file_or_frame, "FILE", Group.SCREENING,
        "Remove the workers who fail the tasks in this file or table, which gives the right answers.",
    )
    checkpoint_tolerance: float = setting(
        0.0, parsers.NOT_NEGATIVE, "X", Group.SCREENING,
        "Pass an answer that is at most this far from a checkpoint's: in rating units, or 1 - GLEU for text.",
    )
    checkpoint_failures: float = setting(
        0.0, parsers.SHARE, "X", Group.SCREENING, "Let a worker fail this share of their checkpoints."
    )
    min_correlation: Converted[float | str | None, float | Literal["auto"] | None] = setting(
        "auto", parsers.threshold, "auto|X|off", Group.SCREENING,
        "Remove the raters whose correlation with the other raters is under this. "
        "`auto` removes only those who are shown to be far below the crowd, and `off` removes nobody.",
    )
    banned: _Workers = setting((), parsers.names, "W1,W2,...", Group.SCREENING, "Remove these workers.")
    banned_file: _FileOrTable = setting(
        None, parsers.file_or_frame, "FILE", Group.SCREENING,
        "Remove the workers in the `worker` column of this file or table.",
    )
    reinstated: _Workers = setting(
        (), parsers.names, "W1,W2,...", Group.HISTORY, "Take back these workers, whom the history removed."
    )

    name: str | None = setting(
        None, parsers.text, "TEXT", Group.OUTPUT,
        "Give the batch this name in the report. The default is the name of the log's file.",
    )
    max_error: _Limits = setting(
        None, parsers.limits("max_error", parsers.NOT_NEGATIVE), "X", Group.COMMON,
        "Pass the batch only if gold shows its error to be at most this. The result is written either way. "
        "For a limit on each field, give `C1=X,C2=X`, or a dict in Python.",
    )
    min_agreement: _Limits = setting(
        None, parsers.limits("min_agreement", parsers.SHARE), "X", Group.OUTPUT,
        "Pass the batch only if the workers' agreement, Krippendorff's α, is shown to be at least this. "
        "It needs no gold. A limit on each field is given as for `max_error`.",
    )
    min_recall: _Recalls = setting(
        (), parsers.limits_by_class, "CLASS=X,...", Group.OUTPUT,
        "Pass the batch only if gold shows the recall of each of these classes to be at least this. Give a "
        "dict in Python. If several fields have the class, write `FIELD:CLASS=X`.",
    )
    max_damaged: float | None = setting(
        None, parsers.SHARE, "X", Group.OUTPUT,
        "Pass the batch only if at most this share of its rows is rejected as unreadable or invalid.",
    )

    ranks: bool = switch(False, Group.OUTPUT, "Write each text's `score` and `rank` in the `answers` table.")
    fuse: bool = switch(
        False, Group.TEXT, "Add the column `fused` to the `tasks` table: a word-by-word vote of the answers."
    )
    language: str | None = setting(
        None, parsers.text, "CODE", Group.TEXT,
        "Guide `fuse` with the word frequencies of this language, such as `en`.",
    )
    language_model: _Path = setting(
        None, parsers.text, "NAME", Group.TEXT,
        "Guide `fuse` with this causal language model too, from a model hub or a folder.",
    )
    probabilities: bool = switch(
        False, Group.OUTPUT,
        "For labels, add each class's probability to the `tasks` table, "
        "and each worker's confusion matrix to the `workers` table.",
    )
    keep_embeddings: bool = switch(
        False, Group.OUTPUT, "Add each answer's embedding, and each task's consensus of them, to the tables."
    )
    engine: EngineName = choice(
        "auto", EngineName, Group.RUNNING,
        "Run in this process, with `local`, or on Spark. "
        "With `auto`, Spark is used if there is a session, or if the command's work needs one.",
    )
    scratch: _Path = setting(
        None, parsers.text, "DIR", Group.RUNNING,
        "Keep working data in this folder in place of Spark's cache, as Databricks serverless requires.",
    )
    partitions: int | None = setting(
        None, parsers.COUNT, "N", Group.RUNNING,
        "Shuffle the answers into this many Spark partitions. The default follows the size of the input.",
    )
    # fmt: on

    def __post_init__(self) -> None:
        for declared in DECLARATIONS:
            value = getattr(self, declared.name)
            is_unset = value is None and declared.default is None
            if not is_unset:
                parsed = parsers.parse_value(declared.name, declared.parse, value)
                object.__setattr__(self, declared.name, parsed)
        if conflict := next(self._conflicts(), None):
            raise SettingsError(conflict)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Settings":
        """Make settings from a dict. An unknown key is refused, and the nearest known one is suggested."""
        parsers.refuse_unknown(values, [declared.name for declared in DECLARATIONS])
        return cls(**values)

    @property
    def lambdas(self) -> tuple[float, float]:
        """The weights `lambda_emb` and `lambda_out`, with their defaults filled in and scaled to sum to 1."""
        embeddings = self.lambda_emb
        words = self.lambda_out
        if embeddings is None:
            embeddings = 0.5 if words is None else 1 - words
        if words is None:
            words = 1 - embeddings
        total = embeddings + words
        return (embeddings / total, words / total) if total else (0.0, 0.0)

    def as_json(self) -> dict[str, Any]:
        """Return the settings as the manifest records them, with only a name for a function or a table."""
        return {declared.name: describe(getattr(self, declared.name)) for declared in DECLARATIONS}

    def _conflicts(self) -> Iterator[str]:
        """Yield a message for each rule that the settings break together."""
        kinds = {kind for _, kind in self.fields}
        if self.fields and (self.output_col or self.ratings or self.embedding_col):
            yield "fields names every column, so it cannot go with output_col, ratings or embedding_col."
        if kinds and "text" not in kinds and (self.fuse or self.encoder):
            yield "fuse and encoder are for text."
        if (self.language or self.language_model) and not self.fuse:
            yield "language and language_model are for fuse. Turn that on."
        if min(self.lambdas) < 0:
            yield "Given alone, lambda_emb or lambda_out must be from 0 to 1."
        if not any(self.lambdas):
            yield "lambda_emb and lambda_out cannot both be 0."
        if self.encoder and self.embedding_col:
            yield "Give encoder or embedding_col, not both."
        if self.anonymous and (self.worker_col or self.banned or self.checkpoints is not None):
            yield "anonymous means that there are no workers to name, ban or check."
        if self.scale and not (self.ratings or "rating" in kinds):
            yield "scale is for ratings. Name their columns with ratings."
        if self.history and self.method != "guarded":
            yield "history needs the method guarded, which is the default. Leave out method."
        if len(set(self.ratings)) < len(self.ratings):
            yield "ratings names a column twice."
        if len(set(self.by)) < len(self.by):
            yield "by names a column twice."
        for name in ("output_col", "embedding_col", "encoder", "fuse", "keep_embeddings"):
            if self.ratings and getattr(self, name):
                yield f"{name} is for text, and cannot go with ratings."


DECLARATIONS = declarations_of(Settings)


def describe(value: object) -> Any:
    """Return a setting's value as JSON can hold it. A function or other object becomes `module:name`."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return list(map(describe, value))
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{named.__module__}:{named.__qualname__}"
