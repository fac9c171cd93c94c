"""Scoring a result against known answers, by each field's own metrics."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark.api.result import Result, open_result
from hrrasa_spark.api.typing import Path, SmallTable, SparkSession
from hrrasa_spark.core import cells
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.engines.engine import Part, is_spark_frame, itself, task_heads
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.manifest import settings_in
from hrrasa_spark.pipeline.rules import fields_for
from hrrasa_spark.pipeline.schemas import Names, unaided
from hrrasa_spark.readers.columns.request import ColumnRequest, id_inputs
from hrrasa_spark.readers.opening import open_log
from hrrasa_spark.readers.columns.reshape import refuse_faults
from hrrasa_spark.readers.side_files import has_answer, known_answers

_HEADINGS = {"wer": "WER %", "gleu": "GLEU", "exact_match": "exact", "rmse": "RMSE"}


@dataclass(frozen=True)
class Evaluation:
    """How a result compares with the truth, from `evaluate`.

    Attributes:
        tasks_scored: The tasks that have a truth and are not gold.
        tasks_without_truth: The others that are not gold.
        gold_tasks: These are left out, since the run knew their answers.
        scores: For each column, `wer` (in percent), `gleu` and `exact_match` if it is text, `r` and
            `rmse` if it is a rating, and otherwise `accuracy`, with `f1` for a set.
        is_unaided: The truth had only gold tasks, so those were scored, on what they would have got had
            their answers not been known.
    """

    tasks_scored: int
    tasks_without_truth: int
    gold_tasks: int
    scores: dict[str, dict[str, float | None]]
    is_unaided: bool = False

    def __repr__(self) -> str:
        width = max(map(len, self.scores))
        lines = [
            f"{self.tasks_scored:,} tasks scored, {self.tasks_without_truth:,} had no truth"
            + (f", {self.gold_tasks:,} gold left out" if self.gold_tasks else "")
            + ". They are gold, and are scored as if their answers had not been known." * self.is_unaided
        ]
        for metrics, columns in groupby(self.scores, lambda column: list(self.scores[column])):
            lines.append(" " * width + "".join(f"{_HEADINGS.get(name, name):>9}" for name in metrics))
            for column in columns:
                figures = ("-" if value is None else f"{value:.3f}" for value in self.scores[column].values())
                lines.append(f"{column:<{width}}" + "".join(f"{figure:>9}" for figure in figures))
        return "\n".join(lines)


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
        output_col: The same for its answer.
        encoding: Of a text file.
    """
    if not isinstance(result, Result):
        with open_result(result, truth.sparkSession if is_spark_frame(truth) else spark) as opened:  # type: ignore[union-attr]
            return evaluate(opened, truth, task_col=task_col, output_col=output_col, encoding=encoding)
    settings, engine = replace(settings_in(result.manifest), encoding=encoding), result.engine
    if is_spark_frame(truth) and engine.spark is None:
        truth = truth.toPandas()  # type: ignore[union-attr]
    fields = fields_for(settings)
    inputs = [
        *id_inputs(settings, "task"),
        *(each for one in fields for each in one.inputs if each.role in one.names),
    ]
    named = {"--task-col": task_col, "--output-col": output_col} | (
        {"--fields": output_col} if len(fields) == 1 else {}
    )
    inputs = [
        replace(each, given=named.get(each.flag))
        for each in ColumnRequest.beside_log(settings, inputs).inputs
    ]
    may_lack_header = (
        not (task_col or output_col) and all(each.flag in named for each in inputs) and not settings.fields
    )
    truths = open_log(truth, ColumnRequest(inputs, settings, may_lack_header=may_lack_header), engine)

    names = Names(fields)
    types = {names.of(field, role): field.task_types[role] for field in fields for role in field.delivered}
    schema = pa.schema({"task": pa.string(), names.own("is_gold"): pa.bool_(), **types})
    twins = {
        names.of(field, role): names.of(field, unaided(role)) for field in fields for role in field.delivered
    }
    tasks = result.frame("tasks", [*schema.names, *twins.values()])
    known = engine.map_rows(truths.frame, partial(_truth_rows, fields, schema), schema)

    def scored_by(prepare: Callable[[pa.Table], pa.Table]) -> Tally:
        both = engine.union([engine.map_rows(tasks, prepare, schema), known])
        return engine.by_task(both, partial(_score, names), ["sums"], truths.size, keep=False).reduce(
            itself, "sums"
        )

    scored = first = scored_by(partial(cells.conform, schema=schema))
    if not scored.totals["scored"] and set(twins.values()) <= set(engine.schema(tasks).names):
        scored = scored_by(partial(_gold_as_open, names.own("is_gold"), twins, schema))
    totals = scored.totals
    if not totals["scored"]:
        raise InputError("The truth has an answer for no task of the result. Check its task ids.")
    scores = {
        names.of(field, role): field.scores(defaultdict(float, scored.labelled(f"{field.name} {role}")))
        for field in fields
        for role in field.delivered
    }
    without_truth = first.totals["open"] - first.totals["scored"]
    return Evaluation(totals["scored"], without_truth, totals["gold"], scores, scored is not first)


def _gold_as_open(is_gold: str, twins: Mapping[str, str], schema: pa.Schema, tasks: pa.Table) -> pa.Table:
    gold = tasks.filter(tasks[is_gold])
    columns = {name: gold[twin] for name, twin in twins.items()}
    return cells.conform(
        pa.table({"task": gold["task"], is_gold: np.zeros(len(gold), bool), **columns}), schema
    )


def _truth_rows(fields: Sequence[Field], schema: pa.Schema, rows: pa.Table) -> pa.Table:
    """A row of the truth is known by its null `is_gold`."""
    known = known_answers(refuse_faults(rows), fields, "truth")
    columns = {name: known[role] for field in fields for role, name in field.names.items()}
    return cells.conform(
        pa.table({"task": rows["task"], **columns}).filter(has_answer(known, fields)), schema
    )


def _score(names: Names, rows: pa.Table) -> Part:
    task, gold = np.cumsum(task_heads(rows["task"])) - 1, rows[names.own("is_gold")]
    is_truth, is_gold = np.asarray(gold.is_null()), np.asarray(gold.fill_null(False))
    ours = np.full(task[-1] + 1, -1)
    ours[task[~is_truth & ~is_gold]] = np.flatnonzero(~is_truth & ~is_gold)
    truths = np.flatnonzero(is_truth & (ours[task] >= 0))
    totals: Counter[Any] = Counter(
        open=int((ours >= 0).sum()), gold=int(is_gold.sum()), scored=len(np.unique(task[truths]))
    )
    for field in names.fields:
        for role, answer in field.delivered.items():
            true = cells.whole(rows[field.names[answer]].take(truths))
            if len(at := truths[np.asarray(true.is_valid())]):
                given = cells.whole(rows[names.of(field, role)].take(ours[task[at]]))
                sums = field.score_sums(given, true.drop_null(), task[at])
                totals.update({(f"{field.name} {role}", name): value for name, value in sums.items()})
    return {"sums": Tally(totals=totals)}
