"""Scoring a result against known answers: WER, GLEU and exact match, or Pearson's r and RMSE."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark.config import Settings
from hrrasa_spark.errors import InputError
from hrrasa_spark.io import cells
from hrrasa_spark.io.layout import Request, answer_roles
from hrrasa_spark.io.log import open_log
from hrrasa_spark.io.picking import conform, refuse_faults
from hrrasa_spark.kernels import correlation, metrics
from hrrasa_spark.kernels.arrays import Array
from hrrasa_spark.kernels.tally import Tally
from hrrasa_spark.kernels.text import is_blank
from hrrasa_spark.result import Result, open_result
from hrrasa_spark.runners.base import Part, itself, task_heads


@dataclass(frozen=True)
class Evaluation:
    """`scores` has `wer` (in percent), `gleu` and `exact_match` for each text column, or `r` and `rmse`
    for each rating. Gold tasks are left out."""

    tasks_scored: int
    tasks_without_truth: int
    gold_tasks: int
    scores: dict[str, dict[str, float | None]]

    def __repr__(self) -> str:
        names = {"wer": "WER %", "gleu": "GLEU", "exact_match": "exact", "r": "r", "rmse": "RMSE"}
        width = max(map(len, self.scores))
        lines = [
            f"{self.tasks_scored:,} tasks scored, {self.tasks_without_truth:,} had no truth"
            + (f", {self.gold_tasks:,} gold left out" if self.gold_tasks else ""),
            " " * width + "".join(f"{names[name]:>9}" for name in next(iter(self.scores.values()))),
        ]
        for column, scores in self.scores.items():
            figures = ("-" if value is None else f"{value:.3f}" for value in scores.values())
            lines.append(f"{column:<{width}}" + "".join(f"{figure:>9}" for figure in figures))
        return "\n".join(lines)


def evaluate(
    result: Result | str | os.PathLike[str],
    truth: Any,
    spark: Any = None,
    *,
    task_col: str | None = None,
    output_col: str | None = None,
    encoding: str = "utf-8",
) -> Evaluation:
    """Score a result, or a result folder, against a file or DataFrame of `task` and the true answer.

    A task with several true texts is scored against the nearest. The work runs where the result is.
    """
    if not isinstance(result, Result):
        with open_result(result, spark or getattr(truth, "sparkSession", None)) as opened:
            return evaluate(opened, truth, task_col=task_col, output_col=output_col, encoding=encoding)
    earlier, dimensions = result.manifest["settings"], result.manifest["highlights"]["dimensions"]
    settings = Settings(
        task_col=earlier["task_col"],
        output_col=earlier["output_col"],
        ratings=earlier["ratings"],
        encoding=encoding,
    )
    roles = answer_roles(settings)
    columns = dict(zip(roles, dimensions or ["output"], strict=True)) | (
        {"fused": "fused"} if earlier["fuse"] else {}
    )
    kind = pa.float64() if dimensions else pa.string()
    schema = pa.schema({"task": pa.string(), "is_gold": pa.bool_(), **dict.fromkeys(columns, kind)})

    runner = result.runner
    request = Request.beside_log(settings, ["task", *roles])
    named = {role: (name,) for role, name in (("task", task_col), ("output", output_col)) if name}
    request = replace(request, names={**request.names, **named}, may_lack_header=not (dimensions or named))
    truths = open_log(truth, request, runner)
    both = runner.union(
        [
            runner.map_rows(result.frame("tasks"), partial(_result_rows, columns, schema), schema),
            runner.map_rows(truths.frame, partial(_truth_rows, schema), schema),
        ]
    )
    score = partial(_score, list(columns), earlier["clean"])
    totals = runner.by_task(both, score, ["sums"], truths.size, keep=False).reduce(itself, "sums").totals
    if not totals["scored"]:
        raise InputError("The truth has an answer for no task of the result, gold aside. Check its task ids.")
    scores = {name: _scores(totals, role) for role, name in columns.items()}
    return Evaluation(totals["scored"], totals["open"] - totals["scored"], totals["gold"], scores)


def _result_rows(columns: Mapping[str, str], schema: pa.Schema, tasks: pa.Table) -> pa.Table:
    answers = {role: tasks[name] for role, name in columns.items()}
    return conform(pa.table({"task": tasks["task"], "is_gold": tasks["is_gold"], **answers}), schema)


def _truth_rows(schema: pa.Schema, rows: pa.Table) -> pa.Table:
    """A row of the truth is known by its null `is_gold`."""
    refuse_faults(rows)
    columns = cells.columns_of(rows)
    for role in filter(lambda role: role.startswith("rating"), rows.column_names):
        columns[role] = values = cells.numbers(rows[role])
        if np.isinf(values).any():
            task = rows["task"][int(np.isinf(values).argmax())].as_py()
            raise InputError(f"The truth of task {task!r} has a rating that is not a number.")
    return conform(pa.table(columns), schema)


def _score(roles: Sequence[str], clean: bool, rows: pa.Table) -> Part:
    task = np.cumsum(task_heads(rows["task"])) - 1
    is_truth, is_gold = (np.asarray(rows["is_gold"].is_null()), np.asarray(rows["is_gold"].fill_null(False)))
    ours = np.full(task[-1] + 1, -1)
    ours[task[~is_truth & ~is_gold]] = np.flatnonzero(~is_truth & ~is_gold)
    is_text = "output" in roles
    said = (
        ~is_blank(rows["output"])
        if is_text
        else np.any([~np.isnan(cells.numbers(rows[role])) for role in roles], axis=0)
    )
    truths = np.flatnonzero(is_truth & said & (ours[task] >= 0))
    totals: Counter[Any] = Counter(
        open=int((ours >= 0).sum()), gold=int(is_gold.sum()), scored=len(np.unique(task[truths]))
    )
    for role in roles if len(truths) else ():
        given = cells.whole(rows[role].take(ours[task[truths]]))
        true = cells.whole(rows["output" if is_text else role].take(truths))
        sums = metrics.text_sums(given, true, task[truths], clean) if is_text else _rating_sums(given, true)
        totals.update({(role, name): value for name, value in sums.items()})
    return {"sums": Tally(totals=totals)}


def _rating_sums(given: pa.Array, true: pa.Array) -> dict[str, float]:
    x, y = cells.numbers(given), cells.numbers(true)
    sums = {name: float(terms.sum()) for name, terms in correlation.moments(x, y).items()}
    return sums | {"squared_error": float(np.nansum((x - y) ** 2))}


def _scores(totals: Counter[Any], role: str) -> dict[str, float | None]:
    if not role.startswith("rating"):
        return {name: totals[role, name] / totals["scored"] for name in ("wer", "gleu", "exact_match")}
    sums: dict[str, Array] = {name: np.array([totals[role, name]], float) for name in correlation.MOMENTS}
    r, n = float(correlation.pearson(sums).r[0]), totals[role, "n"]
    return {
        "r": None if np.isnan(r) else r,
        "rmse": (totals[role, "squared_error"] / n) ** 0.5 if n else None,
    }
