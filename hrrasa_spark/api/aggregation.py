"""`aggregate`, with every setting where an editor can see it."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from typing import Any, Literal, ParamSpec, TypeVar

import pandas as pd

from hrrasa_spark.api.result import Result
from hrrasa_spark.api.typing import ArrowStream, Path, Paths, SmallTable, SparkFrame, SparkSession, Table
from hrrasa_spark.core.errors import SettingsError
from hrrasa_spark.core.parsers import is_table
from hrrasa_spark.core.settings import EngineName, Method, Settings
from hrrasa_spark.decisions.assessment import assessed
from hrrasa_spark.decisions.verdict import refuse_unknown_limits
from hrrasa_spark.engines.engine import is_spark_frame
from hrrasa_spark.engines.selection import engine_for
from hrrasa_spark.pipeline.rules import fields_for
from hrrasa_spark.pipeline.run import run
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.infer_fields import with_evident_fields
from hrrasa_spark.readers.frames import as_table
from hrrasa_spark.readers.opening import open_log

P = ParamSpec("P")
R = TypeVar("R")


def _keywords_as_settings(function: Callable[P, R]) -> Callable[P, R]:
    """Fold the keywords into `settings`. Only here can one that was passed be told from its default."""
    call: Callable[..., R] = function

    @wraps(function)
    def wrapper(*arguments: P.args, **keywords: P.kwargs) -> R:
        named = {name: keywords.pop(name) for name in ("data", "spark", "settings") if name in keywords}
        given = inspect.signature(function).bind(*arguments, **named).arguments
        if isinstance(given.get("spark"), Settings):
            given["settings"] = given.pop("spark")
        base = given.get("settings") or Settings()
        if not isinstance(base, Settings):
            raise SettingsError(f"settings must be a Settings, and is a {type(base).__name__}.")
        return call(**given | {"settings": Settings.of(vars(base) | keywords)})

    return wrapper


@_keywords_as_settings
def aggregate(
    data: SparkFrame[Table] | pd.DataFrame | ArrowStream | Paths,
    spark: SparkSession[Table] | Settings | None = None,
    settings: Settings | None = None,
    *,
    task_col: str | Sequence[str] | None = None,
    worker_col: str | None = None,
    output_col: str | None = None,
    embedding_col: str | None = None,
    time_col: str | None = None,
    keep_cols: str | Sequence[str] = (),
    anonymous: bool = False,
    allow_repeats: bool = False,
    quotes: Literal["auto", "csv", "none"] = "auto",
    decimal: Literal["auto", "point", "comma"] = "auto",
    encoding: str = "utf-8",
    where: str | None = None,
    platform_status: bool = True,
    platform_gold: bool = True,
    method: Method = "guarded",
    n_iter: int = 100,
    tol: float | None = None,
    lambda_emb: float | None = None,
    lambda_out: float | None = None,
    alpha: float = 0.05,
    encoder: Path | Callable[[str], Any] | None = None,
    output_similarity: Literal["gleu", "bleu", "chrf"] | Callable[[str, str], float] | None = None,
    clean: bool = True,
    blank: Literal["skip", "answer"] = "skip",
    gold: "SmallTable | None" = None,
    history: Path | None = None,
    history_decay: float = 1.0,
    rejoin: Literal["auto", "always", "never"] = "auto",
    fields: str | Mapping[str, str] | Sequence[str] = (),
    date_order: Literal["auto", "dmy", "mdy"] = "auto",
    ratings: str | Sequence[str] = (),
    scale: tuple[float, float] | None = None,
    checkpoints: "SmallTable | None" = None,
    checkpoint_tolerance: float = 0.0,
    checkpoint_failures: float = 0.0,
    min_correlation: float | str | None = "auto",
    banned: str | Iterable[str | int] = (),
    banned_file: "SmallTable | None" = None,
    reinstated: str | Iterable[str | int] = (),
    name: str | None = None,
    max_error: float | Mapping[str, float] | None = None,
    max_damaged: float | None = None,
    ranks: bool = False,
    fuse: bool = False,
    language: str | None = None,
    language_model: Path | None = None,
    probabilities: bool = False,
    keep_embeddings: bool = False,
    engine: EngineName = "auto",
    scratch: Path | None = None,
    partitions: int | None = None,
) -> Result[Table]:
    """Find one answer for each task of a log, and each worker's reliability.

    Args:
        data: A row for each answer: a pandas, polars or Spark DataFrame, an Arrow table, or one or more
            files, folders, globs or catalog tables.
        spark: A session to run on. A Spark DataFrame brings its own. With neither, it runs in-process.
        settings: The keywords as one object. Any keyword that is passed as well overrides it.
        task_col: The task column, if it is not `task`, or several that make a task together.
        worker_col: The worker column, if it is not `worker`. `_file` takes each file for a worker.
        output_col: The answer column, if it is not `output` or `text`. A `*` stands for an item's number.
        embedding_col: The answers' own embeddings, e, if they are not in `embedding`.
        time_col: Of a worker's repeated answers, the latest by this column is kept.
        keep_cols: Columns that belong to a task, to carry to `tasks`.
        anonymous: The log has no worker ids.
        allow_repeats: Go on even if many answers are a worker's repeats that differ.
        quotes: `none` if every quote in a text file was typed by a worker, or `csv` if a quoted cell is one.
        decimal: The decimal mark, which settles `1,250` and `1.250`.
        encoding: Of every text file.
        where: A Spark SQL condition that a row must meet.
        platform_status: Leave out work that the platform rejected, expired, cancelled or tainted.
        platform_gold: Use the platform's golden answers as gold.
        method: `guarded`, or `hrrasa` or `rasa` as published.
        n_iter: The most rounds.
        tol: The loss under which the rounds stop. By default 1e-9 for β, and 1e-6 for other models.
        lambda_emb: λ_emb, the embeddings' part in local reliability γ. By default 0.5.
        lambda_out: λ_out, the words' part in it.
        alpha: α, the significance level of `hrrasa` and `rasa`.
        encoder: `builtin`, a sentence-transformers model or its name, or a function from a text to a vector.
        output_similarity: How alike two texts are: `gleu`, `bleu`, `chrf`, or a function of two texts.
        clean: Compare answers without case, spacing, Unicode form and sentence punctuation.
        blank: Whether a wholly empty answer votes.
        gold: Known answers to some tasks: a file, a table, or a Series by task.
        history: An earlier result folder, from which the workers' records start.
        history_decay: How much of the history to keep, from 0 to 1.
        rejoin: Whether a task with the id of one in the history is that task. `auto` goes by their answers.
        fields: A form's columns, each with its kind: `text`, `rating`, `label`, `set`, `number` or `date`.
        date_order: Whether 03/05/2026 has its day or its month first. By default its column decides.
        ratings: Numeric columns to aggregate in place of text.
        scale: The least and the greatest valid rating.
        checkpoints: Tasks, with their answers, that a worker must get right.
        checkpoint_tolerance: How far off a pass may be: in rating units, or as 1 − GLEU for text.
        checkpoint_failures: The share of their checkpoints that a worker may fail.
        min_correlation: Remove raters whose r with the others is under this. `auto` removes only those who
            are shown to be far below the crowd, and `off` nobody.
        banned: Workers to remove.
        banned_file: The same, as a file or table with a worker column.
        reinstated: Workers whose removal in the history is forgotten.
        name: The batch's name in the report. By default that of the log's file.
        max_error: The batch passes if its error is shown to be at most this. A dict has one for each field.
        max_damaged: The share of the rows that may be unreadable or invalid, for the batch to pass.
        ranks: Write each text's `score` and `rank` in the `answers` table.
        fuse: Add the column `fused`, a word-by-word vote of the answers.
        language: The code of the texts' language, whose word frequencies then guide `fuse`.
        language_model: A causal language model, from a hub or a folder, to guide it too.
        probabilities: Add each class's probability to `tasks`, and each worker's confusions to `workers`.
        keep_embeddings: Add e and ê to the tables.
        engine: `local` or `spark`, to overrule `spark`. A Spark DataFrame always runs on Spark.
        scratch: A folder for working data in place of Spark's cache, as serverless requires.
        partitions: Of Spark's shuffle. By default they follow the input's size.

    Returns:
        The result, whose tables are Spark DataFrames if it ran on Spark and pandas ones if not.

    Raises:
        HrrasaError: For any mistake in the settings or the input. Its message names the fix.
    """
    assert settings is not None
    with engine_for(data, spark, settings) as chosen:
        data = as_table(data) if is_table(data) and not is_spark_frame(data) else data
        settings = with_evident_fields(data, settings, chosen.spark)
        wanted = fields_for(settings)
        refuse_unknown_limits(settings, wanted)
        done = run(open_log(data, ColumnRequest.for_log(settings, wanted), chosen), wanted, settings, chosen)
        return Result(*assessed(done), chosen)
