"""Reading what a run needs from its history, in whichever format that is stored."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.cells import as_lists
from hrrasa_spark.storage.contents import KNOWN_ANSWERS
from hrrasa_spark.storage.filesystems import Storage
from hrrasa_spark.storage.manifest import Manifest
from hrrasa_spark.storage.tables import read_table


def _unchanged(rows: pa.Table) -> pa.Table:
    return rows


class Source(NamedTuple):
    """A stored table, and a function that turns any piece of it into the rows that are wanted."""

    table: str
    convert: Callable[[pa.Table], pa.Table] = _unchanged


class Sources(NamedTuple):
    """Where a result keeps the rows that can rejoin a later run's tasks. Each is None if it keeps none.

    Attributes:
        answers: The answers that it used.
        results: Each task's result, to stand in for its answers if those are not kept.
        known_answers: The gold tasks, with null for each result that gold did not give.
        counted_rejects: The rejected rows, if those that a screen removed count in the workers' records.
    """

    answers: Source | None
    results: Source | None
    known_answers: Source | None
    counted_rejects: Source | None


def sources_of(manifest: Manifest) -> Sources:
    has_answers = "answers" in manifest["tables"]
    return Sources(
        answers=Source("answers") if has_answers else None,
        results=None if has_answers else Source("tasks"),
        known_answers=_known_answers(manifest) if manifest["counts"]["gold_tasks"] else None,
        counted_rejects=Source("rejected") if manifest["format_version"] >= 2 else None,
    )


def read_workers(storage: Storage, path: str, manifest: Manifest) -> pa.Table:
    """Read `workers`, with the records that format 1 lacks as far as they follow from what it has."""
    workers = read_table(storage, f"{path}/workers")
    if manifest["format_version"] >= 2:
        return workers
    if "gold_seen" in workers.column_names:
        workers = workers.append_column("gold_record", as_lists(_gold_record(workers)))
    if ratings := manifest["settings"]["ratings"]:
        workers = workers.append_column("record", as_lists(_rating_record(workers, len(ratings))))
    return workers


def _known_answers(manifest: Manifest) -> Source:
    if manifest["format_version"] >= 3:
        return Source(KNOWN_ANSWERS)
    if manifest["format_version"] == 2:
        answers = list(manifest["estimated_error"])
        error_columns = {name: f"{name}_expected_error" for name in answers} if len(answers) > 1 else {}
    else:
        answers, error_columns = manifest["model"].get("dimensions", ["output"]), {}
    return Source("tasks", partial(_known_answers_in_tasks, answers, error_columns))


def _known_answers_in_tasks(
    answers: list[str], error_columns: Mapping[str, str], tasks: pa.Table
) -> pa.Table:
    """Gold may give only some of a task's results. In format 2 those have an expected error of exactly 0."""

    def added(name: str) -> str:
        """A column that the run added has a trailing `_` if an answer has the same name."""
        return f"{name}_" if name.lower() in map(str.lower, answers) else name

    gold = tasks.filter(tasks[added("is_gold")])
    columns = {name: gold[name] for name in ("task", *answers)}
    for name, error_column in error_columns.items():
        is_open = np.asarray(gold[added(error_column)]) != 0
        columns[name] = gold[name].take(pa.array(np.arange(len(gold)), mask=is_open))
    return pa.table(columns)


def _gold_record(workers: pa.Table) -> Array:
    """Format 1 does not say how good the best answers were, so they are taken to be a good worker's."""
    seen = np.asarray(workers["gold_seen"], float)
    if "gold_rmse" in workers.column_names:
        mean_score, good_quantile = np.asarray(workers["gold_rmse"]) ** 2, 0.25
    else:
        mean_score, good_quantile = np.asarray(workers["gold_agreement"]), 0.75
    best = np.quantile(mean_score[seen > 0], good_quantile) if seen.any() else 0
    return np.column_stack([seen, seen * np.nan_to_num(mean_score), seen * best])


def _rating_record(workers: pa.Table, columns: int) -> Array:
    """Format 1 knows only how noisy each rater is, which gives the last two of a column's seven sums."""
    record = np.zeros((len(workers), 7, columns))
    record[:, 5] = np.asarray(workers["evidence"])[:, None]
    record[:, 6] = np.asarray(workers["residuals"])[:, None]
    return record.reshape(len(workers), -1)
