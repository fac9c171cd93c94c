"""Giving an older result's tables what a run needs in order to use it as its history."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.cells import as_lists
from hrrasa_spark.storage.contents import KNOWN_ANSWERS, Manifest


class Source(NamedTuple):
    """A stored table, and a function that turns any piece of it into the rows that are wanted."""

    table: str
    convert: Callable[[pa.Table], pa.Table]


def known_answers_source(manifest: Manifest) -> Source:
    """Say where to find the gold tasks, with null for each result that gold did not give."""
    if manifest["format_version"] >= 3:
        return Source(KNOWN_ANSWERS, _unchanged)
    if manifest["format_version"] == 2:
        answers = list(manifest["estimated_error"])
    else:
        answers = manifest["model"].get("dimensions", ["output"])
    has_several = manifest["format_version"] == 2 and len(answers) > 1
    error_columns = {name: f"{name}_expected_error" for name in answers} if has_several else {}
    return Source("tasks", partial(_known_answers_in_tasks, answers, error_columns))


def has_screen_records(manifest: Manifest) -> bool:
    """Say whether the answers of the workers whom the screen removed are counted in their records."""
    return bool(manifest["format_version"] >= 2)


def upgraded_workers(workers: pa.Table, manifest: Manifest) -> pa.Table:
    """Add the records that format 1 lacks, as far as they follow from what it has."""
    if manifest["format_version"] >= 2:
        return workers
    if "gold_seen" in workers.column_names:
        workers = workers.append_column("gold_record", as_lists(_gold_record(workers)))
    if ratings := manifest["settings"]["ratings"]:
        workers = workers.append_column("record", as_lists(_rating_record(workers, len(ratings))))
    return workers


def _unchanged(rows: pa.Table) -> pa.Table:
    return rows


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
