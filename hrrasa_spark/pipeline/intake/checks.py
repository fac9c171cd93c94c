"""Stopping, before the fit, on a log that was plainly not understood."""

from collections.abc import Sequence

import pandas as pd

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.reasons import DAMAGE, Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.engines.engine import Engine
from hrrasa_spark.pipeline.intake.counts import LogCounts
from hrrasa_spark.pipeline.parts import selected
from hrrasa_spark.readers.columns.mapping import FILE
from hrrasa_spark.readers.log import Log

# Differing repeats are suspect once they are this share of the rows that are used or are repeats.
_SUSPECT_SHARE = 0.25
_LEAST_SUSPECT_REPEATS = 3
_LEAST_UNEXPLAINED_REPEATS = 20  # This many stop a run even if no column tells them apart.
_TASKS_LOOKED_AT = 3


def refuse_unusable(counts: LogCounts) -> None:
    """Refuse a log that has nothing to fit, or most of whose rows are damaged."""
    rows_read = counts.rows.total()
    if not rows_read:
        raise InputError("The log is empty: none of its rows has an answer.")
    if not counts.answers_in_fit or 2 * counts.rows_with(DAMAGE) > rows_read:
        reasons = ", ".join(f"{count:,} {label}" for label, count in counts.rejected_by_reason.items())
        example = f": {min(counts.unreadable_examples)}" if counts.unreadable_examples else ""
        raise InputError(
            f"Only {counts.rows[Reason.USED]:,} of the log's {rows_read:,} answers can be used ({reasons})"
            f"{example}. Check the columns that are named, and how the file was saved."
        )


def refuse_too_many_workers(workers: int) -> None:
    if workers > limits.WORKERS:
        raise InputError(
            f"The log has {workers:,} workers, and the limit is {limits.WORKERS:,}. "
            "Check that --worker-col names the workers."
        )


def refuse_mixed_workflows(counts: LogCounts) -> None:
    workflows = sorted(counts.workflows)
    if len(workflows) > 1:
        raise InputError(
            f"The export mixes the workflows {', '.join(workflows)}, whose tasks share names such as T0. "
            f'Choose one, as with --where "workflow_id = {workflows[0]}".'
        )


def refuse_differing_repeats(
    counts: LogCounts, workers: int, log: Log, settings: Settings, engine: Engine
) -> None:
    """Where a worker often gives one task several different answers, the task or the worker is misnamed."""
    if settings.allow_repeats or settings.time_col:
        return
    repeats, rows = counts.differing_repeats, counts.rows_with([Reason.USED, Reason.REPEAT])
    if repeats < max(_SUSPECT_SHARE * rows, _LEAST_SUSPECT_REPEATS):
        return
    examples = sorted(counts.tasks_with_differing_repeats)[:_TASKS_LOOKED_AT]
    column = _column_that_tells_apart(examples, workers, log, engine)
    if column is None and repeats < _LEAST_UNEXPLAINED_REPEATS:
        return

    if column is None:
        fix = "No other column tells them apart. Check --task-col and --worker-col."
    elif column == FILE:
        fix = f"They come from different files. If each file is one worker's, pass --worker-col {FILE}."
    else:
        task = settings.task_col or log.mappings[0].columns.get("task", "task")
        fix = f"The column {column!r} tells them apart. Pass --task-col '{task},{column}'."
    raise InputError(
        f"{repeats:,} of {rows:,} answers would be dropped as a worker's repeats, though they differ. "
        f"{fix} If they are repeats, name their time with --time-col, or pass --allow-repeats."
    )


def _column_that_tells_apart(tasks: Sequence[str], workers: int, log: Log, engine: Engine) -> str | None:
    """Find the unused columns in which these tasks' repeats differ, and name the one with fewest values."""
    unused = sorted({name for mapping in log.mappings for name in mapping.unused})
    frame = log.reopen(unused) if log.reopen and unused else log.frame
    name_by_role = {f"more{number}": name for number, name in enumerate(unused)} | {"source": FILE}

    def rows_as_text(task: str) -> pd.DataFrame:
        columns = cells.columns_of(selected(engine.task_rows(frame, task), "task", "worker", *name_by_role))
        return pd.DataFrame({role: cells.as_text(column).to_pylist() for role, column in columns.items()})

    rows = pd.concat(map(rows_as_text, tasks))
    telling = [
        role for role in name_by_role if role in rows and not rows.duplicated(["task", "worker", role]).any()
    ]
    if not telling:
        return None
    if "source" in telling and workers == 1:
        return FILE
    return name_by_role[min(telling, key=lambda role: rows[role].nunique())]
