"""These tables set the estimated error beside the real one on the public data sets."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from hrrasa_spark import aggregate
from scripts.bench.data import log_and_truth
from scripts.bench.deciding import transcription_logs
from scripts.bench.quality import LABELS
from scripts.bench.tables import Rows
from scripts.grid.cells import Trial
from scripts.grid.estimates import GOLD_TASKS, Score, real_errors, scored

_DRAWS = 50
_TASKS_PER_GOLD_TASK = 3


def _trials(data: Path) -> Iterator[tuple[str, Trial]]:
    """Yield each set's name, its log, and the truth of those of its tasks that have one."""
    for name, log, truth in transcription_logs(data):
        yield name, Trial(log, truth, {})
    for name in LABELS:
        log, truth = log_and_truth(data / "labels", name)
        yield f"`{name}`", Trial(log, truth[truth["task"].isin(log["task"])], {})


def without_gold(data: Path) -> Rows:
    yield "Error, %", "Real", "Estimated", "Its interval"
    for name, (log, truth, _) in _trials(data):
        found = scored(aggregate(log), truth)
        interval = f"{100 * found.low:.1f} to {100 * found.high:.1f}"
        yield name, f"{100 * found.real:.1f}", f"{100 * found.estimate:.1f}", interval


def with_gold(data: Path) -> Rows:
    """Compare gold that is drawn at random with gold that `audit` chooses."""
    yield (
        "Error, %",
        "Random gold: holds",
        "Its width",
        "Audited gold: holds",
        "Its width",
        "Width of a plain mean",
        "Gold needed, against random",
        "Against a plain mean",
    )
    rows = {name: _with_gold(trial) for name, trial in _trials(data)}
    rows["Mean"] = np.mean(list(rows.values()), axis=0).tolist()
    for name, (holds, width, audit_holds, audit_width, plain_width, *ratios) in rows.items():
        figures = f"{holds:.0%}", f"{100 * width:.1f}", f"{audit_holds:.0%}", f"{100 * audit_width:.1f}"
        yield name, *figures, f"{100 * plain_width:.1f}", *(f"{ratio:.2f}" for ratio in ratios)


def _with_gold(trial: Trial) -> list[float]:
    """Return the figures of one row. The gold that a width needs goes as the width's inverse square."""
    # A task with no truth could not come back as gold.
    log, truth = trial.log[trial.log["task"].isin(trial.truth["task"])], trial.truth
    size = min(GOLD_TASKS, len(truth) // _TASKS_PER_GOLD_TASK)
    at_random = _mean(
        [scored(aggregate(log, gold=truth.sample(size, random_state=i)), truth) for i in range(_DRAWS)]
    )
    audited = _mean([_audited(log, truth, size, draw) for draw in range(_DRAWS)])
    plain_width = 2 * stats.t.ppf(0.975, size - 1) * real_errors(aggregate(log), truth).std() / np.sqrt(size)
    width, audit_width = at_random["width"], audited["width"]
    ratios = (audit_width / width) ** 2, (audit_width / plain_width) ** 2
    return [at_random["holds"], width, audited["holds"], audit_width, plain_width, *ratios]


def _audited(log: pd.DataFrame, truth: pd.DataFrame, size: int, draw: int) -> Score:
    """An audit goes by the hashes of the tasks' ids, so each draw renames the tasks."""
    log, truth = (table.assign(task=table["task"].astype(str) + f" {draw}") for table in (log, truth))
    gold = aggregate(log).audit(size).merge(truth, on="task")
    return scored(aggregate(log, gold=gold), truth)


def _mean(scores: list[Score]) -> "pd.Series[float]":
    return pd.DataFrame({"holds": each.holds, "width": each.width} for each in scores).mean()
