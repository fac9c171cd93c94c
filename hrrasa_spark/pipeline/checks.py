"""Stopping, before the fit, on a log that was plainly not understood."""

from collections import Counter
from typing import Any

import pandas as pd

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.reasons import DAMAGE, Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.engines.engine import Engine
from hrrasa_spark.readers.log import Log
from hrrasa_spark.readers.columns.mapping import FILE

_MANY_REPEATS = 0.25  # of the rows that are used or are repeats
_LEAST_REPEATS = 3
_LEAST_UNEXPLAINED = 20  # repeats that stop a run though no column tells them apart


def check_usable(counted: Tally) -> None:
    """Refuse a log that has nothing to fit, or that was mostly not understood."""
    totals = counted.totals
    read = sum(totals[reason] for reason in Reason)
    if not read:
        raise InputError("The log is empty: none of its rows has an answer.")
    if not totals[Reason.USED] + totals["rejoined"] or 2 * sum(totals[reason] for reason in DAMAGE) > read:
        reasons = ", ".join(f"{count:,} {label}" for label, count in rejected_by_reason(totals).items())
        example = min(counted.labelled("fault"), default=None)
        raise InputError(
            f"Only {totals[Reason.USED]:,} of the log's {read:,} answers can be used ({reasons})"
            + (f": {example}" if example else "")
            + ". Check the columns that are named, and how the file was saved."
        )
    if len(counted.keys) > limits.WORKERS:
        raise InputError(
            f"The log has {len(counted.keys):,} workers, and the limit is {limits.WORKERS:,}. "
            "Check that --worker-col names the workers."
        )
    if len(sections := sorted(map(str, counted.labelled("section")))) > 1:
        raise InputError(
            f"The export mixes the workflows {', '.join(sections)}, whose tasks share names such as T0. "
            f'Choose one, as with --where "workflow_id = {sections[0]}".'
        )


def check_repeats(counted: Tally, log: Log, settings: Settings, engine: Engine) -> None:
    """Where many of a worker's answers to one task differ, the task or the worker is probably misnamed."""
    differing, rows = (
        counted.totals["differing repeats"],
        counted.totals[Reason.USED] + counted.totals[Reason.REPEAT],
    )
    if settings.allow_repeats or settings.time_col or differing < max(_MANY_REPEATS * rows, _LEAST_REPEATS):
        return
    column = _telling_column(sorted(counted.labelled("repeated task"))[:3], log, engine, len(counted.keys))
    if column is None and differing < _LEAST_UNEXPLAINED:
        return
    task = settings.task_col or log.mappings[0].columns.get("task", "task")
    if column == FILE:
        fix = f"They come from different files. If each file is one worker's, pass --worker-col {FILE}."
    elif column:
        fix = f"The column {column!r} tells them apart. Pass --task-col '{task},{column}'."
    else:
        fix = "No other column tells them apart. Check --task-col and --worker-col."
    raise InputError(
        f"{differing:,} of {rows:,} answers would be dropped as a worker's repeats, though they differ. "
        f"{fix} If they are repeats, name their time with --time-col, or pass --allow-repeats."
    )


def _telling_column(tasks: list[str], log: Log, engine: Engine, workers: int) -> str | None:
    """Of the columns that tell these tasks' repeats apart, the one with the fewest values."""
    names = sorted({name for mapping in log.mappings for name in mapping.unused})
    frame = log.reopen(names) if log.reopen and names else log.frame
    tables = [cells.columns_of(engine.task_rows(frame, task)) for task in tasks]
    rows = pd.concat(
        pd.DataFrame(
            {role: cells.as_text(each).to_pylist() for role, each in table.items() if role != "embedding"}
        )
        for table in tables
    )
    roles = {f"more{i}": name for i, name in enumerate(names)} | {"source": FILE}
    telling = [role for role in roles if role in rows and not rows.duplicated(["task", "worker", role]).any()]
    if "source" in telling and workers == 1:
        return FILE
    return roles[min(telling, key=lambda role: rows[role].nunique())] if telling else None


def rejected_by_reason(totals: Counter[Any]) -> dict[str, int]:
    return {reason.label: totals[reason] for reason in Reason if totals[reason] and reason != Reason.USED}
