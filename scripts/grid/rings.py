"""Whom the defences accuse, in honest logs and in hostile ones, and what the job's error is beside a vote's.

A worker is *accused* if they are in a ring, or if an answer of theirs is taken to be pasted.
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from rapidfuzz.distance import Levenshtein

from hrrasa_spark import Result, aggregate
from scripts.bench.tables import Rows
from scripts.grid.cells import Cell
from scripts.grid.ring_logs import (
    COPIERS,
    CROWDS,
    HONEST,
    KINDS,
    PASTERS,
    PLANTED,
    RINGS,
    SKEWED,
    Simulation,
)

_NO_WEIGHT = 1e-6


class Outcome(NamedTuple):
    """The errors are percentages of tasks or of words, or the RMSE of ratings."""

    honest_accused: int
    found: int
    planted: int
    baseline_error: float
    error: float


@dataclass(frozen=True)
class RingCell(Cell):
    """`crowd` is a key of `CROWDS`, and `kind` is one of `KINDS`."""

    crowd: str = "alike workers"
    kind: str = "binary"
    overlap: int = 5
    tasks: int = 600

    def log(self, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return a log whose answers are in the column `value`, and its truth."""
        random = np.random.default_rng(zlib.crc32(self.name.encode()) + seed)
        simulation = Simulation(KINDS[self.kind], self.tasks, self.overlap, random)
        CROWDS[self.crowd](simulation)
        return simulation.log()

    def result(self, log: pd.DataFrame) -> Result:
        return aggregate(log, fields={"value": KINDS[self.kind].field})

    def outcome(self, seed: int = 0) -> Outcome:
        log, truth = self.log(seed)
        result, field = self.result(log), KINDS[self.kind].field
        accused = accused_workers(result, has_pastes=field == "text")
        planted = {worker for worker in log["worker"] if worker.startswith(PLANTED)}
        honest = {worker for worker in accused - planted if not worker.startswith("accepting")}
        errors = (_error(field, each, truth) for each in (_baseline(field, log), result.tasks))
        return Outcome(len(honest), len(accused & planted), len(planted), *errors)


def accused_workers(result: Result, has_pastes: bool = False) -> set[str]:
    accused = set(result.workers.dropna(subset="ring")["worker"])
    if has_pastes:
        accused |= set(result.answers["worker"][result.answers["value_weight"] < _NO_WEIGHT])
    return accused


def shuffled_within_tasks(log: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Deal each task's answers out again among the workers who answered it."""
    by_task = log.sort_values("task", kind="stable")
    dealt = log.sample(frac=1, random_state=seed).sort_values("task", kind="stable")
    return by_task.assign(worker=dealt["worker"].to_numpy())


def _baseline(field: str, log: pd.DataFrame) -> pd.DataFrame:
    """Take the mean of ratings, and otherwise the commonest answer, with ties broken at random."""
    if field == "rating":
        return log.groupby("task")["value"].mean().reset_index()
    log = log.sample(frac=1, random_state=0)
    votes = log.groupby(["task", log["value"].astype(str)])["worker"].transform("size")
    return log.iloc[np.argsort(votes.to_numpy(), kind="stable")].drop_duplicates("task", keep="last")


def _error(field: str, tasks: pd.DataFrame, truth: pd.DataFrame) -> float:
    given, true = tasks.set_index("task")["value"][truth["task"]], truth["value"]
    if field == "rating":
        return float(np.sqrt(np.mean((given.to_numpy() - true.to_numpy()) ** 2)))
    pairs = list(zip(given, true, strict=True))
    if field == "text":
        errors = [Levenshtein.normalized_distance(one.split(), other.split()) for one, other in pairs]
    elif field == "set":
        errors = [set(one) != set(other) for one, other in pairs]
    elif field == "date":
        errors = [str(one)[:10] != other for one, other in pairs]
    else:
        errors = [float(one) != other for one, other in pairs]
    return 100 * float(np.mean(errors))


_EVERY_KIND = [kind for kind in KINDS if kind != "date"]  # A date is compared as a number is.
CELLS: dict[str, list[RingCell]] = {
    "Honest": [
        *RingCell().crossed(crowd=list(HONEST), kind=_EVERY_KIND, overlap=(5, 9), tasks=(150, 1000)),
        *RingCell().crossed(crowd=list(SKEWED), kind=("binary", "stars"), overlap=(5, 9), tasks=(150, 3000)),
    ],
    "Rings": RingCell().crossed(crowd=list(RINGS), kind=_EVERY_KIND, overlap=(4, 7), tasks=(400,)),
    "Copiers": RingCell().crossed(crowd=list(COPIERS), kind=list(KINDS), overlap=(4, 6, 9)),
    "Pasters": RingCell(kind="text", overlap=3).crossed(crowd=list(PASTERS), tasks=(100, 1000)),
}


def rings(grids: Mapping[str, Sequence[RingCell]] = CELLS) -> Rows:
    """Give each grid a row for its open cells, and another for those that are held back."""
    yield "Logs", "Cells", "With an honest worker accused", "Accounts found", "Error over the baseline's"
    for name, cells in grids.items():
        for is_held_back in (False, True):
            outcomes = [cell.outcome() for cell in cells if cell.is_held_back == is_held_back]
            if outcomes:
                accused, found, planted, baseline, error = np.array(outcomes).T
                yield (
                    f"{name}, held back" if is_held_back else name,
                    str(len(outcomes)),
                    str(np.count_nonzero(accused)),
                    f"{found.sum():.0f} of {planted.sum():.0f}",
                    f"{np.median(error[baseline > 0] / baseline[baseline > 0]):.2f}",
                )


def every_ring_cell(grids: Mapping[str, Sequence[RingCell]] = CELLS) -> Rows:
    """Give each cell a row."""
    yield "Cell", "Honest workers accused", "Accounts found", "Baseline's error", "The job's"
    for cells in grids.values():
        for cell in cells:
            accused, found, planted, baseline, error = cell.outcome()
            yield cell.name, str(accused), f"{found} of {planted}", f"{baseline:.3g}", f"{error:.3g}"
