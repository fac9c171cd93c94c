"""Scoring a result against known answers, by each field's own metrics."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from hrrasa_spark.api.class_evaluation import TruthCounts, class_lines
from hrrasa_spark.api.result import Result, open_result
from hrrasa_spark.api.typing import SparkSession
from hrrasa_spark.core import cells
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.core.typing import Path, SmallTable
from hrrasa_spark.decisions.classes.tables import class_tables
from hrrasa_spark.engines.engine import Engine, Slot, is_spark_frame, itself, task_heads
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.metric import ScoreSums
from hrrasa_spark.pipeline.names import Names, fields_for, settings_in, unaided
from hrrasa_spark.readers.columns.request import ColumnRequest, id_inputs
from hrrasa_spark.readers.columns.reshape import refuse_faults
from hrrasa_spark.readers.log import Log
from hrrasa_spark.readers.opening import open_log
from hrrasa_spark.readers.side_files import has_answer, known_answers
from hrrasa_spark.storage.class_tables import class_schemas
from hrrasa_spark.storage.contents import CLASSES, CONFUSION

_HEADINGS = {"wer": "WER %", "gleu": "GLEU", "exact_match": "exact", "rmse": "RMSE"}


@dataclass(frozen=True)
class Evaluation:
    """How a result compares with the truth. `evaluate` returns one.

    Attributes:
        tasks_scored: The number of tasks that have a truth and are not gold.
        tasks_without_truth: The number of the other tasks that are not gold.
        gold_tasks: The number of gold tasks. They are left out, since the run knew their answers.
        scores: For each column, `wer` (in percent), `gleu` and `exact_match` if it is text, `r` and
            `rmse` if it is a rating, and otherwise `accuracy`, with `f1` for a set.
        is_unaided: The truth had only gold tasks, so those were scored, on what they would have got had
            their answers not been known.
        class_rows: The rows of `classes`, as dicts.
        confusion_rows: The rows of `confusion`, as dicts.
    """

    tasks_scored: int
    tasks_without_truth: int
    gold_tasks: int
    scores: dict[str, dict[str, float | None]]
    is_unaided: bool = False
    class_rows: Sequence[dict[str, Any]] = ()
    confusion_rows: Sequence[dict[str, Any]] = ()

    @property
    def classes(self) -> pd.DataFrame:
        """Each class's real precision and recall, in the columns of `Result.classes`."""
        return pd.DataFrame(list(self.class_rows), columns=class_schemas(pa.string())[CLASSES].names)

    @property
    def confusion(self) -> pd.DataFrame:
        """The real confusion matrix, in the columns of `Result.confusion`."""
        return pd.DataFrame(list(self.confusion_rows), columns=class_schemas(pa.string())[CONFUSION].names)

    def as_json(self) -> str:
        """Write all the figures as JSON, as `evaluate --json` prints them."""
        entries = asdict(self)
        entries |= {CLASSES: entries.pop("class_rows"), CONFUSION: entries.pop("confusion_rows")}
        return json.dumps(entries, indent=1, default=cells.text_of)

    def __repr__(self) -> str:
        width = max(map(len, self.scores))
        heading = f"{self.tasks_scored:,} tasks scored, {self.tasks_without_truth:,} had no truth"
        if self.gold_tasks:
            heading += f", {self.gold_tasks:,} gold left out"
        if self.is_unaided:
            heading += ". They are gold, and are scored as if their answers had not been known."
        lines = [heading]
        # Neighbouring columns that have the same scores share a line of headings.
        for metrics, columns in groupby(self.scores, lambda column: list(self.scores[column])):
            lines.append(" " * width + "".join(f"{_HEADINGS.get(name, name):>9}" for name in metrics))
            for column in columns:
                figures = ("-" if value is None else f"{value:.3f}" for value in self.scores[column].values())
                lines.append(f"{column:<{width}}" + "".join(f"{figure:>9}" for figure in figures))
        return "\n".join([*lines, *class_lines(self.class_rows, self.confusion_rows)])


def evaluate(
    result: Result[Any] | Path,
    truth: SmallTable,
    spark: SparkSession[Any] | None = None,
    *,
    task_col: str | None = None,
    output_col: str | None = None,
    encoding: str = "utf-8",
) -> Evaluation:
    """Score a result against known answers. The work runs where the result is.

    Args:
        result: A result, or its folder.
        truth: `task` and the true answer, as a file, a table, or a Series by task. A task with several true
            texts is scored against the nearest.
        spark: A session on which to open a folder.
        task_col: The truth's task column, if it is neither the log's nor `task`.
        output_col: The truth's answer column, if it has neither the log's name for that nor a usual one.
        encoding: The encoding of the truth, if it is a text file.
    """
    truth_session = getattr(truth, "sparkSession", None) if is_spark_frame(truth) else None
    if not isinstance(result, Result):
        with open_result(result, truth_session or spark) as opened:
            return evaluate(opened, truth, task_col=task_col, output_col=output_col, encoding=encoding)
    settings, engine = replace(settings_in(result.manifest), encoding=encoding), result.engine
    names = Names(fields_for(settings))
    truths = _open_truth(truth, names.fields, settings, engine, task_col, output_col)

    # The result's rows and the truth's are given one schema, and grouped by task together.
    columns, is_gold = _delivered_columns(names), names.added("is_gold")
    schema = pa.schema(
        {"task": pa.string(), is_gold: pa.bool_()} | {each.name: each.type for each in columns}
    )
    unaided_names = {each.name: each.unaided_name for each in columns}
    tasks = result.frame("tasks", [*schema.names, *unaided_names.values()])
    truth_rows = engine.map_rows(truths.frame, partial(_truth_rows, names.fields, schema), schema)

    def scored_with(result_rows: Callable[[pa.Table], pa.Table]) -> _Scored:
        both = engine.union([engine.map_rows(tasks, result_rows, schema), truth_rows])
        parts = engine.by_task(both, partial(_score, names), _ScoredBatch, truths.size, keep=False)
        return parts.reduce(itself, _SCORED)

    scored = scored_with(partial(cells.conform, schema=schema))
    without_truth = scored.open_tasks - scored.tasks_with_truth
    has_unaided_results = set(unaided_names.values()) <= set(engine.schema(tasks).names)
    is_unaided = not scored.tasks_with_truth and has_unaided_results
    if is_unaided:
        scored = scored_with(partial(_gold_as_open, is_gold, unaided_names, schema))
    if not scored.tasks_with_truth:
        raise InputError("The truth has an answer for no task of the result. Check its task ids.")
    scores = {column.name: sums.scores() for column, sums in zip(columns, scored.columns, strict=True)}
    by_class = _class_tables(columns, scored, engine.schema(tasks))
    return Evaluation(
        scored.tasks_with_truth,
        without_truth,
        scored.gold_tasks,
        scores,
        is_unaided,
        class_rows=by_class[CLASSES].to_pylist(),
        confusion_rows=by_class[CONFUSION].to_pylist(),
    )


class _Delivered(NamedTuple):
    """A column of `tasks` that is scored. The truth for it is in the column `truth_name`."""

    field: Field
    name: str
    unaided_name: str
    truth_name: str
    type: pa.DataType


@dataclass(frozen=True)
class _Scored(Sums):
    open_tasks: int
    gold_tasks: int
    tasks_with_truth: int
    columns: tuple[ScoreSums, ...]
    classes: tuple[TruthCounts | None, ...]


@dataclass(frozen=True)
class _ScoredBatch:
    scored: _Scored


_SCORED = Slot[_Scored]("scored")


def _delivered_columns(names: Names) -> list[_Delivered]:
    return [
        _Delivered(
            field,
            name=names.of(field, role),
            unaided_name=names.of(field, unaided(role)),
            truth_name=field.parser.names[answer],
            type=field.model.layout.task_types[role],
        )
        for field in names.fields
        for role, answer in field.model.layout.delivered.items()
    ]


def _class_tables(columns: Sequence[_Delivered], scored: _Scored, tasks: pa.Schema) -> dict[str, pa.Table]:
    fields = [
        counts.scored(column.name, tasks.field(column.name).type)
        for column, counts in zip(columns, scored.classes, strict=True)
        if counts is not None
    ]
    return class_tables([field for field in fields if field is not None])


def _open_truth(
    truth: Any,
    fields: Sequence[Field],
    settings: Settings,
    engine: Engine,
    task_col: str | None,
    output_col: str | None,
) -> Log:
    if is_spark_frame(truth) and engine.spark is None:
        truth = truth.toPandas()
    answers = [
        column for field in fields for column in field.parser.inputs if column.role in field.parser.names
    ]
    inputs = ColumnRequest.beside_log(settings, [*id_inputs(settings, "task"), *answers]).inputs
    name_by_flag = {"--task-col": task_col, "--output-col": output_col}
    if len(fields) == 1:
        name_by_flag["--fields"] = output_col
    # A file of just a task and a text on each line often has no header.
    is_task_and_text = all(column.flag in ("--task-col", "--output-col") for column in inputs)
    request = ColumnRequest(
        [replace(column, given=name_by_flag.get(column.flag)) for column in inputs],
        settings,
        may_lack_header=is_task_and_text and not (task_col or output_col),
    )
    return open_log(truth, request, engine)


def _gold_as_open(
    is_gold: str, unaided_names: Mapping[str, str], schema: pa.Schema, tasks: pa.Table
) -> pa.Table:
    """Return the gold tasks as if they were open, with the results that they got unaided."""
    gold = tasks.filter(tasks[is_gold])
    results = {name: gold[unaided_name] for name, unaided_name in unaided_names.items()}
    return cells.conform(
        pa.table({"task": gold["task"], is_gold: np.zeros(len(gold), bool), **results}), schema
    )


def _truth_rows(fields: Sequence[Field], schema: pa.Schema, rows: pa.Table) -> pa.Table:
    """Parse some rows of the truth. They have no `is_gold`, which tells them from the rows of the result."""
    known = known_answers(refuse_faults(rows), fields, "truth")
    columns = {name: known[role] for field in fields for role, name in field.parser.names.items()}
    return cells.conform(
        pa.table({"task": rows["task"], **columns}).filter(has_answer(known, fields)), schema
    )


def _score(names: Names, rows: pa.Table) -> _ScoredBatch:
    """Score one batch. A task has at most one row of the result, and any number of rows of the truth."""
    task, gold = np.cumsum(task_heads(rows["task"])) - 1, rows[names.added("is_gold")]
    is_truth, is_gold = np.asarray(gold.is_null()), np.asarray(gold.fill_null(False))
    open_rows = np.flatnonzero(~is_truth & ~is_gold)
    result_row = np.full(task[-1] + 1, -1)
    result_row[task[open_rows]] = open_rows
    truth_rows = np.flatnonzero(is_truth & (result_row[task] >= 0))

    sums, classes = [], []
    for column in _delivered_columns(names):
        true = cells.whole(rows[column.truth_name].take(truth_rows))
        scored_tasks = task[truth_rows[np.asarray(true.is_valid())]]
        given = cells.whole(rows[column.name].take(result_row[scored_tasks]))
        sums.append(column.field.metric.score_sums(given, true.drop_null(), scored_tasks))
        classes.append(TruthCounts.of(column.field, given, true.drop_null(), scored_tasks))
    open_tasks = int((result_row >= 0).sum())
    return _ScoredBatch(
        _Scored(open_tasks, int(is_gold.sum()), len(np.unique(task[truth_rows])), tuple(sums), tuple(classes))
    )
